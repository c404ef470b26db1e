package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/task"
)

func (a *app) taskCommand() *cobra.Command {
	return catalogue[ops.TaskSummary]{
		noun: "task", list: api.ListTasks, remove: api.DeleteTask,
		empty: "There are no tasks. Add one with `muster task add FILE`.", header: "NAME STAGES INPUTS UPDATED DESCRIPTION",
		row: func(t ops.TaskSummary) []string {
			var inputs []string
			for _, input := range t.Inputs {
				inputs = append(inputs, input.Name)
			}
			return []string{t.Name, number(len(t.Stages)), strings.Join(inputs, ","), clock(t.Updated), cmp.Or(t.Problem, t.Description)}
		},
	}.command(a, "Store, list, export and delete tasks", a.taskAddCommand(), a.taskShowCommand(), a.taskExportCommand())
}

func (a *app) taskAddCommand() *cobra.Command {
	var name, values string
	cmd := &cobra.Command{
		Use: "add FILE", Short: "Check a task and store it, or replace it", Args: cobra.ExactArgs(1),
		Example: "  muster task add patch.yaml -f values.yaml",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var req ops.TaskRequest
			req.Name = cmp.Or(name, strings.TrimSuffix(filepath.Base(args[0]), filepath.Ext(args[0])))
			if req.Template, err = a.readTemplate(args[0]); err != nil {
				return err
			}
			if req.Values, err = a.readText(values); err != nil {
				return err
			}
			return a.show(cmd.Context(), api.PutTask, req, func(t ops.TaskSummary) {
				a.say("Stored the task %s. Its stages are %s.", t.Name, oneLine(strings.Join(t.Stages, ", ")))
			})
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "the task's `name` (default: the file's, less its extension)")
	cmd.Flags().StringVarP(&values, "values", "f", "", "the values `file`")
	return cmd
}

// onTask returns a command that prints something of the task that its argument names.
func (a *app) onTask(use, short string, print func(ops.TaskDetail)) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeTasks(),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.show(cmd.Context(), api.GetTask, ops.Named{Name: args[0]}, print)
		},
	}
}

func (a *app) taskShowCommand() *cobra.Command {
	return a.onTask("show NAME", "Show a task's stages and inputs", func(t ops.TaskDetail) {
		lines := []string{
			"Name", t.Name, "Description", t.Description, "Problem", t.Problem, "Stages", strings.Join(t.Stages, ", "),
			"Updated", clock(t.Updated), "Updated by", t.UpdatedBy,
		}
		for _, input := range t.Inputs {
			lines = append(lines, "Input", describeInput(input))
		}
		a.fields(lines...)
	})
}

func describeInput(input task.Input) string {
	text := fmt.Sprintf("%s (default %q)", input.Name, input.Default)
	if input.Required {
		text = input.Name + " (required)"
	}
	return text + " " + strings.Join(input.Choices, "|") + " " + input.Description
}

func (a *app) taskExportCommand() *cobra.Command {
	var values bool
	cmd := a.onTask("export NAME", "Print the template of a stored or built-in task", func(t ops.TaskDetail) {
		if values {
			t.Template = t.Values
		}
		fmt.Fprint(a.out, strings.ReplaceAll(t.Template, "\r\n", "\n"))
	})
	cmd.Example = "  muster task export scale-up > my-scale-up.yaml"
	cmd.Flags().BoolVar(&values, "values", false, "print its values instead")
	return cmd
}

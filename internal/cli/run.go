package cli

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// taskFile tells a file from a stored task by its spelling alone, so that a
// stray file in the working folder cannot take a stored task's place.
var taskFile = regexp.MustCompile(`(?i)^-$|^\.{0,2}/|\.ya?ml$`)

func (a *app) runCommand() *cobra.Command {
	var req ops.RunRequest
	var values string
	var dryRun bool
	cmd := a.starter(&cobra.Command{
		Use: "run TASK|FILE [INPUT=VALUE...]", Short: "Run a stored task or a task file, and watch it",
		Long:    "Run a stored task or a task file, and watch it. A name that starts with / or ./\nor ends in .yaml is a file, which also runs with no server.",
		Example: "  muster run patch version=1.8.2 --hosts 'gpu[01-04]'\n  muster run ./task.yaml -f values.yaml --dry-run",
		Args:    cobra.MinimumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			names, _ := a.completeTasks()(cmd, args, typed)
			return names, cobra.ShellCompDirectiveDefault
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Inputs, err = pairs(args[1:]); err != nil {
				return err
			}
			if req.Values, err = a.readText(values); err != nil {
				return err
			}
			if req.Task = args[0]; taskFile.MatchString(args[0]) {
				if req.Template, err = a.readTemplate(args[0]); err != nil {
					return err
				}
				req.Task = filepath.Base(args[0])
				if err := a.localIfNoServer(); err != nil {
					return err
				}
			}
			if dryRun {
				return a.dryRun(cmd.Context(), req)
			}
			return a.start(cmd.Context(), api.StartRun, req)
		},
	})
	flags := cmd.Flags()
	flags.StringVarP(&values, "values", "f", "", "the values `file` of a task file")
	flags.StringArrayVar(&req.Hosts, "hosts", nil, "run only on this `target`")
	flags.StringVar(&req.StartPosition, "start", "", "the first `stage` to run")
	flags.StringVar(&req.StopPosition, "stop", "", "the first `stage` not to run")
	flags.BoolVarP(&dryRun, "dry-run", "n", false, "show the hosts and commands, and change nothing")
	flags.BoolVar(&req.Force, "force", false, "override the stages' guards, such as that against rebooting a busy node (admins only)")
	onceFlag(cmd, &req.Once)
	return cmd
}

func onceFlag(cmd *cobra.Command, once *ops.Once) {
	cmd.Flags().StringVar(&once.IdempotencyKey, "idempotency-key", "", "a repeat with the same `key` gives the first run and starts nothing")
}

// readTemplate refuses an empty file, which the server would take for no template at all.
func (a *app) readTemplate(path string) (string, error) {
	text, err := a.readText(path)
	if err == nil && strings.TrimSpace(text) == "" {
		err = refusal.Invalid.Errorf("%s is empty. Write the task's stages in it.", path)
	}
	return text, err
}

// dryRun prints the plan, then runs those of its stages that have a check mode, in that mode.
func (a *app) dryRun(ctx context.Context, req ops.RunRequest) error {
	preview, err := a.call(ctx, api.DryRun, req)
	if err != nil {
		return err
	}
	if !a.json {
		a.fields("Task", preview.Task, "Hosts", preview.Hosts, "Inputs", joinPairs(preview.Inputs))
		a.printPlan(preview.Plan)
	}
	if req.Check = slices.ContainsFunc(preview.Plan.Stages, func(s store.PlanStage) bool { return s.Checks && s.Hosts != "" }); !req.Check {
		return a.print(preview, func() { a.remark("\nThis was a dry run. Nothing was changed.") })
	}
	a.remark("\nThis is a dry run. The stages that have a check mode now run in it.")
	req.IdempotencyKey = "" // it stays free for the real run
	if !a.json {
		return a.start(ctx, api.StartRun, req)
	}
	return a.checkAsJSON(ctx, req, preview)
}

// checkAsJSON prints one document: the preview, with the run that checked it.
func (a *app) checkAsJSON(ctx context.Context, req ops.RunRequest, preview ops.Preview) error {
	run, err := a.submit(ctx, api.StartRun, req)
	t := tracker{app: a, id: ops.RunID{ID: run.ID}, run: run}
	if err == nil && !a.detach {
		err = t.track(ctx)
	}
	if err == nil {
		err = writeJSON(a.out, struct {
			ops.Preview
			Check store.Run `json:"check"`
		}{preview, t.run})
	}
	if err != nil || a.detach {
		return err
	}
	return exitFor(t.run)
}

func (a *app) printPlan(plan store.Plan) {
	for _, stage := range plan.Stages {
		if stage.Hosts == "" {
			continue
		}
		when := ""
		if stage.OnFailure {
			when = ", only after a failure"
		}
		a.say("\n%s on %s%s", oneLine(stage.Name), stage.Hosts, when)
		for line := range strings.Lines(stage.Describe) {
			a.say("  %s", strings.TrimSuffix(line, "\n"))
		}
	}
	for _, note := range plan.Notes {
		a.say("\n%s", oneLine(note))
	}
	if plan.NeedsApproval {
		a.say("\nThe run needs an approval.")
	}
}

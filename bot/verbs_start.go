package bot

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

func (b *Bot) startVerbs() []verb {
	const usage, example = "TASK [HOSTS] [INPUT=VALUE…]", "patch gpu[01-04] version=1.8"
	return []verb{
		{name: "run", usage: usage, example: example, about: "run a stored task", effect: startsRun, words: many, anyOption: true, do: b.run},
		{name: "plan", usage: usage, example: example, about: "show what run would do", effect: readsOnly, words: many, anyOption: true, do: b.plan},
		{name: "form", usage: "TASK", example: "patch", about: "fill in a task's inputs in a form", effect: readsOnly, words: 1, do: b.taskForm},
	}
}

func (c command) runRequest() ops.RunRequest {
	r := ops.RunRequest{Task: c.word(0), Inputs: c.options, Once: c.once}
	if len(c.words) > 1 {
		r.Hosts = c.rest(1)
	}
	return r
}

func (b *Bot) run(ctx context.Context, c command) (message, error) {
	if len(c.words) <= 1 && len(c.options) == 0 && c.caller.Is(store.Operator) {
		// If there is no form to be had, StartRun says why.
		m, err := b.taskForm(ctx, c)
		if err == nil && slices.ContainsFunc(m.form.fields, func(f field) bool { return !f.optional }) {
			return m, nil
		}
	}
	run, err := b.ops.StartRun(ctx, c.caller, c.runRequest())
	return started(run), err
}

func (b *Bot) plan(ctx context.Context, c command) (message, error) {
	preview, err := b.ops.DryRun(ctx, c.caller, c.runRequest())
	run := store.Run{Task: preview.Task, Hosts: preview.Hosts, Inputs: preview.Inputs}
	m := say("This would run. Nothing has been started.", codeBlock(planText(run, preview.Plan)))
	if !m.fits() {
		m.footer = "Shortened. `muster run --dry-run` on the command line shows all of it."
	}
	return m, err
}

// taskForm asks for a task's inputs or, if none is named, first for the task.
func (b *Bot) taskForm(ctx context.Context, c command) (message, error) {
	m := say("I could not open the form. Type it instead: `/muster run TASK [HOSTS] [INPUT=VALUE…]`. `/muster tasks` lists the tasks and their inputs.")
	if c.word(0) == "" {
		tasks, err := b.ops.ListTasks(ctx, c.caller, store.Paging{Limit: maxChoices + 1})
		if err == nil && len(tasks.Items) == 0 {
			err = refusal.Conflict.Errorf("No task is stored yet. An admin can add one on the command line.")
		}
		choice := field{label: "Task"}
		for _, t := range tasks.Items {
			choice.choices = append(choice.choices, t.Name)
		}
		m.form = &form{title: "Run a task", submit: "Next", command: []string{"form"}, fields: []field{choice}}
		return m, err
	}
	t, err := b.ops.GetTask(ctx, c.caller, ops.Named{Name: c.word(0)})
	m.form = &form{title: "Run " + t.Name, submit: "Run", command: []string{"run", t.Name}}
	for _, input := range t.Inputs {
		m.form.fields = append(m.form.fields, inputField(input))
	}
	m.form.fields = append(m.form.fields, field{label: "Hosts", hint: "Empty means the task's own. Ranges such as gpu[01-04] work.", optional: true})
	return m, err
}

func inputField(input task.Input) field {
	hint := input.Description
	if input.Example != "" {
		hint = strings.TrimSpace(hint + " For example: " + input.Example)
	}
	return field{key: input.Name, label: input.Name, hint: hint, initial: input.Default, optional: !input.Required, choices: input.Choices}
}

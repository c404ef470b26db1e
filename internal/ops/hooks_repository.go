package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner/stages"
)

// repositoryTask reads a rule's task at the event's commit. Every project's
// webhook has the same secret, so the payload is not believed: the project is
// the rule's, and GitLab is asked whether a protected ref holds the commit.
func (h *Hooks) repositoryTask(ctx context.Context, rule config.Hook, e githook.Event) (source task.Source, err error) {
	if err := h.onProtectedRef(ctx, rule.Project, e); err != nil {
		return source, err
	}
	source.Template, err = h.gitlab.File(ctx, rule.Project, rule.TaskFile, e.SHA)
	if err == nil && rule.ValuesFile != "" {
		source.Values, err = h.gitlab.File(ctx, rule.Project, rule.ValuesFile, e.SHA)
	}
	if err != nil {
		return source, err
	}
	return source, h.withinRule(source, rule)
}

func (h *Hooks) onProtectedRef(ctx context.Context, project string, e githook.Event) error {
	look := h.gitlab.Branch
	if e.Tag() != "" {
		look = h.gitlab.Tag
	}
	ref, err := look(ctx, project, cmp.Or(e.Branch(), e.Tag()))
	if err != nil {
		return err
	}
	if !ref.Protected {
		return refusal.Forbidden.Errorf("%s is not protected, so anyone who can push could choose what runs. Protect it in GitLab, or use a stored task.", e.Ref)
	}
	holds := ref.SHA == e.SHA
	if !holds && e.Branch() != "" {
		holds, err = h.gitlab.IsAncestor(ctx, project, e.SHA, ref.SHA)
	}
	if err == nil && !holds {
		err = refusal.Forbidden.Errorf("GitLab says that %s does not hold the commit %.8s, so its task is not trusted. Push it there.", e.Ref, e.SHA)
	}
	return err
}

// withinRule refuses a task that reaches further than its rule allows. Its
// hosts are checked when it is planned.
func (h *Hooks) withinRule(source task.Source, rule config.Hook) error {
	rendered, err := task.Render(source, rule.Inputs)
	if err != nil {
		return err
	}
	parsed, err := task.Parse(rendered.Text, h.kinds)
	if err != nil {
		return err
	}
	const fix = "to the hook's %s in the config, if the repository may use it."
	if parsed.LogFile != "" && !slices.Contains(rule.Allow, config.AllowFetch) {
		return refusal.Forbidden.Errorf("recordLog.file writes on muster's own machine. Add %q "+fix, config.AllowFetch, "allow")
	}
	for _, stage := range parsed.Stages {
		switch uses, bounded := stages.Reach(stage.Action); {
		case !bounded:
			return refusal.Forbidden.Errorf("Stage %q is of the kind %s/%s, which can act on muster's own machine or outside the hook's groups. Store the task in muster instead of reading it from a repository.", stage.Name, stage.Mode, stage.Type)
		case uses != "" && !slices.Contains(rule.Allow, uses):
			return refusal.Forbidden.Errorf("Stage %q uses more than its hosts. Add %q "+fix, stage.Name, uses, "allow")
		}
		for _, name := range stage.Secrets {
			if !slices.Contains(rule.Secrets, name) {
				return refusal.Forbidden.Errorf("Stage %q asks for the secret %q. Add it "+fix, stage.Name, name, "secrets")
			}
		}
	}
	return nil
}

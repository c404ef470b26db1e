package ops

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/templates"
)

const maxTaskName = 200

// TaskRequest stores a task.
type TaskRequest struct {
	Named
	Template string `json:"template"`
	Values   string `json:"values,omitempty"`
}

// TaskSummary is a task without its text.
type TaskSummary struct {
	Name        string       `json:"name"`
	Description string       `json:"description,omitempty"`
	Inputs      []task.Input `json:"inputs"`
	Stages      []string     `json:"stages"`
	BuiltIn     bool         `json:"builtIn,omitempty"`
	// Problem is set if the task, as stored, does not pass today's checks.
	Problem   string    `json:"problem,omitempty"`
	Updated   time.Time `json:"updated,omitzero"`
	UpdatedBy string    `json:"updatedBy,omitempty"`
}

// TaskDetail is a task with its text.
type TaskDetail struct {
	TaskSummary
	Template string `json:"template"`
	Values   string `json:"values"`
}

// checkTaskName allows spaces, as gslave does.
func checkTaskName(name string) error {
	if strings.Trim(name, ". ") == "" || len(name) > maxTaskName || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return refusal.Invalid.Errorf("%.80q cannot be the name of a task. Use one line of up to %d bytes.", name, maxTaskName)
	}
	return nil
}

// PutTask checks a task and stores it in place of any with its name. The
// refusal lists every mistake with its line. Runs already asked for keep their copy.
func (o *Ops) PutTask(ctx context.Context, c Caller, r TaskRequest) (TaskSummary, error) {
	stored := store.Task{Name: strings.TrimSpace(r.Name), Template: r.Template, Values: r.Values, Updated: time.Now(), UpdatedBy: c.ID}
	return o.asAdmin(ctx, c, act{verb: "task.put", object: stored.Name}, func(*act) (TaskSummary, error) {
		if err := checkTaskName(stored.Name); err != nil {
			return TaskSummary{}, err
		}
		// Rights go by a task's name, so no stored task may borrow a built-in one's.
		if slices.Contains(templates.Names(), stored.Name) {
			return TaskSummary{}, refusal.Conflict.Errorf("%s is a built-in task. Store yours under another name; a pool can be pointed at it.", stored.Name)
		}
		summary, err := o.summarise(stored)
		if err != nil {
			return TaskSummary{}, err
		}
		return summary, o.store.Tasks().Put(ctx, stored)
	})
}

// summarise also returns the task's mistakes, which the summary has as its Problem.
func (o *Ops) summarise(stored store.Task) (TaskSummary, error) {
	summary := TaskSummary{Name: stored.Name, Inputs: []task.Input{}, Stages: []string{}, Updated: stored.Updated, UpdatedBy: stored.UpdatedBy}
	digest := store.HashToken(stored.Template) + store.HashToken(stored.Values)
	if known, found := o.outlines.get(stored.Name, digest); found {
		summary.Description, summary.Inputs, summary.Stages = known.Description, known.Inputs, known.Stages
		return summary, nil
	}
	checked, err := task.Check(task.Source{Template: stored.Template, Values: stored.Values}, o.kinds)
	if err != nil {
		summary.Problem = err.Error()
		return summary, err
	}
	summary.Description, summary.Inputs = checked.Description, append(summary.Inputs, checked.Inputs...)
	for _, stage := range checked.Stages {
		summary.Stages = append(summary.Stages, stage.Name)
	}
	o.outlines.put(digest, summary)
	return summary, nil
}

// outlines remembers the last summary of each task that passed its check, so
// that a list does not render every task. Callers share the summaries' slices.
type outlines struct {
	mu     sync.Mutex // guards byName
	byName map[string]outline
}

type outline struct {
	// digest is that of the task's text, which another replica may change.
	digest  string
	summary TaskSummary
}

func (o *outlines) get(name, digest string) (TaskSummary, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byName[name].summary, o.byName[name].digest == digest
}

func (o *outlines) put(digest string, summary TaskSummary) {
	const most = 10000 // names of deleted tasks would otherwise pile up
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byName == nil || len(o.byName) >= most {
		o.byName = map[string]outline{}
	}
	o.byName[summary.Name] = outline{digest, summary}
}

// ListTasks lists the stored tasks by name.
func (o *Ops) ListTasks(ctx context.Context, c Caller, p store.Paging) (store.Page[TaskSummary], error) {
	stored, err := o.list(ctx, c, store.Viewer, "task.list", o.store.Tasks(), p)
	page := store.Page[TaskSummary]{Items: make([]TaskSummary, len(stored.Items)), Next: stored.Next}
	for i, item := range stored.Items {
		page.Items[i], _ = o.summarise(item)
	}
	return page, err
}

// GetTask returns a stored task, or a built-in one for a site to copy and edit.
func (o *Ops) GetTask(ctx context.Context, c Caller, r Named) (TaskDetail, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "task.get", object: r.Name}); err != nil {
		return TaskDetail{}, err
	}
	stored, err := o.store.Tasks().Get(ctx, r.Name)
	source, unknown := templates.Get(r.Name)
	builtIn := unknown == nil && refusal.Is(err, refusal.NotFound)
	if builtIn {
		stored = store.Task{Name: r.Name, Template: source.Template, Values: source.Values}
	} else if err != nil {
		if _, hinted := o.storedSource(ctx, r.Name); hinted != nil {
			err = hinted
		}
		return TaskDetail{}, err
	}
	detail := TaskDetail{Template: stored.Template, Values: stored.Values}
	detail.TaskSummary, _ = o.summarise(stored)
	detail.BuiltIn = builtIn
	return detail, nil
}

// DeleteTask removes a task that nothing uses, and keeps its run history.
func (o *Ops) DeleteTask(ctx context.Context, c Caller, r Named) (None, error) {
	return o.asAdmin(ctx, c, act{verb: "task.delete", object: r.Name}, func(*act) (None, error) {
		err := o.store.Tasks().Delete(ctx, r.Name, func(*store.Task) error {
			// One line for each kind of thing that can name a task.
			for _, unused := range []func(context.Context, string) error{
				o.taskNotInPools,
				o.taskNotTriggered,
				o.taskNotRunning,
			} {
				if err := unused(ctx, r.Name); err != nil {
					return err
				}
			}
			return nil
		})
		if slices.Contains(templates.Names(), r.Name) && refusal.Is(err, refusal.NotFound) {
			err = refusal.Conflict.Errorf("%s is a built-in task, which cannot be deleted.", r.Name)
		}
		return None{}, err
	})
}

func (o *Ops) taskNotInPools(_ context.Context, name string) error {
	for poolName, pool := range o.config.Pools {
		if slices.Contains([]string{pool.Tasks.ScaleUp, pool.Tasks.ScaleDown, pool.Tasks.Maintain, pool.Provision, pool.Release}, name) {
			return inUse("task", name, "the pool "+poolName, "Change the server's config first.")
		}
	}
	return nil
}

func (o *Ops) taskNotRunning(ctx context.Context, name string) error {
	runs, err := o.store.Runs().List(ctx, store.ActiveRuns())
	if i := slices.IndexFunc(runs, func(run store.Run) bool { return run.Task == name }); i >= 0 {
		return inUseByRun("task", name, runs[i])
	}
	return err
}

package console

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const starterTask = `taskName: uptime
executionList:
  - stage:
      name: uptime
      mode: Command
      type: ExecuteCommand
      describe:
        command: uptime
`

// inputPrefix keeps the fields for a task's inputs apart from the form's own.
const inputPrefix = "input."

func (s *console) taskRoutes() {
	s.get("/tasks", "the tasks", func(v *visit) error {
		return s.show[store.Page[ops.TaskSummary]](v, "tasks", "Tasks")(s.Ops.ListTasks(v.ctx, v.caller, v.paging()))
	})
	for _, path := range []string{"/tasks/:name", "/tasks/:name/run"} {
		s.get(path, "a task", func(v *visit) error { return s.showTask(v, taskPage{}) })
	}
	s.get("/tasks-editor", "write or change a task", s.editor)
	s.post("/tasks-editor", api.Admin, "check and store a task", s.saveTask)
	s.post("/tasks/:name/run", api.Operator, "start a task, or show a dry run", s.runTask)
}

type taskPage struct {
	ops.TaskDetail
	Runs []store.Run
	// Form is what was last sent, and Preview or Refusal what came of it.
	Form    url.Values
	Preview *ops.Preview
	Refusal string
}

// Value is what an input's field shows.
func (p taskPage) Value(name, otherwise string) string {
	if p.Form.Has(inputPrefix + name) {
		return p.Form.Get(inputPrefix + name)
	}
	return otherwise
}

func (s *console) showTask(v *visit, page taskPage) (err error) {
	if page.TaskDetail, err = s.Ops.GetTask(v.ctx, v.caller, ops.Named{Name: v.param("name")}); err != nil {
		return err
	}
	runs, err := s.Ops.ListRuns(v.ctx, v.caller, ops.RunsRequest{Task: page.Name, Limit: 10})
	page.Runs = runs.Items
	return s.show[taskPage](v, "task", page.Name)(page, err)
}

func (s *console) runTask(v *visit) error {
	request := ops.RunRequest{Task: v.param("name"), Inputs: map[string]string{}, Hosts: strings.Fields(v.form.Get("hosts")), Once: v.once()}
	for field := range v.form {
		if name, isInput := strings.CutPrefix(field, inputPrefix); isInput {
			request.Inputs[name] = v.form.Get(field)
		}
	}
	page := taskPage{Form: v.form}
	var err error
	if v.form.Has("start") {
		if err = v.toRun(s.Ops.StartRun(v.ctx, v.caller, request)); err == nil {
			return nil
		}
	} else {
		page.Preview = &ops.Preview{}
		*page.Preview, err = s.Ops.DryRun(v.ctx, v.caller, request)
	}
	if refusal.Is(err, refusal.Forbidden) {
		return err
	} else if err != nil {
		explained := s.Explain(err)
		page.Preview, page.Refusal = nil, explained.Text
		v.c.Status(explained.Status())
	}
	return s.showTask(v, page)
}

type editorPage struct {
	ops.TaskRequest
	// Replaces names the task that was opened, which alone may be overwritten.
	Replaces string
	Problems []string
}

// Lines numbers the editor's gutter.
func (p editorPage) Lines() int { return strings.Count(p.Template, "\n") + 1 }

func (s *console) editor(v *visit) error {
	page := editorPage{Template: starterTask}
	if name := v.c.Query("name"); name != "" {
		found, err := s.Ops.GetTask(v.ctx, v.caller, ops.Named{Name: name})
		if err != nil {
			return err
		}
		page.Replaces = found.Name
		if page.Name, page.Template, page.Values = found.Name, found.Template, found.Values; found.BuiltIn {
			page.Name = "my-" + found.Name
		}
	}
	return s.render(v, "editor", "Edit a task", page)
}

// draft returns what the editor's form holds, or nil for any other form.
func (v *visit) draft() *editorPage {
	if !v.form.Has("template") {
		return nil
	}
	// Browsers send every line end as CRLF.
	template, values := plain.Text(v.form.Get("template")), plain.Text(v.form.Get("values"))
	return &editorPage{
		Name: strings.TrimSpace(v.form.Get("name")), Template: template, Values: values,
		Replaces: v.form.Get("replaces"),
	}
}

// showDraft shows the editor again, with everything typed and why it is not stored.
func (s *console) showDraft(v *visit, draft *editorPage, why string) error {
	// While the store is down the session is not known, and its token is still good.
	v.csrf = cmp.Or(v.csrf, v.form.Get("csrf"))
	draft.Problems = strings.Split(why, "\n")
	return s.render(v, "editor", "Edit a task", draft)
}

func (s *console) saveTask(v *visit) error {
	draft := cmp.Or(v.draft(), &editorPage{})
	other, err := s.Ops.GetTask(v.ctx, v.caller, draft.Named)
	if err == nil && !other.BuiltIn && draft.Name != draft.Replaces && v.caller.Is(store.Admin) {
		return refusal.Conflict.Errorf("There is a task named %s already. Choose another name, or edit that task.", draft.Name)
	}
	_, err = s.Ops.PutTask(v.ctx, v.caller, draft.TaskRequest)
	return v.then("/tasks/"+url.PathEscape(draft.Name), err)
}

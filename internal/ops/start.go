package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

const maxKeyLength = 255

// Once makes a request safe to send again.
type Once struct {
	// IdempotencyKey, if the caller has used it before, returns the run that
	// it started then and starts nothing.
	IdempotencyKey string `json:"-" header:"Idempotency-Key"`
}

// once is a request's identity in the store.
type once struct{ key, digest string }

// onceFor scopes an idempotency key to its caller and ties it to what was asked:
// the request's body, and the words of its path.
func onceFor[R any](c Caller, key string, request R, path ...string) once {
	if key == "" {
		return once{}
	}
	if len(key) > maxKeyLength {
		key = store.HashToken(key)
	}
	asked, _ := json.Marshal(request) // requests are plain data
	return once{key: c.ID + "/" + strings.ToValidUTF8(key, "?"), digest: store.HashToken(string(asked) + strings.Join(path, "/"))}
}

// launch plans and stores one run.
func (o *Ops) launch(ctx context.Context, c Caller, once once, ord order) (store.Run, error) {
	// Planning comes first so as not to hold up other requests. Its failure
	// counts only if the request turns out to be new.
	run, plan, err := o.prepare(ctx, c, ord)
	return o.create(ctx, c, once, act{verb: "run.start", object: ord.name}, func() (store.Run, store.Plan, error) { return run, plan, err })
}

// launchChoosing is launch for an order that depends on the other runs, such as
// one for spare hosts. No run is created between a call of choose and the
// storing of its order. choose may be called again, and should read only the store.
func (o *Ops) launchChoosing(ctx context.Context, c Caller, once once, a act, choose func() (order, error)) (store.Run, error) {
	return o.create(ctx, c, once, a, func() (store.Run, store.Plan, error) {
		ord, err := choose()
		if err != nil {
			return store.Run{}, store.Plan{}, err
		}
		return o.prepare(ctx, c, ord)
	})
}

func (o *Ops) create(ctx context.Context, c Caller, once once, a act, build func() (store.Run, store.Plan, error)) (store.Run, error) {
	run, created, err := o.store.CreateRun(ctx, once.key, func() (store.Run, store.Plan, error) {
		run, plan, err := build()
		if run.Digest = once.digest; !run.ReadOnly {
			a.hosts = run.Hosts
		}
		return run, plan, err
	})
	switch {
	case err != nil:
		return run, o.audited(ctx, c, a, err)
	case created:
		a.run = run.ID
		o.log.Info("run stored", "run", run.ID, "task", run.Task, "by", c.ID, "hosts", run.Counts.Hosts)
		return run, o.audited(ctx, c, a, nil)
	case run.Deleted:
		return store.Run{}, refusal.Conflict.Errorf("That request started run %d, which has been deleted since. Use a new idempotency key to run it again.", run.ID)
	case run.Digest != once.digest:
		return store.Run{}, refusal.Conflict.Errorf("That idempotency key started run %d, from a different request. Use a new key for a new request.", run.ID)
	}
	return run, nil
}

// RunRequest asks for a run of a stored task or, from an admin, of the task in Template.
type RunRequest struct {
	Task   string            `json:"task,omitempty"`
	Inputs map[string]string `json:"inputs,omitempty"`
	// Hosts holds targets. They narrow each stage, and are the hosts of a stage that names none.
	Hosts []string `json:"hosts,omitempty"`
	// StartPosition is the first stage to run, and StopPosition the first not to.
	StartPosition string `json:"startPosition,omitempty"`
	StopPosition  string `json:"stopPosition,omitempty"`
	// Force, for admins, overrides the stages' guards, such as that against rebooting a busy node.
	Force bool `json:"force,omitempty"`
	// Check runs only the stages that have a check mode, such as playbooks, in that mode.
	Check    bool   `json:"check,omitempty"`
	Template string `json:"template,omitempty"`
	Values   string `json:"values,omitempty"`
	Once
}

// StartRun stores a run and returns it, most often still queued.
func (o *Ops) StartRun(ctx context.Context, c Caller, r RunRequest) (store.Run, error) {
	ord, err := o.orderFor(ctx, c, r)
	identity := onceFor(c, r.IdempotencyKey, r)
	if err != nil {
		return o.launchChoosing(ctx, c, identity, act{verb: "run.start", object: r.Task}, func() (order, error) { return ord, err })
	}
	return o.launch(ctx, c, identity, ord)
}

// Preview is what a request would run.
type Preview struct {
	Task   string            `json:"task"`
	Hosts  string            `json:"hosts"`
	Inputs map[string]string `json:"inputs,omitempty"`
	Plan   store.Plan        `json:"plan"`
}

// DryRun returns the hosts and rendered commands of a request. It changes
// nothing and connects to no host.
func (o *Ops) DryRun(ctx context.Context, c Caller, r RunRequest) (Preview, error) {
	ord, err := o.orderFor(ctx, c, r)
	if err == nil {
		var preview Preview
		var run store.Run
		if run, preview.Plan, err = o.prepare(ctx, c, ord); err == nil {
			preview.Task, preview.Hosts, preview.Inputs = run.Task, run.Hosts, run.Inputs
			return preview, nil
		}
	}
	if refusal.Is(err, refusal.Forbidden) {
		err = o.audited(ctx, c, act{verb: "run.preview", object: r.Task}, err)
	}
	return Preview{}, err
}

func (o *Ops) orderFor(ctx context.Context, c Caller, r RunRequest) (order, error) {
	ord := order{name: strings.TrimSpace(r.Task), inputs: r.Inputs, start: r.StartPosition, stop: r.StopPosition, plan: store.Plan{Check: r.Check, Force: r.Force}}
	role := store.Operator
	if ord.plan.AdHoc = r.Template != ""; ord.plan.AdHoc {
		role = store.Admin
	}
	err := c.need(role)
	switch {
	case err != nil:
	case ord.plan.AdHoc:
		ord.name, ord.source = cmp.Or(ord.name, "ad-hoc"), task.Source{Template: r.Template, Values: r.Values}
	case r.Values != "":
		err = refusal.Invalid.Errorf("A run cannot replace a stored task's values. Declare inputs in the task and pass those.")
	default:
		ord.source, err = o.storedSource(ctx, ord.name)
	}
	if err != nil || len(r.Hosts) == 0 {
		return ord, err
	}
	ord.hosts, err = o.fleet.ResolveNames(ctx, r.Hosts, nil)
	return ord, err
}

// storedSource returns a stored task, or a refusal that suggests the nearest name.
func (o *Ops) storedSource(ctx context.Context, name string) (task.Source, error) {
	if name == "" {
		return task.Source{}, refusal.Invalid.Errorf("No task is named. Say which stored task to run.")
	}
	stored, err := o.store.Tasks().Get(ctx, name)
	if !refusal.Is(err, refusal.NotFound) {
		return task.Source{Template: stored.Template, Values: stored.Values}, err
	}
	return task.Source{}, refusal.NotFound.Errorf("There is no task %q.%s", name, cmp.Or(suggest.Hint(name, o.taskNames(ctx)), " List the tasks to see their names."))
}

// taskNames is for suggestions. A refusal stands without them, so a failure gives none.
func (o *Ops) taskNames(ctx context.Context) (names []string) {
	all, _ := o.store.Tasks().List(ctx, store.Query{Limit: 1000})
	for _, stored := range all {
		names = append(names, stored.Name)
	}
	return names
}

// ExecRequest asks for one command on some hosts.
type ExecRequest struct {
	// Hosts holds targets.
	Hosts   []string `json:"hosts"`
	Command string   `json:"command"`
	Sudo    bool     `json:"sudo,omitempty"`
	// Timeout is a duration such as 90s.
	Timeout string `json:"timeout,omitempty"`
	Once
}

// Exec runs an admin's command. A failure on one host does not stop the others.
func (o *Ops) Exec(ctx context.Context, c Caller, r ExecRequest) (store.Run, error) {
	a := act{verb: "run.start", object: "exec"}
	if err := o.authorise(ctx, c, store.Admin, a); err != nil {
		return store.Run{}, err
	}
	hosts, err := o.fleet.ResolveNames(ctx, r.Hosts, nil)
	if err != nil {
		return store.Run{}, o.audited(ctx, c, a, err)
	}
	text, err := execTask(r)
	if err != nil {
		return store.Run{}, err
	}
	return o.launch(ctx, c, onceFor(c, r.IdempotencyKey, r), order{name: "exec", text: text, hosts: hosts, plan: store.Plan{AdHoc: true}})
}

// execTask writes the task with a YAML encoder and no template, so the command stays as typed.
func execTask(r ExecRequest) (string, error) {
	if _, err := strictyaml.ParseDuration(r.Timeout); r.Timeout != "" && err != nil {
		return "", refusal.Invalid.Errorf("The timeout %w.", err)
	}
	type describe struct{ Command yaml.Node }
	type stage struct {
		Name, Mode, Type string
		Sudo             bool
		Timeout          string `yaml:",omitempty"`
		Describe         describe
	}
	command := yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: r.Command}
	text, err := yaml.Marshal(struct {
		Name   string                  `yaml:"taskName"`
		Budget string                  `yaml:"failureBudget"`
		Stages []struct{ Stage stage } `yaml:"executionList"`
	}{"exec", "100%", []struct{ Stage stage }{{stage{"exec", "Command", "ExecuteCommand", r.Sudo, r.Timeout, describe{command}}}}})
	if err != nil {
		return "", fmt.Errorf("write the task for a command: %w", err)
	}
	return string(text), nil
}

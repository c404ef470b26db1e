package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

const maintainTask = "maintain"

// MaintainRequest asks for a rolling maintenance of a pool's nodes.
type MaintainRequest struct {
	Pool string `json:"-" params:"name"`
	// Task names the stored task to run on each node once it is empty.
	Task   string            `json:"task,omitempty"`
	Inputs map[string]string `json:"inputs,omitempty"`
	Reboot bool              `json:"reboot,omitempty"`
	// Hosts holds targets. The default is every node of the pool.
	Hosts []string `json:"hosts,omitempty"`
	// FailureBudget is how many nodes may fail before no more are started, as a
	// count or a percentage. The default is the task's.
	FailureBudget string `json:"failureBudget,omitempty"`
	Once
}

// ParseMaintain reads a command's words. Options other than task, reboot and budget are the task's inputs.
func ParseMaintain(pool string, hosts []string, options map[string]string) (MaintainRequest, error) {
	r := MaintainRequest{Pool: pool, Hosts: hosts, Inputs: map[string]string{}}
	for key, value := range options {
		switch strings.ToLower(key) {
		case "task":
			r.Task = value
		case "budget":
			r.FailureBudget = value
		case "reboot":
			if err := strictyaml.Unmarshal(value, &r.Reboot); err != nil {
				return r, refusal.Invalid.Errorf("reboot is %.40q. Write reboot=true or reboot=false.", value)
			}
		default:
			r.Inputs[key] = value
		}
	}
	return r, nil
}

// Maintain stores a run that drains each node in turn, works on it, and resumes
// it after a test job. The caller needs the right to the pool and to the task.
func (o *Ops) Maintain(ctx context.Context, c Caller, r MaintainRequest) (store.Run, error) {
	var work string
	if r.Task != "" {
		work = " task=" + r.Task
	}
	if r.Reboot {
		work += " reboot=true"
	}
	return o.onPool(ctx, c, maintainTask, r.Pool, work, onceFor(c, r.IdempotencyKey, r, maintainTask, r.Pool), func(p poolNow) (order, error) {
		if r.Task == "" && !r.Reboot {
			return order{}, refusal.Invalid.Errorf("Nothing would be done on the nodes. Name a task, ask for a reboot, or both.")
		}
		nodes, leftOut, err := o.nodesToMaintain(ctx, p, r.Hosts)
		if err != nil {
			return order{}, err
		}
		ord := p.order(maintainTask, "maintained", nodes)
		ord.plan.Notes = append(ord.plan.Notes, fmt.Sprintf("At most %d of the pool's %d nodes are out at a time.", max(1, p.MaxUnavailable), p.size))
		if len(leftOut) > 0 {
			ord.plan.Notes = append(ord.plan.Notes, "Left out, being in another run, not adopted, or drained by someone else: "+hostlist.Fold(leftOut))
		}
		text, err := o.poolText(ctx, maintainTask, p.Tasks.Maintain, "Slurm/Controller", "Pool/Turn", "Pool/Drain", "Pool/Hold", "Pool/Verify", "Pool/Resume")
		if err != nil {
			return ord, err
		}
		ord.text, err = editTask(text, func(t taskYAML) error { return o.addWork(ctx, c, t, r, &ord) })
		return ord, err
	})
}

func (o *Ops) nodesToMaintain(ctx context.Context, p poolNow, targets []string) (nodes []cluster.Entry, leftOut []string, err error) {
	if len(targets) > 0 {
		nodes, err = o.namedMembers(ctx, p.roster, targets)
		if i := slices.IndexFunc(nodes, func(e cluster.Entry) bool { return e.Standing != cluster.InService }); i >= 0 {
			err = refusal.Conflict.Errorf("%s %s. Leave it out.", nodes[i].Host.Hostname, nodes[i].Why)
		}
		return nodes, nil, err
	}
	nodes = slices.DeleteFunc(p.roster.Members(), cluster.Entry.HeldByOthers)
	leftOut = slices.DeleteFunc(p.roster.Names(cluster.InService, cluster.Busy), func(name string) bool {
		return slices.ContainsFunc(nodes, func(e cluster.Entry) bool { return e.Host.Hostname == name })
	})
	if len(nodes) == 0 {
		err = refusal.Conflict.Errorf("The pool %s has no node to maintain: %d are in another run, not adopted, or drained by someone else.", p.Name, len(leftOut))
	}
	return nodes, leftOut, err
}

// addWork puts the request's work into the maintenance task, before the node is verified.
func (o *Ops) addWork(ctx context.Context, c Caller, into taskYAML, r MaintainRequest, ord *order) error {
	into.set("strategy", "free") // in lockstep, the canary would wait for the nodes that wait for it
	var work []*yaml.Node
	if r.Task != "" {
		from, parsed, err := o.workOf(ctx, c, r, ord)
		if err != nil {
			return err
		}
		work = from.list("executionList")
		ord.plan.NeedsApproval = ord.plan.NeedsApproval || parsed.Approval
		if !parsed.FailureBudget.IsZero() {
			into.set("failureBudget", parsed.FailureBudget.String())
		}
		if err := into.insert("onFailure", 0, from.list("onFailure")...); err != nil {
			return err
		}
	} else if len(r.Inputs) > 0 {
		return refusal.Invalid.Errorf("Inputs need a task. Name one, or leave them out.")
	}
	if r.Reboot {
		work = append(work, newStage("reboot", "Reboot", "Reboot"))
	}
	if r.FailureBudget != "" {
		var budget task.Amount
		if err := budget.UnmarshalText([]byte(r.FailureBudget)); err != nil {
			return refusal.Invalid.Errorf("The failure budget %w.", err)
		}
		into.set("failureBudget", budget.String())
	}
	return into.insert("executionList", into.position("Pool", "Verify"), work...)
}

// workOf renders the stored task, and checks that it can run on one node at a time.
func (o *Ops) workOf(ctx context.Context, c Caller, r MaintainRequest, ord *order) (taskYAML, *task.Task, error) {
	if err := o.mayRun(ctx, c, r.Task, ord.hosts); err != nil {
		return taskYAML{}, nil, err
	}
	source, err := o.storedSource(ctx, r.Task)
	if err != nil {
		return taskYAML{}, nil, err
	}
	rendered, err := task.Render(source, r.Inputs)
	if err != nil {
		return taskYAML{}, nil, err
	}
	parsed, err := task.Parse(rendered.Text, o.kinds)
	if err != nil {
		return taskYAML{}, nil, err
	}
	for _, stage := range parsed.Stages {
		if err := o.checkWork(ctx, stage, ord.hosts); err != nil {
			return taskYAML{}, nil, err
		}
	}
	ord.inputs = rendered.Inputs
	ord.plan.Notes = append(ord.plan.Notes, "Runs the task "+r.Task+" on each node.")
	from, err := readTask(rendered.Text)
	return from, parsed, err
}

// checkWork refuses a stage that would be left out of the maintenance without a word.
func (o *Ops) checkWork(ctx context.Context, stage task.Stage, nodes []string) error {
	if traits := runner.TraitsOf(stage.Action); traits.BuiltIn {
		return refusal.Invalid.Errorf("Stage %q is of the kind %s/%s, which belongs to a pool's own tasks. Choose a task that only works on the node.", stage.Name, stage.Mode, stage.Type)
	}
	if stage.OnFailure || len(stage.Hosts)+len(stage.Groups) == 0 {
		return nil
	}
	hosts, err := o.fleet.Resolve(ctx, stage.Hosts, stage.Groups)
	if err == nil && !slices.ContainsFunc(fleet.Names(hosts), func(name string) bool { return slices.Contains(nodes, name) }) {
		err = refusal.Invalid.Errorf("Stage %q names none of the nodes to maintain, so it would never run. Take out its hosts and group, and it runs on each node.", stage.Name)
	}
	return err
}

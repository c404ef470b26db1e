package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

const (
	scaleDownTask = cluster.ScaleDownTask
	adoptTask     = "adopt"
	// notedNodes bounds the nodes whose jobs a plan spells out for its approver.
	notedNodes = 10
)

// ScaleDown stores a run that drains nodes, waits for their jobs and makes
// their hosts spares. Given a count, it takes idle nodes first and then those
// whose jobs end first. Force, for admins, ends the jobs.
func (o *Ops) ScaleDown(ctx context.Context, c Caller, r ScaleRequest) (store.Run, error) {
	if o.isSet(r.Pool) {
		return o.scaleSet(ctx, c, scaleDownTask, r)
	}
	return o.onPool(ctx, c, scaleDownTask, r.Pool, "", onceFor(c, r.IdempotencyKey, r, scaleDownTask, r.Pool), func(p poolNow) (order, error) {
		count, err := r.count()
		if err != nil {
			return order{}, err
		}
		if r.For != "" {
			return order{}, refusal.Invalid.Errorf("Only a scale-up takes for=. Leave it out.")
		}
		var leaving []cluster.Entry
		if count == 0 {
			leaving, err = o.namedMembers(ctx, p.roster, r.Hosts)
		} else {
			leaving, err = p.pickLeaving(count)
		}
		if err != nil {
			return order{}, err
		}
		if err := p.canDoWithout(leaving); err != nil && !r.Force {
			return order{}, err
		}
		return o.scaleDownOrder(ctx, p, leaving, r.Force)
	})
}

// canDoWithout refuses to go below the pool's min, or to take a dynamic node out of a reservation.
func (p poolNow) canDoWithout(leaving []cluster.Entry) error {
	for _, e := range leaving {
		if name := p.view.Reservation(e); name != "" && e.Record != nil && !e.Record.Static() && name != slurm.GateName(e.Record.Name) {
			return refusal.Conflict.Errorf("%w.", &cluster.ReservedError{Node: e.Host.Hostname, Reservation: name})
		}
	}
	inService := len(cluster.Roster{Entries: leaving}.Names(cluster.InService))
	if left := p.size - inService; left < p.Min && inService > 0 {
		return refusal.Conflict.Errorf("That would leave the pool %s with %d nodes, and its min is %d. Ask for fewer, scale up first, or lower min.", p.Name, left, p.Min)
	}
	return nil
}

// poolNow is a pool as it stands.
type poolNow struct {
	*cluster.Pool
	roster cluster.Roster
	// view is zero, and silence says why, if the controller gave no answer in time.
	view    cluster.View
	silence error
	// size counts the nodes that the pool has once its active runs are through.
	size int
	// growing is set while a scale-up is active.
	growing bool
}

// onPool launches the order that choose makes from the pool's present state.
// detail follows the pool's name in the audit trail.
func (o *Ops) onPool(ctx context.Context, c Caller, taskName, name, detail string, once once, choose func(poolNow) (order, error)) (store.Run, error) {
	a := act{verb: "pool." + taskName, object: name + detail}
	pool, err := o.poolFor(ctx, c, taskName, name)
	if err != nil {
		return store.Run{}, o.audited(ctx, c, a, err)
	}
	view, silence := viewBriefly(ctx, pool)
	return o.launchChoosing(ctx, c, once, a, func() (order, error) {
		now, err := o.poolNow(ctx, pool, view)
		if err != nil {
			return order{}, err
		}
		now.silence = silence
		return choose(now)
	})
}

// viewBriefly asks the controller for somebody who is waiting.
func viewBriefly(ctx context.Context, pool *cluster.Pool) (cluster.View, error) {
	ctx, cancel := context.WithTimeout(ctx, censusWithin)
	defer cancel()
	return pool.Slurm.View(ctx)
}

func (o *Ops) poolNow(ctx context.Context, pool *cluster.Pool, view cluster.View) (poolNow, error) {
	p := poolNow{Pool: pool, view: view}
	runs, err := o.store.Runs().List(ctx, store.ActiveRuns())
	if err != nil {
		return p, err
	}
	if p.roster, err = pool.Roster(ctx, view.Census); err != nil {
		return p, err
	}
	leaving := map[string]bool{}
	for _, run := range slices.DeleteFunc(runs, func(r store.Run) bool { return r.Pool != pool.Name }) {
		p.growing = p.growing || run.Task == scaleUpTask
		for _, host := range store.Names(run.Locks) {
			leaving[host] = run.Task == scaleDownTask
		}
	}
	p.size = len(slices.DeleteFunc(p.roster.Names(cluster.InService, cluster.Busy), func(host string) bool { return leaving[host] }))
	return p, nil
}

func (p poolNow) pickLeaving(count int) ([]cluster.Entry, error) {
	if p.silence != nil {
		return nil, refusal.Unavailable.Errorf("The controller gave no answer in time, so muster cannot tell which nodes are idle, and nothing was started. Try again, or name the hosts. (%w)", p.silence)
	}
	removable := p.roster.Removable(p.view)
	if len(removable) < count {
		members := len(p.roster.Members())
		return nil, refusal.Conflict.Errorf("The pool %s has %d that can be removed and you asked for %d. Besides those: %d reserved or drained by someone else, %d in other runs, %d not joined by muster and in need of adopting. Ask for fewer, or name the hosts.",
			p.Name, len(removable), count, members-len(removable), len(p.roster.Names(cluster.Busy)), len(p.roster.Names(cluster.InService))-members)
	}
	return removable[:count], nil
}

// namedMembers returns those of the targets that belong to the pool. Spares among them are passed over.
func (o *Ops) namedMembers(ctx context.Context, roster cluster.Roster, targets []string) ([]cluster.Entry, error) {
	hosts, err := o.fleet.Resolve(ctx, targets, nil)
	if err != nil {
		return nil, err
	}
	members, spares, err := roster.Named(fleet.Names(hosts))
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(members, func(e cluster.Entry) bool { return e.Host.Node.State == "" }); i >= 0 {
		return nil, refusal.Conflict.Errorf("%s is in the cluster, but muster did not join it. Have an admin adopt it first.", members[i].Host.Hostname)
	}
	if len(members) == 0 {
		return nil, refusal.Conflict.Errorf("%s is spare, not a node of the pool %s, so there is nothing to do.", hostlist.Fold(spares), roster.Pool.Name)
	}
	return members, nil
}

func (o *Ops) scaleDownOrder(ctx context.Context, p poolNow, leaving []cluster.Entry, force bool) (order, error) {
	ord := p.order(scaleDownTask, "removed", leaving)
	ord.plan.Force = force
	ord.withoutSalt = !slices.ContainsFunc(leaving, func(e cluster.Entry) bool {
		return e.Host.Salt != store.HostSalt{} || !e.Host.Node.Changes[cluster.PartSalt].Empty()
	})
	ord.plan.Notes = append(ord.plan.Notes, fmt.Sprintf("Leaves %d of the pool's %d nodes.", max(0, p.size-len(leaving)), p.size))
	if force {
		ord.plan.Notes = append(ord.plan.Notes, "Forced: jobs on these nodes are ended, not waited for.")
	}
	var err error
	if ord.text, err = o.poolText(ctx, scaleDownTask, p.Tasks.ScaleDown, "Pool/Drain", "Pool/Remove", "Pool/Spare"); err != nil {
		return ord, err
	}
	return ord, o.withRelease(ctx, p.Pool, leaving, &ord)
}

// order starts the order of a built-in task, noting the jobs on its nodes.
func (p poolNow) order(name, success string, entries []cluster.Entry) order {
	ord := order{name: name, pool: p.Name, plan: store.Plan{BuiltIn: true, Success: success, NeedsApproval: p.Approval}}
	busy := 0
	for _, entry := range entries {
		ord.hosts = append(ord.hosts, entry.Host.Hostname)
		if jobs := p.view.Jobs(entry); len(jobs) > 0 {
			if busy++; busy <= notedNodes {
				ord.plan.Notes = append(ord.plan.Notes, entry.Host.Hostname+" runs "+cluster.DescribeJobs(jobs)+".")
			}
		}
	}
	switch {
	case p.silence != nil:
		ord.plan.Notes = []string{"The controller gave no answer about the jobs on these nodes."}
	case busy > notedNodes:
		ord.plan.Notes = append(ord.plan.Notes, fmt.Sprintf("%d more nodes run jobs.", busy-notedNodes))
	case busy == 0:
		ord.plan.Notes = []string{"No job runs on these nodes now."}
	}
	return ord
}

// poolText renders a built-in task, or the pool's own in its place, which must
// keep the required kinds in their order and on every host.
func (o *Ops) poolText(ctx context.Context, builtIn, own string, required ...string) (string, error) {
	source, err := o.poolSource(ctx, builtIn, own)
	if err != nil {
		return "", err
	}
	rendered, err := task.Render(source, nil)
	if err != nil {
		return "", err
	}
	parsed, err := task.Parse(rendered.Text, o.kinds)
	if err != nil || own == "" {
		return rendered.Text, err
	}
	var found []string
	for _, stage := range parsed.Stages {
		kind := stage.Mode + "/" + stage.Type
		if slices.Contains(found, releaseKind) && !stage.OnFailure {
			return "", refusal.Invalid.Errorf("The task %q cannot serve as %s: its stage %q comes after the release, when users have the node. Move it before that.", own, builtIn, stage.Name)
		}
		if slices.Contains(required, kind) && !stage.OnFailure && !stage.CarryOn && stage.When == "" && len(stage.Hosts)+len(stage.Groups) == 0 {
			found = append(found, kind)
		}
	}
	if !slices.Equal(found, required) || !parsed.Rollback || parsed.ReadOnly {
		return "", refusal.Invalid.Errorf("The task %q cannot serve as %s. It must set rollback: true and have these stages once each, in this order, with no encounteredAnError, when, hosts or group: %s. Start from the built-in task.",
			own, builtIn, strings.Join(required, ", "))
	}
	return rendered.Text, nil
}

// AdoptRequest takes running nodes into a pool.
type AdoptRequest struct {
	Pool string `json:"-" params:"name"`
	// Hosts holds targets. The default is every host of the pool's group that Slurm has in service.
	Hosts []string `json:"hosts,omitempty"`
}

// Adopt stores a run that records nodes as the pool's and changes nothing on
// them. They can then be maintained, and scaled down by a person.
func (o *Ops) Adopt(ctx context.Context, c Caller, r AdoptRequest) (store.Run, error) {
	if err := o.authorise(ctx, c, store.Admin, act{verb: "pool.adopt", object: r.Pool}); err != nil {
		return store.Run{}, err
	}
	return o.onPool(ctx, c, adoptTask, r.Pool, "", once{}, func(p poolNow) (order, error) {
		if p.silence != nil {
			return order{}, refusal.Unavailable.Errorf("The controller gave no answer in time, and nothing was started: %w", p.silence)
		}
		names := p.roster.Names(cluster.InService)
		if len(r.Hosts) > 0 {
			hosts, err := o.fleet.Resolve(ctx, r.Hosts, nil)
			if err != nil {
				return order{}, err
			}
			names = fleet.Names(hosts)
		}
		entries, spares, err := p.roster.Named(names)
		if err != nil {
			return order{}, err
		}
		if len(spares) > 0 {
			return order{}, refusal.Conflict.Errorf("Slurm has no running node %s. Leave that out, or join it with a scale-up.", hostlist.Fold(spares))
		}
		if entries = slices.DeleteFunc(entries, func(e cluster.Entry) bool { return e.Host.Node.State != "" }); len(entries) == 0 {
			return order{}, refusal.Conflict.Errorf("There is nothing to adopt: of %s, every node that Slurm has in service is the pool's already.", cmp.Or(hostlist.Fold(names), "the group "+p.Group))
		}
		ord := p.order(adoptTask, "adopted", entries)
		ord.text, err = o.poolText(ctx, adoptTask, "")
		return ord, err
	})
}

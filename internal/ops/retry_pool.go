package ops

import (
	"context"
	"slices"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

// stillWantedOfPool refuses the retry of a scale-down or a maintenance whose
// hosts have moved on. It would remove a node that has joined again, or put an
// older patch over a newer one.
func (o *Ops) stillWantedOfPool(ctx context.Context, retry store.Run, plan store.Plan) error {
	if retry.Pool == "" || o.isSet(retry.Pool) || retry.Task != scaleDownTask && retry.Task != maintainTask {
		return nil
	}
	hosts := store.Names(retry.Locks)
	for _, host := range hosts {
		later, err := o.runsAfter(ctx, retry.RetryOf, store.RunsOnHost(host), store.DeletedPoolRunsOnHost(host))
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(later, func(r store.Run) bool { return r.Pool != "" && (!r.Status.Final() || !r.Started.IsZero()) }); i >= 0 {
			return refusal.Conflict.Errorf("Run %d (%s) has taken over %s since run %d, and a retry would put older work over it. Start a new %s for the hosts that still need it.",
				later[i].ID, later[i].Task, host, retry.RetryOf, retry.Task)
		}
	}
	if retry.Task != scaleDownTask || plan.Force {
		return nil
	}
	pool, err := o.site.Clusters().Pool(retry.Pool)
	if err != nil {
		return err
	}
	p, err := o.poolNow(ctx, pool, cluster.View{})
	if err != nil {
		return err
	}
	return p.canDoWithout(slices.DeleteFunc(p.roster.Members(), func(e cluster.Entry) bool { return !slices.Contains(hosts, e.Host.Hostname) }))
}

// drainAgain puts a task's Slurm/Drain back into a retry, for the hosts that
// have stages left after it and had not been resumed. Somebody may have resumed
// them since, and those stages take it that no job is there.
func drainAgain(parsed *task.Task, first, retry []store.PlanStage) {
	for i, stage := range parsed.Stages {
		if stage.Mode != "Slurm" || stage.Type != "Drain" || stage.OnFailure {
			continue
		}
		again := store.Names(retry[i].Hosts)
		undecided := map[string]bool{}
		for _, host := range store.Names(first[i].Hosts) {
			undecided[host] = true
		}
		for j := i + 1; j < len(parsed.Stages) && !parsed.Stages[j].OnFailure; j++ {
			resumes := parsed.Stages[j].Mode == "Slurm" && parsed.Stages[j].Type == "Resume"
			if resumes {
				for _, host := range store.Names(first[j].Hosts) {
					delete(undecided, host)
				}
			}
			for _, host := range store.Names(retry[j].Hosts) {
				if undecided[host] {
					again = append(again, host)
				}
			}
		}
		retry[i].Hosts = hostlist.Fold(again)
	}
}

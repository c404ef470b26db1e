package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// Retry starts a run of the same frozen task and inputs for the hosts that did
// not finish, each from the stage where it failed or was stopped. A host that
// was rolled back starts over. No step that succeeded and stands runs again, so
// a run is retried once: asking again returns that retry.
func (o *Ops) Retry(ctx context.Context, c Caller, r RunID) (store.Run, error) {
	a := act{verb: "run.retry", run: r.ID}
	if err := o.authorise(ctx, c, store.Operator, a); err != nil {
		return store.Run{}, err
	}
	old, err := o.runDetail(ctx, r.ID)
	if err != nil {
		return store.Run{}, err
	}
	a.object = old.Task
	run, plan, err := o.prepareRetry(ctx, c, old)
	if err != nil {
		return store.Run{}, o.audited(ctx, c, a, err)
	}
	return o.create(ctx, c, once{key: fmt.Sprintf("retry/%d", r.ID)}, a, func() (store.Run, store.Plan, error) {
		if err := o.stillWantedOfPool(ctx, run, plan); err != nil {
			return run, plan, err
		}
		return run, plan, o.stillWanted(ctx, old.Run)
	})
}

func (o *Ops) prepareRetry(ctx context.Context, c Caller, old RunDetail) (store.Run, store.Plan, error) {
	run := store.Run{Task: old.Task, Inputs: old.Inputs, Pool: old.Pool, Lane: old.Lane, ReadOnly: old.ReadOnly, RetryOf: old.ID}
	plan := old.Plan
	if old.Status != store.Failed && old.Status != store.Cancelled {
		return run, plan, refusal.Conflict.Errorf("Run %d is %s. Only a failed or cancelled run can be retried.", old.ID, old.Status)
	}
	if old.Epoch > 0 && old.Counts.Succeeded+old.Counts.Failed+old.Counts.Stopped < old.Counts.Hosts {
		return run, plan, refusal.Conflict.Errorf("Run %d ended without a result for every host, so a retry could repeat a step. Check its hosts, then start a new run.", old.ID)
	}
	parsed, err := task.Parse(plan.Text, o.kinds)
	if err != nil {
		return run, plan, err
	}
	board, _, err := progress.Load(ctx, o.store, old.ID, plan, false)
	if err != nil {
		return run, plan, err
	}
	plan.Stages, plan.Seed = unfinished(board, parsed.Rollback)
	drainAgain(parsed, old.Plan.Stages, plan.Stages)
	if c.Channel == "" {
		c.Channel = old.Channel
	}
	return run, plan, o.complete(ctx, c, &run, &plan, parsed)
}

// unfinished returns the stages that hosts have yet to pass, and what those
// hosts had learned before.
func unfinished(board *progress.Board, rolledBack bool) (stages []store.PlanStage, seed []store.Event) {
	left := make([][]string, len(board.Stages))
	for _, host := range board.Hosts {
		if host.Bystander || host.Result == progress.Succeeded {
			continue
		}
		for i, step := range host.Steps {
			if step != nil && (rolledBack || !step.State.Passed() || board.Stages[i].OnFailure) {
				left[i] = append(left[i], host.Name)
			}
		}
		if rolledBack {
			continue
		}
		for name, value := range host.Vars {
			seed = append(seed, store.Event{Type: store.EventVar, Host: host.Name, Name: name, Data: []byte(value)})
		}
		for name, value := range host.Memos {
			if !strings.HasPrefix(name, runner.OwnMemoPrefix) {
				seed = append(seed, store.Event{Type: store.EventMemo, Host: host.Name, Name: name, Data: value})
			}
		}
	}
	stages = slices.Clone(board.Stages)
	for i := range stages {
		if !stages[i].OnFailure || stages[i].FailedOnly {
			stages[i].Hosts = hostlist.Fold(left[i])
		}
	}
	return stages, seed
}

// stillWanted refuses a retry that later runs have overtaken.
func (o *Ops) stillWanted(ctx context.Context, old store.Run) error {
	if old.Lane == "" {
		return nil
	}
	kept, deleted := store.RunsInLane(old.Lane), store.DeletedRunsInLane(old.Lane)
	kept.Limit, deleted.Limit = 1, 1
	later, err := o.runsAfter(ctx, old.ID, kept, deleted)
	if err != nil || len(later) == 0 {
		return err
	}
	newest := slices.MaxFunc(later, func(a, b store.Run) int { return cmp.Compare(a.ID, b.ID) })
	instead := fmt.Sprintf("Retry run %d instead", newest.ID)
	if newest.Deleted {
		instead = "That run has been deleted, so have the trigger start a new one"
	}
	return refusal.Conflict.Errorf("Run %d came after run %d for the same trigger, and a retry would put older work over it. %s.", newest.ID, old.ID, instead)
}

// runsAfter returns the runs after id that each query selects. Ask for deleted
// runs last, so that one which is being deleted is seen by one query or the other.
func (o *Ops) runsAfter(ctx context.Context, id int64, queries ...store.Query) (later []store.Run, err error) {
	for _, q := range queries {
		q.After = store.RunKey(id)
		runs, err := o.store.Runs().List(ctx, q)
		if err != nil {
			return nil, err
		}
		later = append(later, runs...)
	}
	return later, nil
}

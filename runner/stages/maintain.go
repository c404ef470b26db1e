package stages

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// Each look for a turn takes a snapshot of the cluster, so they thin out over a long maintenance.
const turnPoll, slowTurnPoll = 2 * time.Second, 20 * time.Second

// awaitTurn lets nodes go out a few at a time. It needs no rollback: the place
// of a node that is back in service lapses by itself.
type awaitTurn struct{ joinStage }

func (s *awaitTurn) Traits() runner.Traits {
	traits := s.joinStage.Traits()
	traits.Meters = true
	return traits
}

func (s *awaitTurn) RunAll(ctx context.Context, steps []*runner.Step) []runner.Outcome {
	var hosts []string
	for _, step := range steps {
		hosts = append(hosts, step.Host)
	}
	turns, err := s.take(ctx, steps[0].Run, hosts)
	again := time.Now().Add(min(max(time.Since(steps[0].Started)/100, turnPoll), slowTurnPoll))
	outcomes := make([]runner.Outcome, len(steps))
	for i, host := range hosts {
		switch {
		case store.IsOutage(err), errors.Is(err, errCanary):
			outcomes[i] = runner.Failed(err)
		case err != nil:
			outcomes[i] = runner.CheckAgainAt(again, "no turn can be given: "+err.Error())
		case slices.Contains(turns.Granted, host):
			outcomes[i] = runner.Done("")
		case turns.Held[host] != nil:
			outcomes[i] = runner.Failed(turns.Held[host])
		case len(turns.Blocked) > 0:
			outcomes[i] = runner.Failedf("not touched: %s failed maintenance and is still out, which is all that the pool's maxUnavailable allows. Repair it and retry, or resume it", hostlist.Fold(turns.Blocked))
		default:
			outcomes[i] = runner.CheckAgainAt(again, "waiting for its turn")
		}
	}
	return outcomes
}

var errCanary = errors.New("not touched, because the canary failed")

// take lets one node go alone, as the canary, until it has come back.
func (s *awaitTurn) take(ctx context.Context, claimed *store.Run, hosts []string) (cluster.Turns, error) {
	pool, err := s.site.Clusters().Pool(claimed.Pool)
	if err != nil {
		return cluster.Turns{}, err
	}
	run, err := s.site.Store.Run(ctx, claimed.ID)
	switch {
	case err != nil:
		return cluster.Turns{}, err
	case run.Counts.Succeeded > 0:
		return pool.TakeTurns(ctx, run.ID, hosts, math.MaxInt)
	case run.Counts.Failed > 0:
		return cluster.Turns{}, errCanary
	}
	return pool.TakeTurns(ctx, run.ID, hosts, 1)
}

// holdNode closes the gate of a drained node, so that neither a reboot nor the
// resume before its test job opens it to users.
type holdNode struct{ joinStage }

// Traits lets a node that is being worked on finish when another has used up the failure budget.
func (s *holdNode) Traits() runner.Traits {
	traits := s.joinStage.Traits()
	traits.Finishes = true
	return traits
}

func (s *holdNode) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if err := j.Pool.Slurm.CloseGate(ctx, j.Name(), j.Pool.TestJob.User); err != nil {
			return "", awaitSlurm(ctx, step, j, err)
		}
		// A pause may have come between the drain and now.
		now, err := j.Pool.Slurm.Occupancy(ctx, j.Name())
		if err == nil && !now.Empty() {
			err = &slurm.BusyError{Node: j.Name(), Jobs: now.Jobs}
		}
		return "", awaitSlurm(ctx, step, j, err)
	})
}

// Undo leaves the node drained, since nobody knows what state the work left it in.
func (s *holdNode) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		err := j.Pool.Slurm.Drain(ctx, j.Name(), j.Owner(), "maintenance not finished")
		if _, foreign := errors.AsType[*slurm.ForeignDrainError](err); err == nil || foreign {
			err = j.Pool.Slurm.OpenGate(ctx, j.Name())
		}
		if err != nil {
			return "", awaitSlurm(ctx, step, j, fmt.Errorf("the node stays reserved (%s): %w", slurm.GateName(j.Name()), err))
		}
		return "", errors.New("the node stays drained. Retry this run, or repair the node and resume it")
	})
}

// verifyNode proves a node after the work, behind its gate.
type verifyNode struct{ joinStage }

func (s *verifyNode) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if err := j.Revive(ctx); err != nil {
			return "", err
		}
		if err := j.Survey(ctx); err != nil {
			return "", err
		}
		if _, err := j.CheckSoftware(); err != nil {
			return "", err
		}
		if err := errors.Join(j.CheckClock(), j.CheckHardware()); err != nil {
			return "", err
		}
		if err := runPoolChecks(ctx, step, j.Pool); err != nil {
			return "", err
		}
		if err := j.Pool.Slurm.Admit(ctx, j.Name()); err != nil {
			return "", awaitSlurm(ctx, step, j, err)
		}
		id, err := j.Test(ctx)
		if err == nil {
			err = j.CheckFit(ctx)
		}
		return "job " + id + " finished", err
	})
}

// resumeMember gives a proved node back to users.
type resumeMember struct{ joinStage }

func (s *resumeMember) Traits() runner.Traits {
	traits := s.joinStage.Traits()
	traits.Commits = true
	return traits
}

func (s *resumeMember) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if err := j.Pool.Slurm.OpenGate(ctx, j.Name()); err != nil {
			return "", awaitSlurm(ctx, step, j, err)
		}
		return "", j.EndTurn(ctx)
	})
}

package stages

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// patiently asks for another look, the less often the longer the step has waited.
func patiently(step *runner.Step, longest time.Duration, what string) error {
	return &notYet{min(max(time.Since(step.Started)/20, 500*time.Millisecond), longest), what}
}

// awaitSlurm keeps a step waiting through an error that only means that the
// controller gave no answer. Without one, nothing is known and nothing is changed.
func awaitSlurm(ctx context.Context, step *runner.Step, j *cluster.Join, err error) error {
	if busy, isBusy := errors.AsType[*slurm.BusyError](err); isBusy {
		return awaitJobs(step, busy.Jobs)
	}
	if err == nil || store.IsOutage(err) || ctx.Err() != nil || errors.As(err, new(*cluster.ReservedError)) {
		return err
	}
	// Whether the controller answers now tells its outage from a refusal. If it
	// has only just come back, the step gets one more try.
	const doubted = runner.Memo[time.Time]("doubted")
	if _, silent := j.Pool.Slurm.Node(ctx, j.Name()); silent != nil {
		return patiently(step, time.Minute, "Slurm gives no answer, so the node is left as it is: "+silent.Error())
	}
	if last, _ := doubted.Load(step); time.Since(last) < time.Minute {
		return err
	}
	return errors.Join(doubted.Save(ctx, step, time.Now()), &notYet{0, "asking Slurm again"})
}

func awaitJobs(step *runner.Step, jobs []slurm.Job) error {
	if len(jobs) == 0 {
		return patiently(step, time.Minute, "waiting for the node's last job to finish cleaning up")
	}
	return patiently(step, time.Minute, "waiting for "+cluster.DescribeJobs(jobs))
}

// adoptNode takes a running node into the pool.
type adoptNode struct{ joinStage }

func (s *adoptNode) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) { return "", j.Adopt(ctx) })
}

// drainMember drains a node under the run's tag and waits, as long as it takes, until it is empty.
type drainMember struct{ joinStage }

// drainMemo is how the node stood, once the stage is about to drain it.
const drainMemo = runner.Memo[*slurm.Prior]("")

// stillRemovable stops a scale-down for a node that was reserved after it had been chosen.
func stillRemovable(ctx context.Context, step *runner.Step, j *cluster.Join, record *slurm.Node) error {
	if step.Run.Task != cluster.ScaleDownTask || step.Plan.Force || record == nil || record.Placeholder() {
		return nil
	}
	return j.CheckUnreserved(ctx, *record, step.Run.Requester)
}

func (s *drainMember) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if j.Host.Node.State == "" && step.Run.RetryOf != 0 && step.Plan.Release != nil {
			return "spare already, with its machine still to be released", nil
		}
		if j.Host.Node.Pool != j.Pool.Name {
			return "", fmt.Errorf("this host is no longer a node of the pool %s", j.Pool.Name)
		}
		now, err := s.drain(ctx, step, j)
		if _, foreign := errors.AsType[*slurm.ForeignDrainError](err); foreign {
			return "", err
		} else if err != nil {
			return "", awaitSlurm(ctx, step, j, err)
		}
		if now.Node != nil && !now.Node.Placeholder() && !now.Empty() {
			return "", awaitJobs(step, now.Jobs)
		}
		return "", nil
	})
}

// drain returns the node as it is once it takes no more jobs. Somebody may
// resume it during a long wait, so each look drains it again if need be.
func (s *drainMember) drain(ctx context.Context, step *runner.Step, j *cluster.Join) (slurm.Occupancy, error) {
	before, err := drainMemo.Load(step)
	if err != nil {
		return slurm.Occupancy{}, err
	}
	now, err := j.Pool.Slurm.Occupancy(ctx, j.Name())
	if err != nil || now.Node == nil || now.Node.Placeholder() {
		return now, err
	}
	if err := stillRemovable(ctx, step, j, now.Node); err != nil {
		return now, err
	}
	if owner, _ := slurm.ReasonOwner(now.Node.Reason); owner == j.Owner() && now.Node.State.Has(slurm.Drain, slurm.Down) && now.Node.State.Understood() {
		return now, nil
	}
	if now.Node.HeldByOthers() && !step.Plan.Force {
		return now, now.Node.Hold()
	}
	if before == nil {
		if err := drainMemo.Save(ctx, step, new(now.Node.Prior())); err != nil {
			return now, err
		}
	}
	if step.Plan.Force {
		err = j.Pool.Slurm.ForceDown(ctx, j.Name(), j.Owner(), step.Run.Task)
	} else {
		err = j.Pool.Slurm.Drain(ctx, j.Name(), j.Owner(), step.Run.Task)
	}
	if err != nil {
		return now, err
	}
	return j.Pool.Slurm.Occupancy(ctx, j.Name())
}

func (s *drainMember) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		before, err := drainMemo.Load(step)
		if err != nil || before == nil || !step.RollbackIntact || j.Host.Node.State != store.NodeJoined {
			return "", err
		}
		err = j.Pool.Slurm.Restore(ctx, j.Name(), j.Owner(), *before)
		if foreign, isForeign := errors.AsType[*slurm.ForeignDrainError](err); isForeign {
			return "left drained: " + foreign.Reason, nil
		}
		if before.Drained || before.Down {
			return "left as it was before the drain", awaitSlurm(ctx, step, j, err)
		}
		return "resumed", awaitSlurm(ctx, step, j, err)
	})
}

// removeNode is the point of no return of a scale-down.
type removeNode struct{ joinStage }

func (s *removeNode) Traits() runner.Traits {
	traits := s.joinStage.Traits()
	traits.Commits = true
	return traits
}

func (s *removeNode) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if j.Host.Node.State == "" {
			return "", nil
		}
		if err := s.begin(ctx, step, j); err != nil {
			return "", awaitSlurm(ctx, step, j, err)
		}
		return "", awaitSlurm(ctx, step, j, j.Remove(ctx, step.Run.Task, step.Plan.Force))
	})
}

// removalBegun is set before the stage changes anything. Until then, a rollback can give the node back.
const removalBegun = runner.Memo[bool]("")

// begin looks for a reservation again, since a pause or a site's own stage may have come after the drain.
func (s *removeNode) begin(ctx context.Context, step *runner.Step, j *cluster.Join) error {
	if begun, err := removalBegun.Load(step); begun || err != nil {
		return err
	}
	record, err := j.Pool.Slurm.Node(ctx, j.Name())
	if err != nil {
		return err
	}
	if err := stillRemovable(ctx, step, j, record); err != nil {
		return err
	}
	return removalBegun.Save(ctx, step, true)
}

func (s *removeNode) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if begun, err := removalBegun.Load(step); !begun || err != nil {
			return "", err
		}
		if err := j.MarkStuck(ctx); err != nil || j.Host.Node.State == "" {
			return "", err
		}
		return "", errors.New("the node stays out of service and its host is not spare. Mend the cause, then retry this run")
	})
}

// makeSpare undoes what is left of the join.
type makeSpare struct{ joinStage }

func (s *makeSpare) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if j.Host.Node.State == "" {
			return "", nil
		}
		return "", awaitSlurm(ctx, step, j, j.Leave(ctx, step.Run.Task))
	})
}

package stages

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

const joinFailed = "join failed"

// deliverKey makes the host trusted by the cluster.
type deliverKey struct{ joinStage }

func (s *deliverKey) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) { return "", j.DeliverKey(ctx) })
}

func (s *deliverKey) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		told, err := j.Revert(ctx, cluster.PartKey)
		if err != nil {
			return "", fmt.Errorf("the cluster's key may still be on this host: %w", err)
		}
		return told, nil
	})
}

// gateState is what the stages behind the gate know of the node's record.
type gateState struct {
	// SlurmdStarted is what the record said before our slurmd started. A static node may have run before.
	SlurmdStarted time.Time
	Future        bool
	// Started is set before anything can bring the record to life.
	Started bool
}

const gateMemo = runner.Memo[gateState]("gate")

// reserveNode closes the gate. Its Undo opens it again only when no slurmd of ours can be behind it.
type reserveNode struct{ joinStage }

func (s *reserveNode) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		record, err := j.Reserve(ctx)
		if err != nil {
			return "", err
		}
		return "", gateMemo.Save(ctx, step, gateState{SlurmdStarted: record.SlurmdStarted, Future: record.Placeholder()})
	})
}

func (s *reserveNode) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		gate, err := gateMemo.Load(step)
		switch {
		case err != nil:
			return "", err
		case j.Changed(cluster.PartSlurmd):
			return "", fmt.Errorf("slurmd is not confirmed stopped and disabled, so the node stays drained and reserved (%s)", slurm.GateName(j.Name()))
		case !gate.Started:
			// Whatever record has this name is not one that we brought to life.
			return "", j.Pool.Slurm.OpenGate(ctx, j.Name())
		}
		return "", j.Pool.Slurm.Retire(ctx, j.Name(), j.Owner(), joinFailed)
	})
}

// startSlurmd starts slurmd behind the gate and waits for the controller to know of it.
type startSlurmd struct{ joinStage }

const (
	// registerQuickly is how long the stage polls by itself, before it stores a wait.
	registerQuickly = 3 * time.Second
	registerWithin  = time.Minute
)

func (s *startSlurmd) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	const launched = runner.Memo[time.Time]("")
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		gate, gateErr := gateMemo.Load(step)
		since, err := launched.Load(step)
		if err := errors.Join(gateErr, err); err != nil {
			return "", err
		}
		if since.Before(step.Started) {
			if err := s.launch(ctx, step, j, gate); err != nil {
				return "", err
			}
			since = time.Now()
			if err := launched.Save(ctx, step, since); err != nil {
				return "", err
			}
		}
		record, err := j.Pool.Slurm.AwaitRegistration(ctx, j.Name(), gate.SlurmdStarted, registerQuickly)
		if err != nil {
			return "", err
		}
		if record == nil {
			return "", s.whyNotRegistered(ctx, j, time.Since(since))
		}
		return "", j.CheckRegistration(ctx, *record)
	})
}

func (s *startSlurmd) launch(ctx context.Context, step *runner.Step, j *cluster.Join, gate gateState) error {
	gate.Started = true
	if err := gateMemo.Save(ctx, step, gate); err != nil {
		return err
	}
	if j.Pool.Static && gate.Future {
		// Only a dynamic slurmd can take over a hidden record by itself.
		if err := j.Pool.Slurm.Admit(ctx, j.Name()); err != nil {
			return err
		}
	}
	return j.StartSlurmd(ctx)
}

func (s *startSlurmd) whyNotRegistered(ctx context.Context, j *cluster.Join, waited time.Duration) error {
	status, err := j.SlurmdStatus(ctx)
	switch {
	case err != nil:
		return err
	case !status.Running:
		return fmt.Errorf("slurmd stopped before it registered. Correct what its log says:\n%s", lastLines(status.Log, 6))
	case waited > registerWithin:
		return fmt.Errorf("slurmd runs, but has not registered in %s. Look at slurmctld's log. slurmd's ends:\n%s", registerWithin, lastLines(status.Log, 6))
	}
	return &notYet{time.Second, "waiting for slurmd to register"}
}

func (s *startSlurmd) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) { return "", j.StopSlurmd(ctx, joinFailed) })
}

// testJob is the proof that the node works.
type testJob struct{ joinStage }

func (s *testJob) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		id, err := j.Test(ctx)
		return "job " + id + " finished", err
	})
}

// releaseNode gives the node to users. Once it has begun to open the gate it
// never fails, for a rollback could then end a user's job: it waits for the controller.
type releaseNode struct {
	joinStage
	placeholdersDone atomic.Bool
}

func (s *releaseNode) Traits() runner.Traits {
	traits := s.joinStage.Traits()
	traits.Commits, traits.Timeout = true, runner.NoTimeout
	return traits
}

func (s *releaseNode) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	const opening = runner.Memo[bool]("")
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if begun, err := opening.Load(step); err != nil {
			return "", err
		} else if !begun {
			if err := s.prepare(ctx, j); err != nil {
				return "", err
			}
			if err := opening.Save(ctx, step, true); err != nil {
				return "", err
			}
		}
		loan, _ := cluster.ParseLoan(step.Run.Inputs[cluster.LoanInput]) // checked with the request
		if err := j.Release(ctx, loan); store.IsOutage(err) {
			return "", err
		} else if err != nil {
			return "", &notYet{5 * time.Second, "the node is proved, and waits for the controller to release it: " + err.Error()}
		}
		if !s.placeholdersDone.Swap(true) {
			s.addPlaceholders(ctx, step, j.Pool)
		}
		if !j.Facts.Systemd {
			return "joined; without systemd, slurmd will not start again after a reboot", nil
		}
		return "joined", nil
	})
}

func (s *releaseNode) prepare(ctx context.Context, j *cluster.Join) error {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if err := j.EnableAtBoot(ctx); err != nil {
		return err
	}
	return j.CheckFit(ctx)
}

// addPlaceholders is no part of this host's join, so a failure is only told.
func (s *releaseNode) addPlaceholders(ctx context.Context, step *runner.Step, pool *cluster.Pool) {
	added, err := pool.AddPlaceholders(ctx)
	if len(added) > 0 {
		step.Note("jobs can now queue for the spares %s", hostlist.Fold(added))
	}
	if err != nil {
		step.Note("some spares have no placeholder, so jobs cannot queue for them: %v", err)
	}
}

// confirmNode answers a scale-up of hosts that have joined already. It changes nothing.
type confirmNode struct{ joinStage }

func (s *confirmNode) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		record, err := j.Pool.Slurm.Node(ctx, j.Name())
		switch {
		case err != nil:
			return "", err
		case record == nil:
			return "", errors.New("this host has joined, but Slurm no longer has it. Name it in a scale-up again")
		case !record.State.Usable():
			return "", fmt.Errorf("this host has joined, but Slurm has it as %s (%s). Repair and resume it, or scale it down and up again", record.State, record.Reason)
		}
		// Slurm takes minutes to notice that a slurmd is gone, as it is from a rebuilt host.
		facts, _, err := j.Node.Probe(ctx, "root")
		if err != nil {
			return "", err
		}
		if !facts.Runs("slurmd") {
			return "", errors.New("this host has joined, but runs no slurmd. Start that, or if the host was rebuilt, scale it down and up again")
		}
		return "in service already", nil
	})
}

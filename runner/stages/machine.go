package stages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// bootWithin is how long a new machine may take to accept a login.
const bootWithin = 10 * time.Minute

// runErrand starts the errand for the step's host, once, and returns when it
// ended well. It takes no host lock: a run that waited for this one's hosts
// could otherwise stand in line before it for ever.
func runErrand(ctx context.Context, site *Site, step *runner.Step, what string, errand *store.Errand) (store.Run, error) {
	if errand == nil {
		return store.Run{}, fmt.Errorf("the pool has no %s task", what)
	}
	key := fmt.Sprintf("%s/%d/%s", what, step.Run.ID, step.Host)
	run, _, err := site.Store.CreateRun(ctx, key, func() (store.Run, store.Plan, error) {
		run, plan := errand.Run, errand.Plan
		run.Requester = store.Actor{ID: fmt.Sprintf("run:%d", step.Run.ID), Via: "pool"}
		plan.Env = slices.Concat(plan.Env, []string{"MUSTER_POOL=" + step.Run.Pool, "MUSTER_NODE=" + step.Host})
		return run, plan, nil
	})
	switch {
	case err != nil:
		return run, err
	case !run.Status.Final():
		return run, patiently(step, 10*time.Second, fmt.Sprintf("waiting for run %d (%s)", run.ID, run.Task))
	case run.Status != store.Succeeded:
		return run, fmt.Errorf("run %d (%s) %s: %s", run.ID, run.Task, run.Status, run.Summary)
	}
	return run, nil
}

// provisionMachine creates a spare's machine and waits until muster can log in.
type provisionMachine struct{ joinStage }

// foundAtWork is set for a host whose machine may have been there before the run, and in use.
const foundAtWork = runner.Memo[bool]("at-work")

// before is what stood behind the host's name when the run came to provision it.
type before string

const (
	notAsked   before = "" // and so provision has not started
	aMachine   before = "machine"
	noMachine  before = "nothing"
	seenBefore        = runner.Memo[before](runner.OwnMemoPrefix + "/before")
)

// lookFirst records, once and before provision starts, whether the host has a
// machine already. A pinned key counts as one that is switched off, since
// releasing a machine forgets its key.
func (s *provisionMachine) lookFirst(ctx context.Context, step *runner.Step, j *cluster.Join) error {
	if seen, err := seenBefore.Load(step); seen != notAsked || err != nil {
		return err
	}
	// A host with a record of its own is preflight's to settle.
	if j.Host.Node.State != "" {
		return seenBefore.Save(ctx, step, aMachine)
	}
	if err := j.CheckVacant(ctx); err != nil {
		return err
	}
	if len(j.Host.HostKeys) > 0 {
		return seenBefore.Save(ctx, step, aMachine)
	}
	switch answers, err := s.site.Fleet.Answers(ctx, step.Host); {
	case err != nil:
		return err
	case answers:
		return seenBefore.Save(ctx, step, aMachine)
	}
	return seenBefore.Save(ctx, step, noMachine)
}

func (s *provisionMachine) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if err := s.lookFirst(ctx, step, j); err != nil {
			return "", err
		}
		run, err := runErrand(ctx, s.site, step, "provision", step.Plan.Provision)
		if err != nil {
			return "", err
		}
		_, err = step.Conn(ctx)
		booting := errors.Is(err, remote.ErrUnreachable) || errors.Is(err, remote.ErrLoginRefused)
		if booting && time.Since(run.Finished) < bootWithin {
			return "", patiently(step, 10*time.Second, "waiting for the new machine to accept a login")
		}
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("created by run %d", run.ID), accounted.Save(ctx, step, true)
	})
}

// accounted is set once a failure of the host's join is counted, or is preflight's to count.
const accounted = runner.Memo[bool]("")

// countFailure holds a machine that never came up against its host, which would otherwise be picked first again.
func countFailure(ctx context.Context, step *runner.Step, j *cluster.Join) error {
	if done, err := accounted.Load(step); done || err != nil {
		return err
	}
	if err := accounted.Save(ctx, step, true); err != nil {
		return err
	}
	return j.GiveUp(ctx, true)
}

// Undo destroys the machine only if this run made it: none answered before
// provision, and one does now. It must not be in use or still hold the cluster's key.
func (s *provisionMachine) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if err := countFailure(ctx, step, j); err != nil {
			return "", err
		}
		seen, err := seenBefore.Load(step)
		if err != nil {
			return "", err
		}
		switch atWork, err := foundAtWork.Load(step); {
		case err != nil:
			return "", err
		case seen == notAsked:
			return "no machine was made", nil
		case seen == aMachine:
			return "the machine was not released, since it was there before this run", nil
		case atWork:
			return "the machine was not released, since it may be in use", nil
		case step.Plan.Release == nil:
			return "the machine stays, since the pool has no release task", nil
		case !step.RollbackIntact || j.Host.Node.State != "":
			return "", errors.New("the machine was not released, because its rollback is not complete")
		}
		// Releasing under a provision that is still at work could leave a machine behind.
		run, err := runErrand(ctx, s.site, step, "provision", step.Plan.Provision)
		if !run.Status.Final() {
			return "", err
		}
		switch answers, err := s.site.Fleet.Answers(ctx, step.Host); {
		case err != nil:
			return "", fmt.Errorf("the machine was not released: %w", err)
		case answers:
			return release(ctx, s.site, step)
		case run.Status == store.Succeeded && time.Since(run.Finished) < bootWithin:
			return "", patiently(step, 10*time.Second, "waiting for the new machine to answer, to release it")
		}
		return "", fmt.Errorf("nothing was released: no machine answers, so one of this name may be older than this run. Check the cloud for what run %d (%s) left", run.ID, run.Task)
	})
}

// releaseMachine destroys the machine of a host that has become a spare.
type releaseMachine struct{ joinStage }

func (s *releaseMachine) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if j.Host.Node.State != "" {
			return "", errors.New("the host is not spare, so its machine may still hold the cluster's key")
		}
		return release(ctx, s.site, step)
	})
}

func release(ctx context.Context, site *Site, step *runner.Step) (string, error) {
	step.Reconnect()
	run, err := runErrand(ctx, site, step, "release", step.Plan.Release)
	if err != nil {
		return "", err
	}
	// The next machine under this name has keys of its own.
	_, err = site.Store.Hosts().Update(ctx, store.HostID(step.Host), func(h *store.Host) error {
		h.HostKeys = nil
		return nil
	})
	return fmt.Sprintf("destroyed by run %d", run.ID), err
}

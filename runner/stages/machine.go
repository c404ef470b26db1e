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

func (s *provisionMachine) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(*cluster.Join) (string, error) {
		run, err := runErrand(ctx, s.site, step, "provision", step.Plan.Provision)
		if err != nil {
			return "", err
		}
		_, err = step.Conn(ctx)
		booting := errors.Is(err, remote.ErrUnreachable) || errors.Is(err, remote.ErrLoginRefused)
		if booting && time.Since(run.Finished) < bootWithin {
			return "", patiently(step, 10*time.Second, "waiting for the new machine to accept a login")
		}
		return fmt.Sprintf("created by run %d", run.ID), err
	})
}

// Undo destroys the machine, unless it may still hold the cluster's key.
func (s *provisionMachine) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		switch {
		case step.Plan.Release == nil:
			return "the machine stays, since the pool has no release task", nil
		case !step.RollbackIntact || j.Host.Node.State != "":
			return "", errors.New("the machine was not released, because its rollback is not complete")
		}
		// Releasing under a provision that is still at work could leave a machine behind.
		if run, err := runErrand(ctx, s.site, step, "provision", step.Plan.Provision); !run.Status.Final() {
			return "", err
		}
		return release(ctx, s.site, step)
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

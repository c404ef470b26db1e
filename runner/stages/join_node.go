package stages

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// checkController reads the controller once, for all hosts.
type checkController struct{ joinStage }

func (s *checkController) RunAll(ctx context.Context, steps []*runner.Step) []runner.Outcome {
	var setup cluster.Setup
	pool, err := s.site.Clusters().Pool(steps[0].Run.Pool)
	if err == nil {
		setup, err = pool.Setup(ctx)
	}
	outcomes := make([]runner.Outcome, len(steps))
	var saving sync.WaitGroup
	for i, step := range steps {
		saving.Go(func() {
			if err != nil {
				outcomes[i] = runner.Failed(err)
			} else if err := joinMemo.Save(ctx, step, cluster.Findings{Setup: setup}); err != nil {
				outcomes[i] = runner.Failed(err)
			} else {
				outcomes[i] = runner.Done("Slurm " + setup.Release.String())
			}
		})
	}
	saving.Wait()
	return outcomes
}

// preflight claims a host that really is spare. Its Undo, which comes last, gives it back.
type preflight struct{ joinStage }

func (s *preflight) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if err := s.settle(ctx, step, j); err != nil {
			return "", err
		}
		if err := j.Preflight(ctx); errors.As(err, new(*cluster.AtWorkError)) {
			return "", errors.Join(err, foundAtWork.Save(ctx, step, true))
		} else if err != nil {
			return "", err
		}
		return "", joinMemo.Save(ctx, step, j.Findings)
	})
}

// settle deals with what has happened to the host since it was chosen, which
// for a retry may be long ago.
func (s *preflight) settle(ctx context.Context, step *runner.Step, j *cluster.Join) error {
	was := j.Host.Node
	switch {
	case j.Joining():
		return nil
	case was.Pool != "" && was.Pool != j.Pool.Name:
		return fmt.Errorf("this host belongs to the pool %s. Scale it down there first", was.Pool)
	case was.State == store.NodeStuck, was.State == store.NodeJoining:
		step.Note("finishing the rollback that run %d left", was.Run)
		if err := j.Leave(ctx, "join failed"); err != nil {
			return err
		}
	case was.State == store.NodeJoined:
		record, err := j.Pool.Slurm.Node(ctx, j.Name())
		if err != nil || record != nil && !record.Vacant() {
			return err
		}
		step.Note("Slurm no longer has this node in service: undoing its earlier join")
		if err := j.Leave(ctx, "joining again"); err != nil {
			return err
		}
	}
	if step.Run.RetryOf == 0 || j.Pool.Max == 0 || was.State == store.NodeJoined {
		return nil
	}
	size, err := s.site.Store.Hosts().Count(ctx, store.HostsInPool(j.Pool.Name))
	if err == nil && size >= j.Pool.Max {
		return fmt.Errorf("the pool has reached its max of %d since the first run. Raise max, or scale down first", j.Pool.Max)
	}
	return err
}

func (s *preflight) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		claimed := j.Joining()
		if err := j.GiveUp(ctx, step.RollbackIntact); err != nil || !claimed || j.Host.Node.State != store.NodeStuck {
			return "", err
		}
		return "", fmt.Errorf("the rollback is not complete, so this host is not spare. Once it can be reached, name it in a scale-up of %s, which finishes the rollback first", j.Pool.Name)
	})
}

// baseline installs what is missing and sets the clock's zone and sources.
type baseline struct{ joinStage }

func (s *baseline) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		installs, err := j.Packages()
		if err != nil {
			return "", err
		}
		if len(installs) > 0 {
			if err := installPackages(ctx, step, installs...); err != nil {
				return "", err
			}
			if err := j.Reprobe(ctx); err != nil {
				return "", err
			}
			if err := joinMemo.Save(ctx, step, j.Findings); err != nil {
				return "", err
			}
		}
		settings, err := j.ClockSettings()
		if err != nil {
			return "", err
		}
		return j.Change(ctx, cluster.PartBaseline, settings...)
	})
}

func (s *baseline) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.revert(ctx, step, cluster.PartBaseline)
}

// compareNode checks that the host and the controller can work together.
type compareNode struct{ joinStage }

// ntpGrace is how long a time daemon that has just got its servers may take to step the clock.
const ntpGrace = 15 * time.Second

func (s *compareNode) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		remark, err := j.CheckSoftware()
		if err != nil || j.CheckClock() == nil {
			return remark, err
		}
		if err := j.Reprobe(ctx); err != nil {
			return "", err
		}
		if err = j.CheckClock(); err != nil && len(j.Pool.NTP) > 0 && time.Since(step.Started) < ntpGrace {
			err = &notYet{2 * time.Second, "waiting for NTP to correct the clock"}
		}
		return remark, err
	})
}

// poolChecks runs the built-in hardware check and then the pool's own, as root.
type poolChecks struct{ joinStage }

func (s *poolChecks) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) {
		if err := j.CheckHardware(); err != nil {
			return "", err
		}
		return "", runPoolChecks(ctx, step, j.Pool)
	})
}

func runPoolChecks(ctx context.Context, step *runner.Step, pool *cluster.Pool) error {
	for i, check := range pool.Checks {
		command := step.Command(check.Command)
		command.Sudo = true
		result, err := step.Exec(ctx, "check"+strconv.Itoa(i), command)
		if err != nil {
			return err
		}
		if result.Exit != 0 {
			said := lastLines(result.Output, 3)
			if said != "" {
				said = ": " + said
			}
			return fmt.Errorf("the pool's check %q failed with exit code %d%s. Repair the host so that this passes: %s", check.Name, result.Exit, said, check.Command)
		}
	}
	return nil
}

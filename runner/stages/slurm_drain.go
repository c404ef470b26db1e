package stages

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// slurmPause spaces the looks at something in Slurm that has taken this long so far.
func slurmPause(since time.Time) time.Duration {
	const soon = 5 * time.Second
	if time.Since(since) < soon {
		return time.Second
	}
	return min(max(time.Since(since)/10, soon), 30*time.Second)
}

// onNode is what the kinds that act on a host's Slurm node have in common.
type onNode struct {
	site *Site
	// Cluster may be left out for a host of a pool, or if the config has only one.
	Cluster string `yaml:"cluster"`
}

func (onNode) Validate() error { return nil }

func (s onNode) find(ctx context.Context, step *runner.Step) (*cluster.Cluster, string, error) {
	host, err := s.site.Store.Hosts().Get(ctx, store.HostID(step.Host))
	if err != nil {
		return nil, "", err
	}
	on, err := s.site.Clusters().ClusterOrOnly(cmp.Or(s.Cluster, host.Node.Cluster))
	return on, cmp.Or(cluster.NodeName(host), host.Hostname), err
}

// slurmDrain drains a node and waits until it is empty, for as long as that takes.
type slurmDrain struct {
	onNode `yaml:",inline"`
	Reason string `yaml:"reason"`
}

func (s *slurmDrain) Describe() string { return "drain the Slurm node and wait until it is empty" }

func (s *slurmDrain) Traits() runner.Traits {
	return runner.Traits{Idempotent: true, Timeout: runner.NoTimeout}
}

// foundHeld is set on a host whose node another task had drained before this one came.
const foundHeld = runner.Memo[bool]("slurm-found-held")

func (s *slurmDrain) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	on, name, err := s.find(ctx, step)
	if err != nil {
		return runner.Failed(err)
	}
	now, err := on.Occupancy(ctx, name)
	switch {
	case err != nil && step.Resumed:
		return runner.CheckAgainIn(slurmPause(step.Started), "waiting for the controller: "+err.Error())
	case err != nil:
		return runner.Failed(err)
	case now.Node == nil || now.Node.Placeholder():
		// The stages after this one take it that no job is on the host.
		if seen, err := currentBoot(ctx, step); err == nil && len(seen.daemons) > 0 {
			return runner.Failedf("slurmd runs on the host, but the cluster %s has no node %s, so nothing was drained. Adopt the host, store it under its node's name, or set the stage's cluster", on.Name, name)
		}
		return runner.Skipped("it is not a node of the cluster " + on.Name)
	case !now.Node.Held() || !now.Node.State.Has(slurm.Drain, slurm.Down, slurm.Fail):
		if err := drainMemo.Save(ctx, step, new(now.Node.Prior())); err != nil {
			return runner.Failed(err)
		}
		if err := on.Drain(ctx, name, slurm.TaskOwner, slurm.TaskWhy(cmp.Or(s.Reason, step.Run.Task), step.Run.ID)); err != nil {
			return runner.Failed(err)
		}
		return runner.CheckAgainIn(0, "draining")
	case !now.Empty():
		return runner.CheckAgainIn(slurmPause(step.Started), "waiting for "+cmp.Or(cluster.DescribeJobs(now.Jobs), "the node to finish its last job"))
	}
	return outcomeOf("empty, and out of service: "+now.Node.Reason, s.noteHolder(ctx, step, *now.Node))
}

// noteHolder keeps this run's Resume from lifting what another task drained, as
// for a bad fan. What an earlier run of this very task left is its own to lift.
func (s *slurmDrain) noteHolder(ctx context.Context, step *runner.Step, node slurm.Node) error {
	held := false
	if id := node.DrainedInRun(); id != 0 && id != step.Run.ID {
		run, err := s.site.Store.Run(ctx, id)
		if err != nil && !refusal.Is(err, refusal.NotFound) {
			return err
		}
		held = run.Task != step.Run.Task
	}
	return foundHeld.Save(ctx, step, held)
}

// Stop gives the node back if the stage is cancelled or times out while it waits.
func (s *slurmDrain) Stop(ctx context.Context, step *runner.Step) error {
	before, err := drainMemo.Load(step)
	if err != nil || before == nil {
		return err
	}
	on, name, err := s.find(ctx, step)
	if err != nil {
		return err
	}
	err = on.Restore(ctx, name, slurm.TaskOwner, *before)
	if _, foreign := errors.AsType[*slurm.ForeignDrainError](err); foreign {
		return nil
	}
	return err
}

// slurmResume undoes a task's drain, and nobody else's.
type slurmResume struct {
	onNode `yaml:",inline"`
}

func (s *slurmResume) Describe() string { return "resume the Slurm node, if a task drained it" }

func (s *slurmResume) Traits() runner.Traits {
	return runner.Traits{Idempotent: true, Timeout: joinTimeout}
}

func (s *slurmResume) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	on, name, err := s.find(ctx, step)
	if err != nil {
		return runner.Failed(err)
	}
	node, err := on.Node(ctx, name)
	switch {
	case err != nil:
		return runner.Failed(err)
	case node == nil || node.Placeholder():
		return runner.Skipped("it is not a node of the cluster " + on.Name)
	case node.State.Usable():
		return runner.Done("in service")
	}
	if held, err := foundHeld.Load(step); err != nil {
		return runner.Failed(err)
	} else if held && node.HeldByOthers() {
		return runner.Skipped(node.Hold().Error())
	}
	err = on.Resume(ctx, name, slurm.TaskOwner)
	if foreign, ok := errors.AsType[*slurm.ForeignDrainError](err); ok {
		return runner.Skipped(foreign.Error())
	} else if err != nil {
		return runner.Failed(err)
	}
	return runner.CheckAgainIn(slurmPause(step.Started), "waiting for slurmd to answer the controller")
}

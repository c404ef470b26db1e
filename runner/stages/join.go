package stages

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/runner"
)

// Clusters returns the site's clusters and pools.
func (s *Site) Clusters() cluster.Site {
	return cluster.Site{Config: s.Config, Store: s.Store, Fleet: s.Fleet, Slinky: s.Slinky, Known: &s.clusters}
}

// joinStage is what the kinds that join a node have in common. They take no
// settings of their own, for the pool has them all.
type joinStage struct {
	site    *Site
	does    string
	timeout time.Duration
}

func (joinStage) Validate() error    { return nil }
func (s joinStage) Describe() string { return s.does }

func (s joinStage) Traits() runner.Traits {
	return runner.Traits{Idempotent: true, BuiltIn: true, Timeout: s.timeout}
}

// joinMemo is what one stage of a join hands to the next.
const joinMemo = runner.Memo[cluster.Findings]("join")

// memberOf returns the step's host as a member of the run's pool.
func memberOf(ctx context.Context, site *Site, step *runner.Step) (*cluster.Member, error) {
	pool, err := site.Clusters().Pool(step.Run.Pool)
	if err != nil {
		return nil, err
	}
	return pool.Member(ctx, step.Host, step.Run.ID, cluster.ShellOver(step.Conn))
}

// with calls do with the step's join, and turns its answer into the step's outcome.
func (s joinStage) with(ctx context.Context, step *runner.Step, do func(*cluster.Join) (note string, err error)) runner.Outcome {
	findings, err := joinMemo.Load(step)
	if err != nil {
		return runner.Failed(err)
	}
	member, err := memberOf(ctx, s.site, step)
	if err != nil {
		return runner.Failed(err)
	}
	note, err := do(&cluster.Join{Member: member, Findings: findings})
	if wait, waiting := errors.AsType[*notYet](err); waiting {
		return runner.CheckAgainIn(wait.pause, wait.what)
	}
	if err != nil {
		return runner.Failed(err)
	}
	return runner.Done(note)
}

// notYet, returned to [joinStage.with], asks for the stage to be called again.
type notYet struct {
	pause time.Duration
	what  string
}

func (e *notYet) Error() string { return e.what }

// revert is the Undo of a stage whose changes are one part of the host's record.
func (s joinStage) revert(ctx context.Context, step *runner.Step, part string) runner.Outcome {
	return s.with(ctx, step, func(j *cluster.Join) (string, error) { return j.Revert(ctx, part) })
}

// installPackages runs install actions through the journal, so that a package
// manager outlives a lost connection and a cancel can stop it.
func installPackages(ctx context.Context, step *runner.Step, actions ...node.Action) error {
	result, err := step.Exec(ctx, "install", cluster.AsRoot(node.Sequence(actions...).Script()))
	if err != nil || result.Exit == 0 {
		return err
	}
	return &node.ExitError{Code: result.Exit, Stderr: lastLines(result.Output, 4)}
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

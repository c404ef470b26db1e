package runner_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

func TestCancelSparesABatchWithAHostPastThePointOfNoReturn(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	release := s.blockAt("b@n1")
	id := s.start(taskOf("rollback: true", "a, hosts: [n1], describe: {commits: true}", "b, type: All"), "all")
	s.reaches("b@n[1-2]")
	s.cancel(id)
	time.Sleep(300 * time.Millisecond) // for a wrong stop to happen
	release()
	s.wantEnd(id, store.Succeeded, "2 succeeded")
}

func TestCancelKeepsTheDoubtAboutAnUnknownStep(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	s.answer(func(context.Context, string, *runner.Step) runner.Outcome { return runner.Unknown("no evidence") })
	id := s.start(taskOf("", "a"), "n1")
	s.waitsWith(id, "no evidence")
	s.cancel(id)
	s.wantEnd(id, store.Cancelled, "its outcome is unknown: no evidence")
}

func TestRestoredRunsLeaveTheirHostsAloneUntilResumed(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	s.answer(func(ctx context.Context, _ string, _ *runner.Step) runner.Outcome {
		<-ctx.Done()
		return runner.Failed(ctx.Err())
	})
	overtaken, wanted := s.start(taskOf("rollback: true", "a"), "n1"), s.start(taskOf("", "a"), "n2")
	s.reaches("a@n1")
	s.reaches("a@n2")
	s.stop()
	s.wantCalls("a@n1 a@n2")
	s.answer(nil)
	must(t, s.store.SetPause(t.Context(), store.Pause{Paused: true, By: "restore"}))
	s.restart()

	s.cancel(overtaken)
	s.wantEnd(overtaken, store.Cancelled, "nothing was stopped or rolled back")
	s.wantCalls()
	must(t, errOf(s.Resume(t.Context(), alice, ops.None{})))
	s.wantEnd(wanted, store.Succeeded, "")
	s.wantCalls("a@n2")
}

func TestHostWithTheNameOfNoHostIsLocked(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), runner.NoHost)
	s.blockAt("a@" + runner.NoHost)
	s.start(taskOf("", "a"), runner.NoHost)
	s.waitsWith(s.start(taskOf("", "b"), runner.NoHost), "held by run 1")
}

func TestSkippedStageCapturesNothing(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	s.answer(func(_ context.Context, call string, step *runner.Step) runner.Outcome {
		switch call {
		case "a@n1":
			step.SetVar("v", "kept")
		case "b@n1":
			return runner.Skipped("not needed")
		}
		return runner.Done(step.Var("v"))
	})
	id := s.start(taskOf("", "a", "b, capture: v", "c"), "n1")
	s.wantEnd(id, store.Succeeded, "")
	if got := s.board(id).Host("n1").Steps[2].Text; got != "kept" {
		t.Errorf("the variable is %q after the skipped stage", got)
	}
}

func TestPlanShowsEverythingThatAnApproverLetsRun(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	preview, err := s.DryRun(t.Context(), alice, ops.RunRequest{Template: taskOf("", "a, sudo: true, when: reboot, env: {A: b}"), Hosts: []string{"n1"}})
	must(t, err)
	if got := preview.Plan.Stages[0].Describe; !strings.HasPrefix(got, "scripted\n# sudo: true\n# when: reboot\n# env: ") {
		t.Errorf("the stage is described as %q", got)
	}
}

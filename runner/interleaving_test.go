package runner_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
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

func TestUnconfirmedStopKeepsOnlyItsHostsLock(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	s.blockAt("a@n1")
	s.deaf.Store(true)
	id := s.start(taskOf("", "a", "b"), "all")
	s.reaches("a@n1")
	s.until("n2 is through a", func() bool { return s.run(id).Counts.StepsDone == 1 })
	s.cancel(id)
	s.waitsWith(id, "n1 unknown at a: the stop is unconfirmed")
	behind := s.start(taskOf("", "behind"), "n1")
	s.wantEnd(s.start(taskOf("", "other"), "n2"), store.Succeeded, "")
	s.waitsWith(behind, "held by run 1")
	must(t, s.resolve(id, "n1", store.VerdictSucceeded, ""))
	s.wantEnd(id, store.Cancelled, "2 stopped")
	s.wantEnd(behind, store.Succeeded, "")
	s.wantCalls("a@n1 a@n2", "other@n2", "behind@n1")
}

func TestIdempotentStepIsNotStartedBesideOneThatMayStillRun(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	s.answer(func(_ context.Context, _ string, step *runner.Step) runner.Outcome {
		if step.Attempt == 1 {
			return runner.Unknown("rebooted")
		}
		return runner.Unwatched("out of reach")
	})
	s.waitsWith(s.start(taskOf("", "a, idempotent: true"), "n1"), "n1 unknown at a: out of reach")
	s.wantCalls("a@n1", "a@n1")
}

func TestApprovalThatAFailureMadeMootTakesNoAnswer(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	asked := make(chan struct{})
	s.answer(func(_ context.Context, call string, _ *runner.Step) runner.Outcome {
		if call == "a@n2" {
			<-asked
			return runner.Failedf("broken")
		}
		return runner.Done("")
	})
	id := s.start(taskOf("strategy: free", "a", "b, approval: true", "onFailure", "mend, approval: true"), "all")
	s.until("b is asked for", func() bool { return len(s.run(id).Approvals) == 1 })
	close(asked)
	s.waitsWith(id, `Stage "mend" needs an approval`)
	approve := func(number int) error {
		return errOf(s.Approve(t.Context(), bob, ops.ApprovalRequest{ID: id, Number: number}))
	}
	wantRefusal(t, approve(1), refusal.Conflict, "not waiting for that approval")
	must(t, approve(2))
	s.wantEnd(id, store.Failed, "")
	s.wantCalls("a@n1 a@n2", "mend@n2")
	if !s.run(id).Approvals[0].Withdrawn {
		t.Error("the first request could still have expired, and cancelled the run")
	}
}

func TestNoStageRunsWithoutTheOutputThatItReads(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	s.answer(func(_ context.Context, call string, step *runner.Step) runner.Outcome {
		if call == "a@n1" {
			return runner.Unknown("no evidence")
		}
		return runner.Done(variable(step, "OLD"))
	})
	id := s.start(taskOf("", "a, capture: old", "b"), "n1")
	s.waitsWith(id, "no evidence")
	wantRefusal(t, s.resolve(id, "n1", store.VerdictSucceeded, ""), refusal.Invalid, "$MUSTER_VAR_OLD")
	wantRefusal(t, s.resolve(id, "n1", store.VerdictRerun, "1.10"), refusal.Invalid, "Leave it out")
	must(t, s.resolve(id, "n1", store.VerdictSucceeded, "1.10"))
	s.wantEnd(id, store.Succeeded, "")
	if got := s.board(id).Host("n1").Steps[1].Text; got != "1.10" {
		t.Errorf("the next stage read %q", got)
	}

	for use, refused := range map[string]bool{"$MUSTER_VAR_OLD/x": true, "${MUSTER_VAR_OLD}": true, "${MUSTER_VAR_OLD:-1}": false, "$MUSTER_VAR_OLDER": false} {
		text := taskOf("", "a, capture: old", "b, when: 'test -e "+use+"'")
		_, err := s.DryRun(t.Context(), alice, ops.RunRequest{Template: text, Hosts: []string{"n1"}, StartPosition: "b"})
		if refused {
			wantRefusal(t, err, refusal.Invalid, `which stage "a" captures`)
		} else {
			must(t, err)
		}
	}
}

func TestSecretsThatARunDoesNotListAreMaskedAndNeverCaptured(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	for name, value := range map[string]string{"key": "hunter2-hunter2", "port": "5432"} {
		must(t, s.store.Secrets().Put(t.Context(), store.Secret{Name: name, Sealed: s.store.Seal(value)}))
	}
	s.answer(func(_ context.Context, _ string, step *runner.Step) runner.Outcome {
		_, _ = fmt.Fprint(step.Output(), "db:5432 hunter2-hunter2")
		return runner.Done("")
	})
	id := s.start(taskOf("", "a", "b, capture: line"), "n1")
	s.wantEnd(id, store.Failed, "n1 failed at b: the output holds a stored secret")
	if got := string(s.board(id).Host("n1").Steps[0].Tail); got != "db:5432 ***" {
		t.Errorf("the log has %q", got)
	}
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
		return runner.Done(variable(step, "V"))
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

// variable returns a captured variable as a command would see it.
func variable(step *runner.Step, name string) string {
	for _, pair := range step.Env() {
		if value, found := strings.CutPrefix(pair, "MUSTER_VAR_"+name+"="); found {
			return value
		}
	}
	return ""
}

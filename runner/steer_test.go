package runner_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

// blockAt makes one call last until it is interrupted or released.
func (s *site) blockAt(blocked string) (release func()) {
	released := make(chan struct{})
	s.answer(func(ctx context.Context, call string, _ *runner.Step) runner.Outcome {
		if call == blocked {
			select {
			case <-released:
			case <-ctx.Done():
				return runner.Failed(ctx.Err())
			}
		}
		return runner.Done("")
	})
	return sync.OnceFunc(func() { close(released) })
}

func (s *site) reaches(call string) {
	s.t.Helper()
	s.until(call, func() bool { return slices.Contains(s.called(), call) })
}

func (s *site) cancel(id int64) {
	s.t.Helper()
	must(s.t, errOf(s.Cancel(s.t.Context(), bob, ops.CancelRequest{ID: id})))
}

func (s *site) resolve(id int64, host string, verdict store.Verdict, output string) error {
	return errOf(s.Resolve(s.t.Context(), bob, ops.ResolveRequest{ID: id, Host: host, Outcome: verdict, Output: output}))
}

func wantRefusal(t *testing.T, err error, kind refusal.Kind, text string) {
	t.Helper()
	if !refusal.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a refusal (%s) with %q", err, kind, text)
	}
}

func TestCancelStopsAndRollsBack(t *testing.T) {
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		s := newSite(t, db, "n1")
		s.blockAt("b@n1")
		id := s.start(taskOf("rollback: true", "a", "b", "c"), "n1")
		s.reaches("b@n1")
		s.cancel(id)
		s.wantEnd(id, store.Cancelled, "Cancelled by bob")
		s.wantCalls("a@n1", "b@n1", "-b@n1", "-a@n1")
	})
}

func TestTimeoutSetsStuckHostsAsideAndTheRestFinish(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-3]")
	s.answer(func(ctx context.Context, call string, _ *runner.Step) runner.Outcome {
		switch call {
		case "a@n1":
			return runner.CheckAgainIn(time.Hour, "the port is closed")
		case "a@n2":
			<-ctx.Done()
			return runner.Failed(ctx.Err())
		}
		return runner.Done("")
	})
	s.wantEnd(s.start(taskOf("failureBudget: 2", "a, timeout: 1s", "b"), "all"), store.Failed,
		"1 succeeded, 2 failed\nn1 failed at a: timed out after 1s: the port is closed\nn2 failed at a: timed out after 1s")
}

func TestPanicFailsOneRunOnly(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	s.answer(func(_ context.Context, call string, _ *runner.Step) runner.Outcome {
		if call == "a@n1" {
			panic("boom")
		}
		return runner.Done("")
	})
	s.wantEnd(s.start(taskOf("", "a"), "n1"), store.Failed, "boom")
	s.blockAt("brittle@n1")
	id := s.start(taskOf("", "brittle"), "n1")
	s.reaches("brittle@n1")
	s.cancel(id)
	s.waitsWith(id, "snap")
	s.wantEnd(s.start(taskOf("", "a"), "n2"), store.Succeeded, "")
}

func TestRunsOnOneHostGoInOrder(t *testing.T) {
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		s := newSite(t, db, "n[1-3]")
		release := s.blockAt("first@n1")
		first := s.start(taskOf("", "first"), "n1")
		s.reaches("first@n1")
		second := s.start(taskOf("", "second"), "n[1-2]")
		third := s.start(taskOf("", "third"), "n2") // n2 is free, but overtaking could starve the second
		s.waitsWith(second, fmt.Sprintf("Waiting for n1, held by run %d (ad-hoc, by alice)", first))
		s.wantEnd(s.start(taskOf("", "apart"), "n3"), store.Succeeded, "")
		s.wantEnd(s.start(taskOf("readOnly: true", "look"), "n1"), store.Succeeded, "")
		release()
		s.wantEnd(third, store.Succeeded, "")
		s.wantCalls("first@n1", "apart@n3", "look@n1", "second@n1 second@n2", "third@n2")
	})
}

func TestReplicasNeverShareAHostOrRepeatAStep(t *testing.T) {
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		s := newSite(t, db, "n[1-4]")
		if db.Shared() {
			s.startEngine()
			s.startEngine()
		}
		var holders [5]atomic.Int64
		s.answer(func(_ context.Context, call string, step *runner.Step) runner.Outcome {
			holder := &holders[step.Host[1]-'0']
			if call[0] == 'a' && !holder.CompareAndSwap(0, step.Run.ID) || call[0] == 'b' && !holder.CompareAndSwap(step.Run.ID, 0) {
				return runner.Failedf("run %d is on the host", holder.Load())
			}
			return runner.Done("")
		})
		const runs = 30
		var starting sync.WaitGroup
		for i := range runs {
			starting.Go(func() { s.start(taskOf("", "a", "b"), fmt.Sprintf("n%d,n%d", 1+i%4, 1+(i+1)%4)) })
		}
		starting.Wait()
		for id := range int64(runs) {
			s.wantEnd(id+1, store.Succeeded, "2 succeeded")
		}
		if got := len(s.called()); got != runs*4 {
			t.Fatalf("%d steps ran, want %d", got, runs*4)
		}
	})
}

func TestUnknownWaitsForAPersonAndKeepsOnlyItsLock(t *testing.T) {
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		s := newSite(t, db, "n[1-2]")
		s.answer(func(_ context.Context, call string, step *runner.Step) runner.Outcome {
			if call == "a@n1" && step.Attempt < 3 {
				return runner.Unknown("no evidence")
			}
			return runner.Done("")
		})
		id := s.start(taskOf("strategy: free\nfailureBudget: 1", "a", "b"), "all")
		s.waitsWith(id, "n1 unknown at a: no evidence")
		s.restart()
		s.wantEnd(s.start(taskOf("", "other"), "n2"), store.Succeeded, "")
		behind := s.start(taskOf("", "behind"), "n1")
		s.waitsWith(behind, "held by run")
		s.wantCalls("a@n1 a@n2 b@n2", "other@n2")

		wantRefusal(t, s.resolve(id, "n2", store.VerdictRerun, ""), refusal.Conflict, "no unknown step")
		must(t, s.resolve(id, "n1", store.VerdictRerun, ""))
		s.until("the rerun is unknown too", func() bool { step := s.board(id).Host("n1").Unsettled(); return step != nil && step.Attempt == 2 })
		must(t, s.resolve(id, "n1", store.VerdictSucceeded, ""))
		s.wantEnd(behind, store.Succeeded, "")
		s.wantEnd(id, store.Succeeded, "2 succeeded")
		s.wantCalls("a@n1", "b@n1", "behind@n1")
	})
}

func TestLongWaitIsStoredWithItsMemo(t *testing.T) {
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		s := newSite(t, db, "n1")
		const memo = runner.Memo[string]("")
		s.answer(func(ctx context.Context, _ string, step *runner.Step) runner.Outcome {
			if kept, _ := memo.Load(step); step.Resumed {
				return runner.Done(kept)
			}
			if err := memo.Save(ctx, step, "drained by us"); err != nil {
				return runner.Failed(err)
			}
			return runner.CheckAgainIn(6*time.Second, "2 jobs remain")
		})
		id := s.start(taskOf("", "drain"), "n1")
		s.waitsWith(id, "n1 waiting at drain: 2 jobs remain")
		s.restart()
		s.wantEnd(id, store.Succeeded, "")
		if got := s.board(id).Host("n1").Steps[0].Text; got != "drained by us" {
			t.Fatalf("the memo came back as %q", got)
		}
	})
}

func TestRestartGoesOnFromTheStepInProgress(t *testing.T) {
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		s := newSite(t, db, "n1")
		release := s.blockAt("b@n1")
		id := s.start(taskOf("", "a", "b", "c"), "n1")
		s.reaches("b@n1")
		s.stop()
		release()
		s.restart()
		s.wantEnd(id, store.Succeeded, "")
		s.wantCalls("a@n1", "b@n1", "b@n1", "c@n1")
		if attempts := s.board(id).Host("n1").Steps[1].Attempt; attempts != 1 {
			t.Fatalf("the interrupted step was started %d times", attempts)
		}
	})
}

func TestRecordThatACrashLeftBehindItsLogCatchesUp(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	id := s.start(taskOf("", "a"), "n1")
	s.wantEnd(id, store.Succeeded, "")
	s.stop()
	must(t, errOf(s.store.UpdateRun(t.Context(), id, func(r *store.Run) error {
		r.Status, r.Owner, r.Locks, r.Summary = store.Running, "dead", "n1", ""
		return nil
	})))
	s.restart()
	s.wantEnd(id, store.Succeeded, "1 succeeded")
	s.wantCalls("a@n1")
}

func TestApprovals(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	approve := func(c ops.Caller, id int64, number int) error {
		return errOf(s.Approve(t.Context(), c, ops.ApprovalRequest{ID: id, Number: number}))
	}
	id := s.start(taskOf("approval: true", "a", "b, approval: true"), "n1")
	s.wantEnd(s.start(taskOf("", "meanwhile"), "n1"), store.Succeeded, "")
	wantRefusal(t, approve(alice, id, 0), refusal.Forbidden, "somebody else")
	must(t, approve(bob, id, 1))
	s.waitsWith(id, `Stage "b" needs an approval`)
	wantRefusal(t, approve(bob, id, 1), refusal.Conflict, "already approved")
	s.wantCalls("meanwhile@n1", "a@n1")
	must(t, approve(bob, id, 2))
	s.wantEnd(id, store.Succeeded, "")
	s.wantCalls("b@n1")

	skipping, err := s.StartRun(t.Context(), alice, ops.RunRequest{Template: taskOf("", "a, approval: true", "b"), Hosts: []string{"n1"}, StartPosition: "b"})
	must(t, err)
	s.waitsWith(skipping.ID, "needs an approval")
	must(t, errOf(s.Reject(t.Context(), bob, ops.ApprovalRequest{ID: skipping.ID})))
	s.wantEnd(skipping.ID, store.Cancelled, "approval refused")

	elsewhere := s.start(taskOf("strategy: free", "a, approval: true, hosts: [n1]", "b, hosts: [n2]"), "all")
	s.waitsWith(elsewhere, `Stage "a" needs an approval`)
	s.cancel(elsewhere)
	s.wantEnd(elsewhere, store.Cancelled, "2 stopped")

	s.options.ApprovalTTL = 50 * time.Millisecond
	s.restart()
	s.wantEnd(s.start(taskOf("", "a, approval: true"), "n1"), store.Cancelled, "nobody approved it in time")
	s.wantCalls()
}

func TestPauseHoldsNewRunsAndNextStages(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	release := s.blockAt("a@n1")
	running := s.start(taskOf("", "a", "b"), "n1")
	s.reaches("a@n1")
	must(t, errOf(s.Pause(t.Context(), bob, ops.PauseRequest{})))
	queued := s.start(taskOf("", "c"), "n2")
	s.waitsWith(queued, "paused")
	release()
	s.waitsWith(running, "paused")
	s.wantCalls("a@n1")
	must(t, errOf(s.Resume(t.Context(), alice, ops.None{})))
	s.wantEnd(running, store.Succeeded, "")
	s.wantEnd(queued, store.Succeeded, "")
}

func TestRequestSentTwiceRunsOnce(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	s.failAt("a@n1")
	request := ops.RunRequest{Template: taskOf("", "a"), Hosts: []string{"n1"}, IdempotencyKey: "k"}
	for range 2 {
		run, err := s.StartRun(t.Context(), alice, request)
		must(t, err)
		s.ended(run.ID)
	}
	for range 2 {
		run, err := s.Retry(t.Context(), alice, ops.RunID{ID: 1})
		must(t, err)
		s.ended(run.ID)
	}
	s.wantCalls("a@n1", "a@n1")
	request.Hosts = []string{"n2"}
	wantRefusal(t, errOf(s.StartRun(t.Context(), alice, request)), refusal.Conflict, "different request")
}

func TestOutputIsMaskedAndBounded(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	must(t, s.store.Secrets().Put(t.Context(), store.Secret{Name: "key", Sealed: s.store.Seal("hunter2-hunter2")}))
	s.answer(func(_ context.Context, _ string, step *runner.Step) runner.Outcome {
		for _, part := range slices.Concat([]string{"key: hunter2", "-hunter2\n"}, slices.Repeat([]string{strings.Repeat("é", 5001)}, 1000), []string{"the end"}) {
			_, _ = fmt.Fprint(step.Output(), part)
		}
		return runner.Failedf("refused hunter2-hunter2")
	})
	run := s.ended(s.start(taskOf("", "a, secrets: [key]"), "n1"))
	events, err := s.Events(t.Context(), alice, ops.EventsRequest{ID: run.ID})
	must(t, err)
	var output strings.Builder
	for event, err := range events {
		must(t, err)
		output.Write(event.Output)
	}
	got := output.String()
	if strings.Contains(got+run.Summary, "hunter2") {
		t.Errorf("the secret is in the log or in %q", run.Summary)
	}
	if !strings.HasPrefix(got, "key: ") || !strings.HasSuffix(got, "the end") || !strings.Contains(got, "left out") || len(got) > runner.StepOutputLimit+200<<10 {
		t.Errorf("stored %d bytes, from %.20q to %q", len(got), got, got[len(got)-20:])
	}
}

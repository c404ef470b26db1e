package reliability_test

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

// wantCarriedOn lets the step of startHeld end, and checks that it ran once and lost no output.
func (s scene) wantCarriedOn(t *testing.T, server *site.Server, run int64) {
	t.Helper()
	release(t, s.node1, "work")
	server.Await(t, run, store.Succeeded)
	wantLedger(t, s.node1, "work next")
	if got := server.Output(t, run, "node1"); got != "before\nafter\n" {
		t.Errorf("the output is %q", got)
	}
}

func TestRunningStepIsReattached(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*testing.T, scene){
		"after kill -9":              func(t *testing.T, s scene) { s.Crash(t) },
		"after SIGTERM":              func(t *testing.T, s scene) { s.Stop(t); s.Start(t) },
		"after a dropped connection": func(t *testing.T, s scene) { s.node1.DropSSH(t) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, site.Options{})
			run := s.startHeld(t)
			interrupt(t, s)
			s.wantCarriedOn(t, s.Server, run)
			s.node1.WaitFor(t, `[ -z "$(ls -A /tmp)" ]`)
		})
	}
}

func TestStepThatFailedWhileMusterWasDownKeepsItsExitCode(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.StartText(t, site.Task("",
		site.Stage("work", "node1", held("work")+"; echo last words; "+note("over")+"; exit 7"),
		site.Stage("next", "node1", note("next"))))
	awaitNote(t, s.node1, "work")
	s.Kill()
	release(t, s.node1, "work")
	awaitNote(t, s.node1, "over")
	s.Start(t)
	s.Await(t, run, store.Failed, "node1", "code 7")
	site.WantText(t, s.Output(t, run, "node1"), "last words\n")
	wantLedger(t, s.node1, "work over")
}

func TestRebootLeavesTheStepUnknownUntilSomeoneResolvesIt(t *testing.T) {
	t.Parallel()
	for verdict, want := range map[string]struct {
		status store.Status
		ledger string
	}{
		"succeeded": {store.Succeeded, "work next other"},
		"failed":    {store.Failed, "work other"},
		"rerun":     {store.Succeeded, "work work next other"},
	} {
		t.Run(verdict, func(t *testing.T) {
			s := newScene(t, site.Options{})
			run := s.startHeld(t)
			s.node1.Reboot(t)
			release(t, s.node1, "work")
			s.Await(t, run, store.Waiting, "node1", "resolve")

			// The doubt and the lock both outlast a restart.
			s.Crash(t)
			other := s.StartText(t, site.Task("", site.Stage("other", "node1", note("other"))))
			s.Await(t, other, store.Waiting, fmt.Sprintf("held by run %d", run))
			wantLedger(t, s.node1, "work")

			s.Do(t, http.MethodPost, site.RunPath(run, "/resolve"), map[string]string{"host": "node2", "outcome": verdict}).Want(t, http.StatusConflict, "node2")
			s.CLI(t, "resolve", strconv.FormatInt(run, 10), "node1", verdict)
			s.Await(t, run, want.status)
			s.Await(t, other, store.Succeeded)
			wantLedger(t, s.node1, want.ledger)
		})
	}
}

func TestLostCaptureIsAskedOfWhoeverResolvesTheStep(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.StartText(t, site.Task("", site.Stage("work", "node1", held("work"), "capture: old"), site.Stage("next", "node1", note("$MUSTER_VAR_OLD"))))
	awaitNote(t, s.node1, "work")
	s.node1.Reboot(t)
	s.Await(t, run, store.Waiting, "resolve")
	s.Do(t, http.MethodGet, fmt.Sprint("/runs/", run), nil).Want(t, http.StatusOK, `<input name="output"`, "It succeeded")
	s.CLI(t, "resolve", fmt.Sprint(run), "node1", "succeeded", "--output", "1.10").Want(t, 0)
	s.Await(t, run, store.Succeeded)
	wantLedger(t, s.node1, "work 1.10")
}

func TestIdempotentStepIsRerunAfterAReboot(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.startHeld(t, "idempotent: true")
	s.node1.Reboot(t)
	release(t, s.node1, "work")
	s.Await(t, run, store.Succeeded)
	wantLedger(t, s.node1, "work work next")
}

func TestLongWaitNeedsNoConnectionAndOutlastsARestart(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.StartText(t, site.Task("", site.Stage("first", "node1", note("first")), site.Stage("gated", "node1", note("gated"), "approval: true")))
	s.Await(t, run, store.Waiting, "approv")
	for facts := int64(1); facts < run; facts++ {
		s.Await(t, facts, store.Succeeded) // or it would connect again after the crash
	}
	s.Crash(t)
	s.Await(t, run, store.Waiting, "approv")
	s.node1.WaitFor(t, `[ -z "$(ss -Htn state established 'sport = :22')" ]`)
	wantLedger(t, s.node1, "first")
	cancel(t, s.Server, run)
	s.Await(t, run, store.Cancelled)
	wantLedger(t, s.node1, "first")
}

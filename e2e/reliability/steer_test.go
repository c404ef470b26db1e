package reliability_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

// stubborn leaves children, one of which ignores SIGTERM.
var stubborn = "sleep 9001 & (trap '' TERM; " + note("work") + "; sleep 9002) & wait"

func (s scene) wantNoSurvivor(t *testing.T) {
	t.Helper()
	if left := s.node1.Exec(t, `pgrep -af '^sleep 900' || :`); left != "" {
		t.Errorf("still running: %s", left)
	}
	wantLedger(t, s.node1, "work")
}

func TestCancelStopsTheWholeProcessGroupEvenAfterARestart(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.StartText(t, site.Task("", site.Stage("work", "node1", stubborn), site.Stage("next", "node1", note("next"))))
	awaitNote(t, s.node1, "work")
	s.Crash(t)
	cancel(t, s.Server, run)
	if summary := s.Await(t, run, store.Cancelled).Summary; strings.Contains(summary, "unconfirmed") {
		t.Error(summary)
	}
	s.wantNoSurvivor(t)
}

func TestTimeoutStopsTheWholeProcessGroup(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.StartText(t, site.Task("", site.Stage("work", "node1", stubborn, "timeout: 8s"), site.Stage("next", "node1", note("next"))))
	s.Await(t, run, store.Failed, "timed out after 8s")
	s.wantNoSurvivor(t)
}

func TestUnconfirmedCancelKeepsTheLockUntilTheHostConfirms(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.startHeld(t)
	s.node1.Exec(t, "kill $(cat /run/sshd.pid)")
	s.node1.DropSSH(t)
	cancel(t, s.Server, run)
	s.Await(t, run, store.Waiting, "node1", "unconfirmed")
	next := s.StartText(t, site.Task("", site.Stage("later", "node1", "! pgrep -fx 'sleep 0.1' && "+note("later"))))
	s.Await(t, next, store.Waiting, fmt.Sprintf("held by run %d", run))

	s.node1.Exec(t, "/usr/sbin/sshd")
	if summary := s.Await(t, run, store.Cancelled).Summary; strings.Contains(summary, "unconfirmed") {
		t.Error(summary)
	}
	s.Await(t, next, store.Succeeded)
	wantLedger(t, s.node1, "work later")
}

func TestRetryRunsOnlyFailedHostsFromTheFailedStageWithTheSameInputs(t *testing.T) {
	s := newScene(t, site.Options{})
	task := func(word string) string {
		return site.Task("inputs: {version: {default: none}}\nfailureBudget: 1",
			site.Stage("first", "node[1-2]", note("first")),
			site.Stage("fragile", "node[1-2]", "[ ! -e /var/broken ] && "+note(word+"-$MUSTER_INPUT_VERSION")),
			site.Stage("last", "node[1-2]", note("last")))
	}
	s.AddTask(t, "deploy", task("old"), "")
	s.node2.WriteFile(t, "/var/broken", "", 0o644)
	run := s.StartTask(t, "deploy", map[string]string{"version": "1.10"})
	s.Await(t, run, store.Failed, "node2")

	s.node2.Exec(t, "rm /var/broken")
	s.AddTask(t, "deploy", task("edited"), "")
	s.Await(t, s.Launch(t, site.RunPath(run, "/retry"), "{}"), store.Succeeded)
	wantLedger(t, s.node1, "first old-1.10 last")
	wantLedger(t, s.node2, "first old-1.10 last")
}

func TestRunsTakeTurnsOnAHostInTheOrderAsked(t *testing.T) {
	site.EachStore(t, func(t *testing.T, engine site.Store) {
		s := newScene(t, site.Options{Store: engine})
		start := func(settings, hosts, word string) int64 {
			return s.StartText(t, site.Task(settings, site.Stage(word, hosts, note(word))))
		}
		holder := s.startHeld(t)
		wide := start("", "node[1-2]", "wide")
		s.Await(t, wide, store.Waiting, "node1", fmt.Sprintf("held by run %d", holder))

		// node2 is idle, but taking it would let small runs starve the wide one.
		narrow := start("", "node2", "narrow")
		s.Await(t, narrow, store.Waiting, fmt.Sprintf("run %d", wide))
		s.Await(t, start("readOnly: true", "node1", "reader"), store.Succeeded)

		release(t, s.node1, "work")
		s.Await(t, narrow, store.Succeeded)
		s.Await(t, wide, store.Succeeded)
		wantLedger(t, s.node1, "work reader next wide")
		wantLedger(t, s.node2, "wide narrow")
	})
}

func TestStepThatEndedBeforeTheCancelReachedItIsNotRetried(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.startHeld(t)
	s.node1.Cut(t)
	s.node1.DropSSH(t)
	release(t, s.node1, "work")
	s.node1.WaitFor(t, `grep -qs '^exit 0' /tmp/.muster-journal.*/*.mark`)
	cancel(t, s.Server, run)
	s.node1.Unblock(t)
	s.Await(t, run, store.Cancelled)
	s.Await(t, s.Launch(t, site.RunPath(run, "/retry"), "{}"), store.Succeeded)
	wantLedger(t, s.node1, "work next")
}

package reliability_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

// ownedByFirst starts a held run while the second replica is down, and then brings that one up.
func ownedByFirst(t *testing.T) (s scene, second *site.Server, run int64) {
	t.Helper()
	s = newScene(t, site.Options{Replicas: 2})
	second = s.Servers[1]
	second.Stop(t)
	run = s.startHeld(t)
	second.Start(t)
	return s, second, run
}

func awaitTakeover(t *testing.T, server *site.Server, run int64) {
	t.Helper()
	since := time.Now()
	lab.Eventually(t, func() error {
		if !slices.ContainsFunc(server.Events(t, run), func(e store.Event) bool { return strings.Contains(e.Text, "picked the run up") }) {
			return fmt.Errorf("nobody has taken over run %d", run)
		}
		return nil
	})
	t.Logf("taken over after %s", time.Since(since).Round(100*time.Millisecond))
}

func TestAnotherReplicaTakesOver(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, scene){
		"after kill -9": func(_ *testing.T, s scene) { s.Kill() },
		"after SIGTERM": func(t *testing.T, s scene) { s.Stop(t) },
	} {
		t.Run(name, func(t *testing.T) {
			s, second, run := ownedByFirst(t)
			end(t, s)
			awaitTakeover(t, second, run)
			s.wantCarriedOn(t, second, run)
		})
	}
}

func TestPausedOwnerDoesNoHarmWhenItWakes(t *testing.T) {
	s, second, run := ownedByFirst(t)
	s.Freeze(t)
	awaitTakeover(t, second, run)
	s.wantCarriedOn(t, second, run)
	logged := len(second.Events(t, run))

	// Its connection still holds the step's exit code, which invites it to send the next step.
	second.Stop(t)
	s.Thaw(t)
	s.Await(t, s.StartText(t, site.Task("", site.Stage("later", "node1", note("later")))), store.Succeeded)
	wantLedger(t, s.node1, "work next later")
	if events := s.Events(t, run); len(events) != logged {
		t.Errorf("the old owner added to the log: %+v", events[logged:])
	}
}

func TestUploadsAndRebootsPassTheHostsFenceOnASharedStore(t *testing.T) {
	s := newScene(t, site.Options{Store: site.MongoDB})
	put := func(word string) string {
		return "  - stage: {hosts: [node1], mode: File, type: Content, describe: {path: /var/" + word + ", content: " + word + "}}\n"
	}
	s.Await(t, s.StartText(t, site.Task("", put("first"), "  - stage: {hosts: [node1], mode: Reboot}\n", put("second"))), store.Succeeded)
	s.node1.Exec(t, "grep -x first /var/first && grep -x second /var/second")
	s.node1.WaitFor(t, "! ls -d /tmp/.muster-journal.*")
}

func TestAnyReplicaFollowsAndCancelsARun(t *testing.T) {
	s, second, run := ownedByFirst(t)
	follower := second.Command(t, "logs", "-f", fmt.Sprint(run))
	followed := make(chan string)
	go func() {
		out, _ := follower.CombinedOutput() // a cancelled run gives an exit code
		followed <- string(out)
	}()
	lab.Eventually(t, func() error {
		if second.Output(t, run, "node1") == "" {
			return errors.New("the step's output has not arrived")
		}
		return nil
	})
	cancel(t, second, run)
	second.Await(t, run, store.Cancelled)
	site.WantText(t, <-followed, "before")
	if left := s.node1.Exec(t, "pgrep -ax sleep | grep 'sleep 0.1' || :"); left != "" {
		t.Errorf("the step still runs: %s", left)
	}
	wantLedger(t, s.node1, "work")
}

func TestSecondServerOnOneEmbeddedStoreIsRefused(t *testing.T) {
	s := newScene(t, site.Options{})
	run := s.startHeld(t)
	config := filepath.Join(t.TempDir(), "second.yaml")
	_, port, _ := strings.Cut(lab.FreeAddress(t), ":")
	if err := os.WriteFile(config, fmt.Appendf(nil, "port: %s\ndataDir: %q\n", port, s.DataDir), 0o600); err != nil {
		t.Fatal(err)
	}
	refused := site.Finish(t, site.Command(t, t.TempDir(), "serve", "--config", config))
	if refused.Exit == 0 {
		t.Error("the second server exited with code 0")
	}
	site.WantText(t, refused.Stderr, s.DataDir, "MongoDB")
	s.wantCarriedOn(t, s.Server, run)
}

package reliability_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func requestFor(word string) map[string]string {
	return map[string]string{"template": site.Task("", site.Stage(word, "node2", note(word)))}
}

// wantWorkAgain checks that a request is taken, once the server has noticed that its store is back.
func (s scene) wantWorkAgain(t *testing.T) {
	t.Helper()
	var answer site.Answer
	lab.Eventually(t, func() error {
		answer = s.Do(t, http.MethodPost, "/api/v1/runs", requestFor("later"), "Idempotency-Key", "later")
		return answer.Err()
	})
	s.Await(t, site.Decode[store.Run](t, answer).ID, store.Succeeded)
}

func TestStoreOutageRefusesRequestsAndWorkResumes(t *testing.T) {
	mongod := lab.StartMongodInMemory(t)
	s := newScene(t, site.Options{Mongo: mongod.Database()})
	run := s.startHeld(t)

	mongod.Kill()
	release(t, s.node1, "work")
	s.Do(t, http.MethodPost, "/api/v1/runs", requestFor("refused")).Want(t, http.StatusServiceUnavailable, "MongoDB")
	s.Do(t, http.MethodGet, "/readyz", nil).Want(t, http.StatusServiceUnavailable)
	s.Do(t, http.MethodGet, "/healthz", nil).WantOK(t)
	wantLedger(t, s.node1, "work") // no step is sent before the one before it is stored

	mongod.Start(t)
	s.wantCarriedOn(t, s.Server, run)
	s.wantWorkAgain(t)
	wantLedger(t, s.node2, "later")
}

func TestFullDiskRefusesRequestsAndWorkResumes(t *testing.T) {
	lab.Dir(t) // mounting needs the sandbox
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) }) // it goes with the sandbox anyway
	s := newScene(t, site.Options{DataDir: filepath.Join(disk, "data")})
	run := s.startHeld(t)

	ballast := filepath.Join(disk, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk is not full: %v", err)
	}
	// Space that the store already has may take a few more requests. Each of those must be kept.
	var acknowledged []int64
	for {
		answer := s.Do(t, http.MethodPost, "/api/v1/runs", requestFor("kept"))
		if answer.Err() != nil {
			answer.Want(t, http.StatusServiceUnavailable, "full")
			break
		}
		if acknowledged = append(acknowledged, site.Decode[store.Run](t, answer).ID); len(acknowledged) > 500 {
			t.Fatal("a full disk refuses nothing")
		}
	}
	release(t, s.node1, "work")
	s.GetRun(t, run)

	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	s.wantCarriedOn(t, s.Server, run)
	s.wantWorkAgain(t)
	wantLedger(t, s.node2, strings.Repeat("kept ", len(acknowledged))+"later")
}

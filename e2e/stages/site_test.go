// Package stages_test drives hosts, tasks and every host stage kind through the built binary.
package stages_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

func newSite(t *testing.T, nodes int) *site.Site {
	t.Helper()
	return site.New(t, site.Options{Lab: lab.New(t, lab.Options{Nodes: nodes})})
}

// stage returns a stage for site.Task. kind is as in "File, type: Fetch".
func stage(hosts, kind, describe string, options ...string) string {
	text := fmt.Sprintf("hosts: [%q], mode: %s, describe: {%s}", hosts, kind, describe)
	for _, option := range options {
		text += ", " + option
	}
	return "  - stage: {" + text + "}\n"
}

func succeeds(t *testing.T, s *site.Site, stages ...string) int64 {
	t.Helper()
	return s.Await(t, s.StartText(t, site.Task("", stages...)), store.Succeeded).ID
}

// fails runs one stage, which must fail and name the causes.
func fails(t *testing.T, s *site.Site, stage string, causes ...string) {
	t.Helper()
	run := s.Await(t, s.StartText(t, site.Task("", stage)), store.Failed)
	site.WantText(t, texts(t, s, run.ID, store.EventFailed), causes...)
}

// texts lists a run's events of one type as "host/stage: text" lines.
func texts(t *testing.T, s *site.Site, id int64, eventType store.EventType) (all string) {
	t.Helper()
	for _, event := range s.Events(t, id) {
		if event.Type == eventType {
			all += fmt.Sprintf("%s/%s: %s\n", event.Host, event.Stage, event.Text)
		}
	}
	return all
}

func awaitWaiting(t *testing.T, s *site.Site, id int64) {
	t.Helper()
	lab.Eventually(t, func() error {
		if texts(t, s, id, store.EventWaiting) == "" {
			return fmt.Errorf("run %d has not waited yet: %s", id, s.GetRun(t, id).Summary)
		}
		return nil
	})
}

// serve answers HTTP at the lab's gateway, and returns its URL.
func serve(t *testing.T, l *lab.Lab, handler http.HandlerFunc) string {
	t.Helper()
	listener := l.Listen(t, 0)
	go func() { _ = http.Serve(listener, handler) }()
	return "http://" + listener.Addr().String()
}

func writeFile(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), mode))
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

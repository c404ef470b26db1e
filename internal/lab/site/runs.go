package site

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/store"
)

// Task returns a task's text. settings are top-level lines such as "strategy: free", or "".
func Task(settings string, stages ...string) string {
	return "taskName: test\n" + settings + "\nexecutionList:\n" + strings.Join(stages, "")
}

// Stage returns a command stage for Task. hosts is a host list, and each option is a key of the
// stage with its value, such as "timeout: 2s".
func Stage(name, hosts, command string, options ...string) string {
	fields := append([]string{fmt.Sprintf("name: %q, hosts: [%q], mode: Command, type: ExecuteCommand, describe: {command: %q}", name, hosts, command)}, options...)
	return "  - stage: {" + strings.Join(fields, ", ") + "}\n"
}

// AddTask stores a task through /task/add.
func (s *Server) AddTask(t testing.TB, name, template, values string) {
	t.Helper()
	s.setUp(t, "/task/add", map[string]string{"taskName": name, "template": template, "values": values})
}

// Launch posts a request that answers with a run, and returns the run's id.
func (s *Server) Launch(t testing.TB, path string, body any) int64 {
	t.Helper()
	return Decode[store.Run](t, s.Do(t, http.MethodPost, path, body)).ID
}

// StartTask starts a stored task. inputs may be nil.
func (s *Server) StartTask(t testing.TB, name string, inputs map[string]string) int64 {
	t.Helper()
	return s.Launch(t, "/api/v1/runs", struct {
		Task   string            `json:"task"`
		Inputs map[string]string `json:"inputs,omitempty"`
	}{name, inputs})
}

// StartText starts a task that is not stored.
func (s *Server) StartText(t testing.TB, template string) int64 {
	t.Helper()
	return s.Launch(t, "/api/v1/runs", map[string]string{"template": template})
}

// RunPath returns the route of a run, followed by rest, such as "/cancel".
func RunPath(id int64, rest string) string { return fmt.Sprintf("/api/v1/runs/%d%s", id, rest) }

// GetRun returns a run as it stands.
func (s *Server) GetRun(t testing.TB, id int64) store.Run {
	t.Helper()
	return Decode[store.Run](t, s.Do(t, http.MethodGet, RunPath(id, ""), nil))
}

// Await waits until a run has the status and its summary holds all the texts. It fails the test
// at once if the run ends otherwise, and rides out a server or store that is down.
func (s *Server) Await(t testing.TB, id int64, status store.Status, texts ...string) (run store.Run) {
	t.Helper()
	lab.Eventually(t, func() error {
		answer, err := s.Try(http.MethodGet, RunPath(id, ""), nil)
		if err != nil {
			return err
		} else if answer.Status == http.StatusServiceUnavailable {
			return answer.Err()
		}
		run = Decode[store.Run](t, answer)
		matches := run.Status == status
		for _, text := range texts {
			matches = matches && strings.Contains(run.Summary, text)
		}
		if matches {
			return nil
		}
		err = fmt.Errorf("run %d is %s, want %s with %q: %s", id, run.Status, status, texts, run.Summary)
		if run.Status.Final() {
			t.Fatalf("%v\nits output:\n%.4000s", err, s.Output(t, id, ""))
		}
		return err
	})
	return run
}

// Events returns a run's log so far.
func (s *Server) Events(t testing.TB, id int64) (events []store.Event) {
	t.Helper()
	for line := range strings.Lines(s.Do(t, http.MethodGet, RunPath(id, "/events?noFollow=true"), nil).WantOK(t).Body) {
		var event store.Event
		if data, ok := strings.CutPrefix(line, "data:"); ok && json.Unmarshal([]byte(data), &event) == nil && event.Seq > 0 {
			events = append(events, event)
		}
	}
	return events
}

// Output returns what a host has printed in a run, or all hosts if host is empty.
func (s *Server) Output(t testing.TB, id int64, host string) string {
	t.Helper()
	var output strings.Builder
	for _, event := range s.Events(t, id) {
		if host == "" || event.Host == host {
			output.Write(event.Output)
		}
	}
	return output.String()
}

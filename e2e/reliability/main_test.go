// Package reliability_test checks that runs outlive crashes, deploys, broken links and store trouble.
package reliability_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

func TestMain(m *testing.M) { lab.Main(m) }

// scene is a site with two hosts. Most tests use the first.
type scene struct {
	*site.Site
	node1, node2 *lab.Host
}

func newScene(t *testing.T, options site.Options) scene {
	t.Helper()
	t.Parallel()
	options.Lab = lab.New(t, lab.Options{Nodes: 2})
	return scene{site.New(t, options), options.Lab.Nodes[0], options.Lab.Nodes[1]}
}

// note returns a command that appends a word to the host's ledger, which outlasts a reboot.
func note(word string) string { return "echo " + word + " >>/var/ledger" }

// held returns a command that notes word and then runs until release is called.
func held(word string) string {
	return fmt.Sprintf("%s; until [ -e /var/go-%s ]; do sleep 0.1; done", note(word), word)
}

func release(t *testing.T, h *lab.Host, word string) {
	t.Helper()
	h.WriteFile(t, "/var/go-"+word, "", 0o644)
}

func awaitNote(t *testing.T, h *lab.Host, word string) {
	t.Helper()
	h.WaitFor(t, `grep -qx "$1" /var/ledger`, word)
}

// wantLedger takes the words in order, with spaces between.
func wantLedger(t *testing.T, h *lab.Host, want string) {
	t.Helper()
	if got := strings.Join(strings.Fields(h.Exec(t, "touch /var/ledger; cat /var/ledger")), " "); got != want {
		t.Fatalf("%s ran %q, want %q", h.Name, got, want)
	}
}

// startHeld starts a run on node1 that prints around a held step and then notes "next". It
// returns once the step is running.
func (s scene) startHeld(t *testing.T, options ...string) int64 {
	t.Helper()
	run := s.StartText(t, site.Task("",
		site.Stage("work", "node1", "echo before; "+held("work")+"; echo after", options...),
		site.Stage("next", "node1", note("next"))))
	awaitNote(t, s.node1, "work")
	return run
}

func cancel(t *testing.T, server *site.Server, run int64) {
	t.Helper()
	server.Do(t, http.MethodPost, site.RunPath(run, "/cancel"), "{}").WantOK(t)
}

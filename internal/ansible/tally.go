package ansible

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/muster-ops/muster/internal/remote"
)

// report is one task's result on one host, from the callback plugin.
type report struct {
	Host, Task, Status, Details string
}

func (r report) failed() bool { return r.Status == "failed" || r.Status == "unreachable" }

// tally follows each played host through the playbook.
type tally struct {
	hosts map[string]*hostTally
	// elsewhere is the last failure on a host that is not played, such as localhost.
	elsewhere report
}

type hostTally struct {
	Result
	output   io.Writer
	failure  report // the latest; a rescue may yet make up for it
	finished bool
	// async is the task that runs on the host by itself, while Ansible polls it.
	async string
}

func newTally(hosts []Host) *tally {
	t := &tally{hosts: map[string]*hostTally{}}
	for _, h := range hosts {
		if h.Output != nil {
			t.hosts[h.Name] = &hostTally{output: h.Output}
		}
	}
	return t
}

// read takes reports until the stream ends. One cut short leaves its hosts unfinished.
func (t *tally) read(reports io.Reader) {
	decoder := json.NewDecoder(reports)
	for {
		var r report
		if decoder.Decode(&r) != nil {
			_, _ = io.Copy(io.Discard, reports) // so that Ansible is never left blocked
			return
		}
		switch h := t.hosts[r.Host]; {
		case h != nil:
			h.take(r)
		case r.failed():
			t.elsewhere = r
		}
	}
}

func (h *hostTally) take(r report) {
	if h.async = ""; r.Status == "async" {
		h.async = r.Task
		return
	}
	if r.Task == lastTask {
		h.finished = !r.failed()
		return
	}
	h.Tasks++
	switch {
	case r.Status == "changed":
		h.Changed++
	case r.failed():
		h.failure = r
	case r.Task == "Gathering Facts":
		h.Gatherings++
	}
	_, _ = fmt.Fprintln(h.output, strings.TrimSpace(r.Status+": "+r.Task+"\n"+r.Details)) // the result stands without its log
}

// results gives cause to the hosts that neither finished nor failed.
func (t *tally) results(bridge *bridge, cause string) map[string]*Result {
	if t.elsewhere.failed() {
		cause = fmt.Sprintf("task %q failed on %s: %s", t.elsewhere.Task, t.elsewhere.Host, t.elsewhere.Details)
	}
	results := map[string]*Result{}
	for name, h := range t.hosts {
		switch link := bridge.hosts[name]; {
		case h.finished:
		case h.failure.Status == "unreachable" && link.dropped:
			h.Err = fmt.Errorf("task %q may or may not have run: %w", h.failure.Task, remote.ErrDisconnected)
		case h.failure.Status == "unreachable":
			h.Err = fmt.Errorf("%w in task %q: %s", remote.ErrUnreachable, h.failure.Task, h.failure.Details)
		case h.failure.failed():
			h.Err = fmt.Errorf("task %q failed: %s", h.failure.Task, h.failure.Details)
		default:
			h.Err = fmt.Errorf("the playbook did not run to its end: %s", cause)
		}
		if h.Unconfirmed = bridge.hosts[name].unconfirmed; h.async != "" {
			h.Unconfirmed = fmt.Errorf("the async task %q runs apart from Ansible", h.async)
		}
		results[name] = &h.Result
	}
	return results
}

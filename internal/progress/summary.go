package progress

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/store"
)

// Current returns the first of the host's steps that has not passed: the one it
// is on, waits for, or failed at. It is nil if all have passed.
func (h *Host) Current() *Step {
	for _, step := range h.Steps {
		if step != nil && !step.State.Passed() {
			return step
		}
	}
	return nil
}

// Unsettled returns the host's step or rollback whose outcome is unknown, or nil.
func (h *Host) Unsettled() *Step {
	for _, step := range h.Steps {
		switch {
		case step == nil:
		case step.State == Unknown:
			return step
		case step.Undo != nil && step.Undo.State == Unknown:
			return step.Undo
		}
	}
	return nil
}

// State is the host's result if it has one, else that of its current step. So
// it is Failed while a failed host is still being rolled back.
func (h *Host) State() State {
	if h.Result != "" {
		return h.Result
	}
	step := h.Current()
	if step == nil {
		return Running
	}
	return step.State
}

// Counts sums up the board. Stages to run on failure do not count.
func (b *Board) Counts() store.Counts {
	var counts store.Counts
	for _, host := range b.Hosts {
		if host.Bystander {
			continue
		}
		counts.Hosts++
		switch state := host.State(); {
		case host.Unsettled() != nil:
			counts.Unknown++
		case state == Succeeded:
			counts.Succeeded++
		case state == Failed:
			counts.Failed++
		case state == Stopped:
			counts.Stopped++
		}
		for i, step := range host.Steps {
			if step == nil || b.Stages[i].OnFailure {
				continue
			}
			counts.Steps++
			if step.State.Ended() || host.Result != "" {
				counts.StepsDone++
			}
		}
	}
	return counts
}

// Group is hosts that stand at one stage in one state, for the same reason.
type Group struct {
	Stage string `json:"stage"`
	Undo  bool   `json:"undo,omitempty"`
	State State  `json:"state"`
	// Text has "this host" and "ADDRESS" where the hosts' own texts differ only by those.
	Text  string   `json:"text,omitempty"`
	Hosts []string `json:"hosts"`
	// Tail is the end of the first host's output.
	Tail store.Output `json:"tail,omitempty"`
}

// String reads like "gpu[01-04] failed at start: exit code 2".
func (g Group) String() string {
	at := g.Stage
	if g.Undo {
		at = "the rollback of " + at
	}
	state := string(g.State)
	if g.State == Tolerated {
		state = "failed and carried on"
	}
	line := fmt.Sprintf("%s %s at %s", hostlist.Fold(g.Hosts), state, at)
	if g.Text == "" {
		return line
	}
	return line + ": " + g.Text
}

var address = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b|\[[0-9a-f]*:[0-9a-f:]+\]`)

// impersonal takes out of a text what differs from host to host for the same cause.
func impersonal(text, host string) string {
	return address.ReplaceAllString(strings.ReplaceAll(text, host, "this host"), "ADDRESS")
}

// Groups folds the steps and rollbacks that are in one of the states.
func (b *Board) Groups(states ...State) []Group {
	type likeness struct {
		stage, text string
		undo        bool
	}
	var groups []Group
	for _, state := range states {
		seen := map[likeness]int{}
		add := func(host *Host, step *Step, undo bool) {
			if step == nil || step.State != state {
				return
			}
			like := likeness{step.Stage, impersonal(step.Text, host.Name), undo}
			i, found := seen[like]
			if !found {
				seen[like] = len(groups)
				groups = append(groups, Group{Stage: step.Stage, Undo: undo, State: state, Text: step.Text, Hosts: []string{host.Name}, Tail: step.Tail})
				return
			}
			groups[i].Hosts = append(groups[i].Hosts, host.Name)
			if groups[i].Text != step.Text {
				groups[i].Text = like.text
			}
		}
		for _, host := range b.Hosts {
			for _, step := range host.Steps {
				if step != nil {
					add(host, step, false)
					add(host, step.Undo, true)
				}
			}
		}
	}
	return groups
}

// Tally reads like "3 joined, 1 failed". success is the word for a host that
// finished; empty means "succeeded".
func Tally(counts store.Counts, success string) string {
	tally := fmt.Sprintf("%d %s", counts.Succeeded, cmp.Or(success, "succeeded"))
	for _, part := range []struct {
		n    int
		word string
	}{{counts.Failed, "failed"}, {counts.Unknown, "unknown"}, {counts.Stopped, "stopped"}} {
		if part.n > 0 {
			tally += fmt.Sprintf(", %d %s", part.n, part.word)
		}
	}
	return tally
}

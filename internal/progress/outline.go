package progress

import (
	"slices"

	"github.com/muster-ops/muster/internal/hostlist"
)

// Troubled are the states that a person should read about.
var Troubled = []State{Failed, Unknown, Tolerated}

// Trouble folds the steps and rollbacks that are in a [Troubled] state.
func (b *Board) Trouble() []Group { return b.Groups(Troubled...) }

// StageOutline is how one stage stands on all of its hosts.
type StageOutline struct {
	Name string `json:"name"`
	// Steps counts the stage's hosts. Of those, Done have succeeded or were
	// skipped, and Over have nothing more to come.
	Steps int `json:"steps"`
	Done  int `json:"done"`
	Over  int `json:"over"`
	// Others names the hosts that have started and are not done, by state.
	Others []HostsInState `json:"others,omitempty"`
	// Note is the text of the first step that is not over and has one.
	Note string `json:"note,omitempty"`
}

// HostsInState is a host list and the state of its steps.
type HostsInState struct {
	State State  `json:"state"`
	Hosts string `json:"hosts"`
}

// Outline sums up each stage that has hosts. A stage to run on failure is left
// out until it starts.
func (b *Board) Outline() []StageOutline {
	outlines := []StageOutline{}
	for i, stage := range b.Stages {
		outline, others, pending := StageOutline{Name: stage.Name}, map[State][]string{}, 0
		for _, host := range b.Hosts {
			step := host.Steps[i]
			if step == nil {
				continue
			}
			outline.Steps++
			switch step.State {
			case Succeeded, Skipped:
				outline.Done++
			case Pending:
				pending++
			default:
				others[step.State] = append(others[step.State], host.Name)
			}
			if step.State.Ended() || host.Result != "" {
				outline.Over++
			} else if outline.Note == "" {
				outline.Note = step.Text
			}
		}
		if outline.Steps == 0 || stage.OnFailure && pending == outline.Steps {
			continue
		}
		for _, state := range slices.Concat(Troubled, []State{Stopped, Running, Waiting}) {
			if hosts := others[state]; len(hosts) > 0 {
				outline.Others = append(outline.Others, HostsInState{state, hostlist.Fold(hosts)})
			}
		}
		outlines = append(outlines, outline)
	}
	return outlines
}

// Package progress folds a run's log into the state of each host. The engine
// decides from this state and every display shows it, so they cannot disagree.
package progress

import (
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/store"
)

// TailSize is how much of a step's latest output a board keeps.
const TailSize = 2048

// State is where a step or a host stands.
type State string

// The states. A host uses Pending, Running, Waiting, Unknown, Succeeded, Failed and Stopped.
const (
	Pending   State = "pending"
	Running   State = "running"
	Waiting   State = "waiting"
	Unknown   State = "unknown"
	Succeeded State = "succeeded"
	Skipped   State = "skipped"
	Tolerated State = "tolerated" // failed, and the task says to carry on
	Failed    State = "failed"
	Stopped   State = "stopped"
)

// Passed reports whether a host may go on to its next stage.
func (s State) Passed() bool { return s == Succeeded || s == Skipped || s == Tolerated }

// Ended reports whether nothing more will happen.
func (s State) Ended() bool { return s.Passed() || s == Failed || s == Stopped }

// Step is one stage on one host, or its rollback.
type Step struct {
	Stage string `json:"stage"`
	State State  `json:"state"`
	// Attempt counts starts; it is 0 until the first.
	Attempt  int       `json:"attempt,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	// Text is the latest note, or the cause of a failure.
	Text string `json:"text,omitempty"`
	Exit *int   `json:"exit,omitempty"`
	// Tail is the end of this attempt's output, and Size the length of all of it.
	Tail store.Output `json:"tail,omitempty"`
	Size int          `json:"size,omitempty"`
	// Undo is nil until the step's rollback starts.
	Undo *Step `json:"undo,omitempty"`

	// Seq is the event that gave the step its state.
	Seq int64 `json:"-"`
	// Sending names the newest command sent.
	Sending string `json:"-"`
	// Sent is the commands sent, until the step ends.
	Sent []Command `json:"-"`
}

// Command is one that a step has sent, with how much of its output is in the log.
type Command struct {
	Name   string
	Stored int
}

// Host is one host's way through a run.
type Host struct {
	Name string `json:"name"`
	// Result is Succeeded, Failed or Stopped once the host is through, and empty before.
	Result State `json:"result,omitempty"`
	// Steps has an item for each stage, nil where the stage is not for this host.
	Steps []*Step `json:"steps"`
	// Bystander marks a host that only has stages to run on failure.
	Bystander bool `json:"bystander,omitempty"`

	Journal string            `json:"-"`
	Vars    map[string]string `json:"-"`
	Memos   map[string][]byte `json:"-"`
}

// Board is the state of a run's hosts. It is not safe for concurrent use.
type Board struct {
	Stages []store.PlanStage `json:"stages"`
	// Hosts is in natural order.
	Hosts []*Host `json:"hosts"`

	hosts  map[string]*Host
	stages map[string]int
}

// New returns the board of a run that has not started.
func New(stages []store.PlanStage) *Board {
	b := &Board{Stages: stages, hosts: map[string]*Host{}, stages: map[string]int{}}
	var names []string
	for i, stage := range stages {
		b.stages[stage.Name] = i
		if i == 0 || stage.Hosts != stages[i-1].Hosts {
			names = store.Names(stage.Hosts)
		}
		steps := make([]Step, len(names))
		for n, name := range names {
			host := b.hosts[name]
			if host == nil {
				host = &Host{Name: name, Steps: make([]*Step, len(stages)), Bystander: stage.OnFailure}
				b.hosts[name] = host
				b.Hosts = append(b.Hosts, host)
			}
			steps[n] = Step{Stage: stage.Name, State: Pending}
			host.Steps[i] = &steps[n]
		}
	}
	slices.SortFunc(b.Hosts, func(x, y *Host) int { return hostlist.Compare(x.Name, y.Name) })
	return b
}

// Host returns the named host, or nil.
func (b *Board) Host(name string) *Host { return b.hosts[name] }

// Apply moves the board on by one event.
func (b *Board) Apply(e store.Event) {
	host := b.hosts[e.Host]
	if host == nil {
		return
	}
	switch e.Type {
	case store.EventHostSucceeded:
		host.Result = Succeeded
	case store.EventHostFailed:
		host.Result = Failed
	case store.EventHostStopped:
		host.Result = Stopped
	case store.EventJournal:
		host.Journal = string(e.Data)
	case store.EventVar:
		host.Vars = with(host.Vars, e.Name, string(e.Data))
	case store.EventMemo:
		host.Memos = with(host.Memos, e.Name, e.Data)
	default:
		if step := b.stepOn(host, &e); step != nil {
			step.apply(&e)
		}
	}
}

// StepOf returns the step or rollback that an event is about, or nil.
func (b *Board) StepOf(e store.Event) *Step { return b.stepOn(b.hosts[e.Host], &e) }

func (b *Board) stepOn(host *Host, e *store.Event) *Step {
	i, known := b.stages[e.Stage]
	if host == nil || !known || host.Steps[i] == nil {
		return nil
	}
	step := host.Steps[i]
	if !e.Undo {
		return step
	}
	if step.Undo == nil {
		step.Undo = &Step{Stage: step.Stage, State: Pending}
	}
	return step.Undo
}

var stateAfter = map[store.EventType]State{
	store.EventWaiting:   Waiting,
	store.EventRetrying:  Pending,
	store.EventUnknown:   Unknown,
	store.EventSucceeded: Succeeded,
	store.EventSkipped:   Skipped,
	store.EventTolerated: Tolerated,
	store.EventFailed:    Failed,
	store.EventCancelled: Stopped,
}

func (s *Step) apply(e *store.Event) {
	switch e.Type {
	case store.EventStarted:
		*s = Step{Stage: s.Stage, State: Running, Attempt: s.Attempt + 1, Started: e.Time, Seq: e.Seq}
	case store.EventNote:
		s.Text = e.Text
	case store.EventSending:
		s.Sending = e.Name
		s.addStored(e.Name, 0)
	case store.EventOutput:
		size := max(e.Size, len(e.Output))
		s.Size += size
		s.addStored(e.Name, size)
		s.extendTail(e.Output)
	default:
		state, known := stateAfter[e.Type]
		if !known {
			return
		}
		s.State, s.Text, s.Exit, s.Until, s.Seq = state, e.Text, e.Exit, e.Until, e.Seq
		if state.Ended() {
			s.Finished, s.Sent = e.Time, nil
		}
	}
}

func (s *Step) addStored(command string, size int) {
	for i := range slices.Backward(s.Sent) {
		if s.Sent[i].Name == command {
			s.Sent[i].Stored += size
			return
		}
	}
	s.Sent = append(s.Sent, Command{command, size})
}

// Stored says, by name, how much of each sent command's output is in the log.
func (s *Step) Stored() map[string]int {
	var stored map[string]int
	for _, command := range s.Sent {
		stored = with(stored, command.Name, command.Stored)
	}
	return stored
}

func (s *Step) extendTail(output store.Output) {
	s.Tail = last(slices.Concat(s.Tail, last(output, TailSize)), TailSize)
}

func last(output store.Output, n int) store.Output { return output[max(0, len(output)-n):] }

func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

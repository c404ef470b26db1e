package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

// Step is one call of a stage for one host. Use it from one goroutine, and not
// after the call has returned.
type Step struct {
	// Host is the host's name. Nothing connects to it until the stage asks.
	Host  string
	Stage *task.Stage
	// Run and Plan are for reading.
	Run  *store.Run
	Plan *store.Plan
	// Attempt counts from 1. Started is when this attempt began.
	Attempt int
	Started time.Time
	// Resumed is set when the stage has been called before in this attempt.
	Resumed bool
	// RollbackIntact is set during a rollback in which no later stage's Undo has failed.
	RollbackIntact bool

	x      *execution
	member *member
	at     position
	// The rest starts as a copy of the board's, which only the run's loop may touch.
	vars    map[string]string
	memos   map[string][]byte
	journal string
	sending string
	stored  map[string]int
	// exposed is set once a command of this attempt may have reached the host.
	exposed bool
	// doubt is why the step was unknown before this call, if it was.
	doubt string
	tail  []byte
	// tailMasked is set if a secret was taken out of the output that tail ends.
	tailMasked bool
	logged     *outputLog
}

func (x *execution) newStep(m *member, at position, resumed bool) *Step {
	state := m.step(at)
	intact := at.undo && !slices.ContainsFunc(m.Steps, func(s *progress.Step) bool {
		return s != nil && s.Undo != nil && s.Undo.State == progress.Failed
	})
	doubt := ""
	if state.State == progress.Unknown && !unstopped(state) {
		doubt = state.Text
	}
	return &Step{
		Host: m.Name, Stage: &x.task.Stages[at.stage], Run: &x.claimed, Plan: &x.plan,
		Attempt: state.Attempt, Started: state.Started, Resumed: resumed, RollbackIntact: intact,
		x: x, member: m, at: at, doubt: doubt,
		vars: maps.Clone(m.Vars), memos: maps.Clone(m.Memos), stored: state.Stored(),
		journal: m.Journal, sending: state.Sending, exposed: resumed && m.Journal != "",
	}
}

// Conn returns the connection to the host, for reads and for work that is safe
// to repeat. The engine releases it.
func (s *Step) Conn(ctx context.Context) (*remote.Conn, error) {
	return s.member.link.connect(ctx, s.x.fleet, s.Host)
}

// Reconnect drops the connection and the shell, so that the next use makes new ones.
func (s *Step) Reconnect() { s.member.link.close() }

// Env returns the environment of the stage's commands as NAME=value: git data,
// inputs, captured variables, the stage's own, and its secrets in clear.
func (s *Step) Env() []string {
	env := slices.Concat(s.x.env, []string{"MUSTER_HOST=" + s.Host})
	for _, name := range slices.Sorted(maps.Keys(s.vars)) {
		env = append(env, task.EnvName("MUSTER_VAR_", name)+"="+s.vars[name])
	}
	env = append(env, s.Stage.Env...)
	for _, name := range s.Stage.Secrets {
		env = append(env, task.EnvName("MUSTER_SECRET_", name)+"="+s.x.secrets[name])
	}
	return env
}

// Command returns script as a command with the stage's environment and sudo setting.
func (s *Step) Command(script string) remote.Command {
	return remote.Command{Script: script, Env: s.Env(), Sudo: s.Stage.Sudo}
}

// Note tells people what the step is doing.
func (s *Step) Note(format string, args ...any) {
	s.x.send(report{event: s.event(store.Event{Type: store.EventNote, Text: s.x.readable(fmt.Sprintf(format, args...))})})
}

// Output returns a writer for output that does not come from Exec. It is masked and stored.
func (s *Step) Output() io.Writer {
	if s.logged == nil {
		s.logged = s.newOutputLog("*", 0)
	}
	return s.logged
}

// SetVar gives the host's later stages $MUSTER_VAR_<NAME>.
func (s *Step) SetVar(name, value string) {
	if s.vars == nil {
		s.vars = map[string]string{}
	}
	s.vars[name] = value
	s.x.send(report{event: store.Event{Type: store.EventVar, Host: s.Host, Name: name, Data: []byte(value)}})
}

// Memo is a value that a stage keeps for one host, as JSON in the run's log. It
// must hold no secret. The zero Memo belongs to the stage that uses it: it lasts
// through that stage's attempts and rollback. A named one is shared by the
// host's stages, and a retry that carries on from a later stage inherits it.
type Memo[T any] string

// OwnMemoPrefix starts the stored name of a memo that belongs to one stage.
const OwnMemoPrefix = "stage/"

func (m Memo[T]) name(s *Step) string {
	if m == "" {
		return OwnMemoPrefix + s.Stage.Name
	}
	return string(m)
}

// Load returns the value last saved, or the zero value.
func (m Memo[T]) Load(s *Step) (T, error) { return m.decode(s, s.memos) }

func (m Memo[T]) decode(s *Step, memos map[string][]byte) (T, error) {
	var value T
	if data := memos[m.name(s)]; data != nil {
		if err := json.Unmarshal(data, &value); err != nil {
			return value, fmt.Errorf("read memo %s: %w", m.name(s), err)
		}
	}
	return value, nil
}

// Earlier returns a value that any of the run's hosts had saved before this
// replica's present turn at the run, or the zero value. A kind remembers what
// happens during a turn by itself.
func (m Memo[T]) Earlier(s *Step) (T, error) { return m.decode(s, s.x.earlierMemos) }

// Save returns once value is durable and this replica is known to own the run.
// Call it before making the change that value records.
func (m Memo[T]) Save(ctx context.Context, s *Step, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode memo %s: %w", m.name(s), err)
	}
	if s.memos == nil {
		s.memos = map[string][]byte{}
	}
	s.memos[m.name(s)] = data
	return s.record(ctx, store.Event{Type: store.EventMemo, Name: m.name(s), Data: data})
}

// record returns once the event is in the log.
func (s *Step) record(ctx context.Context, event store.Event) error {
	stored := make(chan struct{})
	s.x.send(report{event: s.event(event), stored: stored})
	select {
	case <-stored:
		return context.Cause(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Step) event(event store.Event) store.Event {
	event.Host, event.Stage, event.Undo = s.Host, s.Stage.Name, s.at.undo
	return event
}

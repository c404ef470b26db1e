// Package runner is the engine. It takes runs from the store, moves each host
// through the stages, and writes everything that happens to the run's log.
//
// A stage kind is a config struct that implements [Action] or [BatchAction],
// and optionally [Undoer], [BatchUndoer], [Stopper], [Traited] or [io.Closer]. One value
// serves all hosts of a stage, concurrently, for as long as one replica works
// on the run without a break; Close is called at the end of that.
package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

// Action is a stage kind that works on each host by itself.
//
// Run is called again from the top after a wait, a crash or a takeover. What it
// does through [Step.Exec] happens at most once an attempt; anything else must
// be safe to repeat. When ctx ends it should return soon: Done if the work
// is done and confirmed, else any other outcome.
type Action interface {
	task.Action
	Run(ctx context.Context, step *Step) Outcome
}

// BatchAction is a stage kind that serves many hosts with one call. It is
// called once every host has reached the stage or dropped out, and again for
// those that it asks to check again. It returns one outcome for each step.
type BatchAction interface {
	task.Action
	RunAll(ctx context.Context, steps []*Step) []Outcome
}

// Undoer is a kind that can be rolled back. In a task with rollback, a host
// that fails or is stopped has Undo called for each stage that it started, last
// stage first. A failed Undo does not stop the others: see [Step.RollbackIntact].
type Undoer interface {
	Undo(ctx context.Context, step *Step) Outcome
}

// BatchUndoer is rolled back for all hosts in one call, after every host has
// finished and every Undoer has had its turn.
type BatchUndoer interface {
	UndoAll(ctx context.Context, steps []*Step) []Outcome
}

// Stopper is a kind whose work goes on outside the host's journal, as a batch
// job does. Stop is called after a cancel or a timeout, also during a stored
// wait. An error means that the stop is unconfirmed: unless the kind is
// idempotent the step is then unknown, and after a cancel Stop is called again
// until it succeeds or a person settles the step.
type Stopper interface {
	Stop(ctx context.Context, step *Step) error
}

// Traited is a kind with other than the zero [Traits].
type Traited interface {
	Traits() Traits
}

// Traits tell the engine and the planner how a kind behaves.
type Traits struct {
	// Idempotent kinds are started afresh when the host's evidence is lost,
	// where others become unknown.
	Idempotent bool
	// Timeout replaces [DefaultTimeout] unless the stage sets its own. It covers
	// an attempt's waits too. [NoTimeout] lets a stage take as long as it takes.
	Timeout time.Duration
	// Commits marks a point of no return: once the stage has started on a host,
	// neither cancel, pause nor the failure budget stops that host.
	Commits bool
	// Finishes is the milder form: the failure budget no longer stops the host.
	Finishes bool
	// Meters kinds let hosts through a few at a time, so a later batch stage
	// serves whichever hosts have come and does not wait for the rest.
	Meters bool
	// BuiltIn kinds are refused in a task that a pool verb or muster did not plan.
	BuiltIn bool
	// Hostless kinds need no target. A stage that has none runs once, under the name [NoHost].
	Hostless bool
	// Checks kinds can say what they would change, and do only that when [store.Plan.Check] is set.
	Checks bool
}

const (
	// DefaultTimeout bounds one attempt at a stage on one host.
	DefaultTimeout = time.Hour
	// NoTimeout is a [Traits.Timeout] that never comes.
	NoTimeout = 100 * 365 * 24 * time.Hour
	// NoHost stands in for the host of a hostless stage.
	NoHost = "muster"
)

// TraitsOf returns a kind's traits.
func TraitsOf(action task.Action) Traits {
	if traited, ok := action.(Traited); ok {
		return traited.Traits()
	}
	return Traits{}
}

// Outcome is a stage's answer for one host. The zero value is a failure.
type Outcome struct {
	event store.EventType
	text  string
	err   error
	exit  *int
	at    time.Time
}

// Done says that the stage did its work and confirmed it. note may be empty.
func Done(note string) Outcome { return Outcome{event: store.EventSucceeded, text: note} }

// Skipped says that there was nothing to do. The stage is then not rolled back.
func Skipped(why string) Outcome { return Outcome{event: store.EventSkipped, text: why} }

// Failed says that the stage failed; err names the cause and the fix. Return
// any error from a [Step] method this way: the engine tells a cancel, a timeout,
// a store outage and a lost command from a real failure.
func Failed(err error) Outcome { return Outcome{event: store.EventFailed, err: err} }

// Failedf is Failed with a formatted error.
func Failedf(format string, args ...any) Outcome { return Failed(fmt.Errorf(format, args...)) }

// Unknown says that the work may or may not have happened. The run waits for a person.
func Unknown(why string) Outcome { return Failed(unknownError(why)) }

// Unwatched is Unknown for work that may still be running. A task's idempotent
// does not start it again, since the two could overlap.
func Unwatched(why string) Outcome { return Failed(unwatchedError{unknownError(why)}) }

// CheckAgainAt stores a wait, during which the host holds no worker or connection.
// The stage may be checked sooner than asked.
func CheckAgainAt(at time.Time, waitingFor string) Outcome {
	return Outcome{event: store.EventWaiting, text: waitingFor, at: at}
}

// CheckAgainIn is CheckAgainAt for a time from now.
func CheckAgainIn(d time.Duration, waitingFor string) Outcome {
	return CheckAgainAt(time.Now().Add(d), waitingFor)
}

// Exited is the outcome of a stage that is one command, given what [Step.Exec] returned.
func Exited(result Result, err error) Outcome {
	if err != nil {
		return Failed(err)
	}
	outcome := Done("")
	if result.Exit != 0 {
		outcome = Failedf("exit code %d", result.Exit)
	}
	outcome.exit = &result.Exit
	return outcome
}

// unknownError is why a step's outcome cannot be known.
type unknownError string

func (e unknownError) Error() string { return string(e) }

type unwatchedError struct{ unknownError }

func (e unwatchedError) Unwrap() error { return e.unknownError }

// Unreached marks err as a failure to reach or log in to the step's host, as
// [Step.Conn] does. encounteredAnError does not make that a success.
func Unreached(err error) error { return unreachedError{err} }

type unreachedError struct{ error }

func (e unreachedError) Unwrap() error { return e.error }

package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

const (
	// lateGrace is the time a resumed step always gets. A command that ended in
	// time while muster was down is then collected, not called late.
	lateGrace = 15 * time.Second
	// lostAttempts bounds the starts of an idempotent step that keeps losing its evidence.
	lostAttempts = 3
	// stopAgainIn is the pause between tries to confirm a stop.
	stopAgainIn = 10 * time.Second
	undoTimeout = 10 * time.Minute
	maxText     = 2000
)

var (
	errStopped  = errors.New("stopped")
	errTimedOut = errors.New("timed out")
)

// Stopping reports whether a stage's context ended for a cancel or a timeout, so
// that its work should end too, rather than for a handover to another replica.
func Stopping(ctx context.Context) bool {
	cause := context.Cause(ctx)
	return errors.Is(cause, errStopped) || errors.Is(cause, errTimedOut)
}

// job is one call of a stage kind: one step, or several for a batch kind.
type job struct {
	steps []*Step
	// ctx ends with cause errStopped when the steps are to be stopped.
	ctx  context.Context
	stop context.CancelCauseFunc
}

// work runs a job and reports how each step ended.
func (x *execution) work(j *job) {
	defer j.stop(nil)
	first := j.steps[0]
	limit := timeoutOf(first.Stage, first.at.undo)
	var cutoff time.Time
	for _, s := range j.steps {
		if own := s.cutoff(limit); own.After(cutoff) {
			cutoff = own
		}
	}
	ctx, cancel := context.WithDeadlineCause(j.ctx, cutoff, errTimedOut)
	defer cancel()

	outcomes := make([]Outcome, len(j.steps))
	if ctx.Err() == nil {
		if err := x.contain(first.Stage, func() error { x.call(ctx, j.steps, outcomes); return nil }); err != nil {
			outcomes = slices.Repeat([]Outcome{Failed(err)}, len(outcomes))
		}
	}
	interruption := context.Cause(ctx)
	eachStep(j.steps, func(i int, s *Step) {
		if s.logged != nil {
			s.tail, _ = s.logged.finish(true)
			s.tailMasked = s.logged.Masked()
		}
		if interruption == nil {
			x.letGoOn(outcomes[i].err)
		}
		if x.ctx.Err() != nil {
			return // the next owner carries on from the log and the host's journal
		}
		event := s.conclude(outcomes[i], interruption, limit)
		if event.Text = x.readable(event.Text); x.ctx.Err() == nil {
			x.send(report{event: s.event(event), ended: s.member})
		}
	})
}

// letGoOn gives the run up after an error that says nothing about the host.
func (x *execution) letGoOn(err error) {
	if store.IsOutage(err) || errors.Is(err, remote.ErrFenced) {
		x.abandon(err)
	}
}

// cutoff is when this call of the step is interrupted.
func (s *Step) cutoff(limit time.Duration) time.Time {
	deadline, grace := s.Started.Add(limit), lateGrace
	if s.at.undo {
		grace = limit // the time that muster was down must not cost a host its rollback
	}
	if late := time.Now().Add(grace); s.Resumed && late.After(deadline) {
		return late
	}
	return deadline
}

// contain calls a stage kind's code, and returns a panic in it as an error.
func (x *execution) contain(stage *task.Stage, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			x.log.Error("stage panicked", "stage", stage.Name, "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("muster hit a fault of its own (%v); its log has the details", cause)
		}
	}()
	return call()
}

func timeoutOf(stage *task.Stage, undo bool) time.Duration {
	if undo {
		return undoTimeout
	}
	return cmp.Or(stage.Timeout, TraitsOf(stage.Action).Timeout, DefaultTimeout)
}

// call fills in outcomes.
func (x *execution) call(ctx context.Context, steps []*Step, outcomes []Outcome) {
	action, undo := steps[0].Stage.Action, steps[0].at.undo
	if !undo {
		eachStep(steps, func(i int, s *Step) { outcomes[i] = s.precondition(ctx) })
	}
	var due []*Step
	var places []int
	for i, s := range steps {
		if outcomes[i].event == "" {
			due, places = append(due, s), append(places, i)
		}
	}
	if len(due) == 0 {
		return
	}
	var answers []Outcome
	if all, ok := action.(BatchUndoer); ok && undo {
		answers = all.UndoAll(ctx, due)
	} else if one, ok := action.(Undoer); ok && undo {
		answers = []Outcome{one.Undo(ctx, due[0])}
	} else if all, ok := action.(BatchAction); ok {
		answers = all.RunAll(ctx, due)
	} else if one, ok := action.(Action); ok {
		answers = []Outcome{one.Run(ctx, due[0])}
	}
	for n, i := range places {
		outcomes[i] = answers[n]
	}
}

// precondition returns the zero Outcome if the stage is to run on this host.
func (s *Step) precondition(ctx context.Context) Outcome {
	for _, name := range s.Stage.Secrets {
		if _, found := s.x.secrets[name]; !found && s.exposed {
			return Unwatched(fmt.Sprintf("the command may still be running, but its secret %q no longer exists; store it again and resolve with recheck", name))
		} else if !found {
			return Failedf("the secret %q no longer exists; store it again and retry", name)
		}
	}
	const met = Memo[int](OwnMemoPrefix) // no stage has this name, and no retry inherits it
	mark := s.at.stage<<16 | s.Attempt
	if last, _ := met.Load(s); s.Stage.When == "" || s.Resumed && last == mark {
		return Outcome{}
	}
	if s.Plan.Check {
		// A condition is a command like any other, and may change the host.
		_, _ = fmt.Fprintln(s.Output(), "[muster: a dry run does not run the stage's condition, and takes it as true]") // the log takes everything
		return Outcome{}
	}
	switch result, err := s.Exec(ctx, "when", s.Command(s.Stage.When)); {
	case err != nil:
		return Failed(err)
	case result.Exit == 1:
		return Skipped("its condition is false")
	case result.Exit != 0:
		return Failedf("the condition ended with exit code %d; it must exit 0 to run the stage or 1 to skip it", result.Exit)
	}
	if err := met.Save(ctx, s, mark); err != nil {
		return Failed(err)
	}
	s.tail, s.tailMasked = nil, false
	return Outcome{}
}

// conclude turns what the kind answered into the event that ends this call.
func (s *Step) conclude(o Outcome, interruption error, limit time.Duration) store.Event {
	if o.event == store.EventWaiting && interruption == nil {
		if deadline := s.Started.Add(limit); time.Now().Before(deadline) {
			return store.Event{Type: o.event, Text: o.text, Until: earlier(o.at, deadline)}
		}
		interruption = errTimedOut
	}
	unknown, isUnknown := errors.AsType[unknownError](o.err)
	_, unwatched := errors.AsType[unwatchedError](o.err)
	switch {
	case o.event == store.EventSkipped:
		return store.Event{Type: o.event, Text: o.text}
	case o.event == store.EventSucceeded:
		if err := s.capture(); err != nil {
			return s.failure(err.Error(), o.exit)
		}
		return store.Event{Type: o.event, Text: o.text, Exit: o.exit}
	case interruption != nil && o.exit == nil:
		return s.interrupted(interruption, limit, o)
	case isUnknown && (!s.Stage.Idempotent || unwatched) && !TraitsOf(s.Stage.Action).Idempotent:
		return store.Event{Type: store.EventUnknown, Text: string(unknown)}
	case isUnknown && s.Attempt < lostAttempts+s.Stage.Retries:
		return store.Event{Type: store.EventRetrying, Text: string(unknown)}
	case o.err == nil:
		return s.failure("the stage gave no answer", nil)
	}
	_ = s.capture() // for a stage that carries on; the failure is what counts
	event := s.failure(o.err.Error(), o.exit)
	if _, unreached := errors.AsType[unreachedError](o.err); unreached && event.Type == store.EventTolerated {
		event.Type = store.EventFailed // the stage never ran, so there is no failure of its own to forgive
	}
	return event
}

// interrupted stops the step's command after a cancel or a timeout.
func (s *Step) interrupted(cause error, limit time.Duration, o Outcome) store.Event {
	text := "stopped"
	if errors.Is(cause, errTimedOut) {
		text = fmt.Sprintf("timed out after %s", limit)
		if o.event == store.EventWaiting {
			text += ": " + o.text
		} else if o.err != nil && !errors.Is(o.err, errTimedOut) && !errors.Is(o.err, context.DeadlineExceeded) {
			text += ": " + o.err.Error()
		}
	}
	ctx, cancel := context.WithTimeout(s.x.ctx, stopWithin)
	defer cancel()
	done, err := s.stop(ctx)
	if done {
		return s.conclude(Exited(Result{}, nil), nil, limit)
	}
	if stopper, ok := s.Stage.Action.(Stopper); ok && !s.at.undo {
		err = errors.Join(err, s.x.contain(s.Stage, func() error { return stopper.Stop(ctx, s) }))
	}
	s.x.letGoOn(err) // the next owner does the stopping
	if err == nil && errors.Is(o.err, remote.ErrUnconfirmed) {
		err = o.err
	}
	if err != nil {
		text += fmt.Sprintf("; the stop is unconfirmed and the command may still be running: %v", err)
	}
	// An unknown step keeps its host's lock, so that no other run overlaps it.
	holds := err != nil && !s.at.undo && !TraitsOf(s.Stage.Action).Idempotent
	event := store.Event{Type: store.EventCancelled, Text: strings.TrimPrefix(text, "stopped; ")}
	switch timedOut := errors.Is(cause, errTimedOut); {
	case timedOut && holds:
		event.Type = store.EventUnknown
	case timedOut:
		return s.failure(text, nil)
	case s.doubt != "" && (err == nil || errors.Is(err, remote.ErrJournalLost)):
		// Whoever cancelled had been told this, and the host has no more to say.
		event.Text = "its outcome is unknown: " + s.doubt
	case holds:
		event.Type, event.Until = store.EventUnknown, time.Now().Add(stopAgainIn)
	case err == nil:
		event.Text = ""
	}
	return event
}

func (s *Step) failure(text string, exit *int) store.Event {
	event := store.Event{Type: store.EventFailed, Text: text, Exit: exit}
	switch {
	case s.at.undo:
	case s.Attempt <= s.Stage.Retries:
		event.Type, event.Until = store.EventRetrying, time.Now().Add(s.Stage.RetryDelay)
	case s.Stage.CarryOn:
		event.Type = store.EventTolerated
	}
	return event
}

func (s *Step) capture() error {
	if s.Stage.Capture == "" || s.at.undo {
		return nil
	}
	if len(s.tail) >= KeptOutput {
		return fmt.Errorf("the output is too long to capture as %s; print less than %d KiB", s.Stage.Capture, KeptOutput>>10)
	}
	if strings.Contains(string(s.tail), "\x00") {
		return fmt.Errorf("the output holds a NUL byte, so it cannot be captured as %s; print text", s.Stage.Capture)
	}
	if strings.Contains(string(s.tail), remote.OutputMissing) {
		return fmt.Errorf("the host could not store all the output, so it cannot be captured as %s; free some space in /tmp", s.Stage.Capture)
	}
	if s.tailMasked {
		return fmt.Errorf("the output holds a stored secret, so it cannot be captured as %s; list the secret in the stage that needs it", s.Stage.Capture)
	}
	s.SetVar(s.Stage.Capture, strings.TrimRight(string(s.tail), "\r\n"))
	return nil
}

// readable makes a stage's or a host's words fit for the log.
func (x *execution) readable(text string) string {
	if text = x.masker.String(text); len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// eachStep calls f for all steps at once.
func eachStep(steps []*Step, f func(int, *Step)) {
	var others sync.WaitGroup
	for i, s := range steps[1:] {
		others.Go(func() { f(i+1, s) })
	}
	f(0, steps[0])
	others.Wait()
}

// earlier returns the earlier time, the zero time counting as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

package runner

import (
	"slices"

	"github.com/muster-ops/muster/internal/progress"
)

// member is a host of the run being executed.
type member struct {
	*progress.Host
	link link
	// job is the call in progress for this host, if any.
	job *job
	// passed is how many of the first stages need no more looking at.
	passed int
	tidied bool
	// rank is the host's place in its squad. See [execution.lineUp].
	squad, rank int
}

// position is a stage, or its rollback.
type position struct {
	stage int
	undo  bool
}

// step returns the host's state at a position. It is nil for a rollback that has not started.
func (m *member) step(at position) *progress.Step {
	if at.undo {
		return m.Steps[at.stage].Undo
	}
	return m.Steps[at.stage]
}

// current returns the first main stage that the host has not passed.
func (x *execution) current(m *member) (stage int, found bool) {
	for ; m.passed < len(m.Steps) && !x.task.Stages[m.passed].OnFailure; m.passed++ {
		if step := m.Steps[m.passed]; step != nil && !step.State.Passed() {
			return m.passed, true
		}
	}
	return 0, false
}

// committed reports whether the host has started a stage from which there is no way back.
func (x *execution) committed(m *member) bool {
	return x.hasStarted(m, func(t Traits) bool { return t.Commits })
}

// goesOn reports whether the host carries on although the run has halted.
func (x *execution) goesOn(m *member) bool {
	return x.hasStarted(m, func(t Traits) bool { return t.Commits || t.Finishes && x.run.Cancel == nil })
}

func (x *execution) hasStarted(m *member, kind func(Traits) bool) bool {
	for i, step := range m.Steps {
		if step != nil && step.Attempt > 0 && step.State != progress.Skipped && kind(TraitsOf(x.task.Stages[i].Action)) {
			return true
		}
	}
	return false
}

// nextUndo returns the next stage to roll back: last stage first, and those
// that are rolled back in one batch after the others.
func (x *execution) nextUndo(m *member) (at position, found bool) {
	if !x.task.Rollback {
		return at, false
	}
	for i, step := range slices.Backward(m.Steps) {
		if step == nil || step.Attempt == 0 || step.State == progress.Skipped || step.Undo != nil && step.Undo.State.Ended() {
			continue
		}
		here := position{stage: i, undo: true}
		if x.batched(here) {
			if !found {
				at, found = here, true
			}
		} else if _, undoes := x.task.Stages[i].Action.(Undoer); undoes {
			return here, true
		}
	}
	return at, found
}

// batched reports whether one call serves all hosts at a position.
func (x *execution) batched(at position) (is bool) {
	if action := x.task.Stages[at.stage].Action; at.undo {
		_, is = action.(BatchUndoer)
	} else {
		_, is = action.(BatchAction)
	}
	return is
}

// failed reports whether one of the host's main stages has failed.
func (x *execution) failed(m *member) bool {
	stage, found := x.current(m)
	return found && m.Steps[stage].State == progress.Failed
}

// nextOnFailure returns the first stage to run on failure that the host has not been through.
func (x *execution) nextOnFailure(m *member) (stage int, found bool) {
	for i, step := range m.Steps {
		if planned := x.plan.Stages[i]; planned.OnFailure && step != nil && !step.State.Ended() && (!planned.FailedOnly || x.failed(m)) {
			return i, true
		}
	}
	return 0, false
}

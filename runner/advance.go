package runner

import (
	"context"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

// MaxParallel bounds the hosts on which one run works at the same moment.
const MaxParallel = 2000

// turn is one look at the board, and what follows from it.
type turn struct {
	now time.Time
	// halted: no host starts another stage, and the run will not succeed.
	// held: none starts one for now.
	halted, held bool
	// moves is where each unfinished host stands, in host order.
	moves []move

	// wake is when to look again if nothing is reported before. Zero is never.
	wake time.Time
	// hold is why hosts are not starting, where the board does not show it.
	hold string
	over bool
}

type move struct {
	*member
	at position
}

// has reports whether some host stands at a step in this state.
func (t *turn) has(state progress.State) bool {
	return slices.ContainsFunc(t.moves, func(m move) bool {
		step := m.step(m.at)
		return step != nil && step.State == state
	})
}

// advance decides what happens next. It emits events and prepares jobs.
func (x *execution) advance(now time.Time) (*turn, error) {
	x.settleUnknown()
	t := &turn{now: now}
	t.halted, t.held = x.brakes()
	x.interrupt()
	if err := x.withdrawApproval(t); err != nil {
		return nil, err
	}
	for _, m := range x.members {
		if m.Result == "" && !m.Bystander {
			x.place(t, m)
		}
	}
	if len(t.moves) == 0 {
		x.placeOnFailure(t)
	} else {
		x.admit(t)
	}
	t.over = len(t.moves) == 0
	for _, m := range x.members {
		if !m.tidied && (t.over || m.Result != "" && !x.hasOnFailure(m)) {
			m.tidied, x.finished = true, append(x.finished, m)
		}
	}
	return t, x.start(t)
}

// brakes applies the failure budget. A canary has none, and a host whose
// outcome is unknown counts until somebody settles it.
func (x *execution) brakes() (halted, held bool) {
	hosts, failed, unknown := 0, 0, 0
	for _, m := range x.members {
		if m.Bystander {
			continue
		}
		if stage, found := x.current(m); found {
			switch m.Steps[stage].State {
			case progress.Failed:
				if !x.forgiven(m) {
					failed++
				}
				halted = halted || m.rank < x.task.Canary
			case progress.Unknown:
				unknown++
			default:
			}
		}
		hosts++
	}
	budget := x.task.FailureBudget.Of(hosts)
	return halted || failed > budget || x.run.Cancel != nil, failed+unknown > budget
}

// forgiven reports whether a host's failure leaves the others going: all that
// it had left to do says to carry on, and the task sets no budget to spend.
func (x *execution) forgiven(m *member) bool {
	for i, step := range m.Steps {
		if stage := &x.task.Stages[i]; step != nil && !step.State.Passed() && !stage.OnFailure && !stage.CarryOn {
			return false
		}
	}
	return !x.task.BudgetSet
}

// interrupt stops the jobs of a cancelled run. Rollbacks go on, and so does a
// batch in which some host is past the point of no return.
func (x *execution) interrupt() {
	if x.run.Cancel == nil {
		return
	}
	committed := func(s *Step) bool { return x.committed(s.member) }
	seen := map[*job]bool{nil: true}
	for _, m := range x.members {
		if j := m.job; !seen[j] {
			if seen[j] = true; !j.steps[0].at.undo && !slices.ContainsFunc(j.steps, committed) {
				j.stop(errStopped)
			}
		}
	}
}

// place finds where a host stands, or records its result if it is through.
func (x *execution) place(t *turn, m *member) {
	result := store.EventHostSucceeded
	if stage, found := x.current(m); found {
		state := m.Steps[stage].State
		if !state.Ended() && (state != progress.Pending || !t.halted || x.goesOn(m)) {
			t.moves = append(t.moves, move{m, position{stage: stage}})
			return
		}
		if at, found := x.nextUndo(m); found {
			t.moves = append(t.moves, move{m, at})
			return
		}
		if result = store.EventHostStopped; state == progress.Failed {
			result = store.EventHostFailed
		}
	}
	x.emit(store.Event{Type: result, Host: m.Name})
}

// placeOnFailure lines up the stages that follow a failed run.
func (x *execution) placeOnFailure(t *turn) {
	failed := slices.ContainsFunc(x.members, x.failed)
	t.halted, t.held = x.run.Cancel != nil, false
	for _, m := range x.members {
		if stage, found := x.nextOnFailure(m); failed && found && (!t.halted || m.Steps[stage].State != progress.Pending) {
			t.moves = append(t.moves, move{m, position{stage: stage}})
		}
	}
}

func (x *execution) hasOnFailure(m *member) bool {
	_, found := x.nextOnFailure(m)
	return found
}

// start prepares a job for each move that nothing stands in the way of.
func (x *execution) start(t *turn) error {
	stages := len(x.task.Stages)
	slowest, undoing := stages, false
	inside := make([]int, stages)  // hosts in the middle of each stage
	awaited := make([]int, stages) // hosts that have yet to reach each batch stage
	metered := slices.IndexFunc(x.task.Stages, func(s task.Stage) bool { return TraitsOf(s.Action).Meters })
	for _, m := range t.moves {
		if m.at.undo {
			undoing = undoing || !x.batched(m.at)
			continue
		}
		slowest = min(slowest, m.at.stage)
		if m.Steps[m.at.stage].Attempt > 0 {
			inside[m.at.stage]++
		}
		for i := m.at.stage + 1; i < stages; i++ {
			if m.Steps[i] != nil && (metered < 0 || i <= metered) {
				awaited[i]++
			}
		}
	}
	batches := map[position]*job{}
	for _, m := range t.moves {
		step, stage := m.step(m.at), &x.task.Stages[m.at.stage]
		fresh := step == nil || step.State == progress.Pending
		stopping := !fresh && !m.at.undo && x.mustStop(t, m.member, step)
		switch {
		case m.job != nil || x.busy >= MaxParallel:
			continue
		case step != nil && !stopping && step.State == progress.Unknown:
			continue
		case step != nil && (!stopping || unstopped(step)) && step.Until.After(t.now):
			t.wake = earlier(t.wake, step.Until)
			continue
		case !fresh:
		case m.at.undo:
			if x.batched(m.at) && (undoing || slowest < stages) {
				continue
			}
		case m.at.stage > slowest && (x.task.Strategy != task.Free || stage.OnFailure) && !t.halted:
			continue
		case x.batched(m.at) && awaited[m.at.stage] > 0 && !t.halted:
			continue
		case step.Attempt == 0 && !stage.Window.IsZero() && inside[m.at.stage] >= x.window(m.at.stage):
			continue
		default:
			if open, err := x.gate(t, m.member, m.at.stage); err != nil {
				return err
			} else if !open {
				continue
			}
			if step.Attempt == 0 {
				inside[m.at.stage]++
			}
		}
		j := batches[m.at]
		if j == nil || stopping {
			j = &job{}
			j.ctx, j.stop = context.WithCancelCause(x.ctx)
			x.jobs = append(x.jobs, j)
		}
		if stopping {
			j.stop(errStopped)
		} else if x.batched(m.at) {
			batches[m.at] = j
		}
		if fresh {
			x.emit(store.Event{Type: store.EventStarted, Host: m.Name, Stage: stage.Name, Undo: m.at.undo})
		}
		j.steps, m.job = append(j.steps, x.newStep(m.member, m.at, !fresh)), j
		x.busy++
	}
	return nil
}

// mustStop reports whether a step that has no worker is to be stopped rather
// than continued. Past the failure budget, a task with rollback does not wait
// any longer for something that it would then undo.
func (x *execution) mustStop(t *turn, m *member, step *progress.Step) bool {
	return unstopped(step) || t.halted && !x.goesOn(m) && (x.run.Cancel != nil || x.task.Rollback && step.State == progress.Waiting)
}

// unstopped reports whether a step is unknown for want of a confirmed stop,
// which is tried again at its Until.
func unstopped(step *progress.Step) bool {
	return step.State == progress.Unknown && !step.Until.IsZero()
}

// window is how many hosts may be in a stage at once.
func (x *execution) window(stage int) int {
	if x.windows == nil {
		x.windows = make([]int, len(x.task.Stages))
	}
	if x.windows[stage] == 0 {
		x.windows[stage] = max(1, x.task.Stages[stage].Window.Of(len(store.Names(x.plan.Stages[stage].Hosts))))
	}
	return x.windows[stage]
}

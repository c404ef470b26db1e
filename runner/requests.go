package runner

import (
	"fmt"
	"slices"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

const pausedNote = "muster is paused; resume it to go on"

// gate reports whether people and the failure budget let a host start a stage.
// An approval holds back every later stage too, also for hosts that are not in
// the stage that needs it.
func (x *execution) gate(t *turn, m *member, stage int) (open bool, err error) {
	if x.paused.Load() && !x.run.ReadOnly && !x.committed(m) {
		t.hold, t.wake = pausedNote, earlier(t.wake, t.now.Add(longWait+longWait/4))
		return false, nil
	}
	if t.held && !x.goesOn(m) {
		return false, nil
	}
	for i := range stage + 1 {
		guard := &x.task.Stages[i]
		if guard.Approval && guard.OnFailure == x.task.Stages[stage].OnFailure && x.plan.Stages[i].Hosts != "" {
			if granted, err := x.approved(t, guard); !granted {
				return false, err
			}
		}
	}
	return true, nil
}

// approved reports whether a stage has its approval, and asks for it the first time.
func (x *execution) approved(t *turn, stage *task.Stage) (bool, error) {
	isForStage := func(a store.Approval) bool { return a.Stage == stage.Name }
	if i := slices.IndexFunc(x.run.Approvals, isForStage); i >= 0 && x.run.Approvals[i].Granted != nil {
		return true, nil
	} else if i >= 0 {
		t.hold = approvalNote(stage.Name)
		return false, nil
	}
	t.hold = approvalNote(stage.Name)
	x.emit(store.Event{Type: store.EventNote, Text: t.hold})
	return false, x.update(func(r *store.Run) {
		if !slices.ContainsFunc(r.Approvals, isForStage) {
			r.Approvals = append(r.Approvals, store.Approval{Stage: stage.Name, Expires: t.now.Add(x.approvalTTL)})
		}
	})
}

// withdrawApproval takes back the request for a stage that no host will start
// any more. Else it would take the answer meant for a later request, or expire
// and cancel the stages that follow the failure.
func (x *execution) withdrawApproval(t *turn) error {
	pending := x.run.PendingApproval()
	if !t.halted || pending == nil || slices.ContainsFunc(x.members, func(m *member) bool { return m.Result == "" && x.goesOn(m) }) {
		return nil
	}
	if slices.ContainsFunc(x.task.Stages, func(s task.Stage) bool { return s.Name == pending.Stage && s.OnFailure }) {
		return nil
	}
	return x.update(func(r *store.Run) {
		if approval := r.PendingApproval(); approval != nil {
			approval.Withdrawn = true
		}
	})
}

func approvalNote(stage string) string { return fmt.Sprintf("Stage %q needs an approval", stage) }

var eventOfVerdict = map[store.Verdict]store.EventType{
	store.VerdictSucceeded: store.EventSucceeded,
	store.VerdictFailed:    store.EventFailed,
	store.VerdictRerun:     store.EventRetrying,
	store.VerdictRecheck:   store.EventWaiting,
}

// settleUnknown applies people's verdicts. Each names the event that made its
// step unknown, so none applies twice.
func (x *execution) settleUnknown() {
	if len(x.run.Resolutions) == 0 {
		return
	}
	for _, m := range x.members {
		step := m.Unsettled()
		if step == nil || m.job != nil {
			continue
		}
		i := slices.IndexFunc(x.run.Resolutions, func(r store.Resolution) bool { return r.Seq == step.Seq })
		if i < 0 {
			continue
		}
		resolution := x.run.Resolutions[i]
		stage := slices.IndexFunc(m.Steps, func(s *progress.Step) bool { return s == step })
		event := store.Event{
			Type: eventOfVerdict[resolution.Verdict], Host: m.Name, Stage: step.Stage, Undo: stage < 0,
			Text: fmt.Sprintf("resolved as %s by %s", resolution.Verdict, resolution.By),
		}
		if event.Type == store.EventFailed && !event.Undo && x.task.Stages[stage].CarryOn {
			event.Type = store.EventTolerated
		}
		if resolution.Output != "" {
			x.emit(store.Event{Type: store.EventVar, Host: m.Name, Name: x.task.Stages[stage].Capture, Data: []byte(resolution.Output)})
		}
		x.emit(event)
	}
}

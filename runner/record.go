package runner

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

const (
	// syncEvery is how often a busy run's record catches up with its log.
	syncEvery = 500 * time.Millisecond
	// namedCauses bounds the groups of hosts that a summary spells out.
	namedCauses = 20
)

// update changes the run's record, provided that this replica still owns it.
func (x *execution) update(change func(*store.Run)) error {
	return x.persist(func() error {
		run, err := x.store.UpdateRun(x.ctx, x.run.ID, func(r *store.Run) error {
			if r.Epoch != x.claimed.Epoch {
				return store.ErrFenced
			}
			change(r)
			return nil
		})
		if err != nil {
			return err
		}
		if run.Asked != x.run.Asked {
			x.poke()
		}
		x.run = run
		return nil
	})
}

// syncIfDue brings the record up to date with the board, or returns when it will.
func (x *execution) syncIfDue(t *turn) (time.Time, error) {
	if due := x.syncedAt.Add(syncEvery); t.now.Before(due) {
		return due, nil
	}
	x.syncedAt = t.now
	status := x.run.Status
	if t.has(progress.Running) {
		status = store.Running
	} else if t.has(progress.Waiting) {
		status = store.Waiting
	}
	counts, locks, summary := x.board.Counts(), x.locks(), x.waitingFor(t)
	if status == x.run.Status && counts == x.run.Counts && locks == x.run.Locks && summary == x.run.Summary {
		return time.Time{}, nil
	}
	return time.Time{}, x.update(func(r *store.Run) { r.Status, r.Counts, r.Locks, r.Summary = status, counts, locks, summary })
}

// sleepUntil gives the run up until its next wake or somebody's request.
func (x *execution) sleepUntil(t *turn) error {
	heard := x.run.Asked
	defer x.store.Announce(store.TopicLine)
	return x.update(func(r *store.Run) {
		r.Status, r.Counts, r.Locks, r.Summary = store.Waiting, x.board.Counts(), x.locks(), x.waitingFor(t)
		r.Owner, r.WakeAt, r.Heard = "", t.wake, heard
	})
}

// locks returns those of the run's locks that it still needs.
func (x *execution) locks() string {
	if !slices.ContainsFunc(x.members, func(m *member) bool { return m.tidied }) {
		return x.run.Locks
	}
	return hostlist.Fold(slices.DeleteFunc(store.Names(x.run.Locks), func(name string) bool {
		m := x.byName[name]
		return m != nil && m.tidied
	}))
}

func (x *execution) waitingFor(t *turn) string {
	lines := describe(x.board.Groups(progress.Unknown))
	if len(lines) > 0 {
		lines = append(lines, fmt.Sprintf("Look at the host, then settle it: resolve %d HOST succeeded|failed|rerun|recheck", x.run.ID))
	}
	if t.hold != "" {
		lines = append(lines, t.hold)
	}
	return strings.Join(append(lines, describe(x.board.Groups(progress.Waiting))...), "\n")
}

// finish records how the run ended. It succeeded only if every host did.
func (x *execution) finish() error {
	counts := x.board.Counts()
	status, headline := store.Failed, progress.Tally(counts, x.plan.Success)
	switch {
	case counts.Succeeded == counts.Hosts:
		status = store.Succeeded
	case x.run.Cancel != nil:
		status, headline = store.Cancelled, x.run.Cancel.CancelNote()+". "+headline
	}
	causes := x.board.Groups(progress.Failed, progress.Stopped, progress.Tolerated)
	causes = slices.DeleteFunc(causes, func(g progress.Group) bool { return g.State == progress.Stopped && g.Text == "" })
	return x.end(status, counts, strings.Join(append([]string{headline}, describe(causes)...), "\n"))
}

func (x *execution) end(status store.Status, counts store.Counts, summary string) error {
	if x.events != nil {
		x.emit(store.Event{Type: store.EventRunFinished, Name: string(status), Text: summary})
		if err := x.commit(); err != nil {
			return err
		}
	}
	err := x.update(func(r *store.Run) {
		r.Status, r.Counts, r.Summary, r.Finished = status, counts, summary, time.Now()
		r.Owner, r.Locks, r.WakeAt = "", "", time.Time{}
	})
	if err == nil {
		x.log.Info("run finished", "task", x.run.Task, "status", status, "took", x.run.Finished.Sub(x.run.Created).Round(time.Millisecond))
		x.observer.RunFinished(x.run)
	}
	return err
}

func describe(groups []progress.Group) []string {
	var lines []string
	for _, group := range groups[:min(len(groups), namedCauses)] {
		lines = append(lines, group.String())
	}
	if len(groups) > namedCauses {
		lines = append(lines, fmt.Sprintf("and %d more in the run's log", len(groups)-namedCauses))
	}
	return lines
}

package store

import (
	"context"
	"errors"
	"time"
)

// ErrNumberTaken means that another run has the number of one being imported.
var ErrNumberTaken = errors.New("another run has this number")

// placeholder keeps a number from being given out. It looks like a deleted run
// but, unlike one, has no status.
func placeholder(id int64) Run { return Run{ID: id, Deleted: true} }

// ReserveRunNumbers makes every later run's number higher than last.
func (s *Store) ReserveRunNumbers(ctx context.Context, last int64) error {
	if err := s.Runs().Insert(ctx, placeholder(last)); !errors.Is(err, ErrDuplicate) {
		return err
	}
	return nil
}

// ImportRun stores a finished run of another system under its own number, and
// reports whether it was new. run.Key must identify it, so that an import can
// be repeated, even one that was interrupted. The run appears only when whole.
// Call it within [Store.RewriteHistory].
func (s *Store) ImportRun(ctx context.Context, run Run, plan Plan, events []Event) (added bool, err error) {
	held, err := s.Runs().Upsert(ctx, RunKey(run.ID), func(r *Run, exists bool) error {
		if exists {
			return ErrUnchanged
		}
		*r = placeholder(run.ID)
		return nil
	})
	switch {
	case err != nil || held.Key == run.Key:
		return false, err
	case held.Status != "":
		return false, ErrNumberTaken
	}
	plan.ID, run.PlanID = run.Key, run.Key
	if err := s.Plans().Put(ctx, plan); err != nil {
		return false, err
	}
	// An entry that is there already is the same one, from an earlier attempt.
	for first := int64(1); len(events) > 0; {
		e, long := pack(run.ID, 0, events)
		e.First = first
		if err = s.spills().Insert(ctx, long...); err == nil {
			err = s.entries().Insert(ctx, e)
		}
		if err != nil && !errors.Is(err, ErrDuplicate) {
			return false, err
		}
		first, events = e.end()+1, events[len(e.Events):]
	}
	return true, s.Runs().Put(ctx, run)
}

// DropOutputBefore removes the output of the runs that finished before cutoff,
// and returns how many that was. Their steps and results stay.
func (s *Store) DropOutputBefore(ctx context.Context, cutoff time.Time) (dropped int, err error) {
	q := RunsWithOutput()
	q.Limit = 200
	for {
		page, err := s.Runs().List(ctx, q)
		if err != nil || len(page) == 0 {
			return dropped, err
		}
		for _, run := range page {
			// Numbers follow the time of asking, so every later run is young too.
			if run.Created.After(cutoff) {
				return dropped, nil
			}
			if q.After = RunKey(run.ID); run.Finished.After(cutoff) {
				continue
			}
			if err := s.DropOutput(ctx, run.ID); err != nil {
				return dropped, err
			}
			dropped++
		}
	}
}

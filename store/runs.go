package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
)

// MaxActiveRuns bounds the runs that are queued, waiting or running.
const MaxActiveRuns = 5000

// Run returns one run, or a refusal of kind NotFound.
func (s *Store) Run(ctx context.Context, id int64) (Run, error) {
	run, rev, err := s.Runs().read(ctx, RunKey(id))
	if err == nil && (rev == 0 || run.Deleted) {
		err = noRun(id)
	}
	return run, err
}

func noRun(id int64) error { return refusal.NotFound.Errorf("There is no run %d.", id) }

// CreateRun stores the run that build returns, with the next number and, unless
// it needs an approval, the next ticket. If key is not empty and a run has it
// already, that run is returned and created is false.
//
// No other run is created between a call of build and the storing of its
// result, on any replica: if one is, build is called again. So build can choose
// hosts that no active run has chosen. It should do nothing slow.
func (s *Store) CreateRun(ctx context.Context, key string, build func() (Run, Plan, error)) (run Run, created bool, err error) {
	if err := s.line.Acquire(ctx, 1); err != nil {
		return Run{}, false, lineBusy(err)
	}
	defer s.line.Release(1)
	for {
		last, err := s.Runs().List(ctx, Query{Descending: true, Limit: 1})
		if err != nil {
			return Run{}, false, err
		}
		if key != "" {
			if same, err := s.Runs().List(ctx, RunsWithKey(key)); err != nil {
				return Run{}, false, err
			} else if len(same) > 0 {
				return same[0], false, nil
			}
		}
		run, plan, err := build()
		if err != nil {
			return Run{}, false, err
		}
		run.ID, run.Key, run.Created = 1, key, time.Now()
		if len(last) > 0 {
			run.ID = last[0].ID + 1
		}
		if err := s.insertRun(ctx, &run, plan); !errors.Is(err, ErrDuplicate) {
			s.Announce(TopicRuns)
			s.announceArrival()
			return run, err == nil, err
		}
	}
}

func lineBusy(err error) error {
	return &OutageError{refusal.Unavailable.Errorf("The store is not answering in time, and nothing was stored. Try again shortly. (%w)", err)}
}

func (s *Store) insertRun(ctx context.Context, run *Run, plan Plan) error {
	err := s.checkRoom(ctx, run.ID)
	if err != nil {
		return err
	}
	run.Status = Waiting
	if run.PendingApproval() == nil {
		run.Status = Queued
		if run.Ticket, err = s.nextTicket(ctx); err != nil {
			return err
		}
	}
	plan.ID = NewID()
	run.PlanID = plan.ID
	if err := s.Plans().Insert(ctx, plan); err != nil {
		return err
	}
	err = s.Runs().Insert(ctx, *run)
	if errors.Is(err, ErrDuplicate) {
		err = errors.Join(err, s.Plans().Delete(ctx, plan.ID, nil))
	}
	return err
}

// checkRoom refuses run number id if the line is full. Runs never become active
// again, so one count holds good for as many runs as there was room for.
func (s *Store) checkRoom(ctx context.Context, id int64) error {
	if id <= s.roomUntil {
		return nil
	}
	active, err := s.Runs().Count(ctx, ActiveRuns())
	if err != nil {
		return err
	}
	if active >= MaxActiveRuns {
		return refusal.TooMany.Errorf("%d runs are already queued or running, which is the limit. Wait for some, or cancel them.", active)
	}
	s.roomUntil = id - 1 + int64(MaxActiveRuns-active)
	return nil
}

func (s *Store) nextTicket(ctx context.Context) (int64, error) {
	top, err := s.db.TopRank(ctx, s.Runs().name)
	return top + 1, markOutage(err)
}

// UpdateRun changes a run as [Collection.Update] does, and wakes its watchers.
func (s *Store) UpdateRun(ctx context.Context, id int64, change func(*Run) error) (Run, error) {
	var before Run
	run, err := s.Runs().Upsert(ctx, RunKey(id), func(r *Run, exists bool) error {
		if !exists || r.Deleted {
			return noRun(id)
		}
		before = *r
		return change(r)
	})
	if err != nil {
		return run, err
	}
	s.Announce(TopicRun(id), TopicRuns)
	if run.Status.Final() != before.Status.Final() || run.Asked != before.Asked || run.Locks != before.Locks {
		s.Announce(TopicLine)
	}
	return run, nil
}

// Ask changes an active run on somebody's behalf and notes that in its log.
// Once Ask returns, the run's owner starts no step without having seen the
// change, because the note has taken the place in the log that it needs.
// change returns the note, or [ErrUnchanged].
func (s *Store) Ask(ctx context.Context, id int64, change func(*Run) (note string, err error)) (Run, error) {
	for {
		var note string
		run, err := s.UpdateRun(ctx, id, func(r *Run) (err error) {
			if r.Status.Final() {
				return refusal.Conflict.Errorf("Run %d has already ended (%s).", id, r.Status)
			}
			if note, err = change(r); err != nil {
				return err
			}
			r.Asked++
			if r.Ticket == 0 && r.Cancel == nil && r.PendingApproval() == nil {
				r.Status, r.Summary = Queued, ""
				r.Ticket, err = s.nextTicket(ctx)
			}
			return err
		})
		if errors.Is(err, ErrDuplicate) {
			continue // another run took the ticket
		}
		if err != nil || note == "" {
			return run, err
		}
		return run, s.AppendEvents(ctx, id, Event{Type: EventNote, Time: time.Now(), Text: note})
	}
}

// CancelRun asks a run to stop. A run that never started ends at once. allow,
// which may be nil, can refuse on seeing the run as it is at that moment.
func (s *Store) CancelRun(ctx context.Context, id int64, why Decision, allow func(*Run) error) (Run, error) {
	return s.Ask(ctx, id, func(r *Run) (string, error) {
		if allow != nil {
			if err := allow(r); err != nil {
				return "", err
			}
		}
		if r.Cancel != nil {
			return "", ErrUnchanged
		}
		why.Time = time.Now()
		r.Cancel = &why
		if r.Epoch == 0 {
			r.Status, r.Finished, r.Summary, r.Locks = Cancelled, why.Time, why.CancelNote(), ""
			r.Counts.Stopped = r.Counts.Hosts
		}
		return why.CancelNote(), nil
	})
}

// CancelNote says who cancelled a run and why.
func (d Decision) CancelNote() string {
	if d.Reason == "" {
		return "Cancelled by " + d.By.ID
	}
	return "Cancelled by " + d.By.ID + ": " + d.Reason
}

// DeleteRun removes a finished run with its plan, log and output.
func (s *Store) DeleteRun(ctx context.Context, id int64) error {
	run, err := s.Run(ctx, id)
	if err != nil {
		return err
	}
	if !run.Status.Final() {
		return refusal.Conflict.Errorf("Run %d is %s. Cancel it or let it finish, then delete it.", id, run.Status)
	}
	// The plan goes first, so that no retry starts from half a log, and the
	// record last, so that an interrupted deletion can be repeated.
	if err := s.Plans().Delete(ctx, run.PlanID, nil); err != nil && !refusal.Is(err, refusal.NotFound) {
		return err
	}
	if err := s.spills().DeleteAll(ctx, logOf(id)); err != nil {
		return err
	}
	if err := s.entries().DeleteAll(ctx, logOf(id)); err != nil {
		return err
	}
	return s.RewriteHistory(ctx, func() error { return s.leaveTombstone(ctx, id) })
}

func (s *Store) leaveTombstone(ctx context.Context, id int64) error {
	_, err := s.UpdateRun(ctx, id, func(r *Run) error {
		left := Run{ID: r.ID, Ticket: r.Ticket, Key: r.Key, Status: r.Status, Lane: r.Lane, Deleted: true}
		if r.Pool != "" && !r.Started.IsZero() {
			left.Task, left.Pool, left.Hosts, left.Started = r.Task, r.Pool, r.Hosts, r.Started
		}
		*r = left
		return nil
	})
	return err
}

// MarkReported notes that a reporter has passed on a run's final state.
func (s *Store) MarkReported(ctx context.Context, id int64, reporter string) error {
	_, err := s.UpdateRun(ctx, id, func(r *Run) error {
		r.Unreported = slices.DeleteFunc(r.Unreported, func(name string) bool { return name == reporter })
		return nil
	})
	return err
}

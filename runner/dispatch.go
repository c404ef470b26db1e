package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/store"
)

// namedHolderDepth is how far back in a line a run is still told who holds the
// host. Those further back hear of the run just ahead, which rarely changes.
const namedHolderDepth = 8

// dispatch is one pass over the active runs. It claims those that can go on,
// and returns when the next pass is due if nothing changes before.
func (e *Engine) dispatch(ctx context.Context, now time.Time) (wake time.Time, err error) {
	runs, err := e.store.Line(ctx)
	if err != nil || len(runs) == 0 {
		return wake, err
	}
	pause, err := e.store.Pause(ctx)
	if err != nil {
		return wake, err
	}
	e.paused.Store(pause.Paused)
	if !e.leased(now) {
		return now.Add(recheck), nil
	}
	alive := map[string]bool{"": false, e.replica: false}
	locks := lockTable{}
	for _, run := range runs {
		obstacle := locks.join(run)
		if e.only != nil && !e.only(run) {
			continue
		}
		if run.Epoch == 0 && !run.StartBy.IsZero() {
			if !now.Before(run.StartBy) {
				err = errors.Join(err, e.dropLate(ctx, run.ID))
				continue
			}
			wake = earlier(wake, run.StartBy)
		}
		if approval := run.PendingApproval(); approval != nil && now.Before(approval.Expires) {
			wake = earlier(wake, approval.Expires)
		} else if approval != nil {
			err = errors.Join(err, e.expire(ctx, run.ID))
			continue
		}
		if run.Ticket == 0 || e.working(run) {
			continue
		}
		if _, known := alive[run.Owner]; !known {
			held, heldErr := e.store.Held(ctx, leaseOf(run.Owner))
			if heldErr != nil {
				return wake, heldErr
			}
			alive[run.Owner] = held
		}
		if obstacle == "" && pause.Paused && !run.ReadOnly {
			obstacle = pausedNote
		}
		// After a restore, the hosts may be far beyond what a run's log says. Not
		// even a step in progress or a rollback may touch them.
		stale := pause.AfterRestore() && run.Epoch > 0 && !run.ReadOnly
		switch {
		case alive[run.Owner], stale && run.Cancel == nil:
		case run.Epoch == 0 && obstacle != "":
			err = errors.Join(err, e.explain(ctx, run, obstacle))
		case run.Epoch == 0, run.Owner != "", run.Asked > run.Heard, !run.WakeAt.IsZero() && !now.Before(run.WakeAt):
			e.begin(ctx, *run, stale)
		default:
			wake = earlier(wake, run.WakeAt)
		}
	}
	return wake, err
}

// working reports whether this replica is working on the run, and passes on any new request.
func (e *Engine) working(run *store.Run) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := e.active[run.ID]
	if c != nil && (c.asked != run.Asked || run.Owner != e.replica && run.Owner != "") {
		c.asked = run.Asked
		c.x.poke()
	}
	return c != nil
}

var errAnswered = errors.New("the approval has been answered")

func (e *Engine) expire(ctx context.Context, id int64) error {
	why := store.Decision{By: store.Actor{ID: "muster"}, Reason: "nobody approved it in time"}
	run, err := e.store.CancelRun(ctx, id, why, func(r *store.Run) error {
		if approval := r.PendingApproval(); approval == nil || time.Now().Before(approval.Expires) {
			return errAnswered
		}
		return nil
	})
	if errors.Is(err, errAnswered) || run.Status.Final() {
		return nil
	}
	return err
}

var errBegun = errors.New("the run has begun")

// dropLate cancels a run that has missed its latest start.
func (e *Engine) dropLate(ctx context.Context, id int64) error {
	why := store.Decision{By: store.Actor{ID: "muster"}, Reason: "it could not begin within its schedule's maxLate"}
	run, err := e.store.CancelRun(ctx, id, why, func(r *store.Run) error {
		if r.Epoch > 0 {
			return errBegun
		}
		return nil
	})
	if errors.Is(err, errBegun) || run.Status.Final() {
		return nil
	}
	return err
}

// explain says on a run that has not started what it waits for.
func (e *Engine) explain(ctx context.Context, run *store.Run, obstacle string) error {
	if run.Summary == obstacle {
		return nil
	}
	_, err := e.store.UpdateRun(ctx, run.ID, func(r *store.Run) error {
		if r.Epoch != 0 || r.Status.Final() {
			return store.ErrUnchanged
		}
		r.Status, r.Summary = store.Waiting, obstacle
		return nil
	})
	return err
}

// lockTable is, for each host and lane, the runs that want it, in ticket order.
type lockTable map[string][]*store.Run

// join adds a run behind those added before, and says what keeps it from starting.
func (t lockTable) join(run *store.Run) (obstacle string) {
	if run.Ticket == 0 {
		return ""
	}
	var ahead []*store.Run
	var contested []string
	for _, host := range store.Names(run.Locks) {
		line := t[host]
		if len(line) > 0 && (ahead == nil || line[0] == ahead[0]) {
			ahead, contested = line, append(contested, host)
		}
		t[host] = append(line, run)
	}
	if run.Lane != "" {
		lane := "lane " + run.Lane
		if line := t[lane]; len(line) > 0 && ahead == nil {
			obstacle = fmt.Sprintf("Waiting for run %d, which goes first", line[len(line)-1].ID)
		}
		t[lane] = append(t[lane], run)
	}
	switch {
	case ahead == nil:
		return obstacle
	case len(ahead) > namedHolderDepth:
		return fmt.Sprintf("Waiting for its hosts, behind run %d and others", ahead[len(ahead)-1].ID)
	}
	return fmt.Sprintf("Waiting for %s, held by run %d (%s, by %s)", hostlist.Fold(contested), ahead[0].ID, ahead[0].Task, ahead[0].Requester.ID)
}

package server

import (
	"context"
	"time"

	"github.com/muster-ops/muster/store"
)

const (
	deliveryPause = 200 * time.Millisecond
	deliveryLease = 10 * time.Second
	catchUpEvery  = 5 * time.Minute
)

// addTriggers starts runs on schedule and for git events.
func (p *parts) addTriggers() error {
	if err := p.ops.SyncSchedules(context.Background(), time.Now()); err != nil {
		return err
	}
	p.every("start schedules", time.Second, func(ctx context.Context) error { return p.ops.StartDueSchedules(ctx, time.Now()) })
	p.onOneReplica("report changed facts", 5*time.Second, func(ctx context.Context, _ time.Time) error { return p.ops.ReportFactChanges(ctx) })
	p.onOneReplica("clean up", time.Hour, p.ops.CleanUp)
	if len(p.Config.Hooks) == 0 {
		return nil
	}
	hooks, err := p.ops.Hooks()
	if err != nil {
		return err
	}
	p.ops.AddCheckup(hooks.Check)
	holder := store.NewID()
	p.every("work on deliveries", deliveryPause, func(ctx context.Context) error {
		// Looking first keeps an idle server from renewing a lease five times a second.
		if pending, err := p.site.Store.Deliveries().Count(ctx, store.PendingDeliveries()); pending == 0 {
			return err
		}
		if held, err := p.site.Store.Hold(ctx, "deliveries", holder, deliveryLease); !held {
			return err
		}
		return hooks.Work(ctx, time.Now())
	})
	p.onOneReplica("report commit statuses", time.Second, hooks.ReportStatuses)
	// Every replica does this, so that one that starts after an outage does it at once.
	p.every("catch up with GitLab", catchUpEvery, hooks.CatchUp)
	return nil
}

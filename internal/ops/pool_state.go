package ops

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/store"
)

// PoolName names a pool.
type PoolName struct {
	Pool string `json:"-" params:"name"`
}

// PoolHistory is what muster remembers of a pool.
type PoolHistory struct {
	store.PoolState
	// Samples is the pool's load over the last week, oldest first. Each holds until the next.
	Samples []store.PoolSample `json:"samples"`
}

// Lines returns the pool's present state as plain text.
func (h PoolHistory) Lines() []string {
	var lines []string
	if load := h.Latest; !load.Time.IsZero() {
		lines = append(lines, fmt.Sprintf("Nodes: %d, of which %d busy and %d unavailable. Spares: %d. Pending jobs: %d.", load.Nodes, load.Busy, load.Unavailable, load.Spares, load.Pending))
	}
	switch since := h.Silent.UTC().Format("Jan 2 15:04 MST"); {
	case len(lines) == 0:
		lines = append(lines, "Slurm has not been heard from yet.")
	case !h.Silent.IsZero():
		lines = append(lines, "That is out of date: the controller has not answered since "+since+".")
	}
	if h.Paused != "" {
		lines = append(lines, "Automatic scaling is off: "+h.Paused)
	}
	for _, drift := range h.Drift {
		lines = append(lines, "Drift: "+drift)
	}
	return lines
}

// GetPool is RecordedPool with the load that the controller gives now. If that
// gives none in time, the recorded load is marked as out of date.
func (o *Ops) GetPool(ctx context.Context, c Caller, r PoolName) (PoolHistory, error) {
	history, err := o.RecordedPool(ctx, c, r)
	if err != nil || o.isSet(r.Pool) {
		return history, err
	}
	pool, err := o.site.Clusters().Pool(r.Pool)
	if err != nil {
		return history, err
	}
	view, silence := viewBriefly(ctx, pool)
	if silence != nil {
		history.Silent = cmp.Or(history.Silent, time.Now())
		return history, ctx.Err()
	}
	roster, err := pool.Roster(ctx, view.Census)
	if err == nil {
		history.Latest, history.Silent = store.PoolSample{Pool: pool.Name, Time: view.Taken, PoolLoad: roster.Load(view)}, time.Time{}
	}
	return history, err
}

// RecordedPool returns whether a pool is paused, what has drifted, and its load over time, without asking the controller.
func (o *Ops) RecordedPool(ctx context.Context, c Caller, r PoolName) (history PoolHistory, err error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "pool.get", object: r.Pool}); err != nil {
		return history, err
	}
	if _, err := o.site.Clusters().Pool(r.Pool); err != nil && !o.isSet(r.Pool) {
		return history, err
	}
	if history.PoolState, err = o.store.PoolState(ctx, r.Pool); err != nil {
		return history, err
	}
	history.Drift = cluster.FoldDrift(history.Drift)
	history.Samples, err = o.store.PoolSamples().List(ctx, store.SamplesBefore(r.Pool, time.Now().Add(time.Hour)))
	return history, err
}

// PausePool stops muster from scaling a pool by itself. People still can.
func (o *Ops) PausePool(ctx context.Context, c Caller, r PoolName) (store.PoolState, error) {
	return o.setPoolPause(ctx, c, "pool.pause", r.Pool, "paused by "+c.ID)
}

// ResumePool lets muster scale a pool by itself again, and forgets its failed runs.
func (o *Ops) ResumePool(ctx context.Context, c Caller, r PoolName) (store.PoolState, error) {
	return o.setPoolPause(ctx, c, "pool.resume", r.Pool, "")
}

func (o *Ops) setPoolPause(ctx context.Context, c Caller, verb, name, why string) (state store.PoolState, err error) {
	var newest []store.Run
	pool, err := o.poolFor(ctx, c, scaleUpTask, name)
	if err == nil {
		newest, err = o.store.Runs().List(ctx, store.Query{Descending: true, Limit: 1})
	}
	if err == nil {
		state, err = o.store.UpdatePoolState(ctx, pool.Name, func(state *store.PoolState) error {
			if state.Paused = why; len(newest) > 0 {
				state.Forgiven = newest[0].ID
			}
			return nil
		})
	}
	return state, o.audited(ctx, c, act{verb: verb, object: name}, err)
}

package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/store"
)

const (
	keysEvery         = 5 * time.Minute
	placeholdersEvery = 30 * time.Second
	keepSamples       = 7 * 24 * time.Hour
)

// saltKeys is the master's keys as they were at a time.
type saltKeys struct {
	held map[string]salt.Held
	read time.Time
}

// attempt is when placeholders were last tried, and for which spares.
type attempt struct {
	spares string
	at     time.Time
}

// noteSilence marks the pools' last samples as out of date.
func (k *Keeper) noteSilence(ctx context.Context, now time.Time, pools []*cluster.Pool) error {
	for _, pool := range pools {
		_, err := k.ops.store.UpdatePoolState(ctx, pool.Name, func(state *store.PoolState) error {
			if !state.Silent.IsZero() {
				return store.ErrUnchanged
			}
			state.Silent = now
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// observe records the pool's load and reports what has newly drifted.
func (k *Keeper) observe(ctx context.Context, now time.Time, p poolNow, memory *clusterMemory) error {
	s := k.ops.store
	state, err := s.PoolState(ctx, p.Name)
	if err != nil {
		return err
	}
	sample := store.PoolSample{Pool: p.Name, Time: now, PoolLoad: p.roster.Load(p.view)}
	changed := sample.PoolLoad != state.Latest.PoolLoad || now.Sub(state.Latest.Time) > time.Hour || !state.Silent.IsZero()
	if changed {
		err = errors.Join(s.PoolSamples().Put(ctx, sample), s.PoolSamples().DeleteAll(ctx, store.SamplesBefore(p.Name, now.Add(-keepSamples))))
		if err != nil {
			return err
		}
	}
	// Jobs cannot queue for a spare that Slurm has no record of.
	unlisted := slices.ContainsFunc(p.roster.Entries, func(e cluster.Entry) bool { return e.Standing == cluster.Spare && e.Record == nil })
	if spares := strings.Join(p.roster.Names(cluster.Spare), ","); unlisted && !p.growing && memory.due(p.Name, spares, now) {
		_, err = p.AddPlaceholders(ctx)
	}
	drift, driftErr := k.drift(ctx, now, p, memory, state.Drift)
	if driftErr != nil {
		drift = state.Drift
	}
	if changed || !slices.Equal(drift, state.Drift) {
		_, updateErr := s.UpdatePoolState(ctx, p.Name, func(state *store.PoolState) error {
			if state.Drift = drift; changed {
				state.Latest, state.Silent = sample, time.Time{}
			}
			return nil
		})
		err = errors.Join(err, updateErr)
	}
	return errors.Join(err, driftErr)
}

// due reports whether to try placeholders again: the spares have changed, or some time has passed.
func (m *clusterMemory) due(pool, spares string, now time.Time) bool {
	if last := m.placeholders[pool]; last.spares == spares && now.Sub(last.at) < placeholdersEvery {
		return false
	}
	m.placeholders[pool] = attempt{spares, now}
	return true
}

// drift returns the disagreements that two ticks in a row have seen, and tells of those not yet reported.
func (k *Keeper) drift(ctx context.Context, now time.Time, p poolNow, memory *clusterMemory, reported []string) ([]string, error) {
	var keys map[string]salt.Held
	if p.UsesSalt() && len(p.roster.Members()) > 0 {
		joinedSince := slices.ContainsFunc(p.roster.Members(), func(e cluster.Entry) bool { return e.Host.Node.Since.After(memory.keys.read) })
		unconfirmed := len(memory.drift[p.Name]) > len(reported)
		if joinedSince || unconfirmed || now.Sub(memory.keys.read) > keysEvery {
			asking, cancel := context.WithTimeout(ctx, viewWithin)
			defer cancel()
			held, err := k.ops.site.Salt.AllKeys(asking)
			if err != nil {
				return nil, err
			}
			memory.keys = saltKeys{held: map[string]salt.Held{}, read: now}
			maps.Copy(memory.keys.held, held)
		}
		keys = memory.keys.held
	}
	seen, seenBefore := p.roster.Drift(p.view, keys), memory.drift[p.Name]
	memory.drift[p.Name] = slices.Clone(seen)
	standing := slices.DeleteFunc(seen, func(item string) bool { return !slices.Contains(seenBefore, item) && !slices.Contains(reported, item) })
	fresh := slices.DeleteFunc(slices.Clone(standing), func(item string) bool { return slices.Contains(reported, item) })
	if len(fresh) == 0 {
		return standing, nil
	}
	text := fmt.Sprintf("The pool %s has drifted:\n%s", p.Name, strings.Join(cluster.FoldDrift(fresh), "\n"))
	return standing, k.ops.store.PostNotice(ctx, store.Notice{Text: text})
}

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
	lines := []string{"Slurm has not been heard from yet."}
	if load := h.Latest; !load.Time.IsZero() {
		lines[0] = fmt.Sprintf("Nodes: %d, of which %d busy and %d unavailable. Spares: %d. Pending jobs: %d.", load.Nodes, load.Busy, load.Unavailable, load.Spares, load.Pending)
	}
	if !h.Silent.IsZero() {
		lines = append(lines, "That is out of date: the controller has not answered since "+h.Silent.UTC().Format("Jan 2 15:04 MST")+".")
	} else if !h.Latest.Time.IsZero() {
		lines = append(lines, "That may be 30 seconds old. `muster pools` asks the controller now.")
	}
	if h.Paused != "" {
		lines = append(lines, "Automatic scaling is off: "+h.Paused)
	}
	for _, drift := range h.Drift {
		lines = append(lines, "Drift: "+drift)
	}
	return lines
}

// GetPool returns whether a pool is paused, what has drifted, and its load over time.
func (o *Ops) GetPool(ctx context.Context, c Caller, r PoolName) (history PoolHistory, err error) {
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

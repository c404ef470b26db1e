package ops

import (
	"context"
	"errors"
	"fmt"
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
	// silent is set if the master gave no answer then.
	silent bool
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

// drift returns the disagreements that two ticks in a row have seen, and tells
// of those not yet reported. The list stands also along with an error.
func (k *Keeper) drift(ctx context.Context, now time.Time, p poolNow, memory *clusterMemory, reported []string) ([]string, error) {
	ofKeys, saltErr := k.keyDrift(ctx, now, p, memory, reported)
	seen, seenBefore := append(p.roster.Drift(p.view), ofKeys...), memory.drift[p.Name]
	memory.drift[p.Name] = slices.Clone(seen)
	standing := slices.DeleteFunc(seen, func(item string) bool { return !slices.Contains(seenBefore, item) && !slices.Contains(reported, item) })
	fresh := slices.DeleteFunc(slices.Clone(standing), func(item string) bool { return slices.Contains(reported, item) })
	if len(fresh) == 0 {
		return standing, saltErr
	}
	text := fmt.Sprintf("The pool %s has drifted:\n%s", p.Name, strings.Join(cluster.FoldDrift(fresh), "\n"))
	if err := k.ops.announce(ctx, store.Notice{Text: text}); err != nil {
		return reported, err
	}
	return standing, saltErr
}

// keyDrift compares the pool with the Salt master's keys. While the master is
// silent, what was reported stands, and it is asked only every keysEvery, since
// each try can hold up the tick.
func (k *Keeper) keyDrift(ctx context.Context, now time.Time, p poolNow, memory *clusterMemory, reported []string) (found []string, err error) {
	members, keys := p.roster.Members(), &memory.keys
	if !p.UsesSalt() || len(members) == 0 {
		return nil, nil
	}
	joinedSince := slices.ContainsFunc(members, func(e cluster.Entry) bool { return e.Host.Node.Since.After(keys.read) })
	unconfirmed := slices.ContainsFunc(cluster.AboutKeys(memory.drift[p.Name]), func(item string) bool { return !slices.Contains(reported, item) })
	if (joinedSince || unconfirmed) && !keys.silent || now.Sub(keys.read) > keysEvery {
		asking, cancel := context.WithTimeout(ctx, viewWithin)
		defer cancel()
		keys.held, err = k.ops.site.Salt.AllKeys(asking)
		keys.read, keys.silent = now, err != nil
	}
	if keys.silent {
		return cluster.AboutKeys(reported), err
	}
	return p.roster.KeyDrift(keys.held), nil
}

package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

const (
	viaAutoscale = cluster.ViaAutoscale
	// pauseAfter is how many of a pool's automatic runs in a row may fail before it is paused.
	pauseAfter = 3
	// reasonSettles outlasts the first seconds of a job, in which Slurm says that
	// it lacks nodes even if it waits for a time or for another job.
	reasonSettles = 8 * time.Second
	// recentRuns is how far back the keeper looks for failures and manual scaling.
	recentRuns        = 20
	defaultManualHold = time.Hour
	defaultIdleFor    = 10 * time.Minute
	viewWithin        = 30 * time.Second
)

// Keeper keeps pools between their min and max, follows their queues, takes
// back borrowed nodes and reports drift. It acts only by starting the same runs
// that a person would. One replica at a time should call it.
type Keeper struct {
	ops *Ops
	// clusters holds what the last tick saw. A job's reason and a disagreement
	// can be wrong for a moment, so each counts only when it is seen twice.
	clusters map[string]*clusterMemory
}

type clusterMemory struct {
	// helpable holds since when each job has seemed to lack only nodes.
	helpable     map[string]time.Time
	drift        map[string][]string
	keys         saltKeys
	placeholders map[string]attempt
	// refused counts, by pool, the runs in a row that could not be planned.
	refused map[string]int
}

// NewKeeper returns a keeper that has seen nothing yet.
func (o *Ops) NewKeeper() *Keeper {
	k := &Keeper{ops: o, clusters: map[string]*clusterMemory{}}
	for name := range o.config.Clusters {
		k.clusters[name] = &clusterMemory{drift: map[string][]string{}, placeholders: map[string]attempt{}, refused: map[string]int{}}
	}
	return k
}

// Interval is how often to call Tick: at least three times within the shortest idleFor.
func (k *Keeper) Interval() time.Duration {
	interval := 30 * time.Second
	for _, pool := range k.ops.config.Pools {
		if pool.Autoscale != nil {
			interval = min(interval, 10*time.Second, max(time.Second, idleFor(pool)/3))
		}
	}
	return interval
}

func idleFor(pool config.Pool) time.Duration { return cmp.Or(pool.Autoscale.IdleFor, defaultIdleFor) }

// Tick takes one snapshot of each cluster and looks after its pools. A cluster
// that gives no answer is left alone.
func (k *Keeper) Tick(ctx context.Context, now time.Time) error {
	names := slices.Sorted(maps.Keys(k.clusters))
	errs := make([]error, len(names))
	var ticking sync.WaitGroup
	for i, name := range names {
		ticking.Go(func() { errs[i] = k.tickCluster(ctx, now, name) })
	}
	ticking.Wait()
	return errors.Join(errs...)
}

func (k *Keeper) tickCluster(ctx context.Context, now time.Time, name string) error {
	var pools []*cluster.Pool
	for _, poolName := range slices.Sorted(maps.Keys(k.ops.config.Pools)) {
		if k.ops.config.Pools[poolName].Cluster == name && !k.ops.isSet(poolName) {
			pool, err := k.ops.site.Clusters().Pool(poolName)
			if err != nil {
				return err
			}
			pools = append(pools, pool)
		}
	}
	if len(pools) == 0 {
		return nil
	}
	memory := k.clusters[name]
	seenBefore := memory.helpable
	memory.helpable = map[string]time.Time{}
	asking, cancel := context.WithTimeout(ctx, viewWithin)
	view, err := pools[0].Slurm.View(asking)
	cancel()
	if err != nil {
		return fmt.Errorf("cluster %s: %w", name, errors.Join(err, k.noteSilence(ctx, now, pools)))
	}
	for _, pool := range pools {
		p, poolErr := k.ops.poolNow(ctx, pool, view)
		if poolErr != nil {
			return poolErr
		}
		var demand []slurm.Job
		if pool.Autoscale != nil {
			// Of pools that share a partition, the first that can help a job takes it.
			demand = slices.DeleteFunc(p.roster.Helpable(view), func(job slurm.Job) bool {
				id, _, _ := strings.Cut(job.ID, "_")
				_, taken := memory.helpable[id]
				memory.helpable[id] = cmp.Or(seenBefore[id], now)
				return taken || now.Sub(memory.helpable[id]) < reasonSettles
			})
		}
		if poolErr = errors.Join(k.observe(ctx, now, p, memory), k.keep(ctx, now, p, demand)); poolErr != nil {
			err = errors.Join(err, fmt.Errorf("pool %s: %w", pool.Name, poolErr))
		}
	}
	return err
}

// keep starts at most one run for the pool.
func (k *Keeper) keep(ctx context.Context, now time.Time, p poolNow, demand []slurm.Job) error {
	o := k.ops
	q := store.RunsOfPool(p.Name)
	q.Limit = recentRuns
	recent, err := o.store.Runs().List(ctx, q)
	if err != nil {
		return err
	}
	if paused, err := k.paused(ctx, p.Name, recent); paused || err != nil {
		return err
	}
	joining, leaving := p.decide(now, recent, demand)
	if len(joining) == 0 && len(leaving) == 0 {
		return nil
	}
	// The key makes two replicas that saw the same runs start one between them.
	// With the hour in it, deleting the pool's newest run cannot use a key up for good.
	var newest int64
	if len(recent) > 0 {
		newest = recent[0].ID
	}
	after := once{key: fmt.Sprintf("%s/%s/%d/%d", viaAutoscale, p.Name, newest, now.Unix()/3600)}
	a := act{verb: "pool." + scaleUpTask, object: p.Name}
	if len(leaving) > 0 {
		a.verb = "pool." + scaleDownTask
	}
	_, err = o.launchChoosing(ctx, Automation(viaAutoscale, p.Name), after, a, func() (order, error) {
		if len(leaving) == 0 {
			return o.scaleUpOrder(ctx, p.Pool, p.view.Census, ScaleRequest{Hosts: joining})
		}
		roster, err := p.Roster(ctx, p.view.Census)
		if err == nil {
			_, _, err = roster.Named(cluster.Roster{Entries: leaving}.Names(cluster.InService))
		}
		if err != nil {
			return order{}, err
		}
		return o.scaleDownOrder(ctx, p, leaving, false)
	})
	return k.countRefusal(ctx, now, p, err)
}

// countRefusal pauses a pool whose runs cannot even be planned, as when one of its tasks is missing.
func (k *Keeper) countRefusal(ctx context.Context, now time.Time, p poolNow, err error) error {
	refused := k.clusters[p.Cluster].refused
	if !refusal.Is(err, refusal.Invalid) && !refusal.Is(err, refusal.NotFound) {
		delete(refused, p.Name)
		return err
	}
	if refused[p.Name]++; refused[p.Name] < pauseAfter {
		return err
	}
	delete(refused, p.Name)
	return k.pause(ctx, p.Name, fmt.Sprintf("%s/%d", p.Name, now.Unix()), "it cannot start a run. "+err.Error())
}

// paused reports whether the pool is left alone, and pauses it after repeated failures.
func (k *Keeper) paused(ctx context.Context, pool string, recent []store.Run) (bool, error) {
	s := k.ops.store
	if pause, err := s.Pause(ctx); pause.Paused || err != nil {
		return true, err
	}
	state, err := s.PoolState(ctx, pool)
	if state.Paused != "" || err != nil {
		return true, err
	}
	failures := slices.DeleteFunc(slices.Clone(recent), func(r store.Run) bool {
		return r.ID <= state.Forgiven || r.Requester.Via != viaAutoscale || !r.Status.Final()
	})
	if len(failures) < pauseAfter || slices.ContainsFunc(failures[:pauseAfter], func(r store.Run) bool { return r.Counts.Succeeded > 0 }) {
		return false, nil
	}
	last := failures[0]
	why := fmt.Sprintf("its last %d automatic runs achieved nothing. Run %d: %s", pauseAfter, last.ID, last.Summary)
	return true, k.pause(ctx, pool, fmt.Sprint(last.ID), why)
}

// pause stops the pool's automatic scaling, with one alert for each key.
func (k *Keeper) pause(ctx context.Context, pool, key, why string) error {
	err := k.ops.announce(ctx, store.Notice{
		Key:  "pool-paused/" + key,
		Text: fmt.Sprintf("muster no longer scales the pool %s by itself: %s\nMend the cause, then: /muster pool resume %[1]s", pool, why),
	})
	if err == nil {
		_, err = k.ops.store.UpdatePoolState(ctx, pool, func(state *store.PoolState) error {
			state.Paused = why
			return nil
		})
	}
	return err
}

// decide returns which spares to add, or else which nodes to remove. It never
// removes an adopted or reserved node.
func (p poolNow) decide(now time.Time, recent []store.Run, demand []slurm.Job) (joining []string, leaving []cluster.Entry) {
	var ours []cluster.Entry
	if !p.vetoed(now, recent, scaleDownTask) {
		ours = slices.DeleteFunc(p.roster.Removable(p.view), func(e cluster.Entry) bool { return e.Host.Node.Adopted })
	}
	if p.Max > 0 && p.size > p.Max && len(ours) > 0 {
		return nil, ours[:min(len(ours), p.size-p.Max)]
	}
	spares, useful := p.roster.SparesFor(demand)
	grow := 0
	if p.Autoscale != nil && !p.scaledByHand(now, recent, scaleDownTask) {
		grow = min(useful, p.roster.Wanted(p.view, demand))
	}
	grow = min(max(grow, p.Min-p.size), len(spares))
	if p.Max > 0 {
		grow = min(grow, p.Max-len(p.roster.Names(cluster.InService, cluster.Busy)))
	}
	if grow > 0 && !p.growing && !p.vetoed(now, recent, scaleUpTask) {
		return spares[:grow], nil
	}
	// While a job waits for nodes, an idle one may be part of what it needs.
	shrinks := p.Autoscale != nil && !p.growing && !p.scaledByHand(now, recent, scaleUpTask) && !p.roster.Awaited(p.view)
	leaving = slices.DeleteFunc(ours, func(e cluster.Entry) bool {
		if until := e.Host.Node.Until; !until.IsZero() {
			return now.Before(until)
		}
		return !shrinks || !p.view.Idle(e) || now.Sub(e.Record.LastBusy) < idleFor(p.Pool.Pool) || now.Sub(e.Host.Node.Since) < idleFor(p.Pool.Pool)
	})
	return nil, leaving[:max(0, min(len(leaving), p.size-p.Min))]
}

// scaledByHand reports whether a person has lately run the task. Autoscaling does not undo that at once.
func (p poolNow) scaledByHand(now time.Time, recent []store.Run, taskName string) bool {
	return slices.ContainsFunc(recent, func(r store.Run) bool {
		return r.Task == taskName && r.Requester.Via != viaAutoscale && r.Inputs[cluster.LoanInput] == "" &&
			(r.Counts.Succeeded > 0 || !r.Status.Final()) && p.lately(now, r)
	})
}

// vetoed reports whether an automatic run of the task was lately cancelled or
// not approved. The keeper does not ask again at once, whatever its reason was.
func (p poolNow) vetoed(now time.Time, recent []store.Run, taskName string) bool {
	return slices.ContainsFunc(recent, func(r store.Run) bool {
		return r.Task == taskName && r.Requester.Via == viaAutoscale && r.Cancel != nil && p.lately(now, r)
	})
}

// lately reports whether a run is at work, or ended within the pool's manualHold.
func (p poolNow) lately(now time.Time, r store.Run) bool {
	hold := defaultManualHold
	if p.Autoscale != nil {
		hold = cmp.Or(p.Autoscale.ManualHold, hold)
	}
	return !r.Status.Final() || now.Sub(r.Finished) < hold
}

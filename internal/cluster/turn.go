package cluster

import (
	"context"
	"slices"

	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// Turns is the answer to hosts that wait to be taken out for maintenance.
type Turns struct {
	// Granted hosts may go out now.
	Granted []string
	// Blocked names the nodes that failed maintenance, if they alone fill every
	// place. No turn comes until somebody repairs one.
	Blocked []string
	// Held has the hosts that someone else has taken out of service, once only
	// such hosts are left. Until then they wait, for they may be given back.
	Held map[string]error
}

// TakeTurns gives places to as many of a run's waiting hosts as keeps the pool
// within maxUnavailable over all runs, and the run itself within limit. Nodes
// that free up soonest go first. A node that failed keeps its place for as long
// as it is out of service, and hands it to a run that tries it again.
func (p *Pool) TakeTurns(ctx context.Context, run int64, waiting []string, limit int) (Turns, error) {
	// The state is read before Slurm is, so that a place is given up only on later news.
	before, err := p.site.Store.PoolState(ctx, p.Name)
	if err != nil {
		return Turns{}, err
	}
	working, err := p.atWork(ctx)
	if err != nil {
		return Turns{}, err
	}
	view, err := p.Slurm.View(ctx)
	if err != nil {
		return Turns{}, err
	}
	roster, err := p.Roster(ctx, view.Census)
	if err != nil {
		return Turns{}, err
	}
	var repaired, failed []store.Outage
	for _, out := range before.Out {
		i := slices.IndexFunc(roster.Entries, func(e Entry) bool { return e.Host.Hostname == out.Host })
		switch {
		case working[out]:
		case i >= 0 && stillOut(view, roster.Entries[i]):
			failed = append(failed, out)
		default:
			repaired = append(repaired, out)
		}
	}
	queue := slices.DeleteFunc(roster.Entries, func(e Entry) bool { return !slices.Contains(waiting, e.Host.Hostname) })
	held := map[string]error{}
	for _, entry := range queue {
		if entry.HeldByOthers() {
			held[entry.Host.Hostname] = entry.Record.Hold()
		}
	}
	queue = slices.DeleteFunc(queue, Entry.HeldByOthers)
	view.SoonestFree(queue)
	// A dead node looks idle, and as the canary it would fail the whole run.
	silent := func(e Entry) int { return rank(e.Record != nil && e.Record.State.Has(slurm.NotResponding)) }
	slices.SortStableFunc(queue, func(a, b Entry) int { return silent(a) - silent(b) })

	var turns Turns
	_, err = p.site.Store.UpdatePoolState(ctx, p.Name, func(state *store.PoolState) error {
		was := slices.Clone(state.Out)
		state.Out = slices.DeleteFunc(state.Out, func(out store.Outage) bool { return slices.Contains(repaired, out) })
		turns = p.grant(state, run, queue, limit, failed)
		if len(queue) == 0 && !slices.ContainsFunc(state.Out, func(out store.Outage) bool { return out.Run == run && working[out] }) {
			turns.Held = held
		}
		if slices.Equal(was, state.Out) {
			return store.ErrUnchanged
		}
		return nil
	})
	return turns, err
}

func (p *Pool) grant(state *store.PoolState, run int64, queue []Entry, limit int, failed []store.Outage) (turns Turns) {
	for _, entry := range queue {
		if i := slices.IndexFunc(state.Out, func(out store.Outage) bool { return out.Host == entry.Host.Hostname }); i >= 0 {
			state.Out[i].Run, turns.Granted = run, append(turns.Granted, entry.Host.Hostname)
		}
	}
	own := 0
	var stuck []string
	for _, out := range state.Out {
		if out.Run == run {
			own++
		}
		if slices.Contains(failed, out) {
			stuck = append(stuck, out.Host)
		}
	}
	places := max(1, p.MaxUnavailable)
	if len(stuck) >= places {
		turns.Blocked = stuck
	}
	for _, entry := range queue {
		if name := entry.Host.Hostname; len(state.Out) < places && own < limit && !slices.Contains(turns.Granted, name) {
			state.Out, turns.Granted = append(state.Out, store.Outage{Host: name, Run: run}), append(turns.Granted, name)
			own++
		}
	}
	return turns
}

// atWork returns the hosts on which each of the pool's active runs is not through.
func (p *Pool) atWork(ctx context.Context) (map[store.Outage]bool, error) {
	runs, err := p.site.Store.Runs().List(ctx, store.ActiveRuns())
	working := map[store.Outage]bool{}
	for _, run := range runs {
		for _, host := range store.Names(run.Locks) {
			working[store.Outage{Host: host, Run: run.ID}] = true
		}
	}
	return working, err
}

func stillOut(v View, e Entry) bool {
	return e.Host.Node.State == store.NodeJoined && e.Record != nil && !e.Record.Placeholder() &&
		(e.Record.State.Has(slurm.Drain, slurm.Down) || v.Reservation(e) == slurm.GateName(e.Record.Name))
}

// EndTurn gives up a host's place.
func (m *Member) EndTurn(ctx context.Context) error {
	_, err := m.Pool.site.Store.UpdatePoolState(ctx, m.Pool.Name, func(state *store.PoolState) error {
		state.Out = slices.DeleteFunc(state.Out, func(out store.Outage) bool { return out.Host == m.Host.Hostname })
		return nil
	})
	return err
}

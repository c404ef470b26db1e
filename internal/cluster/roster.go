package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// Standing is what a host of a pool's group is to that pool.
type Standing int

// The standings. The zero value is never picked.
const (
	// Excluded hosts have another job: they serve another pool, or run a controller or master.
	Excluded Standing = iota
	Spare
	// Busy hosts are in a run of some pool that has not ended.
	Busy
	// InService hosts are nodes of the cluster, whoever joined them.
	InService
	// Unsettled hosts carry what an earlier join left. They are joined only when named.
	Unsettled
	// SetAside hosts are spare, but failed too many joins in a row. They are joined only when named.
	SetAside
)

// SetAsideAfter is how many joins of a host must fail in a row for it to be set aside.
const SetAsideAfter = 3

// Entry is one host of a pool's group.
type Entry struct {
	Host     store.Host
	Standing Standing
	// Why completes "HOST ..." for a host that is not spare.
	Why string
	// Record is Slurm's record of the host, if it has one and Slurm was asked.
	Record *slurm.Node
}

// Roster is the hosts of a pool's group, in natural order.
type Roster struct {
	Pool    *Pool
	Entries []Entry
}

// Census is the controller's list of nodes. The zero value means that it gave none.
type Census struct {
	Nodes []slurm.Node
	// Taken is when the controller was asked.
	Taken time.Time
}

// Census asks the controller for its nodes.
func (c *Cluster) Census(ctx context.Context) (Census, error) {
	taken := time.Now()
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return Census{}, err
	}
	return Census{Nodes: nodes, Taken: taken}, nil
}

// Roster sorts the group's hosts by what the store and the census say. It reads
// only the store. Without a census, a node that muster did not join looks
// spare, and preflight turns it away.
func (p *Pool) Roster(ctx context.Context, census Census) (Roster, error) {
	// Runs before hosts: a host that leaves a run meanwhile has its result on its record.
	runs, err := p.site.Store.Runs().List(ctx, store.ActiveRuns())
	if err != nil {
		return Roster{}, err
	}
	hosts, err := p.site.Store.Hosts().List(ctx, store.HostsInGroup(p.Group))
	if err != nil {
		return Roster{}, err
	}
	inRun := map[string]store.Run{}
	for _, run := range slices.DeleteFunc(runs, func(r store.Run) bool { return r.Pool == "" }) {
		for _, name := range store.Names(run.Locks) {
			inRun[name] = run
		}
	}
	records := map[string]*slurm.Node{}
	for i, record := range census.Nodes {
		records[record.Name] = &census.Nodes[i]
		if !record.Placeholder() {
			records["at "+record.Address] = &census.Nodes[i]
		}
	}
	slices.SortFunc(hosts, func(a, b store.Host) int { return hostlist.Compare(a.Hostname, b.Hostname) })
	roster := Roster{Pool: p}
	for _, host := range hosts {
		entry := Entry{Host: host, Record: records[cmp.Or(NodeName(host), "at "+host.DialAddress())]}
		entry.Standing, entry.Why = p.standing(entry, inRun[host.Hostname], census.Taken)
		roster.Entries = append(roster.Entries, entry)
	}
	return roster, nil
}

func (p *Pool) standing(e Entry, run store.Run, asked time.Time) (Standing, string) {
	member, live := e.Host.Node, e.Record != nil && !e.Record.Vacant()
	switch role := p.site.role(e.Host); {
	case role != "":
		return Excluded, "is " + role
	case member.Pool != "" && member.Pool != p.Name:
		return Excluded, "belongs to the pool " + member.Pool
	case run.ID != 0 && run.Pool != p.Name:
		return Excluded, fmt.Sprintf("is in run %d of the pool %s", run.ID, run.Pool)
	case run.ID != 0:
		return Busy, fmt.Sprintf("is in run %d", run.ID)
	case member.State == store.NodeJoined && (live || !member.Since.Before(asked)):
		return InService, "is a node already"
	case member.State == store.NodeJoined:
		return Unsettled, "was joined, but Slurm no longer has it in service"
	case member.State != "":
		return Unsettled, fmt.Sprintf("was not fully rolled back by run %d", member.Run)
	case live:
		return InService, "has a name that a node of the cluster has already"
	case member.Failures >= SetAsideAfter:
		return SetAside, fmt.Sprintf("failed its last %d joins", member.Failures)
	}
	return Spare, ""
}

// role says which part the config gives a host, or "".
func (s Site) role(host store.Host) string {
	named := func(name string) bool {
		return name != "" && (strings.EqualFold(name, host.Hostname) || strings.EqualFold(name, host.Address))
	}
	for name, cluster := range s.Config.Clusters {
		if named(cluster.Controller) {
			return "the controller of the cluster " + name
		}
		if slices.ContainsFunc(cluster.LoginHosts, named) {
			return "a login host of the cluster " + name
		}
	}
	if salt := s.Config.Salt; salt != nil && named(salt.Host) {
		return "the Salt master"
	}
	return ""
}

// Names returns the hosts that have one of the standings.
func (r Roster) Names(standings ...Standing) []string {
	var names []string
	for _, entry := range r.Entries {
		if slices.Contains(standings, entry.Standing) {
			names = append(names, entry.Host.Hostname)
		}
	}
	return names
}

// Pick returns count spares, or refuses with the numbers. Hosts whose last join
// failed come last, so that one broken machine does not stand in every scale-up's way.
func (r Roster) Pick(count int) ([]string, error) {
	spares := slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return e.Standing != Spare })
	if len(spares) < count {
		var aside string
		if names := r.Names(SetAside); len(names) > 0 {
			aside = fmt.Sprintf(" Set aside after %d failed joins, and tried again only when named: %s.", SetAsideAfter, hostlist.Fold(names))
		}
		return nil, refusal.Conflict.Errorf("The pool %s has %d spare %s and you asked for %d. Of the %d in its group %s: %d in service, %d in other runs, %d not usable. Ask for fewer, or add hosts to the group.%s",
			r.Pool.Name, len(spares), plural(len(spares), "host"), count, len(r.Entries), r.Pool.Group,
			len(r.Names(InService)), len(r.Names(Busy)), len(r.Names(Excluded, Unsettled, SetAside)), aside)
	}
	slices.SortStableFunc(spares, func(a, b Entry) int { return a.Host.Node.Failures - b.Host.Node.Failures })
	return Roster{Entries: spares[:count]}.Names(Spare), r.roomFor(count)
}

// Choose sorts named hosts into those to join and those that muster has joined
// already, or refuses because of one that is neither.
func (r Roster) Choose(names []string) (join, joined []string, err error) {
	entries, err := r.available(names)
	if err != nil {
		return nil, nil, err
	}
	added := 0
	for _, entry := range entries {
		if entry.Standing == InService && entry.Host.Node.State == store.NodeJoined {
			joined = append(joined, entry.Host.Hostname)
			continue
		}
		// Preflight has the last word on a name that is in use, and fails that host alone.
		if join = append(join, entry.Host.Hostname); entry.Standing != InService {
			added++
		}
	}
	return join, joined, r.roomFor(added)
}

// available returns the entries of the named hosts, or refuses because of one
// that is not the pool's to work on now.
func (r Roster) available(names []string) (named []Entry, err error) {
	entries := map[string]Entry{}
	for _, entry := range r.Entries {
		entries[entry.Host.Hostname] = entry
	}
	for _, name := range names {
		entry, inGroup := entries[name]
		switch {
		case !inGroup:
			return nil, refusal.Invalid.Errorf("%s is not in the group %s, which the pool %s draws on. Leave it out, or add it to that group first.", name, r.Pool.Group, r.Pool.Name)
		case entry.Standing == Excluded:
			return nil, refusal.Conflict.Errorf("%s %s. Leave it out.", name, entry.Why)
		case entry.Standing == Busy:
			return nil, refusal.Conflict.Errorf("%s %s. Wait for that run, or cancel it.", name, entry.Why)
		}
		named = append(named, entry)
	}
	return named, nil
}

func (r Roster) roomFor(count int) error {
	size := len(r.Names(InService, Busy))
	if limit := r.Pool.Max; count > 0 && limit > 0 && size+count > limit {
		return refusal.Conflict.Errorf("The pool %s has %d %s, counting those on their way, and its max is %d, so there is room for %d and you asked for %d. Ask for fewer, or raise max.",
			r.Pool.Name, size, plural(size, "node"), limit, max(0, limit-size), count)
	}
	return nil
}

func plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

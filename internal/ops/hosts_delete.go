package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// DeleteHosts removes the hosts of a host list, and keeps their run history.
// It takes no groups, so that one word cannot delete a fleet. If any of the
// hosts is missing or in use, none is deleted.
func (o *Ops) DeleteHosts(ctx context.Context, c Caller, r Named) (HostsChanged, error) {
	return o.asAdmin(ctx, c, act{verb: "host.delete", object: r.Name}, func(a *act) (HostsChanged, error) {
		names, err := hostlist.Expand(r.Name)
		if err != nil {
			return HostsChanged{}, err
		}
		hosts, err := o.store.HostBriefs().Find(ctx, distinct(store.HostIDs(names))...)
		if err != nil {
			return HostsChanged{}, err
		}
		found := store.HostIDs(fleet.BriefNames(hosts))
		missing := slices.DeleteFunc(names, func(name string) bool {
			_, exists := slices.BinarySearch(found, store.HostID(name))
			return exists
		})
		if len(missing) > 0 || len(hosts) == 0 {
			return HostsChanged{}, refusal.NotFound.Errorf("There is no host %q, so nothing was deleted.", hostlist.Fold(missing))
		}
		a.hosts = hostlist.Fold(fleet.BriefNames(hosts))
		return HostsChanged{a.hosts}, o.deleteAll(ctx, hosts)
	})
}

// deleteAll deletes all of the hosts or, if one is in use, none.
func (o *Ops) deleteAll(ctx context.Context, hosts []store.HostBrief) error {
	uses, err := o.usesOf(ctx, hosts)
	if err := cmp.Or(err, firstUse(uses)); err != nil {
		return err
	}
	return o.store.Hosts().DeleteEach(ctx, store.HostIDs(fleet.BriefNames(hosts)), outsidePools)
}

func outsidePools(host *store.Host) error { return inPool(host.Hostname, host.Node.Pool) }

func inPool(host, pool string) error {
	if pool != "" {
		return inUse("host", host, "the pool "+pool, "Scale it down first.")
	}
	return nil
}

// usesOf returns, by name, the refusal for each of the hosts that cannot be
// deleted. A jump host can go if all the hosts behind it can.
func (o *Ops) usesOf(ctx context.Context, hosts []store.HostBrief) (map[string]error, error) {
	uses, err := o.usesByRuns(ctx, fleet.BriefNames(hosts))
	if err != nil {
		return nil, err
	}
	going := map[string]bool{}
	for _, host := range hosts {
		if use := cmp.Or(o.useInConfig(host.Hostname), inPool(host.Hostname, host.Pool), uses[host.Hostname]); use != nil {
			uses[host.Hostname] = use
		} else {
			going[host.Hostname] = true
		}
	}
	behind, err := o.hostsBehind(ctx, hosts)
	// A jump host that stays may keep its own jump host.
	for again := true; again; {
		again = false
		for _, host := range hosts {
			staying := slices.DeleteFunc(slices.Clone(behind[store.HostID(host.Hostname)]), func(name string) bool { return going[name] })
			if going[host.Hostname] && len(staying) > 0 {
				uses[host.Hostname] = inUse("jump host", host.Hostname, hostlist.Fold(staying), "Give those hosts another jump host first.")
				going[host.Hostname], again = false, true
			}
		}
	}
	return uses, err
}

// hostsBehind returns the names of the hosts that are reached through each of hosts, by its id.
func (o *Ops) hostsBehind(ctx context.Context, hosts []store.HostBrief) (map[string][]string, error) {
	var q store.Query // for several, one look at every host is quicker than a query for each
	switch len(hosts) {
	case 0:
		return nil, nil
	case 1:
		q = store.HostsBehind(hosts[0].Hostname)
	}
	others, err := o.store.HostBriefs().List(ctx, q)
	behind := map[string][]string{}
	for _, other := range others {
		if jump := store.HostID(other.Jump); jump != "" {
			behind[jump] = append(behind[jump], other.Hostname)
		}
	}
	return behind, err
}

func (o *Ops) useInConfig(host string) error {
	const fix = "Change the server's config first."
	is := func(name string) bool { return strings.EqualFold(name, host) }
	for name, cluster := range o.config.Clusters {
		if is(cluster.Controller) || slices.ContainsFunc(cluster.LoginHosts, is) {
			return inUse("host", host, "the cluster "+name, fix)
		}
	}
	if o.config.Salt != nil && is(o.config.Salt.Host) {
		return inUse("host", host, "the salt section", fix)
	}
	return nil
}

// usesByRuns is usesOf for active runs alone. Gathering facts does not count: a
// mistyped address must be correctable while it is still being dialled.
func (o *Ops) usesByRuns(ctx context.Context, names []string) (map[string]error, error) {
	uses := map[string]error{}
	if len(names) == 0 {
		return uses, nil
	}
	runs, err := o.store.Runs().List(ctx, store.ActiveRuns())
	names = distinct(slices.Clone(names))
	for _, run := range runs {
		if run.ReadOnly && run.Task == factsTask {
			continue
		}
		for _, name := range store.Names(run.Hosts) {
			if _, found := slices.BinarySearch(names, name); found && uses[name] == nil {
				uses[name] = inUseByRun("host", name, run)
			}
		}
	}
	return uses, err
}

// hostsIdle refuses hosts that are in an active run.
func (o *Ops) hostsIdle(ctx context.Context, names []string) error {
	uses, err := o.usesByRuns(ctx, names)
	return cmp.Or(err, firstUse(uses))
}

func firstUse(uses map[string]error) error {
	if len(uses) == 0 {
		return nil
	}
	return uses[slices.MinFunc(slices.Collect(maps.Keys(uses)), hostlist.Compare)]
}

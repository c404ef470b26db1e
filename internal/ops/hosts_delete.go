package ops

import (
	"context"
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
	return asAdmin(ctx, o, c, act{verb: "host.delete", object: r.Name}, func(a *act) (HostsChanged, error) {
		names, err := hostlist.Expand(r.Name)
		if err != nil {
			return HostsChanged{}, err
		}
		doomed, err := o.findHosts(ctx, names)
		if err != nil {
			return HostsChanged{}, err
		}
		missing := slices.DeleteFunc(names, func(name string) bool { return doomed[store.HostID(name)].Hostname != "" })
		if len(missing) > 0 || len(doomed) == 0 {
			return HostsChanged{}, refusal.NotFound.Errorf("There is no host %q, so nothing was deleted.", hostlist.Fold(missing))
		}
		var hosts []store.Host
		for _, host := range doomed {
			hosts = append(hosts, host)
		}
		slices.SortFunc(hosts, func(x, y store.Host) int { return hostlist.Compare(x.Hostname, y.Hostname) })
		a.hosts = hostlist.Fold(fleet.Names(hosts))
		for i := range hosts {
			if err := o.hostUnused(ctx, &hosts[i], doomed); err != nil {
				return HostsChanged{}, err
			}
		}
		if err := o.hostsIdle(ctx, fleet.Names(hosts)); err != nil {
			return HostsChanged{}, err
		}
		return HostsChanged{a.hosts}, eachHost(ctx, hosts, func(ctx context.Context, host *store.Host) error {
			return o.store.Hosts().Delete(ctx, store.HostID(host.Hostname), outsidePools)
		})
	})
}

func outsidePools(host *store.Host) error {
	if host.Node.Pool != "" {
		return inUse("host", host.Hostname, "the pool "+host.Node.Pool, "Scale it down first.")
	}
	return nil
}

// hostUnused refuses a host that anything but the other doomed hosts depends on.
func (o *Ops) hostUnused(ctx context.Context, host *store.Host, doomed map[string]store.Host) error {
	const fix = "Change the server's config first."
	is := func(name string) bool { return strings.EqualFold(name, host.Hostname) }
	for name, cluster := range o.config.Clusters {
		if is(cluster.Controller) || slices.ContainsFunc(cluster.LoginHosts, is) {
			return inUse("host", host.Hostname, "the cluster "+name, fix)
		}
	}
	if o.config.Salt != nil && is(o.config.Salt.Host) {
		return inUse("host", host.Hostname, "the salt section", fix)
	}
	behind, err := o.store.Hosts().List(ctx, store.HostsBehind(host.Hostname))
	if err != nil {
		return err
	}
	behind = slices.DeleteFunc(behind, func(h store.Host) bool { return doomed[store.HostID(h.Hostname)].Hostname != "" })
	if len(behind) > 0 {
		return inUse("jump host", host.Hostname, hostlist.Fold(fleet.Names(behind)), "Give those hosts another jump host first.")
	}
	return outsidePools(host)
}

// hostsIdle refuses hosts that are in an active run. Gathering facts does not
// count: a mistyped address must be correctable while it is still being dialled.
func (o *Ops) hostsIdle(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	runs, err := o.store.Runs().List(ctx, store.ActiveRuns())
	if err != nil {
		return err
	}
	names = distinct(slices.Clone(names))
	for _, run := range runs {
		if run.ReadOnly && run.Task == factsTask {
			continue
		}
		for _, name := range store.Names(run.Hosts) {
			if _, found := slices.BinarySearch(names, name); found {
				return inUseByRun("host", name, run)
			}
		}
	}
	return nil
}

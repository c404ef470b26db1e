package ops

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
)

// checkNewGroups refuses a new group that differs from another only in letter
// case. Its hosts would be missed by every task, pool and role that names the other.
func (o *Ops) checkNewGroups(ctx context.Context, hosts []store.Host) error {
	groups := groupsOf(hosts)
	// Only a new group is worth reading every host for.
	for len(groups) > 0 {
		query := store.HostsInGroup(groups[0])
		query.Limit = 1
		if members, err := o.store.HostBriefs().List(ctx, query); err != nil {
			return err
		} else if len(members) == 0 {
			break
		}
		groups = groups[1:]
	}
	if len(groups) == 0 {
		return nil
	}
	known, err := o.storedGroups(ctx)
	if err != nil {
		return err
	}
	spelt := map[string]string{}
	for _, group := range known {
		spelt[strings.ToLower(group)] = group
	}
	for _, group := range groups {
		_, exists := slices.BinarySearch(known, group)
		if other, taken := spelt[strings.ToLower(group)]; taken && !exists {
			return refusal.Invalid.Errorf("The groups %s and %s differ only in letter case. Write %[2]s, or choose another name.", group, other)
		}
		spelt[strings.ToLower(group)] = group
	}
	return nil
}

// storedGroups returns every group, sorted.
func (o *Ops) storedGroups(ctx context.Context) ([]string, error) {
	hosts, err := o.store.HostBriefs().List(ctx, store.Query{})
	var groups []string
	for i := range hosts {
		groups = append(groups, hosts[i].Groups...)
	}
	return distinct(groups), err
}

// groupsOf returns the groups that any of hosts is in, sorted.
func groupsOf(hosts []store.Host) []string {
	groups := map[string]bool{}
	for _, host := range hosts {
		for _, group := range host.Groups {
			groups[group] = true
		}
	}
	return slices.Sorted(maps.Keys(groups))
}

// checkRemovals refuses to remove what none of the hosts has, since a misspelt
// name would leave the real one in place.
func (e HostEdit) checkRemovals(hosts []store.Host) error {
	var labels []string
	for _, host := range hosts {
		labels = slices.AppendSeq(labels, maps.Keys(host.Labels))
	}
	for _, kind := range []struct {
		name         string
		removed, had []string
	}{{"group", e.RemoveGroups, groupsOf(hosts)}, {"label", e.RemoveLabels, distinct(labels)}} {
		for _, name := range kind.removed {
			if !slices.Contains(kind.had, name) {
				return refusal.NotFound.Errorf("None of these hosts has the %s %.80q, so nothing was changed.%s", kind.name, name, suggest.Hint(name, kind.had))
			}
		}
	}
	return nil
}

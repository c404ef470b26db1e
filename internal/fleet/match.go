package fleet

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
)

// suggestFrom bounds the hosts read to suggest a name after a mistake.
const suggestFrom = 2000

// searchFrom is how many addresses and groups make one look at every host quicker than a query for each.
const searchFrom = 200

// matcher finds the hosts of a request's parts with few queries, however many parts there are.
type matcher struct {
	*Fleet
	// names is each part that is a host list, expanded.
	names map[string][]string
	byID  map[string]*store.HostBrief
	// byTag, if set, has every host under its address and its groups.
	byTag map[string][]*store.HostBrief
}

func (f *Fleet) newMatcher(ctx context.Context, parts []string) (*matcher, error) {
	m := &matcher{Fleet: f, names: map[string][]string{}}
	var ids []string
	for _, part := range parts {
		if part = strings.TrimPrefix(part, "!"); strings.HasPrefix(part, "@") || strings.Contains(part, "=") || m.names[part] != nil {
			continue
		}
		names, err := hostlist.Expand(part)
		if err != nil {
			return nil, err
		}
		if m.names[part], ids = names, append(ids, store.HostIDs(names)...); len(ids) > hostlist.MaxHosts {
			return nil, refusal.TooLarge.Errorf("The targets name more than %d hosts. Narrow them, or use a group.", hostlist.MaxHosts)
		}
	}
	named, err := f.store.HostBriefs().Find(ctx, ids...)
	m.byID = make(map[string]*store.HostBrief, len(named))
	for i := range named {
		m.byID[store.HostID(named[i].Hostname)] = &named[i]
	}
	if err != nil || len(ids)-len(named) < searchFrom {
		return m, err
	}
	all, err := f.store.HostBriefs().List(ctx, store.Query{})
	m.byTag = map[string][]*store.HostBrief{}
	for i := range all {
		tags := []string{store.HostsAtAddress(all[i].Address).Tag}
		for _, group := range all[i].Groups {
			tags = append(tags, store.HostsInGroup(group).Tag)
		}
		for _, tag := range tags {
			m.byTag[tag] = append(m.byTag[tag], &all[i])
		}
	}
	return m, err
}

func (m *matcher) match(ctx context.Context, part string) ([]*store.HostBrief, error) {
	if group, isGroup := strings.CutPrefix(part, "@"); isGroup {
		hosts, err := m.list(ctx, store.HostsInGroup(group))
		if err == nil && len(hosts) == 0 {
			err = refusal.Invalid.Errorf("No host is in the group %q.%s", group, m.hint(ctx, group))
		}
		return hosts, err
	}
	if name, value, isLabel := strings.Cut(part, "="); isLabel {
		hosts, err := m.query(ctx, store.HostsWithLabel(name, value))
		if err == nil && len(hosts) == 0 {
			err = refusal.Invalid.Errorf("No host has the label %q. List the hosts to see their labels.", part)
		}
		return hosts, err
	}
	var hosts []*store.HostBrief
	for _, name := range m.names[part] {
		if host := m.byID[store.HostID(name)]; host != nil {
			hosts = append(hosts, host)
			continue
		}
		others, err := m.list(ctx, store.HostsAtAddress(name))
		if err == nil && len(others) == 0 {
			others, err = m.list(ctx, store.HostsInGroup(name))
		}
		if err != nil {
			return nil, err
		}
		if len(others) == 0 {
			return nil, refusal.Invalid.Errorf("No host, address or group is named %q.%s", name, m.hint(ctx, name))
		}
		hosts = append(hosts, others...)
	}
	return hosts, nil
}

// list is query for an address or a group.
func (m *matcher) list(ctx context.Context, q store.Query) ([]*store.HostBrief, error) {
	if m.byTag != nil {
		return m.byTag[q.Tag], nil
	}
	return m.query(ctx, q)
}

func (m *matcher) query(ctx context.Context, q store.Query) ([]*store.HostBrief, error) {
	found, err := m.store.HostBriefs().List(ctx, q)
	hosts := make([]*store.HostBrief, len(found))
	for i := range found {
		hosts[i] = &found[i]
	}
	return hosts, err
}

func (f *Fleet) hint(ctx context.Context, mistake string) string {
	hosts, _ := f.store.HostBriefs().List(ctx, store.Query{Limit: suggestFrom}) // without them the refusal still stands
	var known []string
	for _, host := range hosts {
		known = append(append(known, host.Hostname), host.Groups...)
	}
	slices.Sort(known)
	if hint := suggest.Hint(mistake, slices.Compact(known)); hint != "" {
		return hint
	}
	return " Add the hosts first, or correct the name."
}

package fleet

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
)

// suggestFrom bounds the hosts read to suggest a name after a mistake.
const suggestFrom = 2000

// Resolve returns the hosts that the targets name, each once, in natural order.
//
// An item of targets is a comma-separated list. Each of its parts is a host
// name, an address, a range such as gpu[01-16], a group (bare, or as @gpu when a
// host has the same name), or a label as rack=a1. A leading ! excludes what
// the part names. Items of groups are group names, with or without !.
//
// A part that matches nothing is refused by name, and so is an empty result.
func (f *Fleet) Resolve(ctx context.Context, targets, groups []string) ([]store.Host, error) {
	var parts []string
	for _, target := range targets {
		parts = append(parts, splitParts(target)...)
	}
	for _, group := range groups {
		name, excluded := strings.CutPrefix(strings.TrimSpace(group), "!")
		if excluded {
			parts = append(parts, "!@"+name)
		} else {
			parts = append(parts, "@"+name)
		}
	}
	chosen, unwanted := map[string]store.Host{}, map[string]store.Host{}
	for _, part := range parts {
		into := chosen
		if rest, excluded := strings.CutPrefix(part, "!"); excluded {
			part, into = rest, unwanted
		}
		hosts, err := f.match(ctx, part)
		if err != nil {
			return nil, err
		}
		for _, host := range hosts {
			into[host.Hostname] = host
		}
	}
	for name := range unwanted {
		delete(chosen, name)
	}
	if len(chosen) == 0 {
		return nil, refusal.Invalid.Errorf("The target %q leaves no host. Name at least one host or group.", strings.Join(parts, ","))
	}
	return slices.SortedFunc(maps.Values(chosen), func(a, b store.Host) int { return hostlist.Compare(a.Hostname, b.Hostname) }), nil
}

// splitParts splits at the commas that are outside a range's brackets.
func splitParts(list string) []string {
	var parts []string
	depth, start := 0, 0
	for i, c := range list + "," {
		switch {
		case c == '[':
			depth++
		case c == ']':
			depth--
		case c == ',' && (depth <= 0 || i == len(list)):
			if part := strings.TrimSpace(list[start:i]); part != "" {
				parts = append(parts, part)
			}
			start = i + 1
		}
	}
	return parts
}

func (f *Fleet) match(ctx context.Context, part string) ([]store.Host, error) {
	if group, isGroup := strings.CutPrefix(part, "@"); isGroup {
		hosts, err := f.store.Hosts().List(ctx, store.HostsInGroup(group))
		if err == nil && len(hosts) == 0 {
			err = refusal.Invalid.Errorf("No host is in the group %q.%s", group, f.hint(ctx, group))
		}
		return hosts, err
	}
	if name, value, isLabel := strings.Cut(part, "="); isLabel {
		hosts, err := f.store.Hosts().List(ctx, store.HostsWithLabel(name, value))
		if err == nil && len(hosts) == 0 {
			err = refusal.Invalid.Errorf("No host has the label %q. List the hosts to see their labels.", part)
		}
		return hosts, err
	}
	names, err := hostlist.Expand(part)
	if err != nil {
		return nil, err
	}
	return f.matchNames(ctx, names)
}

func (f *Fleet) matchNames(ctx context.Context, names []string) ([]store.Host, error) {
	ids := make([]string, len(names))
	for i, name := range names {
		ids[i] = store.HostID(name)
	}
	hosts, err := f.store.Hosts().Find(ctx, ids...)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, host := range hosts {
		found[store.HostID(host.Hostname)] = true
	}
	for i, name := range names {
		if found[ids[i]] {
			continue
		}
		others, err := f.store.Hosts().List(ctx, store.HostsAtAddress(name))
		if err == nil && len(others) == 0 {
			others, err = f.store.Hosts().List(ctx, store.HostsInGroup(name))
		}
		if err != nil {
			return nil, err
		}
		if len(others) == 0 {
			return nil, refusal.Invalid.Errorf("No host, address or group is named %q.%s", name, f.hint(ctx, name))
		}
		hosts = append(hosts, others...)
	}
	return hosts, nil
}

func (f *Fleet) hint(ctx context.Context, mistake string) string {
	hosts, _ := f.store.Hosts().List(ctx, store.Query{Limit: suggestFrom}) // without them the refusal still stands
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

// Names returns the hosts' names.
func Names(hosts []store.Host) []string {
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.Hostname
	}
	return names
}

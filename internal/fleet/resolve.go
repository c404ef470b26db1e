package fleet

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// Resolve is ResolveBriefs for those who need the whole records.
func (f *Fleet) Resolve(ctx context.Context, targets, groups []string) ([]store.Host, error) {
	names, err := f.ResolveNames(ctx, targets, groups)
	if err != nil {
		return nil, err
	}
	hosts, err := f.store.Hosts().Find(ctx, store.HostIDs(names)...)
	if err == nil && len(hosts) < len(names) {
		return nil, refusal.Conflict.Errorf("One of the hosts has just been deleted. Try again.")
	}
	return hosts, err
}

// ResolveNames is ResolveBriefs for those who need only the names.
func (f *Fleet) ResolveNames(ctx context.Context, targets, groups []string) ([]string, error) {
	hosts, err := f.ResolveBriefs(ctx, targets, groups)
	return BriefNames(hosts), err
}

// ResolveBriefs returns the hosts that the targets name, each once, in natural order.
//
// An item of targets is a comma-separated list. Each of its parts is a host
// name, an address, a range such as gpu[01-16], a group (bare, or as @gpu when a
// host has the same name), or a label as rack=a1. A leading ! excludes what
// the part names. Items of groups are group names, with or without !.
//
// A part that matches nothing is refused by name, and so is an empty result.
func (f *Fleet) ResolveBriefs(ctx context.Context, targets, groups []string) ([]store.HostBrief, error) {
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
	m, err := f.newMatcher(ctx, parts)
	if err != nil {
		return nil, err
	}
	var chosen []*store.HostBrief
	wanted := map[string]bool{} // false once a part has excluded the host
	seen := map[string]bool{}
	for _, part := range parts {
		if seen[part] {
			continue
		}
		seen[part] = true
		part, excluded := strings.CutPrefix(part, "!")
		hosts, err := m.match(ctx, part)
		if err != nil {
			return nil, err
		}
		for _, host := range hosts {
			if _, met := wanted[host.Hostname]; excluded {
				wanted[host.Hostname] = false
			} else if !met {
				wanted[host.Hostname], chosen = true, append(chosen, host)
			}
		}
	}
	slices.SortFunc(chosen, func(a, b *store.HostBrief) int { return hostlist.Compare(a.Hostname, b.Hostname) })
	hosts := make([]store.HostBrief, 0, len(chosen))
	for _, host := range chosen {
		if wanted[host.Hostname] {
			hosts = append(hosts, *host)
		}
	}
	if len(hosts) == 0 {
		return nil, refusal.Invalid.Errorf("The target %q leaves no host. Name at least one host or group.", strings.Join(parts, ","))
	}
	return hosts, nil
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

// Names returns the hosts' names.
func Names(hosts []store.Host) []string {
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.Hostname
	}
	return names
}

// BriefNames returns the hosts' names.
func BriefNames(hosts []store.HostBrief) []string {
	names := make([]string, len(hosts))
	for i := range hosts {
		names[i] = hosts[i].Hostname
	}
	return names
}

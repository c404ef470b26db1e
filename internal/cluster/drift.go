package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// Drift lists where the store disagrees with Slurm. Each item is a host name, a
// space, and the disagreement with its fix. Hosts in a run are left out.
func (r Roster) Drift(v View) []string {
	var found []string
	for _, e := range r.Entries {
		if e.Standing == Excluded || e.Standing == Busy {
			continue
		}
		note := func(format string, args ...any) {
			found = append(found, e.Host.Hostname+" "+fmt.Sprintf(format, args...))
		}
		member := e.Host.Node.State == store.NodeJoined
		switch {
		case e.Standing == Unsettled && member:
			note("joined, but Slurm no longer has it in service: scale it up or down by name")
		case e.Standing == Unsettled:
			note("neither a node nor a spare, after a run that failed: scale it up or down by name")
		case e.Standing == InService && !member:
			note("in Slurm, but not joined by muster: adopt it")
		case member && e.Record != nil && e.Record.State.Has(slurm.NotResponding):
			note("joined, but its slurmd does not answer the controller")
		case e.Record != nil && v.Reservation(e) == slurm.GateName(e.Record.Name):
			note("still behind muster's reservation, with no run at work: retry its last run")
		}
	}
	return found
}

const (
	keyGone     = " joined, but the Salt master no longer accepts its key"
	keyReplaced = " joined, but the Salt master holds another key under its id"
)

// KeyDrift is Drift for the Salt master's keys.
func (r Roster) KeyDrift(keys map[string]salt.Held) []string {
	var found []string
	for _, e := range r.Entries {
		if e.Standing == Excluded || e.Standing == Busy || e.Host.Node.State != store.NodeJoined || e.Host.MinionID == "" {
			continue
		}
		stored, _ := salt.ParseKey(e.Host.Salt.Key) // no key equals nothing
		if held := keys[e.Host.MinionID]; held.State != salt.Accepted {
			found = append(found, e.Host.Hostname+keyGone)
		} else if !held.Key.Equal(stored) {
			found = append(found, e.Host.Hostname+keyReplaced)
		}
	}
	return found
}

// AboutKeys returns those of the items that came from KeyDrift.
func AboutKeys(items []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool {
		return !strings.HasSuffix(item, keyGone) && !strings.HasSuffix(item, keyReplaced)
	})
}

// FoldDrift writes items of Drift as lines, with like hosts folded.
func FoldDrift(items []string) []string {
	hosts := map[string][]string{}
	for _, item := range items {
		host, what, _ := strings.Cut(item, " ")
		hosts[what] = append(hosts[what], host)
	}
	var lines []string
	for _, what := range slices.Sorted(maps.Keys(hosts)) {
		lines = append(lines, hostlist.Fold(hosts[what])+": "+what)
	}
	return lines
}

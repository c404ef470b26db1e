package salt

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Finding is the outcome of one check. Detail is what was seen or, if the
// check failed, the cause and the fix.
type Finding struct {
	Name   string
	OK     bool
	Detail string
}

// VersionCheck names the finding on the master's version.
const VersionCheck = "master version"

// Check tries each kind of request that a scale-up makes, and changes nothing.
// It cannot try deleting a key, since even deleting none disturbs every minion.
func (m *Master) Check(ctx context.Context) []Finding {
	var findings []Finding
	report := func(name, detail string, err error) {
		if err != nil {
			detail = err.Error()
		}
		findings = append(findings, Finding{Name: name, OK: err == nil, Detail: detail})
	}

	held, err := m.AllKeys(ctx)
	count := map[State]int{}
	for _, h := range held {
		count[h.State]++
	}
	report("list keys", fmt.Sprintf("%d accepted, %d pending, %d rejected", count[Accepted], count[Pending], count[Rejected]), err)
	if err != nil {
		return findings // the rest would fail for the same reason
	}
	key, err := m.Key(ctx)
	report("master key", key.Fingerprint(), err)
	version, err := m.Version(ctx)
	report(VersionCheck, version, err)
	// No minion can have this id: Salt refuses one with a slash in it.
	report("accept keys", "allowed", m.via.acceptKeys(ctx, "muster/doctor"))

	target := "muster-doctor"
	for _, id := range slices.Sorted(maps.Keys(held)) {
		if held[id].State == Accepted && CheckID(id) == nil {
			target = id
			break
		}
	}
	_, err = m.Answers(ctx, target)
	report("send pings", "allowed", err)
	return findings
}

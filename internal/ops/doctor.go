package ops

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/store"
)

// checkupWithin bounds each checkup, so that one dead system cannot hide the rest.
const checkupWithin = 45 * time.Second

// Health is how a check came out.
type Health string

// The results of a check. Only Broken makes a diagnosis unhealthy.
const (
	Healthy Health = "ok"
	Warning Health = "warning"
	Broken  Health = "failed"
)

// Finding is the result of one check.
type Finding struct {
	// Check reads like "slack token" or "pool gpu".
	Check  string `json:"check"`
	Health Health `json:"health"`
	// Text says what was found and, unless all is well, the fix.
	Text string `json:"text"`
}

// FindingOf is a broken finding with err's text, or a healthy one if err is nil.
func FindingOf(check, healthy string, err error) Finding {
	if err != nil {
		return Finding{check, Broken, err.Error()}
	}
	return Finding{check, Healthy, healthy}
}

// Checkup checks one part of a site and changes nothing. It returns no
// findings for a part that is not configured, and returns soon after ctx ends.
type Checkup func(ctx context.Context) []Finding

// AddCheckup adds a checkup from outside this package. Call it before serving.
func (o *Ops) AddCheckup(checkup Checkup) { o.checkups = append(o.checkups, checkup) }

// ownCheckups lists this package's checkups, one line each.
func (o *Ops) ownCheckups() []Checkup {
	return []Checkup{
		o.checkupStore,
		o.checkupHosts,
		o.checkupClusters,
		o.checkupPools,
		o.checkupSalt,
	}
}

// Diagnosis is the findings of every checkup.
type Diagnosis struct {
	Healthy  bool      `json:"healthy"`
	Findings []Finding `json:"findings"`
}

// Doctor checks the store and every system that the config names.
func (o *Ops) Doctor(ctx context.Context, c Caller, _ None) (Diagnosis, error) {
	if err := o.authorise(ctx, c, store.Admin, act{verb: "doctor"}); err != nil {
		return Diagnosis{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkupWithin)
	defer cancel()
	checkups := slices.Concat(o.ownCheckups(), o.checkups)
	found := make([][]Finding, len(checkups))
	var all sync.WaitGroup
	for i, checkup := range checkups {
		all.Go(func() { found[i] = checkup(ctx) })
	}
	all.Wait()
	findings := slices.Concat(found...)
	return Diagnosis{Healthy: !slices.ContainsFunc(findings, func(f Finding) bool { return f.Health == Broken }), Findings: findings}, nil
}

func (o *Ops) checkupStore(ctx context.Context) []Finding {
	pause, err := o.store.Pause(ctx)
	findings := []Finding{FindingOf("store", "It answers.", err)}
	if pause.Paused {
		findings = append(findings, Finding{"pause", Warning, pause.By + " paused muster, so no change can start. Resume it when the reason has passed."})
	}
	return findings
}

func (o *Ops) checkupHosts(ctx context.Context) []Finding {
	hosts, err := o.store.Hosts().List(ctx, store.Query{})
	if err == nil && len(hosts) == 0 {
		return []Finding{{"hosts", Warning, "There are none. Add some with `muster host add`."}}
	}
	findings := []Finding{FindingOf("hosts", fmt.Sprintf("%d stored.", len(hosts)), err)}
	if without := slices.DeleteFunc(hosts, func(h store.Host) bool { return !lacksLogin(h) }); len(without) > 0 {
		findings = append(findings, Finding{"logins", Warning, "There is no login for " + hostlist.Fold(fleet.Names(without)) + ". Give one with `muster host edit --credential`."})
	}
	return findings
}

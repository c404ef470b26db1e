package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const (
	reporterFacts = "facts"
	// keepDeliveries is well beyond the week in which GitLab can resend one.
	keepDeliveries = 30 * 24 * time.Hour
)

// ReportFactChanges tells, in one message, what each finished refresh of facts
// found changed. If nothing has, it says nothing.
func (o *Ops) ReportFactChanges(ctx context.Context) error {
	runs, err := o.store.Runs().List(ctx, store.RunsUnreportedTo(reporterFacts))
	for _, run := range runs {
		if err == nil && run.Status.Final() {
			err = o.reportFactChanges(ctx, run.ID)
		}
	}
	return err
}

func (o *Ops) reportFactChanges(ctx context.Context, run int64) error {
	hosts, err := o.store.Hosts().List(ctx, store.Query{})
	if err != nil {
		return err
	}
	last, err := o.store.Sightings().Get(ctx, store.SightingID)
	if err != nil && !refusal.Is(err, refusal.NotFound) {
		return err
	}
	next, news := factChanges(last, hosts)
	if news != "" {
		if err := o.announce(ctx, store.Notice{Key: fmt.Sprint("facts/", run), Text: news}); err != nil {
			return err
		}
	}
	if err := o.store.Sightings().Put(ctx, next); err != nil {
		return err
	}
	return o.store.MarkReported(ctx, run, reporterFacts)
}

func factChanges(last store.Sighting, hosts []store.Host) (next store.Sighting, news string) {
	before := map[string]store.HostSighting{}
	for _, seen := range last.Hosts {
		before[seen.Name] = seen
	}
	changes := map[string][]string{}
	for _, host := range hosts {
		f := host.Facts
		if f.Gathered.IsZero() {
			continue
		}
		// Memory is rounded, since it shifts a little from one kernel to the next.
		now := store.HostSighting{Name: host.Hostname, Down: f.Status == store.FactsFailed, Hardware: fmt.Sprintf("%d CPUs, %d GiB, %d GPUs", f.CPUs, (f.MemoryBytes+1<<29)>>30, len(f.GPUs))}
		next.Hosts = append(next.Hosts, now)
		note := func(what string) { changes[what] = append(changes[what], host.Hostname) }
		was, known := before[host.Hostname]
		switch {
		case now.Down && !was.Down && f.LoginRefused:
			note("Login refused, and not tried again until someone refreshes its facts")
		case now.Down && !was.Down:
			note("Cannot be reached")
		case was.Down && !now.Down:
			note("Reachable again")
		}
		if known && was.Hardware != now.Hardware {
			note("Changed from " + was.Hardware + " to " + now.Hardware)
		}
	}
	var lines []string
	for _, what := range slices.Sorted(maps.Keys(changes)) {
		lines = append(lines, what+": "+hostlist.Fold(changes[what]))
	}
	return next, strings.Join(lines, "\n")
}

// CleanUp removes old deliveries, notices and submissions.
func (o *Ops) CleanUp(ctx context.Context, now time.Time) error {
	old := store.MadeBefore(now.Add(-keepDeliveries))
	return errors.Join(o.store.Deliveries().DeleteAll(ctx, old), o.store.Notices().DeleteAll(ctx, old), o.store.Submissions().DeleteAll(ctx, old))
}

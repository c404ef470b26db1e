package ops

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/muster-ops/muster/store"
)

// Figures is the store's state in numbers, for monitoring. Every replica gives the same.
type Figures struct {
	Runs map[store.Status]int
	// Active sums the counts of the runs that are not over.
	Active store.Counts
	// Approvals is how many runs wait for one.
	Approvals int
	// OldestQueued is when the run that has been queued longest was asked for, or zero.
	OldestQueued time.Time
	Hosts        int
	// SlackBacklog is the finished runs and the notices that Slack has yet to hear of.
	SlackBacklog int
	Paused       bool
}

// Measure returns the figures.
func (o *Ops) Measure(ctx context.Context, c Caller, _ None) (Figures, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "metrics"}); err != nil {
		return Figures{}, err
	}
	active, err := o.store.Runs().List(ctx, store.ActiveRuns())
	if err != nil {
		return Figures{}, err
	}
	var figures Figures
	if figures.Runs, err = o.store.CountFinished(ctx); err != nil {
		return Figures{}, err
	}
	maps.Copy(figures.Runs, map[store.Status]int{store.Queued: 0, store.Waiting: 0, store.Running: 0})
	for _, run := range active {
		figures.Runs[run.Status]++
		figures.Active.Steps += run.Counts.Steps
		figures.Active.StepsDone += run.Counts.StepsDone
		figures.Active.Unknown += run.Counts.Unknown
		if run.PendingApproval() != nil {
			figures.Approvals++
		}
		if run.Status == store.Queued && figures.OldestQueued.IsZero() {
			figures.OldestQueued = run.Created
		}
	}
	if figures.Hosts, err = o.store.Hosts().Count(ctx, store.Query{}); err != nil {
		return Figures{}, err
	}
	if figures.SlackBacklog, err = o.slackBacklog(ctx, active); err != nil {
		return Figures{}, err
	}
	pause, err := o.store.Pause(ctx)
	figures.Paused = pause.Paused
	return figures, err
}

func (o *Ops) slackBacklog(ctx context.Context, active []store.Run) (int, error) {
	if !o.config.Slack.Enabled() {
		return 0, nil
	}
	runs, err := o.store.Runs().Count(ctx, store.RunsUnreportedTo(ReporterSlack))
	if err != nil {
		return 0, err
	}
	followed := slices.DeleteFunc(active, func(r store.Run) bool { return !slices.Contains(r.Unreported, ReporterSlack) })
	notices, err := o.store.Notices().Count(ctx, store.UnsentNotices())
	return max(0, runs-len(followed)) + notices, err
}

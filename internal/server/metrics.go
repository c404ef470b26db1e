package server

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

// timings measures what this replica finishes. Stage names are not a label:
// tasks invent them freely, and each would be a series for ever.
type timings struct {
	steps, runs *prometheus.HistogramVec
	queue       prometheus.Histogram
}

func (p *parts) addMetrics() error {
	seconds := []float64{0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600}
	histogram := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: seconds}
	}
	t := timings{
		steps: prometheus.NewHistogramVec(histogram("muster_stage_duration_seconds", "Time that one stage took on one host."), []string{"task", "state"}),
		runs:  prometheus.NewHistogramVec(histogram("muster_run_duration_seconds", "Time from a run's start to its end."), []string{"task", "status"}),
		queue: prometheus.NewHistogram(histogram("muster_queue_wait_seconds", "Time from a run's request to its start.")),
	}
	p.observer, p.collectors = t, append(p.collectors, t.steps, t.runs, t.queue)
	return nil
}

func (t timings) StepFinished(task string, step progress.Step) {
	if !step.Started.IsZero() && !step.Finished.IsZero() {
		t.steps.WithLabelValues(task, string(step.State)).Observe(step.Finished.Sub(step.Started).Seconds())
	}
}

func (t timings) RunFinished(run store.Run) {
	if !run.Started.IsZero() {
		t.queue.Observe(run.Started.Sub(run.Created).Seconds())
		t.runs.WithLabelValues(run.Task, string(run.Status)).Observe(run.Finished.Sub(run.Started).Seconds())
	}
}

package handlers

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/adaptor"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
)

// measureWithin leaves room in Prometheus's default scrape timeout of 10 s.
const measureWithin = 5 * time.Second

func metricsRoute(r *Router) {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	process.MustRegister(r.Collectors...)
	gauge(process, "muster_build_info", "Always 1; the label is the version.", prometheus.Labels{"version": r.Version}, 1)
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(r.Log.Handler(), slog.LevelWarn)}

	route := api.Route{Method: http.MethodGet, Path: "/metrics", Access: api.Viewer, Summary: "Give figures in Prometheus's format"}
	r.Guard(route, func(c fiber.Ctx, caller ops.Caller) error {
		ctx, cancel := context.WithTimeout(c.Context(), measureWithin)
		defer cancel()
		figures, err := r.Ops.Measure(ctx, caller, ops.None{})
		if refusal.Is(err, refusal.Forbidden) {
			return err
		}
		stored := prometheus.NewRegistry()
		gauge(stored, "muster_store_up", "Whether the store answered. If not, the figures read from it are absent.", nil, oneIf(err == nil))
		if err == nil {
			addFigures(stored, figures)
		} else {
			r.Log.Warn("cannot read the figures for /metrics", "error", err)
		}
		return adaptor.HTTPHandler(promhttp.HandlerFor(prometheus.Gatherers{process, stored}, options))(c)
	})
}

func addFigures(to *prometheus.Registry, f ops.Figures) {
	for status, n := range f.Runs {
		gauge(to, "muster_runs", "Stored runs, by status.", prometheus.Labels{"status": string(status)}, float64(n))
	}
	waited := 0.0
	if !f.OldestQueued.IsZero() {
		waited = time.Since(f.OldestQueued).Seconds()
	}
	gauge(to, "muster_queue_oldest_seconds", "Age of the oldest queued run, or 0.", nil, waited)
	gauge(to, "muster_steps_remaining", "Steps (stages times hosts) that active runs have yet to finish.", nil, float64(f.Active.Steps-f.Active.StepsDone))
	gauge(to, "muster_steps_unknown", "Steps whose outcome is unknown until a person resolves them.", nil, float64(f.Active.Unknown))
	gauge(to, "muster_approvals_pending", "Runs that wait for an approval.", nil, float64(f.Approvals))
	gauge(to, "muster_slack_backlog", "Finished runs and notices that Slack has yet to hear of.", nil, float64(f.SlackBacklog))
	gauge(to, "muster_hosts", "Stored hosts.", nil, float64(f.Hosts))
	gauge(to, "muster_paused", "Whether muster is paused.", nil, oneIf(f.Paused))
}

func gauge(to *prometheus.Registry, name, help string, labels prometheus.Labels, value float64) {
	to.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return value }))
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

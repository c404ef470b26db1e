package handlers

import (
	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/store"
)

// runRoutes are those that start, follow and steer runs.
func runRoutes(r *Router) {
	Bind(r, api.StartRun, r.Ops.StartRun)
	Bind(r, api.DryRun, r.Ops.DryRun)
	Bind(r, api.Exec, r.Ops.Exec)
	Bind(r, api.ListRuns, r.Ops.ListRuns)
	Bind(r, api.GetRun, r.Ops.GetRun)
	Bind(r, api.GetBoard, r.Ops.GetBoard)
	BindStream(r, api.Events, r.Ops.Events, func(e store.Event) int64 { return e.Seq })
	Bind(r, api.Cancel, r.Ops.Cancel)
	Bind(r, api.Retry, r.Ops.Retry)
	Bind(r, api.Resolve, r.Ops.Resolve)
	Bind(r, api.Approve, r.Ops.Approve)
	Bind(r, api.Reject, r.Ops.Reject)
	Bind(r, api.DeleteRun, r.Ops.DeleteRun)

	Bind(r, api.Status, r.Ops.Status)
	Bind(r, api.Pause, r.Ops.Pause)
	Bind(r, api.Resume, r.Ops.Resume)
	Bind(r, api.Audit, r.Ops.Audit)
	Bind(r, api.Doctor, r.Ops.Doctor)
}

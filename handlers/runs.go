package handlers

import (
	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/store"
)

// runRoutes are those that start, follow and steer runs.
func runRoutes(r *Router) {
	r.Bind(api.StartRun, r.Ops.StartRun)
	r.Bind(api.DryRun, r.Ops.DryRun)
	r.Bind(api.Exec, r.Ops.Exec)
	r.Bind(api.ListRuns, r.Ops.ListRuns)
	r.Bind(api.GetRun, r.Ops.GetRun)
	r.Bind(api.GetBoard, r.Ops.GetBoard)
	r.Bind(api.GetRunBrief, r.Ops.GetRunBrief)
	r.BindStream(api.Events, r.Ops.Events, func(e store.Event) int64 { return e.Seq })
	r.Bind(api.Cancel, r.Ops.Cancel)
	r.Bind(api.Retry, r.Ops.Retry)
	r.Bind(api.Resolve, r.Ops.Resolve)
	r.Bind(api.Approve, r.Ops.Approve)
	r.Bind(api.Reject, r.Ops.Reject)
	r.Bind(api.DeleteRun, r.Ops.DeleteRun)

	r.Bind(api.Status, r.Ops.Status)
	r.Bind(api.Pause, r.Ops.Pause)
	r.Bind(api.Resume, r.Ops.Resume)
	r.Bind(api.Audit, r.Ops.Audit)
	r.Bind(api.Doctor, r.Ops.Doctor)
}

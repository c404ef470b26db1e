package handlers

import "github.com/muster-ops/muster/internal/api"

// slurmRoutes are those that read a cluster and submit to it.
func slurmRoutes(r *Router) {
	Bind(r, api.ClusterInfo, r.Ops.ClusterInfo)
	Bind(r, api.ClusterHealth, r.Ops.ClusterHealth)
	Bind(r, api.ListNodes, r.Ops.Nodes)
	Bind(r, api.GetNode, r.Ops.Node)
	Bind(r, api.ListJobs, r.Ops.Queue)
	Bind(r, api.SubmitJob, r.Ops.Submit)
	Bind(r, api.SlurmToken, r.Ops.SlurmToken)
}

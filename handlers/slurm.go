package handlers

import "github.com/muster-ops/muster/internal/api"

// slurmRoutes are those that read a cluster and submit to it.
func slurmRoutes(r *Router) {
	r.Bind(api.ClusterInfo, r.Ops.ClusterInfo)
	r.Bind(api.ClusterHealth, r.Ops.ClusterHealth)
	r.Bind(api.ListNodes, r.Ops.Nodes)
	r.Bind(api.GetNode, r.Ops.Node)
	r.Bind(api.ListJobs, r.Ops.Queue)
	r.Bind(api.SubmitJob, r.Ops.Submit)
	r.Bind(api.SlurmToken, r.Ops.SlurmToken)
}

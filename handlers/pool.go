package handlers

import "github.com/muster-ops/muster/internal/api"

// poolRoutes are those for listing and growing pools.
func poolRoutes(r *Router) {
	Bind(r, api.ListPools, r.Ops.Pools)
	Bind(r, api.ScaleUp, r.Ops.ScaleUp)
	Bind(r, api.ScaleUpNew, r.Ops.ScaleUpNew)
}

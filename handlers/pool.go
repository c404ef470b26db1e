package handlers

import "github.com/muster-ops/muster/internal/api"

// poolRoutes are those for listing and growing pools.
func poolRoutes(r *Router) {
	r.Bind(api.ListPools, r.Ops.Pools)
	r.Bind(api.ScaleUp, r.Ops.ScaleUp)
	r.Bind(api.ScaleUpNew, r.Ops.ScaleUpNew)
}

package handlers

import "github.com/muster-ops/muster/internal/api"

func saltRoutes(r *Router) {
	r.Bind(api.HostRebuilt, r.Ops.HostRebuilt)
}

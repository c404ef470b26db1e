package handlers

import "github.com/muster-ops/muster/internal/api"

func saltRoutes(r *Router) {
	Bind(r, api.HostRebuilt, r.Ops.HostRebuilt)
}

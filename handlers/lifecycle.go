package handlers

import "github.com/muster-ops/muster/internal/api"

// lifecycleRoutes are those for a pool's joined nodes, and for Kubernetes.
func lifecycleRoutes(r *Router) {
	Bind(r, api.ScaleDown, r.Ops.ScaleDown)
	Bind(r, api.Maintain, r.Ops.Maintain)
	Bind(r, api.Adopt, r.Ops.Adopt)
	Bind(r, api.GetPool, r.Ops.GetPool)
	Bind(r, api.PausePool, r.Ops.PausePool)
	Bind(r, api.ResumePool, r.Ops.ResumePool)

	Bind(r, api.Slinky, r.Ops.Slinky)
	Bind(r, api.GenerateInventory, r.Ops.GenerateInventory)
	Bind(r, api.RefreshInventory, r.Ops.RefreshInventory)
}

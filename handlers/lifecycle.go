package handlers

import "github.com/muster-ops/muster/internal/api"

// lifecycleRoutes are those for a pool's joined nodes, and for Kubernetes.
func lifecycleRoutes(r *Router) {
	r.Bind(api.ScaleDown, r.Ops.ScaleDown)
	r.Bind(api.Maintain, r.Ops.Maintain)
	r.Bind(api.Adopt, r.Ops.Adopt)
	r.Bind(api.GetPool, r.Ops.GetPool)
	r.Bind(api.PausePool, r.Ops.PausePool)
	r.Bind(api.ResumePool, r.Ops.ResumePool)

	r.Bind(api.Slinky, r.Ops.Slinky)
	r.Bind(api.GenerateInventory, r.Ops.GenerateInventory)
	r.Bind(api.RefreshInventory, r.Ops.RefreshInventory)
}

package handlers

import "github.com/muster-ops/muster/internal/api"

// inventoryRoutes bring hosts in from elsewhere, and out again.
func inventoryRoutes(r *Router) {
	r.Bind(api.ImportInventory, r.Ops.ImportInventory)
	r.Bind(api.ListInventories, r.Ops.ListInventories)
	r.Bind(api.DeleteInventory, r.Ops.DeleteInventory)
	r.Bind(api.ExportInventory, r.Ops.ExportInventory)
	r.Bind(api.ImportGslave, r.Ops.ImportGslave)
}

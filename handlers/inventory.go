package handlers

import "github.com/muster-ops/muster/internal/api"

// inventoryRoutes bring hosts in from elsewhere, and out again.
func inventoryRoutes(r *Router) {
	Bind(r, api.ImportInventory, r.Ops.ImportInventory)
	Bind(r, api.ListInventories, r.Ops.ListInventories)
	Bind(r, api.DeleteInventory, r.Ops.DeleteInventory)
	Bind(r, api.ExportInventory, r.Ops.ExportInventory)
	Bind(r, api.ImportGslave, r.Ops.ImportGslave)
}

package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// The endpoints that bring hosts in from elsewhere, and out again.
var (
	ImportInventory = Endpoint[ops.InventoryRequest, ops.InventoryChanges]{
		Method: http.MethodPost, Path: "/api/v1/inventories", Access: Admin, MaxBody: LargeBody,
		Summary: "Import an Ansible inventory or a list of hosts, or a new version of one",
	}
	ListInventories = Endpoint[store.Paging, store.Page[store.Inventory]]{
		Method: http.MethodGet, Path: "/api/v1/inventories", Access: Viewer,
		Summary: "List inventories",
	}
	DeleteInventory = Endpoint[ops.InventoryDeletion, ops.HostsChanged]{
		Method: http.MethodDelete, Path: "/api/v1/inventories/:name", Access: Admin,
		Summary: "Delete an inventory and its hosts",
	}
	ExportInventory = Endpoint[ops.ExportRequest, ops.InventoryText]{
		Method: http.MethodGet, Path: "/api/v1/export/inventory", Access: Viewer,
		Summary: "Write hosts as an Ansible inventory",
	}
	ImportGslave = Endpoint[ops.GslaveImportRequest, ops.GslaveImport]{
		Method: http.MethodPost, Path: "/api/v1/import/gslave", Access: Admin,
		Summary: "Copy hosts, tasks and history from gslave's database",
	}
)

package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// The endpoints for a pool's nodes once they have joined.
var (
	ScaleDown = Endpoint[ops.ScaleRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/pools/:name/scale-down", Access: Operator, Status: http.StatusAccepted,
		Summary: "Start a run that drains nodes and makes their hosts spares",
	}
	Maintain = Endpoint[ops.MaintainRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/pools/:name/maintain", Access: Operator, Status: http.StatusAccepted,
		Summary: "Start a rolling maintenance of a pool's nodes",
	}
	Adopt = Endpoint[ops.AdoptRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/pools/:name/adopt", Access: Admin, Status: http.StatusAccepted,
		Summary: "Start a run that records running nodes as a pool's",
	}
	GetPool = Endpoint[ops.PoolName, ops.PoolHistory]{
		Method: http.MethodGet, Path: "/api/v1/pools/:name", Access: Viewer,
		Summary: "Get whether a pool is paused, its drift, and its load over time",
	}
	PausePool = Endpoint[ops.PoolName, store.PoolState]{
		Method: http.MethodPost, Path: "/api/v1/pools/:name/pause", Access: Operator,
		Summary: "Stop muster from scaling a pool by itself",
	}
	ResumePool = Endpoint[ops.PoolName, store.PoolState]{
		Method: http.MethodPost, Path: "/api/v1/pools/:name/resume", Access: Operator,
		Summary: "Let muster scale a pool by itself again",
	}
)

// The endpoints for Kubernetes.
var (
	Slinky = Endpoint[ops.None, ops.SlinkyList]{
		Method: http.MethodGet, Path: "/api/v1/slinky", Access: Viewer,
		Summary: "List the Slinky operator's resources and their broken references",
	}
	GenerateInventory = Endpoint[ops.GenerateRequest, ops.InventoryChanges]{
		Method: http.MethodPost, Path: "/api/v1/generate/inventory", Access: Admin,
		Summary: "Make an inventory from a Kubernetes cluster's nodes",
	}
	RefreshInventory = Endpoint[ops.InventoryName, ops.InventoryChanges]{
		Method: http.MethodPost, Path: "/api/v1/inventories/:name/refresh", Access: Admin,
		Summary: "Make a generated inventory again",
	}
)

package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// The endpoints for pools.
var (
	ListPools = Endpoint[ops.None, ops.PoolList]{
		Method: http.MethodGet, Path: "/api/v1/pools", Access: Viewer,
		Summary: "List the pools with their nodes and spares",
	}
	ScaleUp = Endpoint[ops.ScaleRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/pools/:name/scale-up", Access: Operator, Status: http.StatusAccepted,
		Summary: "Start a run that joins spare hosts to a pool",
	}
	ScaleUpNew = Endpoint[ops.NewNodesRequest, ops.NewNodesRun]{
		Method: http.MethodPost, Path: "/api/slurm/scaling/scale-up-async", Access: Admin, Status: http.StatusAccepted,
		Summary: "Register hosts and join them to a pool, in ai-infra-matrix's form",
	}
)

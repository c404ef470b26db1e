package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/ops"
)

// HostRebuilt is the endpoint for a host that was reinstalled.
var HostRebuilt = Endpoint[ops.TrustRequest, ops.Rebuilt]{
	Method: http.MethodPost, Path: "/api/v1/hosts/:name/rebuilt", Access: Admin,
	Summary: "Replace a reinstalled host's SSH host key and Salt key",
}

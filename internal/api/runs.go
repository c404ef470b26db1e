package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// The endpoints for runs.
var (
	StartRun = Endpoint[ops.RunRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/runs", Access: Operator, Status: http.StatusAccepted, MaxBody: LargeBody,
		Summary: "Start a stored task or, for an admin, the task in template",
	}
	DryRun = Endpoint[ops.RunRequest, ops.Preview]{
		Method: http.MethodPost, Path: "/api/v1/dry-run", Access: Operator, MaxBody: LargeBody,
		Summary: "Show the hosts and commands of a run without starting it",
	}
	Exec = Endpoint[ops.ExecRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/exec", Access: Admin, Status: http.StatusAccepted,
		Summary: "Run one command on some hosts",
	}
	ListRuns = Endpoint[ops.RunsRequest, store.Page[store.Run]]{
		Method: http.MethodGet, Path: "/api/v1/runs", Access: Viewer,
		Summary: "List runs, newest first",
	}
	GetRun = Endpoint[ops.RunID, ops.RunDetail]{
		Method: http.MethodGet, Path: "/api/v1/runs/:id", Access: Viewer,
		Summary: "Get a run and its plan",
	}
	GetBoard = Endpoint[ops.RunID, ops.RunBoard]{
		Method: http.MethodGet, Path: "/api/v1/runs/:id/board", Access: Viewer,
		Summary: "Get a run with the state of every step",
	}
	GetRunBrief = Endpoint[ops.RunID, ops.RunBrief]{
		Method: http.MethodGet, Path: "/api/v1/brief/runs/:id", Access: Viewer,
		Summary: "Get a run with how each stage stands and what went wrong",
	}
	Events = Stream[ops.EventsRequest, store.Event]{
		Method: http.MethodGet, Path: "/api/v1/runs/:id/events", Access: Viewer,
		Summary: "Follow a run's log until the run ends",
	}
	Cancel = Endpoint[ops.CancelRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/runs/:id/cancel", Access: Operator,
		Summary: "Ask a run to stop",
	}
	Retry = Endpoint[ops.RunID, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/runs/:id/retry", Access: Operator, Status: http.StatusAccepted,
		Summary: "Start a run for the hosts that did not finish",
	}
	Resolve = Endpoint[ops.ResolveRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/runs/:id/resolve", Access: Operator,
		Summary: "Settle a step whose outcome is unknown",
	}
	Approve = Endpoint[ops.ApprovalRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/runs/:id/approve", Access: Operator,
		Summary: "Approve somebody else's run",
	}
	Reject = Endpoint[ops.ApprovalRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/runs/:id/reject", Access: Operator,
		Summary: "Cancel a run that waits for an approval",
	}
	DeleteRun = Endpoint[ops.RunID, ops.None]{
		Method: http.MethodDelete, Path: "/api/v1/runs/:id", Access: Admin,
		Summary: "Delete a finished run and its output",
	}
)

// The endpoints for muster as a whole.
var (
	Status = Endpoint[ops.None, ops.Overview]{
		Method: http.MethodGet, Path: "/api/v1/status", Access: Viewer,
		Summary: "Get the active runs and the pause switch",
	}
	Pause = Endpoint[ops.PauseRequest, store.Pause]{
		Method: http.MethodPost, Path: "/api/v1/pause", Access: Operator,
		Summary: "Stop every run from starting another stage",
	}
	Resume = Endpoint[ops.None, store.Pause]{
		Method: http.MethodPost, Path: "/api/v1/resume", Access: Operator,
		Summary: "End a pause",
	}
	Audit = Endpoint[ops.AuditRequest, store.Page[store.AuditEntry]]{
		Method: http.MethodGet, Path: "/api/v1/audit", Access: Viewer,
		Summary: "List who did or was refused what, newest first",
	}
	Doctor = Endpoint[ops.None, ops.Diagnosis]{
		Method: http.MethodGet, Path: "/api/v1/doctor", Access: Admin,
		Summary: "Check the store and every system that the config names",
	}
)

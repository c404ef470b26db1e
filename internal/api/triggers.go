package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// The endpoints for schedules and for deliveries of git events.
var (
	ListSchedules = Endpoint[store.Paging, store.Page[ops.ScheduleView]]{
		Method: http.MethodGet, Path: "/api/v1/schedules", Access: Viewer,
		Summary: "List schedules with their last result and next times",
	}
	PutSchedule = Endpoint[ops.ScheduleRequest, ops.ScheduleView]{
		Method: http.MethodPut, Path: "/api/v1/schedules/:name", Access: Admin,
		Summary: "Add or replace a schedule",
	}
	DeleteSchedule = Endpoint[ops.Named, ops.None]{
		Method: http.MethodDelete, Path: "/api/v1/schedules/:name", Access: Admin,
		Summary: "Delete a schedule",
	}
	PauseSchedule = Endpoint[ops.Named, ops.ScheduleView]{
		Method: http.MethodPost, Path: "/api/v1/schedules/:name/pause", Access: Admin,
		Summary: "Stop a schedule from starting runs",
	}
	ResumeSchedule = Endpoint[ops.Named, ops.ScheduleView]{
		Method: http.MethodPost, Path: "/api/v1/schedules/:name/resume", Access: Admin,
		Summary: "Let a schedule start runs again",
	}
	RunSchedule = Endpoint[ops.RunScheduleRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/schedules/:name/run", Access: Operator, Status: http.StatusAccepted,
		Summary: "Start a schedule's task now",
	}

	ListDeliveries = Endpoint[store.Paging, store.Page[store.Delivery]]{
		Method: http.MethodGet, Path: "/api/v1/deliveries", Access: Viewer,
		Summary: "List git events and what became of each, newest first",
	}
	GetDelivery = Endpoint[ops.DeliveryID, store.Delivery]{
		Method: http.MethodGet, Path: "/api/v1/deliveries/:id", Access: Viewer,
		Summary: "Get a git event and what became of it",
	}
	ReplayDelivery = Endpoint[ops.DeliveryID, store.Delivery]{
		Method: http.MethodPost, Path: "/api/v1/deliveries/:id/replay", Access: Admin, Status: http.StatusAccepted,
		Summary: "Put a git event to the rules again",
	}
)

package handlers

import (
	"context"
	"net/http"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/ops"
)

// triggerRoutes are those for git webhooks and schedules.
func triggerRoutes(r *Router) {
	webhook := func(provider string, receive func(context.Context, githook.Header, []byte) (ops.Receipt, error)) {
		route := api.Route{Method: http.MethodPost, Path: "/hooks/" + provider, Access: api.Signed, MaxBody: api.LargeBody, Summary: "Take a webhook from " + provider}
		r.Open(route, func(c fiber.Ctx) error {
			receipt, err := receive(c.Context(), func(name string) string { return c.Get(name) }, c.BodyRaw())
			if err != nil {
				return err
			}
			return sendJSON(c, receipt)
		})
	}
	webhook(githook.GitLab, r.Ops.ReceiveGitLab)
	webhook(githook.GitHub, r.Ops.ReceiveGitHub)
	r.Bind(api.ListDeliveries, r.Ops.ListDeliveries)
	r.Bind(api.GetDelivery, r.Ops.GetDelivery)
	r.Bind(api.ReplayDelivery, r.Ops.ReplayDelivery)

	r.Bind(api.ListSchedules, r.Ops.ListSchedules)
	r.Bind(api.PutSchedule, r.Ops.PutSchedule)
	r.Bind(api.DeleteSchedule, r.Ops.DeleteSchedule)
	r.Bind(api.PauseSchedule, r.Ops.PauseSchedule)
	r.Bind(api.ResumeSchedule, r.Ops.ResumeSchedule)
	r.Bind(api.RunSchedule, r.Ops.RunSchedule)
}

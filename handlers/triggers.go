package handlers

import (
	"context"
	"net/http"

	"github.com/gofiber/fiber/v2"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/ops"
)

// triggerRoutes are those for git webhooks and schedules.
func triggerRoutes(r *Router) {
	webhook := func(provider string, receive func(context.Context, githook.Header, []byte) (ops.Receipt, error)) {
		route := api.Route{Method: http.MethodPost, Path: "/hooks/" + provider, Access: api.Signed, MaxBody: api.LargeBody, Summary: "Take a webhook from " + provider}
		r.Open(route, func(c *fiber.Ctx) error {
			receipt, err := receive(c.UserContext(), func(name string) string { return c.Get(name) }, c.BodyRaw())
			if err != nil {
				return err
			}
			return c.JSON(receipt)
		})
	}
	webhook(githook.GitLab, r.Ops.ReceiveGitLab)
	webhook(githook.GitHub, r.Ops.ReceiveGitHub)
	Bind(r, api.ListDeliveries, r.Ops.ListDeliveries)
	Bind(r, api.GetDelivery, r.Ops.GetDelivery)
	Bind(r, api.ReplayDelivery, r.Ops.ReplayDelivery)

	Bind(r, api.ListSchedules, r.Ops.ListSchedules)
	Bind(r, api.PutSchedule, r.Ops.PutSchedule)
	Bind(r, api.DeleteSchedule, r.Ops.DeleteSchedule)
	Bind(r, api.PauseSchedule, r.Ops.PauseSchedule)
	Bind(r, api.ResumeSchedule, r.Ops.ResumeSchedule)
	Bind(r, api.RunSchedule, r.Ops.RunSchedule)
}

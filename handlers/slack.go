package handlers

import (
	"net/http"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/bot"
	"github.com/muster-ops/muster/internal/api"
)

// Slack returns the routes to which Slack posts. The bot checks their signature.
func Slack(b *bot.Bot) Mount {
	receive := func(c fiber.Ctx) error {
		answer, err := b.Receive(c.GetReqHeaders(), c.BodyRaw())
		if len(answer) == 0 {
			return err
		}
		c.Set(fiber.HeaderContentType, fiber.MIMEApplicationJSON)
		return c.Send(answer)
	}
	return func(r *Router) {
		r.Open(api.Route{Method: http.MethodPost, Path: bot.CommandsPath, Access: api.Signed, Summary: "Take a slash command from Slack"}, receive)
		r.Open(api.Route{Method: http.MethodPost, Path: bot.InteractionsPath, Access: api.Signed, Summary: "Take a click or a form from Slack"}, receive)
	}
}

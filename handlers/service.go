package handlers

import (
	"net/http"
	"sync"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
)

const (
	healthPath  = "/healthz"
	readyPath   = "/readyz"
	openAPIPath = "/api/v1/openapi.json"
)

// serviceRoutes are those about the server itself.
func serviceRoutes(r *Router) {
	alive := func(c fiber.Ctx) error { return c.SendString("ok\n") }
	ready := func(c fiber.Ctx) error {
		if err := r.Ops.Ready(c.Context()); err != nil {
			// The cause names the database, and anyone may ask.
			r.Log.Warn("not ready", "error", err)
			return refusal.Unavailable.Errorf("The store does not answer. The server's log has the cause.")
		}
		return alive(c)
	}
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		r.Open(api.Route{Method: method, Path: healthPath, Access: api.Public, Summary: "Say that the process is alive"}, alive)
		r.Open(api.Route{Method: method, Path: readyPath, Access: api.Public, Summary: "Say whether the store answers"}, ready)
	}

	// Built on first use, when every route has been added.
	document := sync.OnceValues(func() ([]byte, error) { return api.OpenAPI(r.Version, r.operations) })
	r.Guard(api.Route{Method: http.MethodGet, Path: openAPIPath, Access: api.Viewer, Summary: "Describe every route, in OpenAPI 3.1"},
		func(c fiber.Ctx, _ ops.Caller) error {
			text, err := document()
			if err != nil {
				return err
			}
			c.Set(fiber.HeaderContentType, fiber.MIMEApplicationJSON)
			return c.Send(text)
		})
}

package handlers

import (
	"github.com/gofiber/fiber/v2"

	"github.com/muster-ops/muster/internal/ops"
)

// AuthenticateHeader finds who sent the Authorization header, for a route that also takes other proof.
func (r *Router) AuthenticateHeader(c *fiber.Ctx) (ops.Caller, error) { return r.authenticateHeader(c) }

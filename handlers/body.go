package handlers

import (
	"io"

	"github.com/dustin/go-humanize"
	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/refusal"
)

// maxDiscard is how much of a refused body is read and thrown away, so that
// its sender gets the refusal instead of a reset connection.
const maxDiscard = 2 * api.LargeBody

// readBody takes the body off the wire, after which BodyRaw returns it.
func readBody(c fiber.Ctx, limit int) error {
	// Fiber's Body would unpack it past the route's limit.
	if encoding := c.Get(fiber.HeaderContentEncoding); encoding != "" && encoding != "identity" {
		return refusal.Invalid.Errorf("Content-Encoding is not supported. Send the body uncompressed.")
	}
	stream := c.BodyStream()
	if stream == nil {
		return nil
	}
	declared := c.ContentLength()
	if declared > limit {
		return tooLarge(limit)
	}
	body, err := io.ReadAll(io.LimitReader(stream, int64(limit)+1))
	switch {
	case err != nil || len(body) < declared:
		c.Request().ResetBody()
		c.RequestCtx().SetConnectionClose()
		return refusal.Invalid.Errorf("The body broke off after %d bytes. Send it again.", len(body))
	case len(body) > limit:
		return tooLarge(limit)
	}
	c.Request().SetBodyRaw(body)
	return nil
}

func tooLarge(limit int) error {
	return refusal.TooLarge.Errorf("The body is larger than this route's limit of %s. Send it in parts.", humanize.IBytes(uint64(limit)))
}

// discardBody deals with a body that no handler read. Left on the connection,
// it would be taken for the next request.
func discardBody(c fiber.Ctx) {
	stream, declared := c.BodyStream(), c.ContentLength()
	if stream == nil || declared == 0 {
		return
	}
	c.RequestCtx().SetConnectionClose()
	if declared <= maxDiscard {
		_, _ = io.CopyN(io.Discard, stream, maxDiscard)
	}
}

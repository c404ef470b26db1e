package handlers

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
)

// requestTimeout bounds the work for one request. Streams are exempt.
const requestTimeout = 90 * time.Second

// dotSegment finds . or .. as a segment of a path, escaped or not.
var dotSegment = regexp.MustCompile(`(?i)/(\.|%2e){1,2}(/|$)`)

// Mount adds one feature's routes.
type Mount func(*Router)

// Router is the route table. Every route enters it through Bind, BindStream,
// Guard or Open, so none can lack a body limit or a place in the OpenAPI document.
//
// Handlers read the body with BodyRaw and take their context from Context: the
// fiber.Ctx is a context too, but one with no deadline. They never keep it.
type Router struct {
	Options

	app                *fiber.App
	operations         []api.Operation
	requests, failures *limiter
	// streams ends when the server shuts down.
	streams context.Context
	// NoSuchPage, if set, answers a browser that asks for a path with no route.
	NoSuchPage fiber.Handler
}

// Bind serves an endpoint with a method of ops.
func (r *Router) Bind[Req, Resp any](endpoint api.Endpoint[Req, Resp], act func(context.Context, ops.Caller, Req) (Resp, error)) {
	r.guard(endpoint.Operation(), func(c fiber.Ctx, caller ops.Caller) error {
		req, err := decode[Req](c)
		if err != nil {
			return err
		}
		resp, err := act(c.Context(), caller, req)
		if err != nil {
			return err
		}
		return sendJSON(c.Status(api.Route(endpoint).SuccessStatus()), resp)
	})
}

// Guard adds a route that needs credentials and has bodies of its own shape.
// An error that handle returns is sent as an api.Error.
func (r *Router) Guard(route api.Route, handle func(fiber.Ctx, ops.Caller) error) {
	r.guard(api.Operation{Route: route}, handle)
}

// Open adds a route that asks for no Authorization header: it is api.Public,
// or api.Signed and checks its own proof.
func (r *Router) Open(route api.Route, handle fiber.Handler) {
	r.add(api.Operation{Route: route}, func(c fiber.Ctx) error {
		if err := readBody(c, route.BodyLimit()); err != nil {
			return err
		}
		return handle(c)
	})
}

func (r *Router) guard(op api.Operation, handle func(fiber.Ctx, ops.Caller) error) {
	r.add(op, func(c fiber.Ctx) error {
		caller, err := r.AuthenticateHeader(c)
		if err != nil {
			return err
		}
		if err := readBody(c, op.BodyLimit()); err != nil {
			return err
		}
		return handle(c, caller)
	})
}

func (r *Router) add(op api.Operation, handle fiber.Handler) {
	r.operations = append(r.operations, op)
	r.app.Add([]string{op.Method}, op.Path, handle)
}

func decode[Req any](c fiber.Ctx) (Req, error) {
	return api.Incoming{
		Path:     func(name string) string { return c.Params(name) },
		Header:   func(name string) string { return c.Get(name) },
		RawQuery: string(c.URI().QueryString()),
		Body:     c.BodyRaw(),
	}.Decode[Req]()
}

// sendJSON leaves out the charset that Fiber adds, which JSON's media type does not define.
func sendJSON(c fiber.Ctx, value any) error { return c.JSON(value, fiber.MIMEApplicationJSON) }

// frame does what every request needs, matched by a route or not. It sends its
// own refusals: Fiber also runs it for a malformed request, and prints what it returns then.
func (r *Router) frame(c fiber.Ctx) error {
	defer discardBody(c)
	c.Set(fiber.HeaderXContentTypeOptions, "nosniff")
	c.Set(fiber.HeaderCacheControl, "no-store")
	if name := r.Config.Proxy.Header; name != "" {
		keepLastAddress(c, name)
	}
	// A flood must not make a supervisor take the server for dead.
	if path := c.Path(); path != healthPath && path != readyPath && !r.requests.allow(c.IP()) {
		return r.sendError(c, refusal.TooMany.Errorf("More than %d requests a second came from %s. Slow down and try again.", requestRate, c.IP()))
	}
	// Fiber resolves these, so pausing a schedule named .. would pause the server.
	if dotSegment.Match(c.URI().PathOriginal()) {
		return r.sendError(c, refusal.NotFound.Errorf(`Nothing is named "." or "..". Check the name in the path.`))
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	c.SetContext(ctx)
	return c.Next()
}

// keepLastAddress cuts the named header down to what the proxy wrote. One that
// appends leaves whatever the caller wrote there first, which Fiber would
// believe of a caller whose own address is in a trusted range.
func keepLastAddress(c fiber.Ctx, name string) {
	header, last := &c.Request().Header, ""
	// The parsed lines change their order when Fiber drops a trailer.
	for line := range strings.Lines(string(header.RawHeaders())) {
		if key, addresses, _ := strings.Cut(line, ":"); strings.EqualFold(key, name) {
			_, last, _ = strings.CutLast(","+addresses, ",")
		}
	}
	header.Del(name)
	header.Set(name, strings.TrimSpace(last))
}

// Explain turns err into what the caller may see. A refusal keeps its text;
// anything else is logged and shown only in outline.
func (r *Router) Explain(err error) api.Error {
	if refused := refusal.As(err); refused != nil {
		return api.Error{Text: refused.Error(), Kind: refused.Kind}
	}
	r.Log.Error("request failed", "error", err)
	if errors.Is(err, context.DeadlineExceeded) {
		return api.Error{Kind: refusal.Unavailable, Text: "The request timed out, and may or may not have taken effect. Check before you repeat it."}
	}
	return api.Error{Kind: api.KindInternal, Text: "The server hit an internal error. Its log has the cause."}
}

func (r *Router) sendError(c fiber.Ctx, err error) error {
	if errors.Is(err, fiber.ErrNotImplemented) {
		err = fiber.ErrBadRequest // a method or coding that cannot be parsed is no fault of the server's
	}
	if own, ok := errors.AsType[*fiber.Error](err); ok && own.Code < fiber.StatusInternalServerError {
		explained := explainFiber(c, own)
		if explained.Kind == refusal.NotFound && r.NoSuchPage != nil && wantsPage(c) {
			return r.NoSuchPage(c)
		}
		return sendJSON(c.Status(own.Code), explained)
	}
	explained := r.Explain(err)
	if explained.Kind == refusal.TooMany {
		c.Set(fiber.HeaderRetryAfter, "5")
	}
	return sendJSON(c.Status(explained.Status()), explained)
}

// wantsPage tells a person's browser from a program, which gets JSON.
func wantsPage(c fiber.Ctx) bool {
	return c.Method() == fiber.MethodGet && !strings.HasPrefix(c.Path(), "/api/") && c.Accepts(fiber.MIMEApplicationJSON, fiber.MIMETextHTML) == fiber.MIMETextHTML
}

// explainFiber words the refusals that Fiber makes before any handler runs.
func explainFiber(c fiber.Ctx, own *fiber.Error) api.Error {
	switch own.Code {
	case fiber.StatusNotFound, fiber.StatusMethodNotAllowed:
		return api.Error{Kind: refusal.NotFound, Text: "There is no route " + c.Method() + " " + c.Path() + ". " + openAPIPath + " lists the routes."}
	case fiber.StatusRequestHeaderFieldsTooLarge:
		return api.Error{Kind: refusal.TooLarge, Text: "The URL and headers are larger than 32 KiB. Send less in them."}
	default:
		// The parser's own text quotes the request, credentials included.
		return api.Error{Kind: refusal.Invalid, Text: "The request is not well-formed HTTP, or took too long to arrive."}
	}
}

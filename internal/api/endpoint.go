// Package api describes muster's HTTP interface once, for the server's routes,
// the command line's client and the OpenAPI document.
//
// A request is one struct. Its tags say where each field travels: `params` in
// the path, `query` in the query string, `header` in a header and `json` in the
// body. A field outside the body is also tagged `json:"-"`.
package api

import (
	"cmp"
	"net/http"
	"reflect"
)

// Limits on a request's body, in bytes.
const (
	// DefaultMaxBody applies to a route that sets no limit of its own.
	DefaultMaxBody = 1 << 20
	// LargeBody suits bulk hosts, inventories and git webhooks.
	LargeBody = 32 << 20
)

// Access is the least that a route asks of its caller. Ops enforces it; the
// route states it for the reader, and a test holds the two together.
type Access string

// The levels of access.
const (
	Admin    Access = "admin"
	Operator Access = "operator"
	Viewer   Access = "viewer"
	// Signed routes check a proof of their own, such as a webhook's signature.
	Signed Access = "signed"
	// Public routes ask for nothing.
	Public Access = "public"
)

// Route is what every route states about itself.
type Route struct {
	Method string
	// Path is in Fiber's form, such as /api/v1/runs/:id.
	Path    string
	Summary string
	Access  Access
	// Status is the status of success. Zero means 200.
	Status int
	// MaxBody is the largest body accepted. Zero means DefaultMaxBody.
	MaxBody int
}

// SuccessStatus returns Status, or its default.
func (r Route) SuccessStatus() int { return cmp.Or(r.Status, http.StatusOK) }

// BodyLimit returns MaxBody, or its default.
func (r Route) BodyLimit() int { return cmp.Or(r.MaxBody, DefaultMaxBody) }

// Endpoint is a route that takes a Req and answers with a Resp in JSON.
type Endpoint[Req, Resp any] Route

// Operation describes e for the OpenAPI document.
func (e Endpoint[Req, Resp]) Operation() Operation {
	return Operation{Route: Route(e), Request: reflect.TypeFor[Req](), Response: reflect.TypeFor[Resp]()}
}

// Stream is a route that takes a Req and answers with server-sent events,
// each an Item in JSON.
type Stream[Req, Item any] Route

// Operation describes s for the OpenAPI document.
func (s Stream[Req, Item]) Operation() Operation {
	described := Endpoint[Req, Item](s).Operation()
	described.Streams = true
	return described
}

// Operation is a route with its types. They are nil for a route whose bodies
// another system defines.
type Operation struct {
	Route
	Request, Response reflect.Type
	Streams           bool
}

// Names of the events that close a stream. One that breaks off without either
// is unfinished, and can be resumed with Last-Event-ID.
const (
	// EventEnd says that there will be no more items.
	EventEnd = "end"
	// EventError carries an Error.
	EventError = "error"
)

package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/refusal"
)

// KindInternal marks a fault in the server, whose detail is only in its log.
const KindInternal refusal.Kind = "internal"

// Error is the body of every answer that is not a success.
type Error struct {
	Text string       `json:"error"`
	Kind refusal.Kind `json:"kind"`
}

// Err returns the refusal that e carries.
func (e Error) Err() error { return e.Kind.Errorf("%s", e.Text) }

// Status returns the HTTP status that goes with e.
func (e Error) Status() int {
	switch e.Kind {
	case refusal.Invalid:
		return http.StatusBadRequest
	case refusal.Unauthenticated:
		return http.StatusUnauthorized
	case refusal.Forbidden:
		return http.StatusForbidden
	case refusal.NotFound:
		return http.StatusNotFound
	case refusal.Conflict:
		return http.StatusConflict
	case refusal.TooLarge:
		return http.StatusRequestEntityTooLarge
	case refusal.TooMany:
		return http.StatusTooManyRequests
	case refusal.Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

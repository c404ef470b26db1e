package handlers

import (
	"net/http"
	"net/url"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
)

// Authenticate finds who holds proof, and throttles an address that keeps
// failing. Tokens cannot be guessed, so a valid one always passes: someone
// guessing passwords through a shared proxy cannot lock automation out.
func (r *Router) Authenticate(c fiber.Ctx, proof ops.Proof) (ops.Caller, error) {
	proof.From = c.IP()
	throttled := r.failures.spent(proof.From)
	if !throttled || proof.Token != "" {
		caller, err := r.Ops.Authenticate(c.Context(), proof)
		if !refusal.Is(err, refusal.Unauthenticated) {
			return caller, err
		}
		if !throttled {
			r.failures.charge(proof.From)
			r.Log.Warn("authentication failed", "from", proof.From)
			return caller, err
		}
	}
	return ops.Caller{}, refusal.TooMany.Errorf("Too many wrong passwords or tokens came from %s. Check yours, and try again in a few seconds.", proof.From)
}

// AuthenticateHeader finds who sent the Authorization header.
func (r *Router) AuthenticateHeader(c fiber.Ctx) (caller ops.Caller, err error) {
	defer func() {
		if refusal.Is(err, refusal.Unauthenticated) {
			// Some clients, such as wget, send a password only when challenged.
			c.Set(fiber.HeaderWWWAuthenticate, `Basic realm="muster", charset="UTF-8"`)
		}
	}()
	if token := c.Bearer(); token != "" {
		return r.Authenticate(c, ops.Proof{Token: token})
	}
	username, password, ok := (&http.Request{Header: http.Header{fiber.HeaderAuthorization: {c.Get(fiber.HeaderAuthorization)}}}).BasicAuth()
	if !ok {
		return caller, refusal.Unauthenticated.Errorf("This route needs credentials. Send an API token as \"Authorization: Bearer TOKEN\", or the configured login by HTTP Basic.")
	}
	// A browser attaches a remembered password to requests that any site makes it send.
	if err := SameOrigin(c); err != nil {
		return caller, err
	}
	return r.Authenticate(c, ops.Proof{Username: username, Password: password})
}

// SameOrigin refuses a request that changes something and that a browser sent
// on behalf of another site. Requests from other programs pass.
func SameOrigin(c fiber.Ctx) error {
	request := &http.Request{Method: c.Method(), Host: string(c.Request().Host()), URL: &url.URL{}, Header: http.Header{
		"Origin":         {c.Origin()},
		"Sec-Fetch-Site": {c.Get("Sec-Fetch-Site")},
	}}
	if http.NewCrossOriginProtection().Check(request) != nil {
		return refusal.Forbidden.Errorf("A page on another site sent this request. Such requests need an API token.")
	}
	return nil
}

// Package console is muster's web console: pages rendered on the server, over
// the same actions and rights as the API. Its one script only keeps pages
// current; everything works without it.
package console

import (
	"cmp"
	"context"
	"crypto/subtle"
	"embed"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/gofiber/fiber/v2"

	"github.com/muster-ops/muster/handlers"
	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

//go:embed assets pages
var files embed.FS

const (
	cookieName = "muster_session"
	policy     = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxForm    = 4 << 20
)

type console struct {
	*handlers.Router
	pages *pages
}

// Mount adds the console's routes.
func Mount(r *handlers.Router) {
	s := &console{Router: r, pages: newPages()}
	s.Open(api.Route{Method: http.MethodGet, Path: "/assets/:name", Access: api.Public, Summary: "The console's style sheet, script and icon"}, sendAsset)
	s.Open(api.Route{Method: http.MethodGet, Path: "/sign-in", Access: api.Public, Summary: "Console: the sign-in page"}, s.framed(s.signInPage))
	s.Open(api.Route{Method: http.MethodPost, Path: "/sign-in", Access: api.Public, Summary: "Console: sign in"}, s.framed(s.signIn))
	s.post("/sign-out", api.Signed, "sign out", s.signOut)
	s.runRoutes()
	s.poolRoutes()
	s.taskRoutes()
	s.triggerRoutes()
	s.listRoutes()
}

// visit is one request.
type visit struct {
	c      *fiber.Ctx
	ctx    context.Context
	caller ops.Caller
	// form is the body of a POST. The URL's query is never part of it.
	form url.Values
	// csrf is what this session's forms must send back.
	csrf string
}

func (v *visit) param(name string) string {
	value, _ := url.PathUnescape(v.c.Params(name)) // a malformed one names nothing
	return value
}

func (v *visit) runID() (ops.RunID, error) {
	id, err := strconv.ParseInt(v.c.Params("id"), 10, 64)
	if err != nil {
		return ops.RunID{}, refusal.NotFound.Errorf("A run is named by its number.")
	}
	return ops.RunID{ID: id}, nil
}

func (v *visit) paging() store.Paging { return store.Paging{Cursor: v.c.Query("cursor"), Limit: 50} }

// once makes a form count once, however often it is sent.
func (v *visit) once() ops.Once { return ops.Once{IdempotencyKey: v.form.Get("once")} }

func (v *visit) goTo(path string) error { return v.c.Redirect(path, http.StatusSeeOther) }

// then ends an action on a page, unless it failed.
func (v *visit) then(path string, err error) error {
	if err != nil {
		return err
	}
	return v.goTo(path)
}

// toRun ends an action on the page of the run that it returned.
func (v *visit) toRun(run store.Run, err error) error {
	return v.then("/runs/"+strconv.FormatInt(run.ID, 10), err)
}

func (s *console) get(path, summary string, handle func(*visit) error) {
	s.route(api.Route{Method: http.MethodGet, Path: path, Access: api.Viewer, Summary: summary}, handle)
}

func (s *console) post(path string, access api.Access, summary string, handle func(*visit) error) {
	s.route(api.Route{Method: http.MethodPost, Path: path, Access: access, Summary: summary, MaxBody: maxForm}, handle)
}

func (s *console) route(route api.Route, handle func(*visit) error) {
	route.Summary = "Console: " + route.Summary
	s.Open(route, s.framed(func(v *visit) error {
		if err := s.identify(v); err != nil {
			return err
		}
		return handle(v)
	}))
}

// framed gives a handler its headers and form, and shows its error as a page.
func (s *console) framed(handle func(*visit) error) fiber.Handler {
	return func(c *fiber.Ctx) error {
		c.Set(fiber.HeaderContentSecurityPolicy, policy)
		c.Set(fiber.HeaderReferrerPolicy, "same-origin")
		v := &visit{c: c, ctx: c.UserContext()}
		err := handlers.SameOrigin(c)
		if err == nil {
			v.form, _ = url.ParseQuery(string(c.BodyRaw())) // browsers send well-formed ones
			err = handle(v)
		}
		if err == nil {
			return nil
		}
		explained := s.Explain(err)
		c.Status(explained.Status())
		c.Response().Header.Del(fiber.HeaderWWWAuthenticate)
		if v.caller.ID == "" && (explained.Kind == refusal.Unauthenticated || explained.Kind == refusal.TooMany) {
			return s.askToSignIn(v, explained.Text)
		}
		return render(s, v, "error", "That did not work", explained.Text)
	}
}

// identify finds the caller from the session cookie, or else the Authorization header.
func (s *console) identify(v *visit) (err error) {
	cookie := v.c.Cookies(cookieName)
	switch {
	case v.c.Get(fiber.HeaderAuthorization) != "":
		v.caller, err = s.AuthenticateHeader(v.c)
		return err
	case cookie == "":
		return refusal.Unauthenticated.Errorf("")
	}
	proof, err := s.Ops.SessionProof(v.ctx, cookie)
	if err != nil {
		return err
	}
	proof.From = v.c.IP()
	if v.caller, err = s.Ops.Authenticate(v.ctx, proof); err != nil {
		return err
	}
	v.caller.Via, v.csrf = "console", store.HashToken("csrf "+cookie)
	if v.c.Method() == http.MethodPost && subtle.ConstantTimeCompare([]byte(v.form.Get("csrf")), []byte(v.csrf)) != 1 {
		return refusal.Forbidden.Errorf("That form is from an earlier sign-in or another site, so nothing was done. Reload the page and try again.")
	}
	return nil
}

type signInForm struct{ Problem, Next string }

func (s *console) signInPage(v *visit) error { return s.askToSignIn(v, "") }

func (s *console) askToSignIn(v *visit, problem string) error {
	next := v.form.Get("next")
	if v.c.Method() == http.MethodGet && v.c.Path() != "/sign-in" {
		next = v.c.OriginalURL()
	}
	return render(s, v, "sign-in", "Sign in", signInForm{Problem: problem, Next: next})
}

func (s *console) signIn(v *visit) error {
	proof := ops.Proof{Username: strings.TrimSpace(v.form.Get("username")), Password: v.form.Get("password")}
	if token := strings.TrimSpace(v.form.Get("token")); token != "" {
		proof = ops.Proof{Token: token}
	}
	if proof == (ops.Proof{}) {
		return refusal.Unauthenticated.Errorf("Give a username and password, or an API token.")
	}
	caller, err := s.Authenticate(v.c, proof)
	if refusal.Is(err, refusal.Unauthenticated) {
		return s.Ops.SignInRefused(v.ctx, v.c.IP(), err)
	} else if err != nil {
		return err
	}
	caller.Via = "console"
	cookie, err := s.Ops.SignIn(v.ctx, caller, proof)
	if err != nil {
		return err
	}
	s.setCookie(v, cookie, int(ops.SessionLife.Seconds()))
	return v.goTo(ownPath(v.form.Get("next")))
}

// ownPath returns a place on this server, whatever the link said.
func ownPath(link string) string {
	parsed, err := url.Parse(link)
	if err != nil {
		return "/"
	}
	return (&url.URL{Path: "/" + strings.TrimLeft(parsed.Path, `/\`), RawQuery: parsed.Query().Encode()}).String()
}

func (s *console) signOut(v *visit) error {
	if err := s.Ops.SignOut(v.ctx, v.c.Cookies(cookieName)); err != nil {
		return err
	}
	s.setCookie(v, "", -1)
	return v.goTo("/sign-in")
}

func (s *console) setCookie(v *visit, value string, maxAge int) {
	// The browser's own word on how it came counts first, since a proxy may have ended TLS.
	secure := v.c.Secure() || strings.HasPrefix(cmp.Or(v.c.Get("Origin"), s.Config.PublicURL), "https:")
	cookie := http.Cookie{Name: cookieName, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode}
	v.c.Set(fiber.HeaderSetCookie, cookie.String())
}

var assetTypes = map[string]string{"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}

func sendAsset(c *fiber.Ctx) error {
	name := c.Params("name")
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		return fiber.ErrNotFound
	}
	c.Set(fiber.HeaderContentType, cmp.Or(assetTypes[name], fiber.MIMEOctetStream)+"; charset=utf-8")
	// Pages ask for each asset under a name that changes with its content.
	c.Set(fiber.HeaderCacheControl, "public, max-age=31536000, immutable")
	return c.Send(content)
}

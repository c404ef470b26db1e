// Package console is muster's web console: pages rendered on the server, over
// the same actions and rights as the API. Its one script only keeps pages
// current; everything works without it.
package console

import (
	"cmp"
	"context"
	"embed"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/handlers"
	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

//go:embed assets pages
var files embed.FS

const (
	policy  = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxForm = 4 << 20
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
	s.Open(api.Route{Method: http.MethodPost, Path: "/sign-in", Access: api.Public, Summary: "Console: sign in", MaxBody: maxForm}, s.framed(s.signIn))
	s.post("/sign-out", api.Signed, "sign out", s.signOut)
	s.runRoutes()
	s.poolRoutes()
	s.taskRoutes()
	s.triggerRoutes()
	s.listRoutes()
	r.NoSuchPage = s.framed(s.noSuchPage)
}

// noSuchPage runs after the request's own context has ended.
func (s *console) noSuchPage(v *visit) error {
	var cancel context.CancelFunc
	v.ctx, cancel = context.WithTimeout(context.WithoutCancel(v.ctx), time.Second)
	defer cancel()
	_ = s.identify(v) // only to show the navigation
	return refusal.NotFound.Errorf("There is no page %.200s.", v.c.Path())
}

// visit is one request.
type visit struct {
	c      fiber.Ctx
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

func (v *visit) goTo(path string) error { return v.c.Redirect().Status(http.StatusSeeOther).To(path) }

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
// Whatever goes wrong, a task that was typed comes back with it.
func (s *console) framed(handle func(*visit) error) fiber.Handler {
	return func(c fiber.Ctx) error {
		c.Set(fiber.HeaderContentSecurityPolicy, policy)
		c.Set(fiber.HeaderReferrerPolicy, "same-origin")
		v := &visit{c: c, ctx: c.Context()}
		err := handlers.SameOrigin(c)
		if err == nil && c.Method() == http.MethodPost {
			v.form, _ = url.ParseQuery(string(c.BodyRaw())) // browsers send well-formed ones
		}
		if err == nil {
			err = handle(v)
		}
		if err == nil {
			return nil
		}
		explained := s.Explain(err)
		c.Status(explained.Status())
		c.Del(fiber.HeaderWWWAuthenticate)
		if v.caller.ID == "" && (explained.Kind == refusal.Unauthenticated || explained.Kind == refusal.TooMany) {
			return s.askToSignIn(v, explained.Text)
		}
		if draft := v.draft(); draft != nil {
			return s.showDraft(v, draft, explained.Text)
		}
		return s.render(v, "error", "That did not work", explained.Text)
	}
}

var assetTypes = map[string]string{"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}

func sendAsset(c fiber.Ctx) error {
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

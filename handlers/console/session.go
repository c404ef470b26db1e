package console

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/store"
)

const cookieName = "muster_session"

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
	v.caller.Via, v.csrf = "console", csrfOf(cookie)
	if v.c.Method() == http.MethodPost && !secret.Equal(v.form.Get("csrf"), v.csrf) {
		return refusal.Forbidden.Errorf("That form is from an earlier sign-in or another site, so nothing was done. Try again from a fresh page, such as this one.")
	}
	return nil
}

func csrfOf(cookie string) string { return store.HashToken("csrf " + cookie) }

type signInForm struct {
	Problem, Next string
	// Draft is a task that was sent after its sign-in had ended.
	Draft *editorPage
}

func (s *console) signInPage(v *visit) error { return s.askToSignIn(v, "") }

func (s *console) askToSignIn(v *visit, problem string) error {
	next := v.form.Get("next")
	if v.c.Method() == http.MethodGet && v.c.Path() != "/sign-in" {
		next = v.c.OriginalURL()
	}
	return s.render(v, "sign-in", "Sign in", signInForm{Problem: problem, Next: next, Draft: v.draft()})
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
	if draft := v.draft(); draft != nil {
		v.caller, v.csrf = caller, csrfOf(cookie)
		return s.showDraft(v, draft, "You are signed in again. Check and store it now.")
	}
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
	secure := v.c.Secure() || strings.HasPrefix(cmp.Or(v.c.Origin(), s.Config.PublicURL), "https:")
	cookie := http.Cookie{Name: cookieName, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode}
	v.c.Set(fiber.HeaderSetCookie, cookie.String())
}

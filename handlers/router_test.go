package handlers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/config"
)

func TestNameMadeOfDotsReachesNoOtherRoute(t *testing.T) {
	s := newFrameSite(t)
	for _, path := range []string{"/api/v1/schedules/../pause", "/api/v1/pools/%2e%2E/pause", "/api/v1/./pause", "/hooks/../api/v1/pause"} {
		s.want(404, "Nothing is named", "POST", path, nil, "Authorization", bearer)
	}
	s.want(404, "Nothing is named", "GET", "/api/v1/tasks/.", nil, "Authorization", bearer)
	s.want(200, `"paused":false`, "GET", "/api/v1/status", nil, "Authorization", bearer)
	s.want(404, "a..b", "GET", "/api/v1/tasks/a..b", nil, "Authorization", bearer)
}

func TestOnlyAListedProxyIsBelievedAndOnlyItsLastWord(t *testing.T) {
	who := func(r *Router) {
		r.Open(api.Route{Method: "GET", Path: "/who"}, func(c fiber.Ctx) error { return c.SendString(fmt.Sprint(c.IP(), " ", c.Secure())) })
	}
	for _, c := range []struct{ trusted, told, want string }{
		{"", "127.0.0.7", "127.0.0.1 false"},
		{"127.0.0.2", "127.0.0.7", "127.0.0.1 false"},
		{"127.0.0.1", "127.0.0.7", "127.0.0.7 true"},
		{"127.0.0.1", "127.0.0.6, unknown", "127.0.0.1 true"},
		{"127.0.0.1", "127.0.0.6\r\nX-Forwarded-For:", "127.0.0.1 true"},
		{"127.0.0.1", "127.0.0.6\r\nX-Forwarded-For: 127.0.0.7", "127.0.0.7 true"},
		{"127.0.0.0/24", "127.0.9.9, 127.0.0.7", "127.0.0.7 true"},
		{"127.0.0.0/24", "127.0.9.9\r\nx-forwarded-for: 127.0.9.8,127.0.0.7", "127.0.0.7 true"},
	} {
		var proxy config.Proxy
		if c.trusted != "" {
			proxy = config.Proxy{Trusted: []string{c.trusted}, Header: "x-forwarded-for"}
		}
		s := newProxiedSite(t, proxy, who)
		// Headers that the server takes out must leave the others in their order.
		for _, first := range []string{"", "Trailer: X-Other\r\nX-Other: 1\r\n", "Cookie: a=b\r\n"} {
			answer := s.exchange("GET /who HTTP/1.1\r\nHost: x\r\n" + first + "X-Forwarded-Proto: https\r\nX-Forwarded-For: " + c.told + "\r\n\r\n")
			if !strings.HasSuffix(answer, "\r\n\r\n"+c.want) {
				t.Errorf("trusting %q and told %q after %q: got %q, want %q", c.trusted, c.told, first, answer, c.want)
			}
		}
	}
}

func TestAnswersAtTheEdgesOfHTTP(t *testing.T) {
	s := newFrameSite(t)
	const host = " HTTP/1.1\r\nHost: x\r\n"
	for request, wants := range map[string][]string{
		"GET /healthz HTTP/1.0\r\n":      {" 200 OK"},
		"G{T /healthz" + host:            {" 400 ", "not well-formed"},
		"HEAD /healthz" + host:           {" 200 OK"},
		"HEAD /api/v1/status" + host:     {" 405 "},
		"GET /status/information" + host: {"Content-Type: application/json\r\n"},
		"GET /api/v1/status" + host:      {" 401 ", "Content-Type: application/json\r\n"},
		"GET /api/v1/status" + host + "Authorization: BEARER   " + testToken + " \r\n": {" 200 OK"},
		"POST /api/v1/pause" + host + "Transfer-Encoding: gzip, chunked\r\n":           {" 400 ", "not well-formed"},
		"POST /api/v1/pause" + host + "Content-Length: many\r\n":                       {" 400 ", "not well-formed"},
	} {
		answer := s.exchange(request + "\r\n")
		for _, want := range wants {
			if !strings.Contains(answer, want) {
				t.Errorf("%q: got %q, want %q", request, answer, want)
			}
		}
	}
}

func TestTextKeptFromARequestStaysAsItWas(t *testing.T) {
	kept := make(chan []string, 2)
	s := newFrameSite(t, func(r *Router) {
		r.Open(api.Route{Method: "GET", Path: "/keep/:name"}, func(c fiber.Ctx) error {
			kept <- []string{c.Params("name"), c.Query("q"), c.Get("X-Kept"), c.Cookies("c"), c.Bearer()}
			return nil
		})
	})
	const request = "GET /keep/%s?q=%[1]s HTTP/1.1\r\nHost: x\r\nX-Kept: %[1]s\r\nCookie: c=%[1]s\r\nAuthorization: Bearer %[1]s\r\n\r\n"
	if answer := s.exchange(fmt.Sprintf(request, "dev") + fmt.Sprintf(request, "prd")); len(kept) != 2 {
		t.Fatalf("got %s", answer)
	}
	if first := strings.Join(<-kept, " "); first != "dev dev dev dev dev" {
		t.Errorf("the first request now reads %q", first)
	}
}

func TestGslaveBodyMayHaveUnknownFieldsButNoMistakes(t *testing.T) {
	s := newFrameSite(t)
	for body, want := range map[string]string{
		`{"other": 1, "TaskName": "a",` + "\n" + `"template": 3}`: "Line 2: template must be a string",
		`{"other": 1, "taskName": "a", "taskName": "b"}`:          "taskName is given twice",
		`{"other": ` + strings.Repeat("[", 100_000):               "exceeded max depth",
	} {
		s.want(400, want, "POST", "/task/add", strings.NewReader(body), "Authorization", bearer)
	}
}

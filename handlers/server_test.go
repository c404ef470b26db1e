package handlers

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/runner/stages"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

const (
	testToken = "muster_test"
	bearer    = "Bearer " + testToken
	basic     = "Basic YWRtaW46cGFzczp3b3Jk" // admin:pass:word
)

// frameSite is a server on a real store, with no engine.
type frameSite struct {
	*Server
	t       *testing.T
	address string
	store   *store.Store
	// stop returns what Serve did.
	stop func() error
}

func newFrameSite(t *testing.T, mounts ...Mount) *frameSite {
	t.Helper()
	return newProxiedSite(t, config.Proxy{}, mounts...)
}

func newProxiedSite(t *testing.T, proxy config.Proxy, mounts ...Mount) *frameSite {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.Load("")
	check(err)
	cfg.Login.Username, cfg.Login.Password, cfg.Proxy = "admin", "pass:word", proxy
	s := &frameSite{t: t}
	s.store, err = store.Open(t.Context(), docdbtest.SQLite(t), secret.GenerateKey())
	check(err)
	log := slog.New(slog.DiscardHandler)
	s.Server, err = New(Options{Config: cfg, Log: log, Mounts: mounts, Ops: ops.New(&stages.Site{Config: cfg, Store: s.store, Log: log}, nil, testToken)})
	check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	s.address = listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx, listener); close(served) }()
	s.stop = func() error { cancel(); return <-served }
	t.Cleanup(func() { check(s.stop()) })
	return s
}

func (s *frameSite) open(method, path string, body io.Reader, headers ...string) *http.Response {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.address+path, body)
	if err != nil {
		s.t.Fatal(err)
	}
	request.Close = true
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	return response
}

// want sends a request, checks the answer's status and text, and returns its body.
func (s *frameSite) want(status int, text, method, path string, body io.Reader, headers ...string) string {
	s.t.Helper()
	response := s.open(method, path, body, headers...)
	defer response.Body.Close()
	got, _ := io.ReadAll(response.Body)
	if response.StatusCode != status || !strings.Contains(string(got), text) {
		s.t.Fatalf("%s %s: got %d %.300s, want %d with %q", method, path, response.StatusCode, got, status, text)
	}
	return string(got)
}

func TestOpenAPIMatchesTheRoutesThatFiberServes(t *testing.T) {
	s := newFrameSite(t)
	text := s.want(200, `"openapi": "3.1.0"`, "GET", openAPIPath, nil, "Authorization", bearer)
	var document struct {
		Paths      map[string]map[string]struct{ Summary string }
		Components struct{ Schemas map[string]json.RawMessage }
	}
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	var documented, served []string
	for path, methods := range document.Paths {
		for method, route := range methods {
			if route.Summary == "" {
				t.Errorf("%s %s has no summary", method, path)
			}
			documented = append(documented, strings.ToUpper(method)+" "+strings.NewReplacer("{", ":", "}", "").Replace(path))
		}
	}
	for _, route := range s.router.app.GetRoutes(true) {
		served = append(served, route.Method+" "+route.Path)
	}
	slices.Sort(documented)
	slices.Sort(served)
	if diff := cmp.Diff(served, documented); diff != "" {
		t.Errorf("served (-) and documented (+) routes differ:\n%s", diff)
	}
	for _, ref := range regexp.MustCompile(`"\$ref": "(?:#/components/schemas/)?([^"]*)"`).FindAllStringSubmatch(text, -1) {
		if document.Components.Schemas[ref[1]] == nil || !regexp.MustCompile(`^[\w.-]+$`).MatchString(ref[1]) {
			t.Errorf("%s leads nowhere, or has a name that OpenAPI forbids", ref[0])
		}
	}
	if host := string(document.Components.Schemas["store.Host"]); !strings.Contains(host, `"hostname"`) {
		t.Errorf("the schema of a host is %s", host)
	}
}

func TestGuessingIsThrottledWithoutLockingTokensOut(t *testing.T) {
	s := newFrameSite(t)
	const whoami = "/api/v1/whoami"
	for range 2 * failureBurst {
		s.want(200, "login:admin", "GET", whoami, nil, "Authorization", basic)
		s.want(401, "needs credentials", "GET", whoami, nil)
	}
	for attempt := 0; ; attempt++ {
		// A header that names another client must not buy more attempts.
		response := s.open("GET", whoami, nil, "Authorization", "Basic YWRtaW46d3Jvbmc=", "X-Forwarded-For", fmt.Sprintf("192.0.2.%d", attempt))
		response.Body.Close()
		if response.StatusCode == http.StatusTooManyRequests && attempt >= failureBurst {
			break
		}
		if response.StatusCode != http.StatusUnauthorized || attempt > 2*failureBurst {
			t.Fatalf("attempt %d: status %d", attempt, response.StatusCode)
		}
	}
	for range 100 { // a debt that the slowest machine cannot sit out
		s.router.failures.charge("127.0.0.1")
	}
	s.want(429, "Too many wrong", "GET", whoami, nil, "Authorization", basic)
	s.want(200, "local:admin", "GET", whoami, nil, "Authorization", "bearer "+testToken)
}

func TestAnotherSiteCannotUseARememberedPassword(t *testing.T) {
	s := newFrameSite(t)
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://example.org"}, {"Origin", "null"}} {
		s.want(403, "another site", "POST", "/api/v1/pause", nil, "Authorization", basic, header[0], header[1])
	}
	s.want(200, `"paused":false`, "GET", "/api/v1/status", nil, "Authorization", basic)
	s.want(200, `"paused":true`, "POST", "/api/v1/pause", nil, "Authorization", basic, "Origin", "http://"+s.address)
}

func TestFloodIsRefusedButHealthChecksPass(t *testing.T) {
	s := newFrameSite(t)
	for range 20 * requestBurst {
		s.router.requests.charge("127.0.0.1")
	}
	s.want(429, "requests a second", "GET", "/api/v1/status", nil, "Authorization", bearer)
	s.want(200, "ok", "GET", healthPath, nil)
}

func TestOversizedRequestsGetARefusalAndNotAReset(t *testing.T) {
	s := newFrameSite(t)
	padded := func(size int) io.Reader { return strings.NewReader("{}" + strings.Repeat(" ", size-2)) }
	s.want(200, "paused", "POST", "/api/v1/pause", padded(api.DefaultMaxBody), "Authorization", bearer)
	s.want(413, "1.0 MiB", "POST", "/api/v1/pause", padded(api.DefaultMaxBody+1), "Authorization", bearer)
	s.want(413, "1.0 MiB", "POST", "/api/v1/pause", io.MultiReader(padded(5<<20)), "Authorization", bearer) // chunked
	s.want(400, "no hosts", "POST", "/api/v1/hosts", padded(20<<20), "Authorization", bearer)
	s.want(413, "32 MiB", "POST", "/api/v1/hosts", padded(api.LargeBody+1), "Authorization", bearer)
	s.want(401, "needs credentials", "POST", "/api/v1/hosts", padded(5<<20))
	s.want(400, "uncompressed", "POST", "/api/v1/pause", padded(2), "Authorization", bearer, "Content-Encoding", "gzip")
	s.want(200, "ok", "GET", healthPath, nil, "Cookie", strings.Repeat("x", 16<<10))
}

// exchange writes raw bytes, ends its side, and returns all that comes back.
func (s *frameSite) exchange(request string) string {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.address)
	if err != nil {
		s.t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, request)
	_ = conn.(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func TestUnreadBodyIsNotTakenForARequest(t *testing.T) {
	s := newFrameSite(t)
	body := strings.Repeat(" ", 8<<10) + "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
	answer := s.exchange(fmt.Sprintf("POST /api/v1/pause HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
	if !strings.HasPrefix(answer, "HTTP/1.1 401") || strings.Count(answer, "HTTP/1.1 ") != 1 {
		t.Fatalf("got %s", answer)
	}
}

func TestBodyThatBreaksOffChangesNothing(t *testing.T) {
	s := newFrameSite(t)
	answer := s.exchange("POST /api/v1/pause HTTP/1.1\r\nHost: x\r\nAuthorization: " + bearer + "\r\nContent-Length: 20000\r\n\r\n" + strings.Repeat(" ", 10000))
	if !strings.Contains(answer, "broke off") {
		t.Fatalf("got %s", answer)
	}
	s.want(200, `"paused":false`, "GET", "/api/v1/status", nil, "Authorization", bearer)
}

func TestOneConnectionServesManyRequests(t *testing.T) {
	s := newFrameSite(t)
	head := " HTTP/1.1\r\nHost: x\r\nAuthorization: " + bearer + "\r\n"
	answer := s.exchange("POST /api/v1/pause" + head + "Content-Length: 2\r\n\r\n{}" + "GET /healthz" + head + "\r\n" +
		"POST /api/v1/resume" + head + "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n" + "GET /api/v1/status" + head + "\r\n")
	if strings.Count(answer, "HTTP/1.1 200") != 4 {
		t.Fatalf("got %s", answer)
	}
}

func TestFaultsAreShownOnlyInOutline(t *testing.T) {
	s := newFrameSite(t, func(r *Router) {
		r.Open(api.Route{Method: "GET", Path: "/panic"}, func(fiber.Ctx) error { panic("hunter2") })
		r.Open(api.Route{Method: "GET", Path: "/error"}, func(fiber.Ctx) error { return errors.New("hunter2") })
	})
	for _, path := range []string{"/panic", "/error"} {
		if body := s.want(500, `"kind":"internal"`, "GET", path, nil); strings.Contains(body, "hunter2") {
			t.Errorf("%s shows its cause: %s", path, body)
		}
	}
	s.want(404, "There is no route GET /nowhere", "GET", "/nowhere", nil)
	s.want(405, "There is no route PUT /api/v1/runs", "PUT", "/api/v1/runs", nil)
}

func TestLostStoreIsNotReadyButStillMeasured(t *testing.T) {
	s := newFrameSite(t)
	s.want(200, "muster_store_up 1", "GET", "/metrics", nil, "Authorization", bearer)
	s.want(200, "ok", "GET", readyPath, nil)
	if err := s.store.Close(); err != nil {
		t.Fatal(err)
	}
	s.want(503, "does not answer", "GET", readyPath, nil)
	s.want(200, "ok", "GET", healthPath, nil)
	s.want(200, "muster_store_up 0", "GET", "/metrics", nil, "Authorization", bearer)
}

// endlessRoute streams the item 7 and then nothing.
func endlessRoute(r *Router) {
	endless := func(ctx context.Context, _ ops.Caller, _ ops.None) (iter.Seq2[int64, error], error) {
		return func(yield func(int64, error) bool) {
			if yield(7, nil) {
				<-ctx.Done()
			}
		}, nil
	}
	r.BindStream(api.Stream[ops.None, int64]{Method: "GET", Path: "/endless"}, endless, func(n int64) int64 { return n })
}

// nginx speaks HTTP/1.0 to its upstream unless told otherwise.
func TestStreamIsLiveOverHTTP10(t *testing.T) {
	conn, err := net.Dial("tcp", newFrameSite(t, endlessRoute).address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprint(conn, "GET /endless HTTP/1.0\r\nAuthorization: "+bearer+"\r\n\r\n")
	for lines := bufio.NewScanner(conn); lines.Text() != "data: 7"; {
		if !lines.Scan() {
			t.Fatal("the item never came:", lines.Err())
		}
	}
}

func TestShutdownEndsAStreamWithoutCallingItFinished(t *testing.T) {
	s := newFrameSite(t, endlessRoute)
	response := s.open("GET", "/endless", nil, "Authorization", bearer)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Text() != "data: 7" {
		if !lines.Scan() {
			t.Fatal("the item never came")
		}
	}
	if err := s.stop(); err != nil {
		t.Fatal(err)
	}
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "event:") {
			t.Fatalf("the stream closed with %q, so its client would not resume", lines.Text())
		}
	}
}

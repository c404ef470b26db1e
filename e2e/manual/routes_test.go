package manual_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/server"
)

var (
	// route matches `POST /runs`, a path alone, and `…/board`, which goes on from an earlier one.
	route     = regexp.MustCompile(`^(?:(GET|POST|PUT|PATCH|DELETE) )?(…?/[\w{}./-]*)`)
	parameter = regexp.MustCompile(`\{\w+\}`)
)

// serve runs a server until the test ends, and returns a way to read from it.
func serve(t *testing.T) (get func(path string) []byte) {
	cfg, err := config.Load("")
	if err != nil {
		t.Fatal(err)
	}
	cfg.Port, cfg.DataDir = 0, t.TempDir()
	slack := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(slack.Close)
	cfg.Slack = &config.Slack{BotToken: "xoxb-1", SigningSecret: "for-its-routes", APIURL: slack.URL + "/"}
	ctx, stop := context.WithCancel(t.Context())
	var address, token string
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- server.Run(ctx, server.Options{Config: cfg, Log: slog.New(slog.DiscardHandler), Ready: func(url, admin string) {
			address, token = url, admin
			close(ready)
		}})
	}()
	select {
	case <-ready:
		t.Cleanup(func() {
			stop()
			if err := <-ended; err != nil {
				t.Errorf("the server did not stop cleanly: %v", err)
			}
		})
	case err := <-ended:
		stop()
		t.Fatal(err)
	}
	return func(path string) []byte {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, address+path, nil)
		request.Header.Set("Authorization", "Bearer "+token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			t.Fatal(err)
		}
		return body
	}
}

func TestEveryRouteAndMetricInTheManualIsServed(t *testing.T) {
	get := serve(t)
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(get("/api/v1/openapi.json"), &document); err != nil {
		t.Fatal(err)
	}
	// Pages leave out the start of a path where their text gives it.
	served := func(method, path string) bool {
		tail, shortened := strings.CutPrefix(path, "…")
		for pattern, methods := range document.Paths {
			whole := regexp.MustCompile("^" + parameter.ReplaceAllString(pattern, "[^/]+") + "$")
			fits := shortened && strings.HasSuffix(pattern, tail) ||
				slices.ContainsFunc([]string{"", "/api/v1", "/api/v1/slurm"}, func(start string) bool { return whole.MatchString(start + path) })
			if fits && (method == "" || methods[strings.ToLower(method)] != nil) {
				return true
			}
		}
		return false
	}
	for _, p := range pages(t) {
		for _, code := range captures(span, p.prose) {
			found := route.FindStringSubmatch(code)
			if found == nil || found[2] == "/api/v1" || found[2] == "/api/v1/slurm" {
				continue
			}
			// Elsewhere, a path alone may be a file or a Slack command.
			isRoute := found[1] != "" || strings.HasSuffix(p.path, "/api.md") || strings.HasPrefix(code, "/api/")
			if isRoute && !served(found[1], found[2]) {
				t.Errorf("%s: there is no route %s", p.path, code)
			}
		}
	}

	described := read(t, checkout+"/docs/api.md")
	for _, name := range captures(regexp.MustCompile(`# TYPE (muster_\w+)`), string(get("/metrics"))) {
		if !regexp.MustCompile("`" + name + "[`{]").MatchString(described) {
			t.Errorf("api.md lacks the metric %s", name)
		}
	}
}

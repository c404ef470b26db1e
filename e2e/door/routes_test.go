package door

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
)

// route is one line of the server's own route table.
type route struct {
	method, path string
	access       api.Access
}

// routes reads the table from the OpenAPI document, which package handlers holds to Fiber's.
func routes(t *testing.T, s *site.Site) (table []route) {
	t.Helper()
	document := site.Decode[struct {
		Paths map[string]map[string]struct {
			Access api.Access `json:"x-access"`
		}
	}](t, s.Do(t, http.MethodGet, "/api/v1/openapi.json", nil))
	for path, methods := range document.Paths {
		for method, described := range methods {
			table = append(table, route{strings.ToUpper(method), path, described.Access})
		}
	}
	if len(table) < 40 {
		t.Fatalf("the table has only %d routes", len(table))
	}
	return table
}

// at fills in the route's parameters.
func (r route) at(value string) string {
	return regexp.MustCompile(`\{\w+\}`).ReplaceAllString(r.path, value)
}

// public is every route that may answer a stranger.
var public = regexp.MustCompile(`^/(healthz|readyz|status/information|sign-in|assets/.*)$`)

func TestEveryRouteNeedsTheRightCredentials(t *testing.T) {
	slack := slackdouble.New(t, slackdouble.Options{})
	s := site.New(t, site.Options{Config: slack.Config(false)})
	roles := []api.Access{api.Viewer, api.Operator, api.Admin}
	tokens := map[api.Access]string{}
	for _, role := range roles {
		tokens[role] = ok(t, s, "token create "+string(role)+"s --role "+string(role))
	}
	revoked := ok(t, s, "token create gone --role admin")
	ok(t, s, "token revoke gone")

	for _, r := range routes(t, s) {
		status := func(authorization string) int {
			return s.Do(t, r.method, r.at("999"), nil, "Authorization", authorization).Status
		}
		expect := func(who string, got int, good bool) {
			if !good {
				t.Errorf("%s %s is for %s callers, and answered %d to %s", r.method, r.path, r.access, got, who)
			}
		}
		switch anonymous := status(""); r.access {
		case api.Public:
			expect("a stranger", anonymous, public.MatchString(r.path))
		case api.Signed:
			expect("an unsigned request", anonymous, anonymous >= 300 && anonymous < 500)
		case api.Viewer, api.Operator, api.Admin:
			expect("a stranger", anonymous, anonymous == http.StatusUnauthorized)
			for _, wrong := range []string{"Bearer " + revoked, "Bearer ", "Basic YWRtaW46", "Basic Og=="} {
				got := status(wrong)
				expect(wrong, got, got == http.StatusUnauthorized || got == http.StatusTooManyRequests)
			}
			for rank, role := range roles {
				got := status("Bearer " + tokens[role])
				if rank < slices.Index(roles, r.access) {
					expect("the role "+string(role), got, got == http.StatusForbidden)
				} else {
					expect("the role "+string(role), got, got != http.StatusUnauthorized && got != http.StatusForbidden && got != http.StatusInternalServerError)
				}
			}
			expect("a viewer's change", 0, r.access != api.Viewer || r.method == http.MethodGet)
		default:
			t.Errorf("%s %s does not say who may call it", r.method, r.path)
		}
		ok(t, s, "resume")
	}
	ok(t, s, "audit --user viewers --limit 0", "host.put", "takes the admin role")
}

func TestOperatorIsHeldToTheirGroupsAndTasks(t *testing.T) {
	s := site.New(t, site.Options{})
	ok(t, s, "host add gpu[1-2] --group gpu")
	ok(t, s, "host add login1")
	addTask(t, s, "patch", site.Task("", site.Stage("patch", "gpu[1-2],login1", "true")))
	addTask(t, s, "other", site.Task("", site.Stage("other", "gpu", "true")))
	token := ok(t, s, "token create ci --role Operator --group gpu --task patch --unix-user alice")

	as(t, s, token, "whoami").Want(t, 0, "token:ci", "operator", "alice")
	as(t, s, token, "run patch --hosts gpu --dry-run").Want(t, 0, "patch on gpu[1-2]")
	as(t, s, token, "run patch").Want(t, 3, "login1 is outside")
	as(t, s, token, "run other").Want(t, 3, "not among those")
	as(t, s, token, "run ./other.yaml").Want(t, 3, "admin role")
	as(t, s, token, "host edit login1 --add-group gpu").Want(t, 3, "admin role")
	ok(t, s, "runs", "No runs")

	exits(t, s, 5, "token create ci", "already a token")
	exits(t, s, 2, "token create boss --role admin --group gpu", "Only an operator")
	exits(t, s, 2, "token create ci2 --role operator --unix-user root", "never run as root")
	s.CLI(t, "token", "create", "ci3", "--role", "operator", "--group", "").Want(t, 2, "name of a group")
	ok(t, s, "token revoke ci")
	as(t, s, token, "status").Want(t, 3, "revoked")
}

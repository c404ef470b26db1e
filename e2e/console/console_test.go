package console

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

const hookSecret = "a-long-hook-secret"

const pools = `gitlab: {secret: ` + hookSecret + `}
hooks: [{provider: gitlab, project: infra/site, branches: [main], task: greet}]
clusters: {main: {controller: ctl}}
pools:
  gpu: {cluster: main, group: gpu, partition: main, features: [pool], max: 8, autoscale: {idleFor: 3s}, checks: [{name: scratch, command: "ls -d /scratch"}]}
`

const greet = `description: Greet each node.
inputs:
  word: {default: hello, description: What to say.}
  tone: {choices: [soft, loud], default: soft}
executionList:
  - stage:
      name: greet
      group: [gpu]
      mode: Command
      type: ExecuteCommand
      describe:
        command: echo "$MUSTER_INPUT_WORD, {{ .inputs.tone }}"; [ $MUSTER_HOST != gpu02 ] || echo '<img src=x onerror=alert(1)>'; until [ -e /shared/go ]; do sleep 0.1; done
`

func token(t *testing.T, s *site.Site, role string) string {
	t.Helper()
	return strings.TrimSpace(s.CLI(t, "token", "create", role, "--role", role).Want(t, 0).Stdout)
}

func TestADayInTheConsole(t *testing.T) {
	l := lab.New(t, lab.Options{Slurm: &lab.Slurm{}})
	s := site.New(t, site.Options{})
	b := newBrowser(t, s)
	b.open("/tasks", "Sign in")
	b.look("sign-in")
	b.fill("username", site.Username)
	b.fill("password", "wrong")
	b.press("Sign in", "username or password is wrong")
	b.fill("username", site.Username)
	b.fill("password", site.Password)
	b.press("Sign in", "Tasks")
	for path, advice := range map[string]string{"/": "Add your first host", "/runs": "Start one of the tasks", "/pools": "Add one to the config", "/hosts": "muster host add"} {
		b.open(path, advice)
	}
	b.open("/")
	b.look("empty")

	s.Lab = l
	s.AddHosts(t, "", l.Controller)
	for i := 1; i <= 6; i++ {
		h := l.Add(t, lab.HostOptions{Name: fmt.Sprintf("gpu%02d", i)})
		if s.AddHosts(t, "gpu", h); i != 4 {
			h.Exec(t, "mkdir /scratch")
		}
	}
	s.Configure(t, pools)
	s.Crash(t)

	t.Log("a task is written, tried and run")
	b.open("/tasks")
	b.press("New task")
	b.fill("name", "greet")
	b.fill("template", strings.Replace(greet, "group:", "grup:", 1))
	b.press("Check and store", "line 8", `Did you mean "group"`, "✕ 8")
	b.look("editor")
	b.holds("document.querySelector('[name=template]').value.includes('grup')")
	b.fill("template", greet)
	b.fill("values", "note: <b>\"kept\"</b>")
	b.do(chromedp.Evaluate[chromedp.Void]("void fetch('/sign-out', {method: 'POST', body: new URLSearchParams({csrf: document.querySelector('[name=csrf]').value})}).then(() => { window.out = true })"))
	b.holds("window.out")
	b.press("Check and store", "Your task is not stored yet")
	b.fill("token", "wrong")
	b.press("Sign in", "Your task is not stored yet")
	b.fill("username", site.Username)
	b.fill("password", site.Password)
	b.press("Sign in", "You are signed in again")
	b.holds(fmt.Sprintf("document.querySelector('[name=template]').value === %q", greet))
	b.do(chromedp.Evaluate[chromedp.Void]("void (document.querySelector('main [name=csrf]').value = 'old')"))
	b.press("Check and store", "earlier sign-in")
	b.press("Check and store", "Greet each node.", `note: <b>"kept"</b>`)
	b.fill("input.word", "good $(day)")
	b.fill("input.tone", "loud")
	b.press("Dry run", "This would run on gpu[01-06]", `$MUSTER_INPUT_WORD, loud`)
	b.look("task")
	b.press("Run", "6 running")
	l.Controller.Exec(t, "touch /shared/go")
	b.sees("6 succeeded")
	b.press("Output", "gpu[01,03-06]", "the same on 5 hosts", "good $(day), loud", "<img src=x onerror=alert(1)>")
	b.look("output")
	b.fill("q", "ONERROR")
	b.press("Show", "gpu02")
	b.holds("!document.body.innerText.includes('good')")

	t.Log("a pool grows, and the host that failed is retried")
	b.open("/pools", "6 +spare")
	b.fill("what", "5")
	b.press("Scale up", "4 joined, 1 failed", "gpu04 failed at checks", "Retry failed")
	b.look("run")
	l.Host("gpu04").Exec(t, "mkdir /scratch")
	b.press("Retry failed", "1 joined")
	l.Controller.Exec(t, "cd /tmp; sbatch -o /dev/null -w gpu01 --wrap 'sleep 600'; sbatch --hold --wrap true; scontrol update nodename=gpu03 state=drain reason=fan")
	l.Controller.WaitFor(t, "squeue -h -t running | grep gpu01")
	b.open("/pools", "1 ●busy", "3 ○idle", "1 ✕down", "pending jobs, up to")
	b.look("pools")
	b.fill("what", "gpu01")
	b.press("Scale down", "waiting for job")
	b.open("/", "scale-down gpu")
	b.look("home")
	b.open("/runs?status=active")
	b.press(fmt.Sprint(site.Decode[store.Page[store.Run]](t, s.Do(t, "GET", "/api/v1/runs?status=active", nil)).Items[0].ID, " scale-down gpu"))
	b.press("Cancel", "cancelled")

	t.Log("somebody else approves")
	s.AddTask(t, "risky", site.Task("approval: true", site.Stage("wipe", "gpu06", "echo wiped")), "")
	id := s.StartTask(t, "risky", nil)
	b.press("Sign out", "Sign in")
	b.signIn(token(t, s, "viewer"))
	b.open(fmt.Sprint("/runs/", id), "needs an approval", "echo wiped")
	b.holds("!" + control("Approve"))
	b.signIn(token(t, s, "operator"))
	b.open(fmt.Sprint("/runs/", id))
	b.look("approval")
	b.press("Approve", "1 succeeded", "token:operator")
	site.WantText(t, s.Do(t, "GET", fmt.Sprintf("/runs/%d/log", id), nil).Body, "gpu06 [wipe] | wiped")

	t.Log("schedules and webhooks")
	b.signIn(s.Token)
	s.Do(t, "PUT", "/api/v1/schedules/a-nightly", `{"cron": "30 2 * * *", "timezone": "Europe/Berlin", "task": "greet"}`).WantOK(t)
	b.open("/schedules", "30 2 * * *")
	b.press("Pause", "paused")
	b.press("Run now", "6 succeeded")
	b.open("/deliveries", "No webhook has come yet")
	s.Do(t, "POST", "/hooks/gitlab", fmt.Sprintf(`{"object_kind": "push", "ref": "refs/heads/main", "before": %q, "after": %q, "checkout_sha": %[2]q, "user_username": "deployer",
		"project": {"id": 7, "path_with_namespace": "infra/site"}}`, strings.Repeat("a", 40), strings.Repeat("b", 40)), "X-Gitlab-Token", hookSecret, "X-Gitlab-Event", "Push Hook").WantOK(t)
	b.sees("infra/site main bbbbbbbb", ": run ")

	for path, text := range map[string]string{"/hosts": "reached", "/hosts/gpu04": "Who did what", "/tasks": "Greet each node", "/runs": "scale-up", "/audit": "run.approve", "/schedules": "Resume", "/deliveries": "Replay"} {
		b.open(path, text)
		b.look(strings.ReplaceAll(path[1:], "/", "-"))
	}
	b.open("/runs/999", "There is no run 999")
	b.open("/rnus/1", "There is no page /rnus/1", "Sign out")
	s.Do(t, "GET", "/rnus/1", nil, "Accept", "*/*").Want(t, 404, `"kind":"not_found"`)
}

func TestRunOfAThousandHostsStaysLight(t *testing.T) {
	s := site.New(t, site.Options{})
	var hosts []string
	for i := range 1000 {
		hosts = append(hosts, fmt.Sprintf(`{"hostname": "n%04d", "address": "127.0.%d.%d", "login": {"port": 9, "password": "unused"}}`, i, 1+i/250, 1+i%250))
	}
	s.Do(t, "POST", "/api/v1/hosts", `{"skipFacts": true, "hosts": [`+strings.Join(hosts, ",")+`]}`).WantOK(t)
	var stages []string
	for i := range 10 {
		stages = append(stages, site.Stage(fmt.Sprint("stage", i), "n[0000-0999]", "true", fmt.Sprint("encounteredAnError: ", i < 3)))
	}
	id := s.StartText(t, site.Task("", stages...))
	b := newBrowser(t, s)
	b.signIn(s.Token)
	b.open(fmt.Sprint("/runs/", id), "1000 failed", "n[0000-0999] failed at stage0", "1 to 100 of 1000")
	b.holds("document.querySelectorAll('.map i').length === 1000 && document.querySelectorAll('*').length < 6000")
	b.look("thousand")
	b.press("Next →", "101 to 200 of 1000", "n0199")
}

func TestSessionsAreGuarded(t *testing.T) {
	s := site.New(t, site.Options{Config: "publicURL: https://muster.example.org\nproxy: {trusted: [127.0.0.0/8], header: X-Real-IP}\n"})
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	signIn := func(form url.Values) (status int, header http.Header) {
		response, err := client.PostForm(s.URL+"/sign-in", form)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode, response.Header
	}
	_, header := signIn(url.Values{"token": {token(t, s, "operator")}, "next": {`https://evil.example.org/\/evil.example.org`}})
	site.WantText(t, header.Get("Set-Cookie"), "HttpOnly", "Secure", "SameSite=Lax")
	if to := header.Get("Location"); to != "/evil.example.org" {
		t.Errorf("signing in leads to %q", to)
	}
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	as := func(method, path, body string, headers ...string) site.Answer {
		return s.Do(t, method, path, body, append(headers, "Authorization", "", "Cookie", cookie)...)
	}
	home := as("GET", "/", "").Want(t, 200)
	site.WantText(t, home.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	csrf := "csrf=" + regexp.MustCompile(`name="csrf" value="(\w+)"`).FindStringSubmatch(home.Body)[1]

	as("POST", "/pause", "").Want(t, 403)
	as("POST", "/pause?"+csrf, "").Want(t, 403)
	as("POST", "/pause", csrf, "Sec-Fetch-Site", "cross-site").Want(t, 403)
	as("POST", "/api/v1/pause", "{}").Want(t, 401)
	as("POST", "/tasks-editor", csrf+"&name=x&template=y").Want(t, 403, "admin role")
	if said := s.CLI(t, "status").Stdout; strings.Contains(said, "Paused by") {
		t.Fatalf("a forged form took effect: %s", said)
	}
	s.CLI(t, "token", "revoke", "operator").Want(t, 0)
	as("GET", "/", "").Want(t, 401, "revoked")

	status := 0
	for try := 0; try < 100 && status != http.StatusTooManyRequests; try++ {
		status, _ = signIn(url.Values{"username": {site.Username}, "password": {"guess"}})
	}
	if status, _ = signIn(url.Values{"username": {site.Username}, "password": {site.Password}}); status != http.StatusTooManyRequests {
		t.Errorf("after many guesses, the right password gets %d", status)
	}
	s.Do(t, "POST", "/sign-in", "username="+site.Username+"&password="+site.Password, "Authorization", "", "X-Real-IP", "127.0.0.6, 127.0.0.7")
	s.CLI(t, "audit", "--limit", "0", "--json").Want(t, 0, `"from": "127.0.0.7"`, "username or password is wrong")
}

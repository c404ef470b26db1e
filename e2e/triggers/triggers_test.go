// Package triggers_test starts runs on lab hosts from webhooks and schedules.
package triggers_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/gitlabdouble"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

var change = gitlabdouble.Files{"README": "changed"}

func send(t *testing.T, s *site.Server, hook gitlabdouble.Hook) site.Answer {
	return s.Do(t, http.MethodPost, "/hooks/gitlab", hook.Body, hook.Headers()...)
}

func awaitStatus(t *testing.T, g *gitlabdouble.GitLab, sha, state string) (last gitlabdouble.Status) {
	t.Helper()
	lab.Eventually(t, func() error {
		statuses := g.Statuses(sha)
		if len(statuses) == 0 || statuses[len(statuses)-1].State != state {
			return fmt.Errorf("statuses are %+v, want %s", statuses, state)
		}
		last = statuses[len(statuses)-1]
		return nil
	})
	return last
}

func awaitText(t *testing.T, get func() string, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if got := get(); !strings.Contains(got, text) {
			return fmt.Errorf("no %q in %s", text, got)
		}
		return nil
	})
}

func runsOf(t *testing.T, s *site.Site, task string) []store.Run {
	return site.Decode[store.Page[store.Run]](t, s.Do(t, http.MethodGet, "/api/v1/runs?limit=10000&task="+task, nil)).Items
}

func TestPushGoesFromPayloadToHostsToCommitStatus(t *testing.T) {
	l, g, slack := lab.New(t, lab.Options{Nodes: 1}), gitlabdouble.New(t), slackdouble.New(t, slackdouble.Options{Speed: 50})
	host := l.Nodes[0]
	s := site.New(t, site.Options{Lab: l, Config: g.Config() + slack.Config(false) + `publicURL: https://muster.example.org/
github: {secret: hub}
hooks:
  - {provider: gitlab, project: infra/site, branches: ["**"], task: deploy}
  - {provider: github, project: infra/hub, task: deploy}
`})
	s.AddTask(t, "deploy", site.Task("", site.Stage("deploy", "node1",
		`printf '%s\n' "$MUSTER_GIT_BRANCH $MUSTER_GIT_SHA" >>/tmp/deployed; while [ -e /tmp/hold ]; do sleep 0.1; done; [ ! -e /tmp/broken ]`)), "")

	const branch = "a/$(touch${IFS}/tmp/hit);'\"`id`<!channel>{{.x}}"
	odd := g.Push(branch, change)
	s.Do(t, http.MethodPost, "/hooks/gitlab", odd.Body, "X-Gitlab-Token", "wrong").Want(t, 401)
	send(t, s.Server, odd).Want(t, 200, "accepted")
	send(t, s.Server, odd).Want(t, 200, "duplicate")
	s.Do(t, http.MethodPost, "/hooks/gitlab", "not JSON", odd.Headers()...).Want(t, 200, "ignored")
	status := awaitStatus(t, g, odd.SHA, "success")
	run := runsOf(t, s, "deploy")[0]
	if status.Ref != branch || status.Name != "muster/deploy" || status.TargetURL != fmt.Sprint("https://muster.example.org/runs/", run.ID) || host.Exists(t, "/tmp/hit") {
		t.Errorf("status %+v", status)
	}
	thread := slackdouble.Await(t, func() []slackdouble.Message { return slack.Roots(slackdouble.Channel) }, fmt.Sprint("Run ", run.ID))
	if strings.Contains(thread.String(), "<!channel>") {
		t.Errorf("the branch's name became a ping: %s", thread)
	}

	host.Exec(t, "touch /tmp/hold")
	running := g.Push("main", change)
	send(t, s.Server, running).WantOK(t)
	awaitStatus(t, g, running.SHA, "running")
	replaced, newest := g.Push("main", change), g.Push("main", change)
	send(t, s.Server, replaced).WantOK(t)
	send(t, s.Server, newest).WantOK(t)
	awaitStatus(t, g, replaced.SHA, "canceled")
	host.Exec(t, "rm /tmp/hold")
	awaitStatus(t, g, newest.SHA, "success")

	s.Kill()
	missed := g.Push("main", change)
	host.Exec(t, "touch /tmp/broken")
	s.Start(t)
	awaitStatus(t, g, missed.SHA, "failed")
	host.Exec(t, "rm /tmp/broken")
	caughtUp := strings.Fields(strings.Split(s.CLI(t, "hook", "list").Want(t, 0, "it repeats", "deploy: run").Stdout, "\n")[1])[0]
	s.CLI(t, "hook", "replay", caughtUp).Want(t, 0, "deploy: run")
	awaitStatus(t, g, missed.SHA, "success")

	sha := strings.Repeat("c", 40)
	body := fmt.Sprintf(`{"ref": "refs/heads/trunk", "before": %q, "after": %q, "repository": {"id": 42, "full_name": "infra/hub", "default_branch": "trunk"}}`, odd.SHA, sha)
	mac := hmac.New(sha256.New, []byte("hub"))
	mac.Write([]byte(body))
	s.Do(t, http.MethodPost, "/hooks/github", body, "X-GitHub-Event", "push", "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil))).Want(t, 200, "accepted")
	host.WaitFor(t, "grep -q trunk /tmp/deployed")

	want := strings.Join([]string{branch + " " + odd.SHA, "main " + running.SHA, "main " + newest.SHA, "main " + missed.SHA, "main " + missed.SHA, "trunk " + sha}, "\n")
	if got := strings.TrimSpace(host.ReadFile(t, "/tmp/deployed")); got != want {
		t.Errorf("deployed:\n%s\nwant:\n%s", got, want)
	}
	s.CLI(t, "task", "delete", "deploy").Want(t, 5, "the hook for")
}

func TestThousandDeliveriesOnTwoReplicasStartExactlyTheRightRuns(t *testing.T) {
	g := gitlabdouble.New(t)
	s := site.New(t, site.Options{Replicas: 2, Config: "gitlab: {secret: " + gitlabdouble.Secret + "}\nhooks: [{provider: gitlab, project: 42, branches: [b/*], task: deploy}]\n"})
	s.Do(t, http.MethodPost, "/api/v1/inventories", `{"name": "site", "content": "n1"}`).WantOK(t)
	s.AddTask(t, "deploy", site.Task("", site.Stage("deploy", "n1", "true")), "")
	s.CLI(t, "pause").Want(t, 0) // the runs need not start, so no host is dialled
	var hooks []gitlabdouble.Hook
	var want []string
	for i := range 100 {
		push, other := g.Push(fmt.Sprint("b/", i), change), g.Push(fmt.Sprint("other/", i), change)
		hooks = append(hooks, push, push, push, push, push.ViaGroup(), push.ViaGroup(), push.ViaGroup(), other, other, g.Rewind(fmt.Sprint("b/", i), ""))
		want = append(want, fmt.Sprintf("infra/site b/%d@%.8s by ann", i, push.SHA))
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(hooks), func(i, j int) { hooks[i], hooks[j] = hooks[j], hooks[i] })
	var senders errgroup.Group
	senders.SetLimit(32)
	for i, hook := range hooks {
		senders.Go(func() error {
			answer, err := s.Servers[i%2].Try(http.MethodPost, "/hooks/gitlab", hook.Body, hook.Headers()...)
			if err == nil {
				err = answer.Err()
			}
			return err
		})
	}
	if err := senders.Wait(); err != nil {
		t.Fatal(err)
	}
	lab.Eventually(t, func() error {
		all := site.Decode[store.Page[store.Delivery]](t, s.Do(t, http.MethodGet, "/api/v1/deliveries?limit=10000", nil)).Items
		if len(all) != len(hooks) || slices.ContainsFunc(all, func(d store.Delivery) bool { return d.Pending }) {
			return fmt.Errorf("%d deliveries are stored, or some are pending", len(all))
		}
		return nil
	})
	var got []string
	for _, run := range runsOf(t, s, "deploy") {
		got = append(got, run.Requester.From)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%d runs: %v", len(got), got)
	}
}

func TestSchedulesRunAndReportOnlyChanges(t *testing.T) {
	l, slack := lab.New(t, lab.Options{Nodes: 2}), slackdouble.New(t, slackdouble.Options{Speed: 50})
	s := site.New(t, site.Options{Lab: l, Config: slack.Config(false) + "facts: {refresh: 1s}\n"})
	stranger := l.Add(t, lab.HostOptions{Name: "stranger"})
	s.Do(t, http.MethodPost, "/api/v1/hosts", map[string]any{"skipFacts": true, "hosts": []map[string]any{
		{"hostname": "stranger", "address": stranger.Address, "login": map[string]string{"sshKey": l.PrivateKey}}}}).WantOK(t)
	s.AddTask(t, "tick", site.Task("", site.Stage("tick", "node1", "echo tick >>/tmp/ticks")), "")

	s.CLI(t, "schedule", "add", "bad", "0 0 30 2 *", "tick").Want(t, 2, "does not exist")
	s.CLI(t, "schedule", "add", "bad", "@daily", "tock").Want(t, 4, "no task")
	s.CLI(t, "schedule", "add", "tick", "* * * * * *", "tick", "--timezone", "Asia/Tokyo").Want(t, 0, "JST")
	l.Nodes[0].WaitFor(t, `[ "$(wc -l </tmp/ticks)" -ge 2 ]`)
	s.CLI(t, "schedule", "add", "tick", "0 0 29 2 *", "tick", "--overlap").Want(t, 0, "-02-29")
	s.CLI(t, "schedule", "pause", "tick").Want(t, 0, "paused")
	s.CLI(t, "schedule", "run", "tick").Want(t, 0)
	s.CLI(t, "schedule", "list").Want(t, 0, "paused", "succeeded", "@every 1s")
	s.CLI(t, "schedule", "resume", "tick").Want(t, 0, "-02-29")
	s.CLI(t, "task", "delete", "tick").Want(t, 5, "the schedule tick")
	s.CLI(t, "schedule", "delete", "facts").Want(t, 5, "config")
	s.CLI(t, "schedule", "delete", "tick").Want(t, 0)

	said := func() string { return fmt.Sprint(slack.Roots(slackdouble.Channel)) }
	s.Stop(t)
	for _, host := range l.Nodes {
		host.Exec(t, ": >/root/.ssh/authorized_keys")
	}
	s.Start(t)
	awaitText(t, said, "Login refused")
	refusedIn := len(runsOf(t, s, "facts"))
	awaitText(t, func() string { return s.CLI(t, "schedule", "list").Stdout }, "no host that muster has logged in to")
	if news := said(); strings.Count(news, "Login refused") > 2 || !strings.Contains(news, "node[1-2]") || len(runsOf(t, s, "facts")) != refusedIn {
		t.Errorf("Slack heard: %s", news)
	}
	if host := site.Decode[store.Host](t, s.Do(t, http.MethodGet, "/api/v1/hosts/stranger", nil)); len(host.HostKeys) > 0 || !host.Facts.Checked.IsZero() {
		t.Errorf("the refresh made first contact: %+v", host)
	}
}

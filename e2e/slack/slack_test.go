// Package slack_test drives the built binary from the Slack double, on real hosts.
package slack_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	operator = "U0OPERATOR"
	channel  = slackdouble.Channel
	access   = "access: [{role: operator, slackUsers: [" + operator + "]}]\n"
)

// workspace is a site with Slack in front of it.
type workspace struct {
	*site.Site
	slack  *slackdouble.Slack
	socket bool
}

func newWorkspace(t *testing.T, socket bool, o site.Options) workspace {
	w := workspace{slack: slackdouble.New(t, slackdouble.Options{Speed: 10}), socket: socket}
	o.Config += w.slack.Config(socket) + access
	w.Site = site.New(t, o)
	if !socket {
		w.slack.SetApp(w.URL)
	}
	w.awaitSockets(t, len(w.Servers))
	return w
}

func (w workspace) awaitSockets(t *testing.T, n int) {
	t.Helper()
	lab.Eventually(t, func() error {
		if open := w.slack.Sockets(); w.socket && open != n {
			return fmt.Errorf("%d sockets are open, want %d", open, n)
		}
		return nil
	})
}

func (w workspace) command(t *testing.T, line string) *slackdouble.Exchange {
	t.Helper()
	x, err := w.slack.Command(operator, channel, line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return x
}

func (w workspace) wantRoots(t *testing.T, n int) {
	t.Helper()
	if roots := w.slack.Roots(channel); len(roots) != n {
		t.Errorf("want %d root messages, got %q", n, roots)
	}
}

func waitFor(file string) string { return "until test -e /shared/" + file + "; do sleep 0.1; done" }

func TestThreadSurvivesACrashAndRetryFinishesTheJob(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2})
	for _, mode := range []string{"http", "socket"} {
		t.Run(mode, func(t *testing.T) {
			w := newWorkspace(t, mode == "socket", site.Options{Lab: l})
			w.AddTask(t, "patch", site.Task("strategy: free\nfailureBudget: 100%",
				site.Stage("prepare", "node[1-2]", waitFor(mode)),
				site.Stage("install", "node[1-2]", "test -e /tmp/"+mode+" || { echo 'disk full <!channel>'; exit 3; }; echo patched")), "")
			l.Nodes[0].Exec(t, "touch /tmp/"+mode)

			w.command(t, "/muster Run\u00a0`patch`").Await(t, "Run 1")
			root := w.slack.AwaitRoot(t, channel, "Run 1", "running at prepare")
			w.command(t, "/muster status 1").Await(t, "running")
			w.Crash(t)
			l.Nodes[0].Exec(t, "touch /shared/"+mode)

			w.slack.AwaitReply(t, root, "node2` failed at install: exit code 3", "disk full <!channel>")
			root = w.slack.AwaitRoot(t, channel, "*failed*", "1 succeeded, 1 failed")
			w.wantRoots(t, 1)

			l.Nodes[1].Exec(t, "touch /tmp/"+mode)
			w.awaitSockets(t, 1)
			if _, err := w.slack.Click(operator, root, "Retry failed"); err != nil {
				t.Fatal(err)
			}
			retry := w.slack.AwaitRoot(t, channel, "Run 2", "*succeeded*", "`node2`", "retry of run 1")
			w.slack.AwaitReply(t, retry, "patched")

			w.Do(t, http.MethodPost, "/slack/commands?user_id="+operator, "command=/muster&text=run+patch").Want(t, http.StatusUnauthorized)
			w.Stop(t)
		})
	}
}

func TestReplicasShareOneThreadThroughFailures(t *testing.T) {
	l, mongod := lab.New(t, lab.Options{Nodes: 1}), lab.StartMongod(t)
	w := newWorkspace(t, true, site.Options{Lab: l, Mongo: mongod.Database(), Replicas: 2})
	w.AddTask(t, "quick", site.Task("", site.Stage("say", "node1", "echo hello")), "")
	w.AddTask(t, "slow", site.Task("", site.Stage("wait", "node1", waitFor("go"))), "")

	for range 5 {
		w.command(t, "/muster run quick")
	}
	w.StartTask(t, "slow", nil) // not from Slack, so it goes to the default channel
	root := w.slack.AwaitRoot(t, channel, "Run 6", "running at wait")
	w.slack.AwaitRoot(t, channel, "Run 5", "*succeeded*")

	t.Log("the store goes away")
	mongod.Kill()
	w.command(t, "/muster run quick node1").Await(t, "not confirmed")
	mongod.Start(t)

	t.Log("the first replica, which has been sending, dies")
	w.Servers[0].Kill()
	l.Nodes[0].Exec(t, "touch /shared/go")
	w.Servers[1].Await(t, 6, store.Succeeded)
	w.slack.AwaitReply(t, root, "Run 6 succeeded")
	w.slack.AwaitRoot(t, channel, "Run 6", "*succeeded*")
	seen := map[string]bool{}
	for _, m := range w.slack.Roots(channel) {
		run := strings.Split(m.String(), "*")[1]
		if seen[run] {
			t.Errorf("%s has two root messages", run)
		}
		seen[run] = true
	}
}

func TestManifestAndDoctorFromTheCommandLine(t *testing.T) {
	w := newWorkspace(t, false, site.Options{})
	w.CLI(t, "slack", "manifest").Want(t, 0, `"socket_mode_enabled": true`, "/scale-up")
	w.CLI(t, "slack", "manifest", "--url", "https://muster.example.org/").Want(t, 0, "https://muster.example.org/slack/commands")
	if r := w.CLI(t, "slack", "manifest", "--url", "http://muster.example.org"); r.Exit == 0 {
		t.Errorf("an http address was accepted: %v", r)
	}
	w.CLI(t, "doctor").Want(t, 0, "bot token", "The bot can post")
	w.slack.SetChannel(channel, slackdouble.Conversation{})
	w.CLI(t, "doctor").Want(t, 1, "not_in_channel", "/invite @muster")
}

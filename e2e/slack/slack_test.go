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
				site.Stage("prepare", "node[1-2]", waitFor(mode+"-$MUSTER_HOST")),
				site.Stage("install", "node[1-2]", "test -e /tmp/"+mode+" || { echo 'disk full <!channel>'; exit 3; }; echo patched")), "")
			l.Nodes[0].Exec(t, "touch /tmp/"+mode)

			w.command(t, "/muster Run\u00a0`patch`").Await(t, "patch on `node[1-2]`")
			root := w.slack.AwaitRoot(t, channel, "running at prepare")
			w.command(t, "/muster status").Await(t, "running")
			// An edit shows that muster has stored which message is the root. A crash
			// in the instant before that can cost a second root.
			l.Nodes[0].Exec(t, "touch /shared/"+mode+"-node1")
			w.slack.AwaitRoot(t, channel, "1 succeeded")
			w.Crash(t)
			l.Nodes[0].Exec(t, "touch /shared/"+mode+"-node2")

			w.slack.AwaitReply(t, root, "node2` failed at install: exit code 3", "disk full <!channel>")
			root = w.slack.AwaitRoot(t, channel, "*failed*", "1 succeeded, 1 failed")
			w.wantRoots(t, 1)

			l.Nodes[1].Exec(t, "touch /tmp/"+mode)
			w.awaitSockets(t, 1)
			if _, err := w.slack.Click(operator, root, "Retry failed"); err != nil {
				t.Fatal(err)
			}
			retry := w.slack.AwaitRoot(t, channel, "*succeeded*", "`node2`", "retry of run")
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

	for i := range 5 {
		// Each differs, so that none is taken for a retyping of one that was slow.
		w.command(t, "/muster run quick node1"+strings.Repeat(" node1", i)).Await(t, "Its thread follows")
	}
	slow := w.StartTask(t, "slow", nil) // not from Slack, so it goes to the default channel
	root := w.slack.AwaitRoot(t, channel, "running at wait")

	lab.Eventually(t, func() error { // a kill between a post and its record would repeat the post
		for _, m := range w.slack.Roots(channel) {
			if m.TS != root.TS && !m.Shows("*succeeded*") {
				return fmt.Errorf("not over: %s", m)
			}
		}
		return nil
	})

	t.Log("the store goes away")
	mongod.Kill()
	w.command(t, "/muster resume").Await(t, "not confirmed")
	mongod.Start(t)

	t.Log("each replica dies in turn, so the sender is among them")
	w.Servers[1].Crash(t)
	w.Servers[0].Kill()
	l.Nodes[0].Exec(t, "touch /shared/go")
	w.Servers[1].Await(t, slow, store.Succeeded)
	w.slack.AwaitReply(t, root, "succeeded: 1 succeeded")
	w.slack.AwaitRoot(t, channel, "slow · *succeeded*")
	w.wantRoots(t, 5+1)
}

func TestScaleUpFromTheFormJoinsGoodNodesAndNamesTheBadOne(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 3, Slurm: &lab.Slurm{}})
	l.Nodes[2].Exec(t, "touch /var/broken")
	w := newWorkspace(t, true, site.Options{Lab: l, Group: "gpu", Config: `clusters: {main: {controller: ctl}}
pools:
  gpu: {cluster: main, group: gpu, partition: main, features: [pool], checks: [{name: healthy, command: "[ ! -e /var/broken ]"}]}
`})
	w.command(t, "/scale-up Gpu 9").Await(t, "9", "3")
	if _, err := w.command(t, "/scale-up").Submit(map[string]string{"Count or hosts": "3"}); err != nil {
		t.Fatal(err)
	}
	root := w.slack.AwaitRoot(t, channel, "scale-up gpu", "*failed*", "2 joined, 1 failed")
	w.slack.AwaitReply(t, root, "`node3` failed at", "healthy")
	w.slack.AwaitReply(t, root, "`node[1-2]` passed")
	w.command(t, "/muster pools").Await(t, "2 nodes `node[1-2]`", "1 spare `node3`")

	w.command(t, "/scale-down gpu node1 —force").Await(t, "admin role")
	w.command(t, "/scale-down gpu node1").Await(t, "scale-down gpu")
	w.slack.AwaitRoot(t, channel, "scale-down gpu", "*succeeded*", "`node1`")
	w.command(t, "/scale-up gpu node1 For=48h").Await(t, "scale-up gpu")
	w.slack.AwaitRoot(t, channel, "scale-up gpu", "*succeeded*", "for=48h")
	w.command(t, "/muster nodes gpu").Await(t, "node[1-2]")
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

package bot

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

func (r *rig) wantRuns(n int) {
	r.t.Helper()
	if got := r.runCount(); got != n {
		r.t.Fatalf("there are %d runs, want %d", got, n)
	}
}

func TestOnlyFreshSignedBodiesCount(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", "", "install:")
	body := url.Values{"command": {"/muster"}, "text": {"run patch"}, "user_id": {admin}, "channel_id": {channel}, "trigger_id": {"1"}}.Encode()
	for name, header := range map[string]http.Header{
		"unsigned":     {},
		"another body": slackdouble.Sign(body+"&x", time.Now()),
		"old":          slackdouble.Sign(body, time.Now().Add(-6*time.Minute)),
		"future":       slackdouble.Sign(body, time.Now().Add(6*time.Minute)),
	} {
		if _, err := r.bot.Load().Receive(header, []byte(body)); !refusal.Is(err, refusal.Unauthenticated) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if answer, err := r.bot.Load().Receive(http.Header{}, []byte(body+"&ssl_check=1")); len(answer) > 0 || err != nil {
		t.Errorf("a probe got %q, %v", answer, err)
	}
	r.wantRuns(0)
	_, err := r.bot.Load().Receive(slackdouble.Sign(body, time.Now()), []byte(body))
	check(t, err)
	r.eventually("the signed request has its run", func() bool { return r.runCount() == 1 })
}

func TestReplayDoesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	early := r.command(operator, "/muster run patch")
	early.Await(t, "no task")
	r.addTask("patch", "", "install:")
	start, pause := r.command(operator, "/muster run patch"), r.command(operator, "/muster pause")
	start.Await(t, "Run 1")
	pause.Await(t, "is paused")
	r.ask(limited, "/muster resume", "@"+operator+" paused muster")
	r.ask(operator, "/muster resume", "not paused")
	r.root("@" + operator + " paused muster")
	r.root("@" + operator + " resumed muster")
	r.stopBot()
	r.startBot()

	for _, x := range []*slackdouble.Exchange{early, start, pause} {
		check(t, x.Replay())
		x.Await(t, "handled already")
	}
	r.wantRuns(1)
	if r.ask(viewer, "/muster status", "active run").Shows("paused") {
		t.Error("the replay paused muster again")
	}
}

func TestOnlyOldRequestsAreForgotten(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	requests, now := r.store.SlackRequests(), time.Now()
	check(t, requests.Insert(t.Context(),
		store.SlackRequest{Trigger: "old", Arrived: now.Add(-keepRequests - time.Minute)},
		store.SlackRequest{Trigger: "signature still valid", Arrived: now.Add(-10 * time.Minute)}))
	check(t, requests.DeleteAll(t.Context(), store.SlackRequestsBefore(now.Add(-keepRequests))))
	if left, err := requests.List(t.Context(), store.Query{}); err != nil || len(left) != 1 || left[0].Trigger == "old" {
		t.Errorf("left are %v, %v", left, err)
	}
}

func TestListsStayShortAndComplete(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{hosts: "n[0001-1000]"})
	r.ask(viewer, "/muster hosts", "1001 hosts", "nodes  1000 hosts  n[0001-1000]", "elsewhere")
	check(t, r.store.Hosts().Insert(t.Context(), store.Host{Hostname: "racked", Labels: map[string]string{"rack": "a1"}}))
	r.ask(viewer, "/muster hosts rack=a1", "1 host", "racked")
	r.ask(viewer, "/muster help /Scale-Up", "/scale-up gpu 4")
	help := r.ask(viewer, "/muster", viewer)
	for _, v := range r.bot.Load().verbs {
		if !help.Shows(v.line(v.usage), v.about) {
			t.Errorf("help lacks %s", v.name)
		}
	}
}

func TestUnconfirmedCommandAsksBeforeASecondRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{config: rigPools})
	r.addTask("patch", "", "install:")
	release := r.db.hang(t)
	first := r.command(operator, "/muster run patch")
	first.Await(t, "not confirmed")
	r.ask(operator, "/muster Run  patch", "Start a second run?")
	r.ask(operator, "/muster submit hostname", "not confirmed", "/muster queue")
	r.ask(operator, "/muster submit hostname", "Start a second run?", "[Show queue]")
	if r.command(operator, "/scale-up").Form() == nil {
		t.Error("the form waited for the store")
	}
	release()
	first.Await(t, "Run 1")

	t.Log("a process that never saw the first command asks too")
	r.stopBot()
	r.startBot()
	question := r.ask(operator, "/muster run patch", "Start a second run?")
	r.wantRuns(1)
	r.click(operator, question, "Start it again").Await(t, "Run 2")
	r.click(operator, question, "Start it again").Await(t, "handled already")
	r.ask(admin, "/muster run patch", "Run 3")
}

func TestMistakesGetTheNearestNameAndAnExample(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{config: rigPools})
	r.addTask("patch", "inputs: {version: {default: '1'}}", "install:")
	for line, want := range map[string][]string{
		"/muster staus":                  {`"status"`, "/muster status 12"},
		"/muster run pacth":              {`"patch"`, "Example"},
		"/muster run patch verison=2":    {`"version"`, "I read: `run patch verison=2`"},
		"/muster run patch n9":           {"n9", "Example"},
		"/muster run patch v=“open":      {"never closed"},
		"/muster cancel twelve":          {"not a run's number", "/muster cancel RUN"},
		"/muster cancel 99":              {"no run 99"},
		"/muster retry 1 2":              {`"2" is more than retry takes`},
		"/muster runs tsk=patch":         {`"task"`},
		"/muster resolve 1 succeeded":    {"Name the hosts"},
		"/muster &lt;!channel&gt; @here": {`"<!channel>"`},
		"/muster submit “N=1 ./run”":     {"unixUser"},
		"/muster submit ls gpu=1":        {`"gpus"`},
		"/scale-up gpo 2":                {`"gpu"`, "/scale-up gpu 4"},
		"/scale-up gpu 0":                {"1 or more"},
		"/scale-up gpu 2 n1":             {"not both"},
	} {
		r.ask(admin, line, want...)
	}
	r.wantRuns(0)
	r.wantRoots(channel, 0)
}

func TestFormsStartWhatTypingWould(t *testing.T) {
	t.Parallel()
	for _, socket := range []bool{false, true} {
		t.Run(fmt.Sprint("socket=", socket), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, rigOptions{socket: socket})
			r.addTask("other", "", "install:")
			r.addTask("patch", "inputs: {version: {required: true}, mode: {default: safe, choices: [safe, fast]}, note: {default: ''}}", "install:")

			inputs, err := r.command(operator, "/muster run").Submit(map[string]string{"Task": "patch"})
			check(t, err)
			wrong, err := inputs.Submit(map[string]string{"version": "2", "Hosts": "n9"})
			check(t, err)
			if !strings.Contains(fmt.Sprint(wrong.FormErrors()), "n9") {
				t.Errorf("the form's errors are %q", wrong.FormErrors())
			}
			_, err = inputs.Submit(map[string]string{"version": "2", "note": "a &amp; “b”", "Hosts": "n[1–2] n4"})
			check(t, err)
			r.root("Run 1", "*succeeded*", "n[1-2,4]", `mode=safe note="a &amp; "b"" version=2`)

			if r.command(operator, "/muster run patch").Form() == nil {
				t.Error("a task that lacks a required input opened no form")
			}
			left := r.command(operator, "/muster form other")
			left.Age(time.Hour)
			_, err = left.Submit(nil)
			check(t, err)
			r.eventually("a form left open is answered in the channel", func() bool { return r.slack.Calls("chat.postEphemeral") == 1 })

			r.slack.Fail("views.open", slackdouble.Fault{Error: "trigger_expired"})
			r.ask(operator, "/muster run", "/muster run TASK")
		})
	}
}

func TestSocketModeReconnects(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{socket: true})
	r.addTask("patch", "", "install: hold: true")
	r.ask(operator, "/muster run patch", "Run 1")
	for _, cut := range []func(){r.slack.RefreshSockets, r.slack.DropSockets, func() { r.slack.SetDown(true); r.slack.SetDown(false) }} {
		cut()
		r.awaitSocket()
		r.ask(viewer, "/muster status", "1 active run")
	}
	r.click(operator, r.root("[Cancel]"), "Cancel").Await(t, "Run 1 is cancel")
	r.root("*cancelled*", "cancelled by @"+operator)
	if _, err := r.bot.Load().Receive(slackdouble.Sign("", time.Now()), nil); !refusal.Is(err, refusal.Unauthenticated) {
		t.Errorf("with no signing secret, HTTP gave %v", err)
	}
}

func TestApprovalShowsTheFrozenPlanAndCountsOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", "approval: true\ninputs: {version: {default: '1'}}", "first: print: 'old {{ .inputs.version }}'", "second, approval: true|")
	r.ask(operator, "/muster run patch version=7", "waiting for approval")
	root := r.root("waiting for approval", "[Review plan]")
	plan := r.slack.AwaitReply(t, root, "Hosts: n[1-4]", "Input: version=7", "first: print old 7", "[Approve] [Reject]")
	r.addTask("patch", "", "first: print: new")

	r.click(operator, plan, "Approve").Await(t, "somebody else")
	var clicks sync.WaitGroup
	var exchanges [2]*slackdouble.Exchange
	for i := range exchanges {
		clicks.Go(func() { exchanges[i], _ = r.slack.Click(admin, plan, "Approve") })
	}
	clicks.Wait()
	both := func() []slackdouble.Message { return append(exchanges[0].Replies(), exchanges[1].Replies()...) }
	slackdouble.Await(t, both, "You approved")
	slackdouble.Await(t, both, "already approved")

	t.Log("the first plan's button does not approve the second stage")
	second := r.slack.AwaitReply(t, root, "Stage `second` of run 1 needs approval")
	r.click(admin, plan, "Approve").Await(t, "already approved")
	r.click(admin, second, "Approve").Await(t, "You approved")
	r.root("*succeeded*", "approved by @"+admin)
	r.ask(viewer, "/muster logs 1 N2", "old 7")
}

func TestLongPlanIsAttachedWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", "approval: true", "padding: times: 2000, print: 'x '", "hidden: print: the end")
	r.command(operator, "/muster run patch")
	root := r.root("waiting for approval")
	r.slack.AwaitReply(t, root, "longer than this")
	if file := r.slack.AwaitReply(t, root, "run-1-plan.txt").File; !strings.Contains(file.Content, "hidden: print the end") {
		t.Errorf("the file has %q", file.Content)
	}
}

func TestUnknownStepWaitsForAPerson(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", everyHost, `install: unknown: "n[1-2]"`)
	r.command(operator, "/muster run patch")
	root := r.root("waiting for a person", "2 unknown")
	r.slack.AwaitReply(t, root, "n[1-2]` unknown at install", "/muster resolve 1 n[1-2] succeeded", "[Check again]")
	r.ask(operator, "/muster resolve #1 `n[1–2]` Succeeded", "resolved as succeeded")
	r.root("*succeeded*", "4 succeeded")
}

func TestUserGroupGrantsOnlyWhatSlackConfirms(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{config: "  - {role: operator, slackGroups: [" + onCall + "]}\n"})
	r.addTask("patch", "", "install:")
	r.slack.SetGroup(onCall, stranger)
	expire := func() { r.bot.Load().groups.byID[onCall].expires = time.Time{} }

	r.ask(stranger, "/muster run patch", "Run 1")
	r.ask(stranger, "/muster status", "active run")
	if calls := r.slack.Calls("usergroups.users.list"); calls != 1 {
		t.Errorf("%d look-ups", calls)
	}
	expire()
	r.slack.Fail("usergroups.users.list", slackdouble.Fault{Error: "internal_error"})
	r.ask(stranger, "/muster run patch", "no access", "did not say who is in a user group")
	r.ask(admin, "/muster status", "active run")

	r.slack.SetGroup(onCall)
	expire()
	r.ask(stranger, "/muster run patch", "no access")
	r.wantRuns(1)
	r.ask(viewer, "/muster audit user=<@"+stranger+"|sam>", "refused: You have no access", "run 1")
}

func TestDoctorNamesEachFaultWithItsFix(t *testing.T) {
	t.Parallel()
	faults := func(r *rig) (found string) {
		for _, f := range r.bot.Load().Check(t.Context()) {
			if f.Health != ops.Healthy {
				found += f.Check + ": " + f.Text + "\n"
			}
		}
		return found
	}
	sound := newRig(t, rigOptions{socket: true})
	if found := faults(sound); found != "" {
		t.Errorf("a sound set-up has faults:\n%s", found)
	}
	sound.wantRoots(channel, 0)

	r := newRig(t, rigOptions{slack: slackdouble.Options{Scopes: []string{"commands", "chat:write"}}, config: "  - {role: viewer, slackGroups: [" + onCall + "]}\n"})
	r.slack.SetChannel(channel, slackdouble.Conversation{})
	found := faults(r)
	r.slack.Fail("auth.test", slackdouble.Fault{Error: "invalid_auth"})
	found += faults(r)
	for _, want := range []string{"missing files:write, usergroups:read", "user group " + onCall, "not_in_channel. Check the ID", "/invite", "invalid_auth. Copy"} {
		if !strings.Contains(found, want) {
			t.Errorf("no %q in:\n%s", want, found)
		}
	}
}

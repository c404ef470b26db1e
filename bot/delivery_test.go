package bot

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slack-go/slack"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

const everyHost = "strategy: free\nfailureBudget: 100%"

func (r *rig) wantRoots(in string, n int) {
	r.t.Helper()
	if roots := r.slack.Roots(in); len(roots) != n {
		r.t.Fatalf("want %d messages in %s, got %q", n, in, roots)
	}
}

func TestThreadShowsProgressFailuresAndTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", everyHost, "fetch:", `install: hold: true, print: "no space left", fail: "n[2-3]"`)
	r.ask(operator, "/muster Run patch", "Run 1", "n[1-4]")

	root := r.root("Run 1", "running", "50%", "n[1-4]` running at install", "@"+operator, "[Cancel] [Open]")
	r.slack.AwaitReply(t, root, "n[1-4]` passed fetch")
	r.held.Store(false)
	r.root("*failed*", "100%", "2 succeeded, 2 failed", "took", "[Retry failed]")
	r.slack.AwaitReply(t, root, "n[2-3]` failed at install: it broke", "```\nno space left")
	r.slack.AwaitReply(t, root, "Run 1 failed", "@"+operator)
	r.awaitDelivery()
	r.wantRoots(channel, 1)
}

func TestThousandHostsStayReadableAndHarmless(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{hosts: "n[0001-1000]"})
	hostile := "<!channel> @here <@" + slackdouble.Bystander + "> <https://evil.example.org|ok> ``` &&&&"
	r.addTask("patch", everyHost, `same: fail: "n[0001-0400]", print: "`+hostile+`"`, `own: own: true, times: 20, fail: "n[0401-0900]", print: "`+hostile+`"`)
	r.command(operator, "/muster run patch")
	r.awaitDelivery()

	root := r.root("100 succeeded, 900 failed")
	replies := r.slack.Thread(root)
	if len(replies) > 15 {
		t.Errorf("the thread has %d replies", len(replies))
	}
	r.slack.AwaitReply(t, root, "failed at same: it broke: <!channel> @here")
	file := replies[len(replies)-1].File
	if file == nil || !strings.Contains(file.Content, "n[0001-0400] failed at same") || strings.Count(file.Content, "#0900\n") != 21 {
		t.Errorf("the last reply does not attach the whole log, folded: %.500q", file)
	}
}

func TestSimultaneousRunsEachEndCorrectly(t *testing.T) {
	t.Parallel()
	runs, each, speed := 12, 10, 20.0
	if lab.Long() {
		runs, each, speed = 50, 100, 1 // Slack's own limits: about three minutes
	}
	hosts := func(from, to int) string { return fmt.Sprintf("n[%04d-%04d]", from, to) }
	r := newRig(t, rigOptions{slack: slackdouble.Options{Speed: speed}, hosts: hosts(1, runs*each)})
	r.addTask("patch", everyHost, "fetch: hold: true", `install: own: true, times: 30, print: "a line of output", fail: "n[0001-0007],`+hosts((runs-1)*each+1, runs*each)+`"`)
	all := func(line func(i int) string, want string) {
		var typing sync.WaitGroup
		for i := range runs {
			typing.Go(func() {
				// The double fails any command that takes three seconds.
				if x, err := r.slack.Command(operator, channel, line(i)); err != nil || !x.Replies()[0].Shows(want) {
					t.Errorf("%s: %v, %q", line(i), err, x.Replies())
				}
			})
		}
		typing.Wait()
	}
	start := func(i int) string { return "/muster run patch " + hosts(i*each+1, (i+1)*each) }

	release := r.db.hang(t)
	all(start, "not confirmed")
	release()
	r.eventually("all runs are under way at once", func() bool {
		n, _ := r.store.Runs().Count(t.Context(), store.RunsWithStatus(store.Running))
		return n == runs
	})
	for i := range runs { // once each has its root, they all compete for edits
		r.root(fmt.Sprintf("*Run %d*", i+1))
	}
	release = r.db.hang(t)
	all(func(i int) string { return fmt.Sprint("/muster status ", i+1) }, "taking a while")
	release()
	r.held.Store(false)
	for i := range runs {
		r.root(fmt.Sprintf("*Run %d*", i+1), "took")
	}
	r.awaitDelivery()

	r.wantRoots(channel, runs)
	for i := range runs {
		state, tally := "succeeded", fmt.Sprint(each, " succeeded")
		switch i {
		case 0:
			state, tally = "failed", fmt.Sprint(each-7, " succeeded, 7 failed")
		case runs - 1:
			state, tally = "failed", fmt.Sprintf("0 succeeded, %d failed", each)
		}
		root := r.root(strings.Fields(start(i))[3], "*"+state+"*", tally, "100%")
		r.slack.AwaitReply(t, root, state+": "+tally)
	}
	t.Logf("%d posts, %d edits, %d throttled", r.slack.Calls(methodPost), r.slack.Calls(methodUpdate), r.slack.Throttled())
	if r.slack.Throttled() > 5 {
		t.Errorf("%d calls ran into a rate limit", r.slack.Throttled())
	}
}

func TestRunEndsDuringAnOutageAndSlackHearsLater(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", "", "install: hold: true")
	r.command(operator, "/muster run patch")
	root := r.root("running")

	r.slack.SetDown(true)
	r.held.Store(false)
	r.eventually("the run is over", func() bool {
		run, _ := r.store.Run(t.Context(), 1)
		return run.Status == store.Succeeded
	})
	r.stopBot()
	r.startBot()
	r.slack.Fail(methodUpdate, slackdouble.Fault{Error: "internal_error"}, slackdouble.Fault{Error: "token_revoked"})
	r.slack.SetDown(false)

	r.awaitDelivery()
	r.root("*succeeded*")
	r.slack.AwaitReply(t, root, "Run 1 succeeded")
	r.wantRoots(channel, 1)
}

func TestRetryAfterIsObeyedAcrossARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", "", "install:")
	r.slack.Fail(methodPost, slackdouble.Fault{RetryAfter: 3 * time.Second})
	r.command(operator, "/muster run patch")
	r.eventually("the post was refused", func() bool { return r.slack.Calls(methodPost) > 0 })
	r.stopBot()
	r.startBot()
	r.awaitDelivery()
	if calls := r.slack.Calls(methodPost); calls != 3 {
		t.Errorf("%d posts; want the refused one, the root and the last reply", calls)
	}
}

func TestThreadFindsAnotherPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("quick", "", "install:")
	r.addTask("slow", "", "install: hold: true")
	r.slack.SetChannel("C0CLOSED", slackdouble.Conversation{})

	t.Log("a channel without the bot: the requester's direct messages")
	_, err := r.slack.Command(operator, "C0CLOSED", "/muster run quick")
	check(t, err)
	direct := r.slack.AwaitRoot(t, slackdouble.DirectChannel(operator), "*succeeded*", "cannot post in #C0CLOSED (not_in_channel)", "/invite")
	r.slack.AwaitReply(t, direct, "Run 1 succeeded")

	t.Log("the same for an automation: the default channel")
	hook := ops.Automation("hook", "deploy")
	hook.Channel = "C0CLOSED"
	_, err = r.ops.StartRun(t.Context(), hook, ops.RunRequest{Task: "quick"})
	check(t, err)
	r.root("Run 2", "*succeeded*", "hook:deploy")

	t.Log("a deleted root: a new one")
	r.command(operator, "/muster run slow")
	r.slack.Delete(r.root("Run 3", "running at install"))
	r.held.Store(false)
	r.slack.AwaitReply(t, r.root("Run 3", "*succeeded*"), "Run 3 succeeded")
	r.awaitDelivery()

	t.Log("refused content: one plain line")
	r.slack.Fail(methodPost, slackdouble.Fault{Error: "invalid_blocks"})
	r.command(operator, "/muster run quick")
	r.root("Run 4", "*succeeded*")
}

func TestRefusedThreadStillShowsTheEndAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", "", "install:")
	r.slack.Fail(methodPost, slices.Repeat([]slackdouble.Fault{{Error: "an_error_nobody_documented"}}, maxFaults+1)...)
	r.ask(operator, "/muster run patch", "Run 1")
	r.eventually("every refusal is used", func() bool { return r.slack.Calls(methodPost) > maxFaults })
	r.command(operator, "/muster run patch")
	r.root("Run 2", "*succeeded*")
	r.root("Run 1", "*succeeded*")
}

func TestThreadIsGivenUpOnlyOnceItsEndIsShownOrADayOld(t *testing.T) {
	t.Parallel()
	o := &outbox{sender: &sender{factor: 1, log: slog.New(slog.DiscardHandler)}}
	old := time.Now().Add(-keepFor - time.Hour)
	for name, c := range map[string]struct {
		run   store.Run
		shown markup
		want  bool
	}{
		"a long run":       {store.Run{Status: store.Running, Created: old}, "running", false},
		"an end not shown": {store.Run{Status: store.Failed, Finished: time.Now()}, "running", false},
		"an end shown":     {store.Run{Status: store.Failed, Finished: time.Now()}, "failed", true},
		"an old end":       {store.Run{Status: store.Failed, Finished: old}, "", true},
	} {
		th := &thread{Channel: channel, Faults: 100, run: c.run, shownState: c.shown}
		check(t, o.refused(th, slack.SlackErrorResponse{Err: "edit_window_closed"}))
		if th.givenUp() != c.want || !th.restUntil.After(time.Now()) {
			t.Errorf("%s: given up is %v, and it rests until %v", name, th.givenUp(), th.restUntil)
		}
	}
}

func TestFailingUploadsHoldUpNoMessage(t *testing.T) {
	t.Parallel()
	s := &sender{factor: 1, log: slog.New(slog.DiscardHandler), renewed: time.Now().Add(time.Hour), failedUploads: 10}
	s.methods = map[string]*gate{methodPost: s.newGate(60, 5), methodUpload: s.newGate(60, 5)}
	_ = s.call(t.Context(), methodUpload, func(context.Context) error { return context.DeadlineExceeded })
	if s.can(methodUpload) || !s.can(methodPost) {
		t.Errorf("may upload: %v; may post: %v", s.can(methodUpload), s.can(methodPost))
	}
}

func TestChannelArchivedMidRunMovesTheThread(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.addTask("patch", "", "install: hold: true, fail: n1")
	r.command(operator, "/muster run patch")
	r.root("running at install")
	r.slack.SetChannel(channel, slackdouble.Conversation{Member: true, Archived: true})
	r.held.Store(false)
	direct := r.slack.AwaitRoot(t, slackdouble.DirectChannel(operator), "*failed*", "cannot post in")
	r.slack.AwaitReply(t, direct, "`n1` failed at install")
}

func TestNoticesWaitForTheInviteAndArriveOnceInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.slack.SetChannel(channel, slackdouble.Conversation{})
	var want []string
	for i := range 30 {
		want = append(want, fmt.Sprintf("host %d is down <!here>", i))
		check(t, r.store.PostNotice(t.Context(), store.Notice{Text: want[i]}))
	}
	r.eventually("a post was refused", func() bool { return r.slack.Calls(methodPost) > 0 })
	r.slack.SetChannel(channel, slackdouble.Conversation{Member: true})
	r.root("host 29 ")

	var got []string
	for _, m := range r.slack.Roots(channel) {
		got = append(got, strings.Split(m.String(), "\n")...)
	}
	if !slices.Equal(got, want) || len(r.slack.Roots(channel)) > 3 {
		t.Errorf("got %q", r.slack.Roots(channel))
	}
}

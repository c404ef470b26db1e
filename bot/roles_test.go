package bot

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// rigPools has a controller that is no stored host, so nothing is ever dialled.
const rigPools = `
clusters: {main: {controller: ctl}}
pools: {gpu: {cluster: main, group: nodes, partition: main, approval: true}}
`

// everyone is in rising order of rights on the group "nodes".
var everyone = []string{stranger, viewer, limited, operator, admin}

var turnedAway = regexp.MustCompile(`You have no access|takes the \w+ role|outside them`)

// attempt is one use of a verb or a button.
type attempt struct {
	// on is the state of a fresh run, whose number replaces RUN in line.
	on string
	// line is typed, or button is pressed on that run's messages.
	line, button string
	// least is the first of everyone who may, and shows is what they are then told.
	least, shows string
}

var attempts = []attempt{
	{line: "/muster help", least: stranger, shows: "muster commands"},
	{line: "/muster status", least: viewer, shows: "active run"},
	{line: "/muster hosts nodes", least: viewer, shows: "n1.example.org"},
	{line: "/muster schedule add nightly \"30 2 * * *\" failed n1 timezone=Europe/Berlin", least: admin, shows: "02:30"},
	{line: "/muster schedule run nightly", least: operator, shows: "un"},
	{line: "/muster schedule pause nightly", least: admin, shows: "paused"},
	{line: "/muster schedules", least: viewer, shows: "nightly"},
	{line: "/muster hooks", least: viewer, shows: "0 git events"},
	{line: "/muster tasks", least: viewer, shows: "waiting"},
	{line: "/muster pools", least: viewer, shows: "gpu"},
	{line: "/muster audit user=nobody", least: viewer, shows: "no such entries"},
	{line: "/muster form failed", least: viewer},
	{line: "/muster plan failed", least: operator, shows: "This would run"},
	{line: "/muster run failed", least: operator, shows: "Its thread follows"},
	{line: "/scale-up Gpu 1", least: operator, shows: "Its thread follows"},
	{line: "/scale-down gpu 1", least: operator, shows: "no answer"},
	{line: "/muster maintain gpu", least: operator, shows: "Nothing would be done"},
	{line: "/muster adopt gpu", least: admin, shows: "no answer"},
	{line: "/muster pool show gpu", least: viewer, shows: "Slurm has not been heard from"},
	{line: "/muster pool resume gpu", least: operator, shows: "by itself again"},
	{line: "/muster slinky", least: viewer, shows: "No Kubernetes cluster"},
	{line: "/muster rebuilt nowhere", least: admin, shows: "nowhere"},
	{line: "/muster resume", least: limited, shows: "not paused"},
	{line: "/muster info", least: viewer},
	{line: "/muster nodes gpu", least: viewer},
	{line: "/muster node n1", least: viewer},
	{line: "/muster queue", least: viewer},
	{line: "/muster health", least: viewer},
	{line: "/muster submit hostname", least: limited, shows: "unixUser"},
	{line: "/muster slurm-token", least: limited, shows: "unixUser"},
	{on: "failed", line: "/muster runs failed", least: viewer, shows: "*failed*"},
	{on: "failed", line: "/muster logs RUN", least: viewer, shows: "it broke"},
	{on: "failed", line: "/muster retry RUN", least: operator, shows: "retries run"},
	{on: "failed", button: "Retry failed", least: operator, shows: "retries run"},
	{on: "unknown", line: "/muster resolve RUN n1 failed", least: operator, shows: "resolved as failed"},
	{on: "unknown", button: "Check again", least: operator, shows: "resolved as recheck"},
	{on: "waiting", line: "/muster status RUN", least: viewer, shows: "waiting for approval"},
	{on: "waiting", line: "/muster cancel RUN", least: operator, shows: "cancelled"},
	{on: "waiting", line: "/muster approve RUN", least: viewer, shows: "Exactly this plan"},
	{on: "waiting", line: "/muster approve RUN —yes", least: operator, shows: "You approved"},
	{on: "waiting", line: "/muster reject RUN", least: operator, shows: "You rejected"},
	{on: "waiting", button: "Cancel", least: operator, shows: "cancelled"},
	{on: "waiting", button: "Review plan", least: viewer, shows: "Exactly this plan"},
	{on: "waiting", button: "Approve", least: operator, shows: "You approved"},
	{on: "waiting", button: "Reject", least: operator, shows: "You rejected"},
	{line: "/muster pause", least: limited, shows: "is paused"},
}

func TestEveryVerbAndButtonWithEveryRole(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{slack: slackdouble.Options{Speed: 1000}, config: rigPools})
	r.addTask("failed", "readOnly: true", "install: fail: n1")
	r.addTask("unknown", "readOnly: true", "install: unknown: n1")
	r.addTask("waiting", "readOnly: true\napproval: true", "install:")
	for _, v := range r.bot.Load().verbs {
		if !slices.ContainsFunc(attempts, func(a attempt) bool { return strings.HasPrefix(a.line+" ", v.line("")+" ") }) {
			t.Errorf("the verb %s is not among the attempts", v.name)
		}
	}
	for _, a := range attempts {
		var run store.Run
		for i, user := range everyone {
			allowed := i >= slices.Index(everyone, a.least)
			// Those who are refused share a run, which must come through unchanged.
			if a.on != "" && (run.ID == 0 || user == admin) {
				run = r.runThatIs(a.on)
			}
			before, audited := r.runCount(), r.auditCount(user)
			got := r.try(user, a, run)
			if turnedAway.MatchString(got) == allowed || allowed && !strings.Contains(got, a.shows) {
				t.Errorf("%s%s as %s: allowed is %v, and the reply is %q", a.line, a.button, user, allowed, got)
			}
			now, _ := r.store.Run(t.Context(), run.ID)
			if !allowed && (r.runCount() != before || now.Asked != 0) {
				t.Errorf("%s%s as %s was refused and yet changed something", a.line, a.button, user)
			}
			if !allowed && r.auditCount(user) != audited+1 {
				t.Errorf("%s%s as %s was refused without one audit entry", a.line, a.button, user)
			}
		}
	}
}

func (r *rig) auditCount(user string) int {
	n, err := r.store.Audit().Count(r.t.Context(), store.AuditOfUser(user))
	check(r.t, err)
	return n
}

// runThatIs starts the task of that name for somebody else, and waits for its state.
func (r *rig) runThatIs(state string) store.Run {
	run, err := r.ops.StartRun(r.t.Context(), ops.Automation("schedule", "test"), ops.RunRequest{Task: state, Hosts: []string{"n1"}})
	check(r.t, err)
	r.eventually("the run is "+state, func() bool {
		run, _ = r.store.Run(r.t.Context(), run.ID)
		return run.Status == store.Failed || run.Counts.Unknown > 0 || run.PendingApproval() != nil
	})
	return run
}

// try returns the reply, which is empty if a form opened.
func (r *rig) try(user string, a attempt, run store.Run) string {
	var x *slackdouble.Exchange
	if a.button == "" {
		x = r.command(user, strings.ReplaceAll(a.line, "RUN", runID(run)))
	} else {
		root := r.root(fmt.Sprintf("*Run %d*", run.ID))
		both := func() []slackdouble.Message {
			return append(r.slack.Thread(root), r.root(fmt.Sprintf("*Run %d*", run.ID)))
		}
		x = r.click(user, slackdouble.Await(r.t, both, "["+a.button+"]"), a.button)
	}
	if x.Form() != nil {
		return ""
	}
	// On a busy machine, the outcome comes after a reply that promises it.
	outcomes := func() []slackdouble.Message {
		return slices.DeleteFunc(x.Replies(), func(m slackdouble.Message) bool { return m.Shows("will follow here") })
	}
	return slackdouble.Await(r.t, outcomes).String()
}

package ops_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/lab/gitlabdouble"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/runner/stages"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

// triggerRig is a replica with no engine, so its runs stay queued. Tests call
// the passes themselves, with a time of their choosing.
type triggerRig struct {
	*ops.Hooks
	t     testing.TB
	store *store.Store
}

var triggerAdmin = ops.Caller{ID: "ann", Grants: []store.Grant{{Role: store.Admin}}}

func newTriggerRig(t testing.TB, db docdb.DB, settings string) triggerRig {
	r := triggerRig{t: t}
	file := filepath.Join(t.TempDir(), "muster.yaml")
	r.must(os.WriteFile(file, []byte("slack: {botToken: xoxb-1, signingSecret: s}\n"+settings), 0o600))
	cfg, err := config.Load(file)
	r.must(err)
	r.store, err = store.Open(t.Context(), db, "a key for these tests")
	r.must(err)
	r.must(r.store.Hosts().Put(t.Context(), store.Host{Hostname: "n1", Groups: []string{"nodes"}}))
	r.must(r.store.Hosts().Put(t.Context(), store.Host{Hostname: "ctl"}))
	r.must(r.store.Tasks().Put(t.Context(), store.Task{Name: "deploy", Template: commandTask("n1", "")}))
	site := &stages.Site{Config: cfg, Store: r.store, Fleet: fleet.New(r.store, nil, false), Log: slog.New(slog.DiscardHandler)}
	r.Hooks, err = ops.New(site, stages.Table(site), "").Hooks()
	r.must(err)
	return r
}

func commandTask(host, more string) string {
	return "executionList:\n  - stage: {name: s, hosts: [" + host + "], mode: Command, type: ExecuteCommand, describe: {command: id}" + more + "}\n"
}

func (r triggerRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r triggerRig) runs() []store.Run {
	runs, err := r.store.Runs().List(r.t.Context(), store.Query{})
	r.must(err)
	return runs
}

// wantNotices takes a part of each notice so far.
func (r triggerRig) wantNotices(parts ...string) {
	r.t.Helper()
	notices, err := r.store.Notices().List(r.t.Context(), store.Query{})
	if !slices.EqualFunc(notices, parts, func(n store.Notice, part string) bool { return strings.Contains(n.Text, part) }) {
		r.t.Errorf("notices are %+v (%v), want %q", notices, err, parts)
	}
}

func (r triggerRig) receive(hook gitlabdouble.Hook) (ops.Receipt, error) {
	body, _ := json.Marshal(hook.Body)
	headers := hook.Headers()
	return r.ReceiveGitLab(r.t.Context(), func(name string) string {
		if at := slices.Index(headers, name); at >= 0 {
			return headers[at+1]
		}
		return ""
	}, body)
}

// deliver sends a hook, lets the worker have it, and checks what became of it.
func (r triggerRig) deliver(hook gitlabdouble.Hook, want string) string {
	r.t.Helper()
	receipt, err := r.receive(hook)
	r.must(err)
	r.wantResult(receipt.Delivery, time.Now(), want)
	return receipt.Delivery
}

func (r triggerRig) wantResult(id string, now time.Time, want string) {
	r.t.Helper()
	r.must(r.Work(r.t.Context(), now))
	d, err := r.GetDelivery(r.t.Context(), triggerAdmin, ops.DeliveryID{ID: id})
	if got := ops.DeliverySummary(d); err != nil || !strings.Contains(got, want) {
		r.t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func (r triggerRig) replay(id, want string) {
	r.t.Helper()
	d, err := r.ReplayDelivery(r.t.Context(), triggerAdmin, ops.DeliveryID{ID: id})
	r.must(err)
	r.wantResult(d.ID, time.Now(), want)
}

const deployRule = "hooks:\n  - {provider: gitlab, project: infra/site, task: deploy"

var (
	slurmChange = gitlabdouble.Files{"slurm/slurm.conf": "1"}
	docsChange  = gitlabdouble.Files{"README": "2"}
)

// withAndWithoutAPI runs a test with an API token and with only the webhook's secret.
func withAndWithoutAPI(t *testing.T, rules string, test func(r triggerRig, g *gitlabdouble.GitLab, api bool)) {
	for _, api := range []bool{true, false} {
		t.Run(fmt.Sprint("api=", api), func(t *testing.T) {
			g, section := gitlabdouble.New(t), "gitlab: {secret: "+gitlabdouble.Secret+"}\n"
			if api {
				section = g.Config()
			}
			test(newTriggerRig(t, docdbtest.SQLite(t), section+rules), g, api)
		})
	}
}

func TestOlderCommitIsNeverDeployedOverANewer(t *testing.T) {
	withAndWithoutAPI(t, deployRule+"}", func(r triggerRig, g *gitlabdouble.GitLab, _ bool) {
		first := g.Push("main", docsChange)
		firstID := r.deliver(first, "run 1")
		r.deliver(first, "it repeats")
		r.deliver(first.ViaGroup(), "it repeats")
		second, third, fourth := g.Push("main", docsChange), g.Push("main", docsChange), g.Push("main", docsChange)
		fourthID := r.deliver(fourth, "run 2")
		r.deliver(second, "moved on")
		r.deliver(third, "moved on")
		r.replay(firstID, "moved on")
		r.replay(fourthID, "run 3")
		r.deliver(g.Rewind("main", first.SHA), "run 4") // a deliberate way back
		var statuses []store.Status
		for _, run := range r.runs() {
			statuses = append(statuses, run.Status)
		}
		if fmt.Sprint(statuses) != "[cancelled cancelled cancelled queued]" {
			r.t.Errorf("newer pushes did not replace the waiting runs: %v", statuses)
		}
	})
}

func TestPathsCoverEverythingSinceTheLastPushSeen(t *testing.T) {
	withAndWithoutAPI(t, deployRule+", paths: [slurm/**]}", func(r triggerRig, g *gitlabdouble.GitLab, api bool) {
		quiet := g.Push("main", docsChange)
		r.deliver(quiet, "none of its paths")
		r.deliver(g.Push("main", slices.Concat([]gitlabdouble.Files{slurmChange}, slices.Repeat([]gitlabdouble.Files{docsChange}, 20))...), "run 1")
		g.Push("main", gitlabdouble.Files{"slurm/lost": "its webhook never came"})
		r.deliver(g.Push("main", docsChange), "run 2")
		r.deliver(g.Rewind("main", quiet.SHA), "run 3")
		r.deliver(g.Push("main", slices.Repeat([]gitlabdouble.Files{docsChange}, 21)...), map[bool]string{true: "none of its paths", false: "run 4"}[api])
	})
}

func TestOnlyTheRightEventsStartRuns(t *testing.T) {
	g := gitlabdouble.New(t)
	r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+deployRule+", branches: [release/*], tags: [v*]}\n  - {provider: gitlab, project: 42, event: pipeline, task: deploy}")
	push := g.Push("main", docsChange)
	r.deliver(push, "no rule")
	r.deliver(g.Push("release/1", docsChange), "run 1")
	elsewhere := g.Push("release/1", docsChange)
	elsewhere.Body["project"] = map[string]any{"id": 43, "path_with_namespace": "infra/site-fork", "default_branch": "main"}
	r.deliver(elsewhere, "no rule")
	r.deliver(g.Rewind("release/1", ""), "deleted")
	r.deliver(gitlabdouble.Tag("v1", push.SHA), "run 2")
	r.deliver(gitlabdouble.Tag("release/1", push.SHA), "no rule")
	r.deliver(gitlabdouble.Hook{Body: map[string]any{"object_kind": "merge_request", "object_attributes": map[string]any{"source": map[string]any{}}}}, "merge_request")
	r.deliver(gitlabdouble.Pipeline(7, push.SHA, "running", "push"), "only one that succeeded")
	r.deliver(gitlabdouble.Pipeline(7, push.SHA, "success", "push"), "run 3")
	r.deliver(gitlabdouble.Pipeline(7, push.SHA, "success", "push"), "it repeats")
	r.deliver(gitlabdouble.Pipeline(6, push.SHA, "success", "push"), "moved on")
	r.deliver(gitlabdouble.Pipeline(8, push.SHA, "success", "external"), "muster's own")
	r.deliver(gitlabdouble.Pipeline(9, push.SHA, "success", "merge_request_event"), "merge request's")
	plan, err := r.store.PlanOf(t.Context(), r.runs()[1])
	if _, ref, sha := githook.CommitOf(plan.Env); err != nil || ref != "v1" || sha != push.SHA {
		t.Errorf("the tag's run is for %s at %s (%v)", ref, sha, err)
	}
	r.must(r.CleanUp(t.Context(), time.Now()))
	kept, _ := r.store.Deliveries().Count(t.Context(), store.Query{})
	r.must(r.CleanUp(t.Context(), time.Now().AddDate(0, 0, 31)))
	if left, err := r.store.Deliveries().Count(t.Context(), store.Query{}); kept != 13 || left != 0 {
		t.Errorf("clean-up left %d and then %d deliveries (%v)", kept, left, err)
	}
}

func TestRepositoryTaskStaysWithinItsRule(t *testing.T) {
	g := gitlabdouble.New(t)
	r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+"hooks: [{provider: gitlab, project: 42, branches: ['*'], tags: ['*'], taskFile: ci/site.yaml, valuesFile: ci/values.yaml, groups: nodes}]")
	task := func(text string) gitlabdouble.Files { return gitlabdouble.Files{"ci/site.yaml": text} }
	r.deliver(g.Push("main", task(commandTask("{{ .host }}", ""))), "does not have the file ci/values.yaml")
	good := g.Push("main", gitlabdouble.Files{"ci/values.yaml": "host: n1"})
	r.deliver(good, "site: run 1")
	r.deliver(g.Push("topic", docsChange), "not protected")
	r.deliver(gitlabdouble.Tag("v1", good.SHA), "not protected")
	r.deliver(g.Push("main", task(commandTask("ctl", ""))), "ctl is outside")
	r.deliver(g.Push("main", task(commandTask("n1", ", secrets: [root]"))), `asks for the secret "root"`)
	r.deliver(g.Push("main", task("executionList: [stage: {name: s, hosts: n1, mode: Ansible, type: Playbook, describe: {content: '[]'}}]")), "own machine")
	r.wantNotices("muster hook replay", "not protected", "not protected", "outside", "secret", "own machine")

	g.Fail(502)
	id := r.deliver(g.Push("main", task(commandTask("n1", ""))), "pending. GitLab answered 502")
	later := r.deliver(g.Push("main", docsChange), "pending")
	g.Fail(0)
	r.wantResult(id, time.Now().Add(time.Minute), "run 2")
	r.wantResult(later, time.Now(), "run 3")
}

func TestMissedPushIsCaughtUpOnce(t *testing.T) {
	g := gitlabdouble.New(t)
	r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+deployRule+", branches: ['m*'], paths: [slurm/**]}")
	catchUp := func(wantRuns int) {
		t.Helper()
		for range 2 {
			r.must(r.CatchUp(t.Context()))
		}
		if r.must(r.Work(t.Context(), time.Now())); len(r.runs()) != wantRuns {
			t.Fatalf("%d runs, want %d", len(r.runs()), wantRuns)
		}
	}
	catchUp(0)
	g.Push("main", docsChange)
	catchUp(0)
	missed := g.Push("main", slurmChange)
	catchUp(1)
	r.deliver(missed, "came already")
	catchUp(1)
	g.Push("made-meanwhile", gitlabdouble.Files{"slurm/new": "3"})
	catchUp(2)
}

func TestMissedTagsRunOnceInOrderAndNeverOverANewer(t *testing.T) {
	g := gitlabdouble.New(t)
	r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+deployRule+", tags: [v*]}")
	commit := func() string { return g.Push("main", docsChange).SHA }
	catchUp := func(want string) {
		t.Helper()
		for range 2 {
			r.must(r.CatchUp(t.Context()))
			r.must(r.Work(t.Context(), time.Now()))
		}
		var ran []string
		for _, run := range r.runs() {
			plan, err := r.store.PlanOf(t.Context(), run)
			r.must(err)
			_, tag, _ := githook.CommitOf(plan.Env)
			ran = append(ran, tag)
		}
		if got := strings.Join(ran, " "); got != want {
			t.Fatalf("ran %q, want %q", got, want)
		}
	}
	ancient := commit()
	g.PushTag("v1", commit())
	catchUp("")
	g.PushTag("v0", ancient) // as by "git push --tags"
	catchUp("")

	second, third := commit(), commit()
	late := g.PushTag("v3", third)
	g.PushTag("v2", second)
	g.PushTag("other", third)
	catchUp("v2 v3")
	r.deliver(late, "came already")

	g.PushTag("v4", commit())
	r.deliver(g.PushTag("v5", commit()), "run 3")
	catchUp("v2 v3 v5")
	last, err := r.store.Deliveries().List(t.Context(), store.Query{Descending: true, Limit: 1})
	r.must(err)
	r.wantResult(last[0].ID, time.Now(), "does not build on the last tag")
	r.replay(last[0].ID, "run 4")
	r.deliver(g.PushTag("v0.1", ancient), "run 5") // somebody's choice
	catchUp("v2 v3 v5 v4 v0.1")
}

func TestTagThatWaitsForGitLabIsNotOvertaken(t *testing.T) {
	g := gitlabdouble.New(t)
	r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+"hooks: [{provider: gitlab, project: 42, tags: ['*'], taskFile: t.yaml, groups: nodes}]")
	g.Fail(502)
	r.deliver(gitlabdouble.Tag("v1", g.Push("main", docsChange).SHA), "pending")
	g.Fail(0)
	r.deliver(gitlabdouble.Tag("v2", g.Push("main", docsChange).SHA), "pending")
}

func TestPushThatIsMadeAgainAfterARewindRunsAgain(t *testing.T) {
	withAndWithoutAPI(t, deployRule+"}", func(r triggerRig, g *gitlabdouble.GitLab, _ bool) {
		first, second := g.Push("main", docsChange), g.Push("main", slurmChange)
		r.deliver(first, "run 1")
		r.deliver(second, "run 2")
		r.deliver(g.Rewind("main", first.SHA), "run 3")
		r.deliver(second, "it repeats") // a resend
		again := g.Rewind("main", second.SHA)
		r.deliver(again, "run 4")
		r.deliver(again.ViaGroup(), "it repeats")
	})
}

func TestDeletedRunStillKeepsAnOlderOneFromBeingRetried(t *testing.T) {
	g := gitlabdouble.New(t)
	r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+deployRule+"}")
	r.deliver(g.Push("main", docsChange), "run 1")
	r.deliver(g.Push("main", docsChange), "run 2")
	_, err := r.store.CancelRun(t.Context(), 2, store.Decision{}, nil)
	r.must(err)
	for _, want := range []string{"Retry run 2 instead", "has been deleted"} {
		if _, err := r.Retry(t.Context(), triggerAdmin, ops.RunID{ID: 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
		_ = r.store.DeleteRun(t.Context(), 2) // the second time it is gone
	}
}

func TestRepositoryTaskReachesOnlyWhatItsRuleAllows(t *testing.T) {
	const stage = "[stage: {name: f, hosts: n1, %s}]\n"
	for _, c := range []struct{ word, more string }{
		{"files", "onFailure: " + fmt.Sprintf(stage, "mode: File, type: LocalFiles, describe: {from: keys, to: /tmp}")},
		{"files", "onFailure: " + fmt.Sprintf(stage, "mode: Script, describe: {file: a.sh}")},
		{"downloads", "onFailure: " + fmt.Sprintf(stage, "mode: File, type: RemoteFile, describe: {fromNetwork: 'https://example.org/a', to: /tmp}")},
		{"fetch", "onFailure: " + fmt.Sprintf(stage, "mode: File, type: Fetch, describe: {from: /var/log}")},
		{"fetch", "recordLog: {file: other.log}\n"},
		{"salt", "onFailure: " + fmt.Sprintf(stage, "mode: Salt, type: Function, describe: {function: test.ping}")},
		{"slurm", "onFailure: " + fmt.Sprintf(stage, "mode: Slurm, type: Drain")},
	} {
		g, rule := gitlabdouble.New(t), "\n  - {provider: gitlab, project: 42, taskFile: t.yaml, groups: nodes, name: "
		r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+"hooks:"+rule+"closed}"+rule+"open, allow: "+c.word+"}")
		push := g.Push("main", gitlabdouble.Files{"t.yaml": commandTask("n1", "") + c.more})
		r.wantResult(r.deliver(push, fmt.Sprintf("Add %q to the hook's allow", c.word)), time.Now(), "open: run 1")
		r.must(r.ReportStatuses(t.Context(), time.Now()))
		if got := g.Statuses(push.SHA); len(got) != 2 || got[0].Name+got[0].State != "muster/closedfailed" || got[1].Name != "muster/open" {
			t.Errorf("%s: the statuses are %+v", c.more, got)
		}
	}
}

func TestRepositoryTaskMustBeOnTheProtectedBranchWhateverThePayloadSays(t *testing.T) {
	g := gitlabdouble.New(t)
	r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+"hooks: [{provider: gitlab, project: 42, branches: ['*'], taskFile: t.yaml, groups: nodes}]")
	push := g.Push("topic", gitlabdouble.Files{"t.yaml": commandTask("n1", "")})
	push.Body["ref_protected"] = true
	r.deliver(push, "not protected")
	push.Body["ref"], push.Key = "refs/heads/main", "another"
	r.deliver(push, "does not hold the commit")
}

func TestOrderIsNotGuessedWhileGitLabCanBeAsked(t *testing.T) {
	g, db := gitlabdouble.New(t), docdbtest.SQLite(t)
	first, second := g.Push("main", docsChange), g.Push("main", slurmChange)
	id := newTriggerRig(t, db, g.Config()).deliver(first, "no rule")
	r := newTriggerRig(t, db, g.Config()+deployRule+", paths: [slurm/**]}")
	r.replay(id, "moved on") // to a rule that has seen no push yet
	r.deliver(second, "run 1")

	g.Rewind("main", first.SHA)
	forced := g.Push("main", gitlabdouble.Files{"README": "3"})
	forced.Body["before"] = second.SHA
	r.deliver(forced, "run 2") // it lists only README, but takes slurm.conf away

	second.Body["before"], second.Key = forced.SHA, "late"
	r.deliver(second, "moved on") // it follows the head, but the branch has been rewound since
}

func TestStatusOutlastsAnOutageAndNeverFailsARun(t *testing.T) {
	g := gitlabdouble.New(t)
	r := newTriggerRig(t, docdbtest.SQLite(t), g.Config()+deployRule+"}")
	first := g.Push("main", docsChange)
	r.deliver(first, "run 1")
	r.must(r.ReportStatuses(t.Context(), time.Now()))
	r.deliver(g.Push("main", docsChange), "run 2")
	if g.Fail(409); r.ReportStatuses(t.Context(), time.Now()) == nil {
		t.Error("the outage was not reported")
	}
	g.Fail(0)
	r.must(r.ReportStatuses(t.Context(), time.Now()))
	if got := g.Statuses(first.SHA); len(got) != 2 || got[0].State != "pending" || got[1].State != "canceled" {
		t.Errorf("got %+v", got)
	}
	g.Fail(403)
	r.deliver(g.Push("main", docsChange), "run 3")
	r.must(r.ReportStatuses(t.Context(), time.Now()))
	r.wantNotices("run 2 was not set", "run 3 was not set")
}

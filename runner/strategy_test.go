package runner_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

const serial = "describe: {hostConcurrentMode: serial}"

func TestHostsMoveAsTheTaskSays(t *testing.T) {
	for _, c := range []struct {
		name, task string
		fail       []string
		calls      []string
		status     store.Status
		summary    string
	}{
		{"lockstep", taskOf("", "a", "b"), nil, []string{"a@n1 a@n2 a@n3", "b@n1 b@n2 b@n3"}, store.Succeeded, "3 succeeded"},
		{"a failure stops the next stage", taskOf("", "a", "b"), []string{"a@n2"}, []string{"a@n1 a@n2 a@n3"}, store.Failed, "0 succeeded, 1 failed, 2 stopped\nn2 failed at a: broken"},
		{"a failure stops the next host", taskOf("", "a, "+serial), []string{"a@n2"}, []string{"a@n1", "a@n2"}, store.Failed, "1 succeeded, 1 failed, 1 stopped"},
		{"within the budget the others finish and the run still fails", taskOf("failureBudget: 1", "a", "b"), []string{"a@n2"}, []string{"a@n1 a@n2 a@n3", "b@n1 b@n3"}, store.Failed, "2 succeeded, 1 failed"},
		{"one budget spans the stages", taskOf("failureBudget: 1", "a", "b", "c"), []string{"a@n2", "b@n1"}, []string{"a@n1 a@n2 a@n3", "b@n1 b@n3"}, store.Failed, "2 failed, 1 stopped"},
		{"encounteredAnError carries on and says so", taskOf("", "a, encounteredAnError: true", "b"), []string{"a@n2"}, []string{"a@n1 a@n2 a@n3", "b@n1 b@n2 b@n3"}, store.Succeeded, "n2 failed and carried on at a"},
		{"a host that was never reached is no success", taskOf("", "a, encounteredAnError: true, "+serial, "b, encounteredAnError: true"), []string{"a@n2!"}, []string{"a@n1", "a@n2", "a@n3", "b@n1 b@n3"}, store.Failed, "2 succeeded, 1 failed"},
		{"it stops the run if a later stage would", taskOf("", "a, encounteredAnError: true", "b"), []string{"a@n2!"}, []string{"a@n1 a@n2 a@n3"}, store.Failed, "1 failed, 2 stopped"},
		{"and it spends a budget that is written out", taskOf("failureBudget: 0", "a, encounteredAnError: true, "+serial), []string{"a@n2!"}, []string{"a@n1", "a@n2"}, store.Failed, "1 failed, 1 stopped"},
		{"retries", taskOf("", "a, retries: 2, retryDelay: 1ms, hosts: [n1]"), []string{"a@n1"}, []string{"a@n1", "a@n1", "a@n1"}, store.Failed, "1 failed"},
		{"batches", taskOf("batch: 2", "a", "b"), nil, []string{"a@n1 a@n2", "b@n1 b@n2", "a@n3", "b@n3"}, store.Succeeded, ""},
		{"canary", taskOf("canary: 1", "a", "b"), nil, []string{"a@n1", "b@n1", "a@n2 a@n3", "b@n2 b@n3"}, store.Succeeded, ""},
		{"batches keep the order of stages on other hosts", taskOf("batch: 1", "a, hosts: [n3]", "b, hosts: [n1, n2]", "c, hosts: [n1, n2]"), nil, []string{"a@n3", "b@n1", "c@n1", "b@n2", "c@n2"}, store.Succeeded, ""},
		{"batches begin with the hosts of a stage that the others follow", taskOf("batch: 1", "migrate, hosts: [n3]", "deploy"), nil, []string{"migrate@n3", "deploy@n3", "deploy@n1", "deploy@n2"}, store.Succeeded, ""},
		{"a last stage on few hosts waits for every batch", taskOf("canary: 1\nbatch: 1", "stop, hosts: [n2]", "patch", "start, hosts: [n2]"), nil, []string{"stop@n2", "patch@n2", "patch@n1", "patch@n3", "start@n2"}, store.Succeeded, ""},
		{"stages on more than a batch stay in their batches", taskOf("batch: 1", "patch", "resume, hosts: [n1, n2]"), nil, []string{"patch@n3", "patch@n1", "resume@n1", "patch@n2", "resume@n2"}, store.Succeeded, ""},
		{"later hosts have their own canary", taskOf("canary: 1\nfailureBudget: 100%", "a, hosts: [n1]", "b, hosts: [n2, n3]"), []string{"b@n2"}, []string{"a@n1", "b@n2"}, store.Failed, "1 stopped"},
		{"a canary has no budget", taskOf("canary: 1\nfailureBudget: 100%", "a"), []string{"a@n1"}, []string{"a@n1"}, store.Failed, "2 stopped"},
		{"a batch kind gets the hosts that are left", taskOf("strategy: free\nfailureBudget: 1", "a", "b, type: All"), []string{"a@n3"}, []string{"a@n1 a@n2 a@n3", "b@n[1-2]"}, store.Failed, "2 succeeded"},
		{"on failure", taskOf("failureBudget: 1", "a", "onFailure", "mend", "tell, hosts: [n1]"), []string{"a@n2"}, []string{"a@n1 a@n2 a@n3", "mend@n2", "tell@n1"}, store.Failed, "2 succeeded, 1 failed"},
		{"nothing on success", taskOf("", "a", "onFailure", "tell, hosts: [n1]"), nil, []string{"a@n1 a@n2 a@n3"}, store.Succeeded, ""},
		{
			"rollback goes backwards, batches last", taskOf("rollback: true", "a, hosts: [n1, n2]", "b, type: All, hosts: [n1, n2]", "c, hosts: [n1]", "d, hosts: [n1, n2]"),
			[]string{"c@n1"}, []string{"a@n1 a@n2", "b@n[1-2]", "c@n1", "-c@n1 -a@n1 -a@n2", "-b@n[1-2]"}, store.Failed, "1 failed, 1 stopped",
		},
		{"a failed rollback is named", taskOf("rollback: true", "a, hosts: [n1]", "b, hosts: [n1]"), []string{"b@n1", "-b@n1"}, []string{"a@n1", "b@n1", "-b@n1", "-a@n1"}, store.Failed, "n1 failed at the rollback of b"},
		{"past the point of no return a host finishes", taskOf("", "a, describe: {commits: true}", "b"), []string{"a@n2"}, []string{"a@n1 a@n2 a@n3", "b@n1 b@n3"}, store.Failed, "2 succeeded"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t, docdbtest.SQLite(t), "n[1-3]")
			s.failAt(c.fail...)
			s.wantEnd(s.start(c.task, "all"), c.status, c.summary)
			s.wantCalls(c.calls...)
		})
	}
}

func TestUnknownHostsSpendTheBudgetUntilTheyAreSettled(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-3]")
	s.failAt("a@n1", "b@n2?")
	// The approval keeps n3 from starting before the others have ended.
	id := s.start(taskOf("strategy: free\nfailureBudget: 1", "a, hosts: [n1]", "b, hosts: [n2]", "c, hosts: [n3], approval: true"), "all")
	s.until("n1 has failed and n2 is unknown", func() bool { counts := s.run(id).Counts; return counts.Failed == 1 && counts.Unknown == 1 })
	must(t, errOf(s.Approve(t.Context(), bob, ops.ApprovalRequest{ID: id})))
	s.until("the run has taken in the approval", func() bool { run := s.run(id); return run.Owner == "" && run.Heard == run.Asked })
	s.wantCalls("a@n1 b@n2")
	must(t, s.resolve(id, "n2", store.VerdictSucceeded, ""))
	s.wantEnd(id, store.Failed, "2 succeeded, 1 failed")
	s.wantCalls("c@n3")
}

func TestForgottenTargetsMeanNoHostAndNotEveryHost(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	for _, hosts := range [][]string{nil, {}, {""}, {" , "}} {
		if run, err := s.StartRun(t.Context(), alice, ops.RunRequest{Template: taskOf("", "a"), Hosts: hosts}); err == nil {
			t.Errorf("the targets %q started a run on %s", hosts, run.Hosts)
		}
	}
	s.wantCalls()
}

func TestFreeHostDoesNotWaitForSlowOne(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-2]")
	through := make(chan struct{})
	s.answer(func(ctx context.Context, call string, _ *runner.Step) runner.Outcome {
		switch call {
		case "b@n2":
			close(through)
		case "a@n1":
			select {
			case <-through:
			case <-ctx.Done():
			}
		}
		return runner.Done("")
	})
	s.wantEnd(s.start(taskOf("strategy: free", "a", "b"), "all"), store.Succeeded, "2 succeeded")
}

// Whatever the task's shape and whichever steps fail, retrying until the run
// succeeds runs each step to success exactly once, and in order on each host.
func TestRetriesFinishEveryStepOnce(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n[1-6]")
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		header := strings.Join([]string{pick("", "strategy: free"), pick("", "batch: 2", "batch: 50%"), pick("", "canary: 1"), pick("", "failureBudget: 2", "failureBudget: 100%")}, "\n")
		var stageList, failing []string
		want := map[string][]string{}
		for i := range 1 + random.IntN(4) {
			hosts := pick("n[1-6]", "n[1-3]", "n[3-6]", "n4")
			stageList = append(stageList, fmt.Sprintf("s%d, hosts: [%q], %s", i, hosts, pick("type: One", "type: All", serial)))
			for _, host := range store.Names(hosts) {
				call := fmt.Sprintf("s%d@%s", i, host)
				if want[host] = append(want[host], call); random.IntN(6) == 0 {
					failing = append(failing, call)
				}
			}
		}
		faults := len(failing)
		got := map[string][]string{}
		s.answer(func(_ context.Context, call string, step *runner.Step) runner.Outcome {
			s.mu.Lock()
			defer s.mu.Unlock()
			if i := slices.Index(failing, call); i >= 0 {
				failing = slices.Delete(failing, i, i+1)
				return runner.Failedf("once")
			}
			got[step.Host] = append(got[step.Host], call)
			return runner.Done("")
		})
		run := s.ended(s.start(taskOf(header, stageList...), "all"))
		if (run.Status == store.Succeeded) != (faults == 0) {
			t.Fatalf("seed %d: %d faults, and the run %s", seed, faults, run.Status)
		}
		for deadline := time.Now().Add(time.Minute); run.Status != store.Succeeded && time.Now().Before(deadline); {
			retry, err := s.Retry(t.Context(), alice, ops.RunID{ID: run.ID})
			must(t, err)
			run = s.ended(retry.ID)
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("seed %d, task:\n%s\nran %v\nwant %v", seed, taskOf(header, stageList...), got, want)
		}
	}
}

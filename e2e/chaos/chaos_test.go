// Package chaos_test breaks replicas, links and the database under a stream of runs, and then
// judges muster by files on the hosts, not by its own word.
package chaos_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/replicaset"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

var seed = flag.Uint64("seed", 1, "chooses the faults, their victims and each run's hosts")

func TestMain(m *testing.M) { lab.Main(m) }

const (
	hostCount = 10
	clients   = 6
	stages    = 3
	ledger    = "/var/ledger"
	pickedUp  = "picked the run up again"
)

// round is one site under load, with what its clients were promised.
type round struct {
	*site.Site
	set    *replicaset.Set // nil on SQLite
	random *rand.Rand      // for the faults; each client has its own

	calm   atomic.Bool // the faults are over
	mu     sync.Mutex
	orders []order
}

// order is a request that muster acknowledged.
type order struct {
	key   string
	hosts []string
	run   int64
}

func TestReplicasLoseAndRepeatNothing(t *testing.T) {
	set := replicaset.New(t)
	r := &round{Site: site.New(t, site.Options{Lab: lab.New(t, lab.Options{Nodes: hostCount}), Mongo: set.Database, Replicas: 3}), set: set}
	r.play(t, 6, killOne, killAll, terminate, freezePastLease, freezeBriefly, dropSSH, cutLink, stepDown, killPrimary)
}

func TestEmbeddedStoreLosesAndRepeatsNothing(t *testing.T) {
	r := &round{Site: site.New(t, site.Options{Lab: lab.New(t, lab.Options{Nodes: hostCount})})}
	r.play(t, 12, killOne, killOne, killOne, killOne, terminate, freezeBriefly, dropSSH, cutLink)
}

// play deals the faults in a seeded order, once or in a long round several times, while the
// clients keep runs going. It then audits the hosts.
func (r *round) play(t *testing.T, longDeals int, faults ...fault) {
	deals, leastRuns := 1, 2*clients
	if lab.Long() {
		deals, leastRuns = longDeals, 200
	}
	r.random = rand.New(rand.NewPCG(*seed, 0))
	r.AddTask(t, "append", appendTask(), "")
	began := time.Now()

	var load sync.WaitGroup
	t.Cleanup(load.Wait)
	for client := range clients {
		load.Go(func() { r.client(t, client, leastRuns) })
	}
	dealt := map[string]int{}
	for range deals {
		for _, i := range r.random.Perm(len(faults)) {
			time.Sleep(r.between(200*time.Millisecond, 1500*time.Millisecond))
			faults[i].strike(t, r)
			dealt[faults[i].name]++
		}
	}
	r.calm.Store(true)
	load.Wait()

	takeovers := r.audit(t)
	if takeovers == 0 {
		t.Error("no fault met a run in progress, so the round shows nothing")
	}
	t.Logf("seed %d: %d runs, %d steps, %d takeovers in %s; faults: %v",
		*seed, len(r.orders), len(r.orders)*2*stages, takeovers, time.Since(began).Round(time.Second), dealt)
}

func (r *round) between(least, most time.Duration) time.Duration {
	return least + time.Duration(r.random.Int64N(int64(most-least)))
}

// appendTask has stages of three lengths. Each notes its start and end on the host, and prints its name.
func appendTask() string {
	text := "taskName: append\ninputs: {key: {}}\nexecutionList:\n"
	for stage, pause := range [stages]string{"0", "0.1", "0.8"} {
		text += fmt.Sprintf(`  - stage:
      name: s%[1]d
      mode: Command
      type: ExecuteCommand
      describe:
        command: echo $MUSTER_INPUT_KEY %[1]d start >>%[2]s; echo s%[1]d; sleep %[3]s; echo $MUSTER_INPUT_KEY %[1]d end >>%[2]s
`, stage, ledger, pause)
	}
	return text
}

// client asks any replica for one run after another, each on two hosts, so that runs also contend for locks.
func (r *round) client(t *testing.T, number, leastRuns int) {
	random := rand.New(rand.NewPCG(*seed, uint64(1+number)))
	for n, total := 0, 0; !r.calm.Load() || total < leastRuns; n++ {
		pick := random.Perm(hostCount)
		o := order{key: fmt.Sprintf("c%d-%d", number, n), hosts: []string{r.Lab.Nodes[pick[0]].Name, r.Lab.Nodes[pick[1]].Name}}
		request := map[string]any{"task": "append", "hosts": o.hosts, "inputs": map[string]string{"key": o.key}}
		run, ok := r.insist(t, func(store.Run) bool { return true }, http.MethodPost, "/api/v1/runs", request, "Idempotency-Key", o.key)
		if !ok {
			return
		}
		o.run = run.ID
		r.mu.Lock()
		r.orders = append(r.orders, o)
		total = len(r.orders)
		r.mu.Unlock()
		if _, ok := r.insist(t, func(run store.Run) bool { return run.Status.Final() }, http.MethodGet, site.RunPath(o.run, ""), nil); !ok {
			return
		}
	}
}

// insist repeats a request, each time at any replica, until the run in the answer is as wanted.
// No answer and 503 are the only failures that muster may give.
func (r *round) insist(t *testing.T, wanted func(store.Run) bool, method, path string, body any, headers ...string) (run store.Run, ok bool) {
	var answer site.Answer
	for deadline := time.Now().Add(2 * lab.Patience); t.Context().Err() == nil; time.Sleep(150 * time.Millisecond) {
		if time.Now().After(deadline) || run.Counts.Unknown > 0 {
			t.Errorf("%s %s is stuck at %d %s %q", method, path, answer.Status, run.Status, run.Summary)
			break
		}
		var err error
		if answer, err = r.Servers[rand.IntN(len(r.Servers))].Try(method, path, body, headers...); err != nil || answer.Status == http.StatusServiceUnavailable {
			continue
		}
		if answer.Err() != nil || json.Unmarshal([]byte(answer.Body), &run) != nil {
			t.Errorf("%s %s: status %d: %s", method, path, answer.Status, answer.Body)
			break
		}
		if wanted(run) {
			return run, true
		}
	}
	return run, false
}

// audit holds the hosts' files and the runs' logs against the acknowledgements.
func (r *round) audit(t *testing.T) (takeovers int) {
	owed := map[string][]string{}
	for _, o := range r.orders {
		if run := r.GetRun(t, o.run); run.Status != store.Succeeded || run.Inputs["key"] != o.key {
			t.Errorf("run %d, acknowledged for %s, is %s for %s: %s", o.run, o.key, run.Status, run.Inputs["key"], run.Summary)
		}
		output, passed := map[string]string{}, map[string]int{}
		for _, event := range r.Events(t, o.run) {
			output[event.Host] += string(event.Output)
			if event.Type == store.EventSucceeded {
				passed[event.Host]++
			} else if strings.Contains(event.Text, pickedUp) {
				takeovers++
			}
		}
		for _, host := range o.hosts {
			owed[host] = append(owed[host], o.key)
			if output[host] != "s0\ns1\ns2\n" || passed[host] != stages {
				t.Errorf("run %d logged %d successes and the output %q for %s", o.run, passed[host], output[host], host)
			}
		}
	}
	for _, host := range r.Lab.Nodes {
		for _, finding := range auditLedger(host.Exec(t, `touch "$1"; cat "$1"`, ledger), owed[host.Name]) {
			t.Errorf("%s: %s", host.Name, finding)
		}
	}
	return takeovers
}

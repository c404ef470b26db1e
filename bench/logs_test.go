//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// readBack is every way to look at run 1. host printed text in it.
func (d desk) readBack(host, text string) []contender {
	return []contender{
		d.get("/api/v1/runs/1/events", text), d.get("/api/v1/runs/1/events?host="+host, text).called("GET /api/v1/runs/1/events?host=ONE"),
		d.get("/api/v1/runs/1/board", host), d.get("/task/get?id=1", text),
		d.get("/runs/1", host), d.get("/runs/1/output", text), d.get("/runs/1/output?q="+text, text).called("GET /runs/1/output?q=WORD"), d.get("/runs/1/log", text),
		d.cli("status 1", "succeeded"), d.cli("logs 1", text),
		d.chat("status 1", "succeeded"), d.chat("logs 1 "+host, text).called("/muster logs 1 ONE"),
	}
}

// addBigRun stores run 1 with the events that the engine writes for short commands, fifty hosts' at a time.
func addBigRun(t *testing.T, st *store.Store, hosts, stages int) {
	now, all := time.Now(), nodeRange(hosts)
	plan := store.Plan{ID: store.NewID()}
	log := st.Log(1, 0)
	for n := range stages {
		stage := fmt.Sprint("s", n)
		plan.Stages = append(plan.Stages, store.PlanStage{Name: stage, Hosts: all})
		for batch := range slices.Chunk(store.Names(all), 50) {
			var events []store.Event
			for _, host := range batch {
				events = append(events,
					store.Event{Time: now, Host: host, Stage: stage, Type: store.EventStarted},
					store.Event{Time: now, Host: host, Stage: stage, Type: store.EventSending, Name: "command"},
					store.Event{Time: now, Host: host, Stage: stage, Type: store.EventOutput, Name: "command", Output: []byte(host + "\npatched\n")},
					store.Event{Time: now, Host: host, Stage: stage, Type: store.EventSucceeded, Exit: new(0)})
				if n == stages-1 {
					events = append(events, store.Event{Time: now, Host: host, Type: store.EventHostSucceeded})
				}
			}
			_, _, err := log.Append(t.Context(), 1, events)
			must(t, err)
		}
	}
	must(t, st.Plans().Insert(t.Context(), plan))
	must(t, st.Runs().Insert(t.Context(), store.Run{
		ID: 1, Ticket: 1, Epoch: 1, PlanID: plan.ID, Task: "patch", Hosts: all, Status: store.Succeeded, Created: now, Started: now, Finished: now,
		Counts: store.Counts{Hosts: hosts, Succeeded: hosts, Steps: hosts * stages, StepsDone: hosts * stages},
	}))
}

func bigRunRow(t *testing.T) {
	tenfold(t, "hosts of a run of 20 stages", 100, func(d desk, size int) []contender {
		d.behindItsBack(func(st *store.Store) { addBigRun(t, st, size, 20) })
		return d.readBack(nodeName(42), "patched")
	})
}

func (d desk) register(hosts []ops.HostSpec) {
	d.Do(d.t, http.MethodPost, "/api/v1/hosts", ops.HostsRequest{Hosts: hosts, SkipFacts: true}).WantOK(d.t)
}

// outputRow has real hosts print a build log in which a secret must be masked.
func outputRow(t *testing.T) {
	const hosts = 4
	f := newFleet(t, hosts, hosts, 0)
	const command = `seq -f "compiling /usr/src/project/module/file%06g.c with $MUSTER_SECRET_TOKEN" 20000 | head -c 1000000`
	tenfold(t, "megabytes of output", 8, func(d desk, size int) []contender {
		d.register(f.hosts)
		d.Do(t, http.MethodPut, "/api/v1/secrets/token", ops.SecretRequest{Value: "correct-horse-battery"}).WantOK(t)
		var stages []string
		for n := range size / hosts {
			stages = append(stages, site.Stage(fmt.Sprint("s", n), fmt.Sprintf("h[1-%d]", hosts), command, "secrets: [token]"))
		}
		d.AddTask(t, "build", site.Task("", stages...), "")
		run := contender{name: "print, mask and store it", run: func() { d.Await(t, d.StartTask(t, "build", nil), store.Succeeded) }}
		return append([]contender{run, d.get("/runs/1/log?host=h1", "with ***").called("GET /runs/1/log?host=ONE")}, d.readBack("h2", "compiling")...)
	})
}

// followRow times a run of 200 short steps until the last of its followers has seen the end.
func followRow(t *testing.T) {
	j := job{newFleet(t, 4, 4, 0), 4, 50, oneProgram}
	tenfold(t, "followers of a live run", 10, func(d desk, size int) []contender {
		d.register(j.hosts)
		d.AddTask(t, "job", site.Task("", j.eachStage(func(n int) string { return site.Stage(fmt.Sprint("s", n), j.hostRange(), j.stageCommand(n)) })...), "")
		seen := make([]site.Answer, size)
		return []contender{{
			name: "4 hosts x 50 stages",
			run: func() {
				id := d.StartTask(t, "job", nil)
				var followers errgroup.Group
				for i := range seen {
					followers.Go(func() (err error) {
						seen[i], err = d.Try(http.MethodGet, site.RunPath(id, "/events"), nil)
						return err
					})
				}
				must(t, followers.Wait())
			},
			check: func() {
				for _, answer := range seen {
					j.verify(answer.Body)
				}
			},
		}}
	})
}

// factsRow reads the facts of many addresses of four sshd, over new connections.
func factsRow(t *testing.T) {
	const usual = 10
	f := newFleet(t, 10*usual, 4, 0)
	tenfold(t, "hosts", usual, func(d desk, size int) []contender {
		var entries []site.Host
		for _, h := range f.hosts[:size] {
			entries = append(entries, site.Host{Hostname: h.Hostname, Address: h.Address, Login: site.Login{Username: "root", SSHKey: f.PrivateKey, Port: 22}})
		}
		var id int64
		add := contender{
			name: "POST /host/add, until all have their facts", prepare: func() { d.Crash(t) },
			run: func() {
				d.Register(t, entries...)
				id++
				d.Await(t, id, store.Succeeded)
			},
			check: func() {
				if got := strings.Count(d.Do(t, http.MethodGet, "/api/v1/hosts", nil).Body, `"gathered"`); got != size {
					t.Fatalf("%d of %d hosts have facts", got, size)
				}
			},
		}
		return []contender{add, d.cli("host facts", "succeeded").called("muster host facts, pooled")}
	})
}

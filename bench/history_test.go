//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

const historyHosts = 10000

// addKnownHosts stores hosts as they are once muster has been on them: with a pinned key and facts.
func addKnownHosts(t *testing.T, st *store.Store, count int) {
	now := time.Now()
	facts := store.Facts{
		Status: store.FactsSuccess, Checked: now, Gathered: now, OS: "Debian GNU/Linux 12 (bookworm)", Kernel: "6.1.0-28-amd64", Arch: "x86_64",
		CPUModel: "AMD EPYC 9554 64-Core Processor", CPUs: 128, MemoryBytes: 768 << 30,
		Disks: []store.Disk{
			{Name: "nvme0n1", Bytes: 960e9, Volumes: []store.Volume{{Name: "nvme0n1p1", Bytes: 1e9, Mountpoint: "/boot/efi"}, {Name: "nvme0n1p2", Bytes: 959e9, Mountpoint: "/"}}},
			{Name: "nvme1n1", Bytes: 3840e9, Volumes: []store.Volume{{Name: "nvme1n1", Bytes: 3840e9, Mountpoint: "/scratch"}}},
		},
	}
	for range 4 {
		facts.GPUs = append(facts.GPUs, store.GPU{Model: "NVIDIA H100 80GB HBM3", MemoryBytes: 80 << 30})
	}
	hosts := make([]store.Host, count)
	for i := range hosts {
		hosts[i] = store.Host{
			Hostname: nodeName(i), Address: nodeAddress(i), Groups: []string{rackOf(i)}, Login: store.Login{Username: "ops"}, Facts: facts, Added: now,
			HostKeys: []string{fmt.Sprintf("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI%043d", i)},
		}
	}
	must(t, st.Hosts().Insert(t.Context(), hosts...))
}

// addHistory stores finished runs and their audit entries.
func addHistory(t *testing.T, st *store.Store, from, to int64) {
	for id := from; id <= to; {
		var runs []store.Run
		var plans []store.Plan
		var entries []store.AuditEntry
		for ; id <= to && len(runs) < 1000; id++ {
			hosts, by := fmt.Sprintf("n[%05d-%05d]", id*4%historyHosts, id*4%historyHosts+3), store.Actor{ID: fmt.Sprint("U0USER", id%20)}
			plan := store.Plan{ID: store.NewID(), Stages: []store.PlanStage{{Name: "patch", Hosts: hosts}}}
			runs, plans = append(runs, store.Run{
				ID: id, Ticket: id, PlanID: plan.ID, Task: fmt.Sprint("task", id%50), Hosts: hosts, Requester: by, Created: time.Now(), Finished: time.Now(),
				Status: []store.Status{store.Succeeded, store.Succeeded, store.Failed}[id%3], Counts: store.Counts{Hosts: 4},
			}), append(plans, plan)
			entries = append(entries, store.AuditEntry{ID: store.NewID(), Time: time.Now(), Actor: by, Action: "run.start", Hosts: hosts, Run: id})
		}
		must(t, st.Runs().Insert(t.Context(), runs...))
		must(t, st.Plans().Insert(t.Context(), plans...))
		must(t, st.Audit().Insert(t.Context(), entries...))
	}
}

func historyRow(t *testing.T) {
	for _, engine := range engines(t) {
		d := newDesk(t, engine, 1000)
		d.behindItsBack(func(st *store.Store) {
			addKnownHosts(t, st, historyHosts)
			addHistory(t, st, 1, 1000)
		})
		for i := range 50 {
			d.AddTask(t, fmt.Sprint("task", i), site.Task("", slices.Repeat([]string{site.Stage("patch", nodeRange(historyHosts), "true")}, 20)...), "")
		}
		queries := historyQueries(d)
		var few []time.Duration
		for _, q := range queries {
			few = append(few, q.typical())
		}
		d.behindItsBack(func(st *store.Store) { addHistory(t, st, 1001, int64(*historyRuns)) })
		fmt.Printf("\n%-54s %11d %11d\n", fmt.Sprintf("%s, %d hosts with facts, 50 tasks, stored runs:", engine, historyHosts), 1000, *historyRuns)
		for i, q := range queries {
			fmt.Printf("  %-52s %s %s\n", q.name, milliseconds(few[i]), milliseconds(q.typical()))
		}
		d.Stop(t)
	}
}

func historyQueries(d desk) []contender {
	const withHost42 = "n[00040-00043]"
	return []contender{
		d.get("/api/v1/runs", "task1"), d.get("/api/v1/runs?status=failed", "task1", "failed"), d.get("/api/v1/runs?host=n00042", withHost42),
		d.get("/api/v1/runs/500", "n[02000-02003]"), d.get("/api/v1/hosts", "n00000", "EPYC"), d.get("/api/v1/hosts?group=rack7", "n00700"),
		d.get("/api/v1/audit", `"action"`), d.get("/api/v1/audit?host=n00042", withHost42), d.get("/api/v1/audit?user=U0USER7", "run.start"),
		d.get("/api/v1/status", "10000"), d.get("/api/v1/tasks", "task1", "patch"), d.get("/task/get?id=500", "failed"),
		d.get("/", "task"), d.get("/runs", "task1"), d.get("/runs/500", "n02000"), d.get("/hosts", "n00000"), d.get("/hosts/n00042", "EPYC"),
		d.get("/tasks", "task1"), d.get("/audit", "task"),
		d.get("/metrics", `muster_runs{status="failed"}`, "muster_hosts 10000"),
		d.send(http.MethodPost, "/api/v1/dry-run", ops.RunRequest{Task: "task1"}, nodeRange(historyHosts)),
		d.chat("status", "10000 hosts"), d.chat("tasks", "50 tasks"), d.chat("runs", "task"), d.chat("hosts", "rack1"), d.chat("hosts rack7", "100 hosts"),
		d.chat("audit host=n00042", "run.start"), d.chat("plan task1", "patch"),
		d.cli("version"), d.cli("status"), d.cli("runs", "task"), d.cli("audit --host n00042", "run.start"),
		d.cli("host list rack7", "n00799"), d.cli("host list", "n00000", "n09999"), d.cli("run task1 --dry-run", nodeRange(historyHosts)),
	}
}

func idleRow(t *testing.T) {
	const watched = 20 * time.Second
	for _, engine := range engines(t) {
		s := newSite(t, engine, site.Options{})
		var starts []time.Duration
		for range 5 {
			starts = append(starts, contender{prepare: func() { s.Stop(t) }, run: func() { s.Start(t) }}.measure())
		}
		before := s.CPUTime(t)
		time.Sleep(watched)
		fmt.Printf("\nidle server on %s\n  ready in %.3f s, %d MB at most, %.2f%% of a core\n",
			engine, median(starts).Seconds(), s.PeakMemory(t)>>20, 100*ratio(s.CPUTime(t)-before, watched))
		s.Stop(t)
	}
}

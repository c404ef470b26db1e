package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

func TestOnlyHostsWithNoOtherJobArePicked(t *testing.T) {
	asked := time.Unix(1000, 0)
	pool := &Pool{Name: "gpu", site: Site{Config: &config.Config{
		Clusters: map[string]config.Cluster{"main": {Controller: "CTL", LoginHosts: []string{"login"}}},
	}}}
	live, placeholder := &slurm.Node{State: slurm.ParseState("idle+dynamic_norm")}, &slurm.Node{State: slurm.ParseState("future+dynamic_norm")}
	joined := func(at time.Time) store.Node { return store.Node{Pool: "gpu", State: store.NodeJoined, Since: at} }
	roster := Roster{Pool: pool}
	for _, c := range []struct {
		name   string
		member store.Node
		record *slurm.Node
		run    store.Run
		want   Standing
	}{
		{name: "ctl", want: Excluded},
		{name: "login", want: Excluded},
		{name: "theirs", member: store.Node{Pool: "cpu", State: store.NodeJoined}, want: Excluded},
		{name: "wanted", run: store.Run{ID: 1, Pool: "cpu"}, want: Excluded},
		{name: "coming", run: store.Run{ID: 2, Pool: "gpu"}, want: Busy},
		{name: "by-hand", record: live, want: InService},
		{name: "joined-since", member: joined(asked.Add(time.Second)), want: InService},
		{name: "removed-by-hand", member: joined(asked.Add(-time.Second)), want: Unsettled},
		{name: "stuck", member: store.Node{Pool: "gpu", State: store.NodeStuck}, want: Unsettled},
		{name: "broken", member: store.Node{Failures: SetAsideAfter}, want: SetAside},
		{name: "failed-once", member: store.Node{Failures: 1}, want: Spare},
		{name: "waiting", record: placeholder, want: Spare},
	} {
		entry := Entry{Host: store.Host{Hostname: c.name, Node: c.member}, Record: c.record}
		if entry.Standing, entry.Why = pool.standing(entry, c.run, asked); entry.Standing != c.want {
			t.Errorf("%s stands as %d (%s), want %d", c.name, entry.Standing, entry.Why, c.want)
		}
		roster.Entries = append(roster.Entries, entry)
	}
	if picked, err := roster.Pick(2); err != nil || !slices.Equal(picked, []string{"waiting", "failed-once"}) {
		t.Errorf("picked %v: %v", picked, err)
	}
	if _, err := roster.Pick(3); err == nil || !strings.Contains(err.Error(), "has 2 spare hosts") || !strings.Contains(err.Error(), "named: broken") {
		t.Errorf("picking too many: %v", err)
	}
	if join, done, err := roster.Choose([]string{"broken", "stuck", "joined-since"}); err != nil || len(join) != 2 || len(done) != 1 {
		t.Errorf("chose %v and %v: %v", join, done, err)
	}
}

func TestHardwareCheckPrintsBothNumbers(t *testing.T) {
	j := Join{
		Member: &Member{Pool: &Pool{Expect: config.Hardware{CPUs: 8, MemoryMB: 64000, GPUs: 4}}},
		Facts:  node.Facts{Hardware: "NodeName=n CPUs=8 RealMemory=63990", GPUs: 3},
	}
	const want = "63990 MB of memory where the pool expects 64000, and 3 GPUs where the pool expects 4"
	if err := j.CheckHardware(); err == nil || !strings.Contains(err.Error(), "has "+want) {
		t.Errorf("got %v", err)
	}
}

func TestNothingIsInstalledBesideASitesOwnSlurm(t *testing.T) {
	j := Join{
		Member: &Member{Pool: &Pool{}},
		Facts:  node.Facts{Srun: "/opt/slurm/bin/srun", Slurmd: "/opt/slurm/sbin/slurmd"},
	}
	if actions, err := j.Packages(); len(actions) > 0 || err != nil {
		t.Errorf("with its slurmd: %d actions, %v", len(actions), err)
	}
	j.Facts.Slurmd = ""
	if _, err := j.Packages(); err == nil {
		t.Error("without its slurmd, a package would be installed")
	}
}

func TestLoanIsALengthOfTimeOrRefused(t *testing.T) {
	for text, want := range map[string]time.Duration{"90m": 90 * time.Minute, " 48H ": 48 * time.Hour, "2d12h": 60 * time.Hour, "48": 0, "0d": 0, "-1h": 0, "soon": 0} {
		if loan, err := ParseLoan(text); loan != want || (err == nil) != (want > 0) {
			t.Errorf("%q is %s (%v)", text, loan, err)
		}
	}
}

package ops

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/runner/stages"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

func poolOf(settings config.Pool, entries ...cluster.Entry) poolNow {
	pool := &cluster.Pool{Pool: settings}
	roster := cluster.Roster{Pool: pool, Entries: entries}
	return poolNow{Pool: pool, roster: roster, size: len(roster.Members())}
}

func spareOf(name string, cpus int) cluster.Entry {
	record := &slurm.Node{Name: name, State: slurm.ParseState("FUTURE"), Shape: slurm.Shape{CPUs: cpus}}
	return cluster.Entry{Host: store.Host{Hostname: name}, Standing: cluster.Spare, Record: record}
}

func idleOf(name string, cpus int) cluster.Entry {
	e := spareOf(name, cpus)
	e.Standing, e.Host.Node.State, e.Record.State = cluster.InService, store.NodeJoined, slurm.ParseState("IDLE")
	return e
}

func TestKeeperAddsTheSpareThatTheJobFitsOn(t *testing.T) {
	p := poolOf(config.Pool{Autoscale: &config.Autoscale{}}, idleOf("n1", 2), spareOf("n2", 2), spareOf("n3", 64))
	job := slurm.Job{ID: "7", NodeCount: 1, CPUs: 32}
	for _, demand := range [][]slurm.Job{{job}, {job, job, job}} {
		if joining, _ := p.decide(time.Now(), nil, demand); !slices.Equal(joining, []string{"n3"}) {
			t.Errorf("for %d large jobs, it adds %q", len(demand), joining)
		}
	}
}

func TestKeeperDoesNotRepeatACancelledRunAtOnce(t *testing.T) {
	now := time.Now()
	borrowed := idleOf("n1", 2)
	borrowed.Host.Node.Until = now.Add(-time.Minute)
	for taskName, p := range map[string]poolNow{
		scaleDownTask: poolOf(config.Pool{}, borrowed),
		scaleUpTask:   poolOf(config.Pool{Min: 1}, spareOf("n1", 2)),
	} {
		recent := []store.Run{{Task: taskName, Requester: store.Actor{Via: viaAutoscale}, Status: store.Cancelled, Cancel: &store.Decision{}, Finished: now}}
		for wait, want := range map[time.Duration]int{time.Minute: 0, defaultManualHold: 1} {
			if joining, leaving := p.decide(now.Add(wait), recent, nil); len(joining)+len(leaving) != want {
				t.Errorf("%s after a cancelled %s, it adds %d and removes %d", wait, taskName, len(joining), len(leaving))
			}
		}
	}
}

func TestSaltOutageHoldsBackNoOtherDrift(t *testing.T) {
	asked := 0
	master := salt.OverCommands(func(context.Context, string) ([]byte, []byte, int, error) {
		asked++
		return nil, nil, 0, errors.New("no route")
	}, "")
	site := &stages.Site{Salt: master, Config: &config.Config{
		Salt: &config.Salt{}, Clusters: map[string]config.Cluster{"main": {}}, Pools: map[string]config.Pool{"gpu": {Cluster: "main"}},
	}}
	k := (&Ops{site: site, config: site.Config, log: slog.New(slog.DiscardHandler)}).NewKeeper()
	pool, err := site.Clusters().Pool("gpu")
	if err != nil {
		t.Fatal(err)
	}
	keyless, stranger := idleOf("n1", 2), idleOf("n2", 2)
	keyless.Host.MinionID, stranger.Host.Node.State = "n1", ""
	p := poolOf(pool.Pool, keyless, stranger)
	p.Pool = pool
	drift, now := p.roster.KeyDrift(nil), time.Now()
	for tick := range 3 {
		if drift, err = k.drift(t.Context(), now.Add(time.Duration(tick)*time.Minute), p, k.clusters["main"], drift); (err != nil) != (tick == 0) {
			t.Errorf("tick %d: %v", tick, err)
		}
	}
	if len(drift) != 2 || !strings.Contains(drift[0], "n2 in Slurm") || !strings.Contains(drift[1], "n1 joined, but the Salt master") || asked != 1 {
		t.Errorf("the drift is %q, and the master was asked %d times", drift, asked)
	}
}

func TestPoolIsPausedWithOneAlertAfterThreeRunsThatAchieveNothing(t *testing.T) {
	s, err := store.Open(t.Context(), docdbtest.SQLite(t), "a key for these tests")
	if err != nil {
		t.Fatal(err)
	}
	k := (&Ops{store: s, config: &config.Config{Slack: &config.Slack{BotToken: "xoxb-1"}}, log: slog.New(slog.DiscardHandler)}).NewKeeper()
	var recent []store.Run
	for i, joined := range []int{0, 0, 1, 0, 0, 0, 0} {
		run := store.Run{ID: int64(i + 1), Requester: store.Actor{Via: viaAutoscale}, Status: store.Failed, Summary: "timed out", Counts: store.Counts{Succeeded: joined}}
		recent = slices.Insert(recent, 0, run)
		if paused, err := k.paused(t.Context(), "gpu", recent); err != nil || paused != (run.ID >= 6) {
			t.Errorf("after run %d, paused is %v (%v)", run.ID, paused, err)
		}
	}
	if notices, err := s.Notices().List(t.Context(), store.UnsentNotices()); len(notices) != 1 || !strings.Contains(notices[0].Text, "Run 6: timed out") {
		t.Errorf("the notices are %+v (%v)", notices, err)
	}
}

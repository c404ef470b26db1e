package chaos_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/saltlab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// lag is the round trip to each host. It keeps a stage going long enough for a kill to meet it.
const lag = 60 * time.Millisecond

// cluster is a pool of one spare, with a user's job waiting for it.
type cluster struct {
	*site.Site
	ctl, node *lab.Host
	salt      *saltlab.Master
	job       lab.UserJob
}

func newCluster(t *testing.T) cluster {
	l := lab.New(t, lab.Options{Nodes: 1, Slurm: &lab.Slurm{Conf: []string{"SchedulerParameters=sched_interval=1,batch_sched_delay=0"}}})
	c := cluster{ctl: l.Controller, node: l.Nodes[0], salt: saltlab.Start(t, l, saltlab.Options{})}
	c.salt.InstallMinion(t, c.node)
	c.Site = site.New(t, site.Options{Config: `salt: {master: ` + c.salt.Address + `, host: saltmaster, commandPrefix: "` + saltlab.Prefix + `"}
clusters: {main: {controller: ctl}}
pools:
  gpu:
    cluster: main
    group: gpu
    partition: main
    features: [pool]
    timezone: Asia/Shanghai
    checks: [{name: healthy, command: "[ ! -e /var/broken ]"}]
`})
	c.Lab = l
	for h, group := range map[*lab.Host]string{c.ctl: "", c.salt.Host: "", c.node: "gpu"} {
		entry := c.Entry(group, h)
		entry.Login.Port = h.SlowSSH(t, lag).Port
		c.Register(t, entry)
	}
	c.job = c.ctl.QueueUserJob(t)
	return c
}

// scaleUpDying runs a scale-up, and kills muster whenever a stage or its rollback starts. It
// returns the run, and the steps that the restarted server found unfinished.
func (c cluster) scaleUpDying(t *testing.T) (run int64, interrupted []string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*lab.Patience)
	defer cancel()
	run = c.Launch(t, "/api/v1/pools/gpu/scale-up", map[string]int{"count": 1})
	request, current := ops.EventsRequest{ID: run}, ""
	// The log is asked for afresh after each kill: a stream would resume too late for the next stage.
	for killed := true; killed; {
		killed = false
		for event, err := range api.Events.Follow(ctx, c.Client, request) {
			if err != nil || event.Type == store.EventUnknown {
				t.Fatalf("during %s: %v %s", current, err, event.Text)
			}
			request.After = event.Seq
			if strings.Contains(event.Text, pickedUp) {
				interrupted = append(interrupted, current)
			}
			if killed = event.Type == store.EventStarted; killed {
				if current = event.Stage; event.Undo {
					current = "undo " + current
				}
				time.Sleep(lag / 2)
				c.Crash(t)
				break
			}
		}
	}
	interrupted = slices.Compact(interrupted)
	t.Logf("killed during: %s", strings.Join(interrupted, ", "))
	return run, interrupted
}

func TestScaleUpKilledAtEveryStageStillVerifiesFirst(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	run, interrupted := c.scaleUpDying(t)
	c.Await(t, run, store.Succeeded, "1 joined")
	c.job.AwaitAfterTestJob(t)
	c.salt.WaitForPing(t, c.node.Name)
	if left := c.ctl.Exec(t, "scontrol -o show reservations | grep ReservationName || :"); left != "" {
		t.Errorf("left behind: %s", left)
	}
	// A stage that ends within one round trip has touched no host. A busy machine can let a longer
	// one slip through too, so only the long round insists on those.
	var started time.Time
	for _, event := range c.Events(t, run) {
		if event.Type == store.EventStarted {
			started = event.Time
		}
		missed := event.Type == store.EventSucceeded && event.Time.Sub(started) > lag && !slices.Contains(interrupted, event.Stage)
		if missed && (lab.Long() || len(interrupted) == 0) {
			t.Errorf("no kill met the stage %q", event.Stage)
		}
	}
}

func TestRollbackKilledAtEveryStageLeavesNothingOpen(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.node.WriteFile(t, "/var/broken", "", 0o644)
	const state = `readlink /etc/localtime; cksum /etc/munge/munge.key; pgrep -lx 'slurmd|munged' || :`
	before := c.node.Exec(t, state)

	run, interrupted := c.scaleUpDying(t)
	c.Await(t, run, store.Failed, "healthy")
	if !slices.ContainsFunc(interrupted, func(step string) bool { return strings.HasPrefix(step, "undo ") }) {
		t.Error("no kill met the rollback")
	}
	if c.job.Started(t) {
		t.Error("a user's job was given the node that failed its check")
	}
	if after := c.node.Exec(t, state); after != before {
		t.Errorf("the host was\n%s\nand is now\n%s", before, after)
	}
	if left := c.ctl.Exec(t, "sinfo -ahN; scontrol -o show reservations | grep ReservationName || :") + c.salt.Lists(t, c.node.Name); left != "" {
		t.Errorf("left behind in Slurm or Salt: %s", left)
	}
}

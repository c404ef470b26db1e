package scaleup

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/store"
)

const autoscale = "autoscale: {pendingJobsPerNode: 2, idleFor: 3s}"

// awaitNodes waits until the pool has that many nodes and no run at work.
func (c cluster) awaitNodes(t testing.TB, n int) {
	t.Helper()
	lab.Eventually(t, func() error {
		if pool := c.pool(t); pool.NodeCount != n || pool.Joining != "" || pool.Problem != "" {
			return fmt.Errorf("the pool is %+v, want %d nodes", pool, n)
		}
		return nil
	})
}

// runs returns the pool's runs as "task hosts status", oldest first.
func (c cluster) runs(t testing.TB) (lines []string) {
	t.Helper()
	for _, run := range slices.Backward(site.Decode[store.Page[store.Run]](t, c.Do(t, "GET", "/api/v1/runs?pool=gpu", nil)).Items) {
		lines = append(lines, fmt.Sprint(run.Task, " ", run.Hosts, " ", run.Status))
	}
	return lines
}

// ticks waits until the keeper has seen the queue change twice more, each time in another tick.
func (c cluster) ticks(t testing.TB) {
	t.Helper()
	for range 3 {
		c.submit(t, "true", "--hold")
		pending := c.ctl.Exec(t, "squeue -h -r -t pending | wc -l")
		lab.Eventually(t, func() error {
			if metrics := c.Do(t, "GET", "/metrics", nil).Body; !strings.Contains(metrics, `muster_partition_pending_jobs{cluster="main",partition="main"} `+pending+"\n") {
				return fmt.Errorf("the metrics do not show %s pending jobs", pending)
			}
			return nil
		})
	}
}

func TestEmptyPoolGrowsForABurstAndReturnsToZero(t *testing.T) {
	oneRelease(t, lab.Debian12, func(t *testing.T, release lab.Release) {
		c := newCluster(t, lab.Options{Nodes: 4, Release: release, Slurm: quickJobs()}, autoscale, "max: 3")
		c.ctl.WaitFor(t, "[ $(scontrol --future -o show node | grep -c FUTURE) = 4 ]")
		c.submit(t, "true", "--dependency", "afterok:"+c.submit(t, "true", "--begin", "now+1hour"))
		wide := c.submit(t, "true", "-N", "4") // more than the pool's max
		for range 4 {                          // long enough for a job to count
			c.ticks(t)
		}
		if runs := c.runs(t); len(runs) > 0 {
			t.Fatalf("jobs that no node would help started %q", runs)
		}

		c.ctl.Exec(t, `scancel "$1"`, wide) // or the others would wait behind it for the backfill scheduler
		var jobs []string
		for range 8 {
			jobs = append(jobs, c.submit(t, "sleep 1"))
		}
		c.wantCompleted(t, jobs...)
		c.awaitNodes(t, 0)
		c.ticks(t)
		runs := c.runs(t)
		firstDown := slices.IndexFunc(runs, func(run string) bool { return strings.HasPrefix(run, "scale-down") })
		for i, run := range runs {
			if strings.HasPrefix(run, "scale-up") != (i < firstDown) || !strings.HasSuffix(run, "succeeded") || strings.Contains(run, "4") {
				t.Errorf("the pool flapped, failed or passed its max: %q", runs)
			}
		}
	})
}

func TestAutomationLeavesWhatPeopleChoseAndTakesBackLoans(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 4, Slurm: quickJobs()}, autoscale)
	c.Lab.Nodes[0].JoinSlurm(t, c.ctl, "Feature=pool")
	c.CLI(t, "adopt", "gpu").Want(t, 0)
	c.CLI(t, "scale-up", "gpu", "node[2-3]").Want(t, 0)
	c.CLI(t, "scale-up", "gpu", "node4", "for=5s").Want(t, 0)
	c.awaitNodes(t, 3)
	c.ticks(t)
	if nodes := c.pool(t).Nodes; nodes != "node[1-3]" {
		t.Fatalf("after the loan, the nodes are %s", nodes)
	}

	c.ctl.Exec(t, "scontrol create reservation reservationname=course nodes=node3 users=alice starttime=now+1day duration=60")
	c.Configure(t, poolConfig("autoscale: {idleFor: 3s, manualHold: 1s}"))
	c.Crash(t)
	c.awaitNodes(t, 2)
	c.ticks(t)
	if nodes := c.pool(t).Nodes; nodes != "node[1,3]" {
		t.Fatalf("the nodes are %s, want the adopted and the reserved one", nodes)
	}
}

func TestFailingJoinsPauseThePoolAndDriftIsToldOnce(t *testing.T) {
	t.Parallel()
	l, slack := lab.New(t, lab.Options{Nodes: 3, Slurm: quickJobs()}), slackdouble.New(t, slackdouble.Options{Speed: 20})
	config := slack.Config(false) + poolConfig(autoscale, "min: 1", `checks: [{name: good, command: "[ -e /shared/good ]"}]`)
	c := cluster{site.New(t, site.Options{Lab: l, Config: config}), l.Controller}
	told := func(text string) (n int) {
		for _, message := range slack.Roots(slackdouble.Channel) {
			n += min(1, strings.Count(message.String(), text))
		}
		return n
	}
	slack.AwaitRoot(t, slackdouble.Channel, "no longer scales the pool gpu")
	c.CLI(t, "pool", "show", "gpu").Want(t, 0, "Automatic scaling is off", `check "good" failed`)
	c.ctl.Exec(t, "touch /shared/good")
	c.ticks(t)
	if runs := c.runs(t); len(runs) != 3 || told("no longer scales") != 1 {
		t.Fatalf("the runs are %q, with %d alerts", runs, told("no longer scales"))
	}
	c.CLI(t, "pool", "resume", "gpu").Want(t, 0)
	c.awaitNodes(t, 1)

	l.Nodes[2].JoinSlurm(t, c.ctl, "Feature=pool")
	slack.AwaitRoot(t, slackdouble.Channel, "node3: in Slurm, but not joined by muster")
	c.ticks(t)
	c.Crash(t)
	c.ticks(t)
	if n := told("has drifted"); n != 1 {
		t.Errorf("the drift was told %d times", n)
	}
}

func TestKeeperSaysWhenItCannotWork(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1, Slurm: &lab.Slurm{Conf: []string{"MessageTimeout=2"}}}, autoscale, "min: 1", "provision: missing")
	awaitShown := func(text string) {
		t.Helper()
		lab.Eventually(t, func() error {
			if shown := c.CLI(t, "pool", "show", "gpu").Stdout; !strings.Contains(shown, text) {
				return fmt.Errorf("the pool shows %q", shown)
			}
			return nil
		})
	}
	awaitShown(`Automatic scaling is off: it cannot start a run. There is no task "missing"`)
	site.WantText(t, c.CLI(t, "doctor").Stdout, `no task "missing"`)

	c.ctl.StopSlurmctld(t)
	awaitShown("the controller has not answered since")
	lab.Eventually(t, func() error { // pool show asks for itself, and the metrics follow the keeper's tick
		if strings.Contains(c.Do(t, "GET", "/metrics", nil).Body, "muster_partition_pending_jobs") {
			return errors.New("the metrics still show the queue of a silent controller")
		}
		return nil
	})
	c.ctl.StartSlurmctld(t)
	c.ticks(t)
}

package scaleup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

const scaleDownPath = "/api/v1/pools/gpu/scale-down"

// quickJobs makes batch jobs start without waiting for the scheduler's tick.
func quickJobs() *lab.Slurm {
	return &lab.Slurm{Conf: []string{"SchedulerParameters=batch_sched_delay=0,sched_interval=1"}}
}

func (c cluster) scaleDown(t testing.TB, words ...string) int64 {
	t.Helper()
	request, err := ops.ParseScale("gpu", words...)
	if err != nil {
		t.Fatal(err)
	}
	return c.Launch(t, scaleDownPath, request)
}

// submit queues a job of alice's that is not requeued, and returns its id.
func (c cluster) submit(t testing.TB, script string, options ...string) string {
	t.Helper()
	return c.ctl.Exec(t, `cd /tmp; runuser -u alice -- sbatch --parsable --no-requeue -o /dev/null "$@"`, append(options, "--wrap", script)...)
}

// occupy runs a job on a node until finish is called, which then checks that it ended well.
func (c cluster) occupy(t testing.TB, node string, options ...string) (id string, finish func()) {
	t.Helper()
	id = c.submit(t, `touch /shared/on-$SLURM_JOB_ID; until [ -e /shared/end-$SLURM_JOB_ID ]; do sleep 0.1; done`, append(options, "-w", node)...)
	c.ctl.WaitFor(t, `[ -e /shared/on-$1 ]`, id)
	return id, func() {
		t.Helper()
		c.ctl.Exec(t, `touch /shared/end-$1`, id)
		c.wantCompleted(t, id)
	}
}

func (c cluster) wantCompleted(t testing.TB, ids ...string) {
	t.Helper()
	for _, id := range ids {
		if state := c.ctl.WaitFor(t, `squeue -h -t all -j "$1" -o %T | grep -vE 'PENDING|RUNNING|COMPLETING|CONFIGURING'`, id); state != "COMPLETED" {
			t.Errorf("job %s ended as %s", id, state)
		}
	}
}

func (c cluster) awaitEvent(t testing.TB, id int64, texts ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		var all strings.Builder
		for _, event := range c.Events(t, id) {
			all.WriteString(event.Text + "\n")
		}
		for _, text := range texts {
			if !strings.Contains(all.String(), text) {
				return fmt.Errorf("run %d has not said %q:\n%s", id, text, &all)
			}
		}
		return nil
	})
}

func TestScaleDownKillsNoJob(t *testing.T) {
	oneRelease(t, lab.Debian12, func(t *testing.T, release lab.Release) {
		c := newCluster(t, lab.Options{Nodes: 3, Release: release, Slurm: quickJobs()}, "timezone: Etc/UTC")
		node1, node10 := c.Lab.Nodes[0], c.add(t, lab.HostOptions{Name: "node10"})
		before := footprint(t, node1)
		c.Await(t, c.scaleUp(t, "4"), store.Succeeded)
		job, finish1 := c.occupy(t, "node1", "-t", "30")
		_, finish10 := c.occupy(t, "node10", "-t", "60")
		c.ctl.Exec(t, "scontrol update nodename=node3 state=drain reason='bad fan'")

		// The idle node goes first, and never one that someone else holds.
		c.CLI(t, "scale-down", "gpu", "4").Want(t, 5, "3 that can be removed", "1 reserved or drained by someone else")
		c.CLI(t, "scale-down", "gpu").Want(t, 0, "1 removed")
		site.WantText(t, c.pool(t).Spares, "node2")
		c.CLI(t, "pool", "show", "gpu").Want(t, 0, "Nodes: 3, of which 2 busy and 1 unavailable. Spares: 1.")
		c.Await(t, c.scaleDown(t, "node3"), store.Failed, "bad fan")
		site.WantText(t, c.ctl.Exec(t, "scontrol show node node3"), "Reason=bad fan")

		// Then the one whose job ends first. A cancel undoes the drain.
		id := c.scaleDown(t)
		c.awaitEvent(t, id, "waiting for job "+job+" of alice until")
		site.WantText(t, c.ctl.Exec(t, "scontrol show node node1"), "DRAIN", fmt.Sprintf("run %d", id))
		c.CLI(t, "cancel", fmt.Sprint(id)).Want(t, 0)
		cancelled := id
		if state := c.state(t, "node1"); strings.Contains(state, "DRAIN") {
			t.Fatalf("after the cancel, node1 is %s", state)
		}

		// With no answer from Slurm nothing is removed, though the job is over.
		id = c.scaleDown(t, "node1")
		c.awaitEvent(t, id, "waiting for job")
		c.ctl.StopSlurmctld(t)
		c.ctl.Exec(t, `touch /shared/end-$1`, job)
		c.Crash(t)
		c.awaitEvent(t, id, "Slurm gives no answer")
		node1.Exec(t, "pgrep -x slurmd")
		c.ctl.StartSlurmctld(t)
		finish1()
		c.Await(t, id, store.Succeeded, "1 removed")
		c.wantSpare(t, node1, before)
		finish10()
		c.wantServing(t, node10)

		rejoin := c.scaleUp(t, "node1")
		c.Await(t, rejoin, store.Succeeded)
		c.wantServing(t, node1)
		c.CLI(t, "retry", fmt.Sprint(cancelled)).Want(t, 5, "has taken over node1")
		for _, later := range []int64{id, rejoin} {
			c.Do(t, "DELETE", site.RunPath(later, ""), nil).WantOK(t)
		}
		c.CLI(t, "retry", fmt.Sprint(cancelled)).Want(t, 5, "has taken over node1")

		// A reservation that is made during the drain gets its node back.
		job, finish1 = c.occupy(t, "node1", "-t", "30")
		id = c.scaleDown(t, "node1")
		c.awaitEvent(t, id, "waiting for job "+job)
		c.ctl.Exec(t, "scontrol create reservation reservationname=course nodes=node1 users=alice flags=ignore_jobs starttime=now+1day duration=60")
		c.Await(t, id, store.Failed, "in the reservation course")
		if state := c.state(t, "node1"); strings.Contains(state, "DRAIN") || c.member(t, "node1").State != store.NodeJoined {
			t.Errorf("the reserved node is %s, and recorded as %+v", state, c.member(t, "node1"))
		}
		finish1()
		c.CLI(t, "scale-down", "gpu", "node1").Want(t, 5, "in the reservation course")
	})
}

func TestScaleDownThatStopsBeforeRemovalLeavesTheNodeAsItWas(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1}, "tasks: {scaleDown: ours}")
	const hold = `  - stage: {name: hold, mode: Command, type: ExecuteCommand, describe: {command: "touch /shared/held-node1; until [ -e /shared/go ]; do sleep 0.1; done"}}` + "\n"
	builtIn := site.Decode[ops.TaskDetail](t, c.Do(t, "GET", "/api/v1/tasks/scale-down", nil)).Template
	c.AddTask(t, "ours", strings.Replace(builtIn, "  - stage: {name: remove", hold+"  - stage: {name: remove", 1), "")
	c.Await(t, c.scaleUp(t), store.Succeeded)

	c.ctl.Exec(t, "scontrol update nodename=node1 state=down reason='Node unexpectedly rebooted'")
	id := c.scaleDown(t, "node1")
	c.awaitHeld(t, "node1")
	c.CLI(t, "cancel", fmt.Sprint(id)).Want(t, 0)
	site.WantText(t, c.ctl.Exec(t, "scontrol show node node1"), "State=DOWN+DYNAMIC_NORM", "Reason=Node unexpectedly rebooted")

	c.ctl.Exec(t, "rm /shared/held-node1; scontrol update nodename=node1 state=resume")
	id = c.scaleDown(t, "node1")
	c.awaitHeld(t, "node1")
	c.ctl.Exec(t, "scontrol create reservation reservationname=course nodes=node1 users=alice starttime=now duration=60; touch /shared/go")
	c.Await(t, id, store.Failed, "in the reservation course")
	c.ctl.Exec(t, "scontrol delete reservationname=course")
	c.wantServing(t, c.Lab.Nodes[0])
	site.WantText(t, c.pool(t).Nodes, "node1")
}

func TestForceEndsJobsAndGetsADeadNodeOut(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 3, Slurm: quickJobs()}, "min: 1")
	c.awaitNodes(t, 1)
	c.Await(t, c.scaleUp(t, "2"), store.Succeeded)
	c.Do(t, "POST", scaleDownPath, `{"count": 3}`).Want(t, 409, "its min is 1")
	job, _ := c.occupy(t, "node3")
	operator := strings.TrimSpace(c.CLI(t, "token", "create", "op", "--role", "operator").Want(t, 0).Stdout)
	c.Do(t, "POST", scaleDownPath, `{"hosts": ["node3"], "force": true}`, "Authorization", "Bearer "+operator).Want(t, 403, "admin")
	c.CLI(t, "scale-down", "gpu", "node3", "--force").Want(t, 0, "1 removed")
	c.ctl.WaitFor(t, `squeue -h -t all -j "$1" -o %T | grep -E 'NODE_FAIL|CANCELLED'`, job)

	dead := c.Lab.Nodes[1]
	dead.PowerOff()
	id := c.scaleDown(t, "node2")
	c.Await(t, id, store.Failed, "slurmd is not confirmed stopped", "stays out of service")
	site.WantText(t, c.state(t, "node2"), "DOWN")
	id = c.scaleDown(t, "node2", "force")
	c.Await(t, id, store.Failed, "has left the cluster", "still has the cluster's key")
	site.WantText(t, c.state(t, "node2"), "FUTURE")
	dead.PowerOn(t)
	c.CLI(t, "retry", fmt.Sprint(id)).Want(t, 0, "1 removed")
	site.WantText(t, c.pool(t).Spares, "node[2-3]")
}

func TestAdoptingChangesNothingAndStaticNodesAreNeverDeleted(t *testing.T) {
	oneRelease(t, lab.Debian12, func(t *testing.T, release lab.Release) {
		c := newCluster(t, lab.Options{Nodes: 2, Release: release}, "static: true")
		c.ctl.StopSlurmctld(t)
		for _, h := range c.Lab.Nodes {
			c.ctl.Exec(t, `sed -i "/^NodeSet/i NodeName=$1 NodeAddr=$2 Feature=pool" `+lab.SlurmConf, h.Name, h.Address)
		}
		c.ctl.StartSlurmctld(t)
		running := c.Lab.Nodes[0]
		running.StartMunge(t, c.ctl)
		running.Exec(t, `slurmd --conf-server "$1"`, c.ctl.Address)
		c.wantServing(t, running)
		before := footprint(t, running)

		c.CLI(t, "scale-down", "gpu", "node1").Want(t, 5, "adopt it first")
		c.CLI(t, "adopt", "gpu", "node2").Want(t, 5, "no running node node2")
		c.CLI(t, "adopt", "gpu").Want(t, 0, "1 adopted")
		wantSame(t, running, before)
		c.CLI(t, "adopt", "gpu").Want(t, 5, "nothing to adopt")

		c.CLI(t, "scale-down", "gpu", "node1").Want(t, 0, "1 removed")
		running.Exec(t, "! pgrep -x slurmd")
		site.WantText(t, c.state(t, "node1"), "DOWN")
		c.Await(t, c.scaleUp(t, "node1"), store.Succeeded)
		c.wantServing(t, running)
	})
}

func TestPoolCreatesAndDestroysItsMachines(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1}, "provision: create", "release: destroy")
	machine := c.Lab.Nodes[0]
	machine.PowerOff()
	// The tasks ask a cloud for the change, and the test plays the cloud.
	for _, name := range []string{"create", "destroy"} {
		c.AddTask(t, name, site.Task("", site.Stage(name, "ctl",
			fmt.Sprintf(`echo "$MUSTER_POOL $MUSTER_NODE" >>/shared/%s; until [ -e /shared/%[1]s.done ]; do sleep 0.1; done; [ ! -e /shared/outage ]`, name))), "")
	}
	asked := func(name string) {
		t.Helper()
		if got := c.ctl.WaitFor(t, "cat /shared/"+name); got != "gpu node1" {
			t.Fatalf("%s was asked for %q", name, got)
		}
	}
	id := c.scaleUp(t)
	asked("create")
	c.Crash(t)
	c.ctl.Exec(t, "touch /shared/create.done")
	c.awaitEvent(t, id, "waiting for the new machine")
	machine.PowerOn(t)
	c.Await(t, id, store.Succeeded, "1 joined")
	asked("create")

	key := c.ctl.Exec(t, "cksum </etc/munge/munge.key")
	id = c.scaleDown(t)
	asked("destroy")
	if machine.Exec(t, "cksum </etc/munge/munge.key || :") == key {
		t.Error("the machine is being released with the cluster's key on it")
	}
	c.ctl.Exec(t, "touch /shared/outage /shared/destroy.done")
	c.Await(t, id, store.Failed, "(destroy) failed")
	c.ctl.Exec(t, "rm /shared/outage /shared/destroy")
	machine.Rebuild(t)
	c.CLI(t, "retry", fmt.Sprint(id)).Want(t, 0, "1 removed")
	asked("destroy")
	c.Await(t, c.scaleUp(t), store.Succeeded, "1 joined")

	// Neither a live node that muster did not join nor another cluster's host is a failed join's to destroy.
	c.ctl.Exec(t, "rm /shared/destroy")
	live := c.add(t, lab.HostOptions{Name: "live"})
	live.JoinSlurm(t, c.ctl, "Feature=pool")
	live.Exec(t, ": >/root/.ssh/authorized_keys")
	c.add(t, lab.HostOptions{Name: "foreign"}).Exec(t, "echo ClusterName=other >/etc/slurm/slurm.conf")
	// Nor is a spare that was there before, and fails for another reason.
	older := c.add(t, lab.HostOptions{Name: "older"})
	older.Exec(t, "sed -i 's/^slurm:x:[0-9]*/slurm:x:4321/' /etc/passwd")
	id = c.scaleUp(t, "live", "foreign", "older")
	c.Await(t, id, store.Failed, "0 joined, 3 failed")
	c.wantCause(t, id, "older", "4321")
	c.wantCause(t, id, "live", "name live is in use")
	c.wantCause(t, id, "foreign", `cluster "other"`)
	if destroyed := c.ctl.Exec(t, "cat /shared/destroy 2>/dev/null || :"); destroyed != "" {
		t.Errorf("destroyed %q", destroyed)
	}

	c.ctl.Exec(t, "touch /shared/outage")
	c.add(t, lab.HostOptions{Name: "stillborn"}).PowerOff()
	locked := c.add(t, lab.HostOptions{Name: "locked"})
	locked.Exec(t, ": >/root/.ssh/authorized_keys")
	made := c.add(t, lab.HostOptions{Name: "made"})
	made.PowerOff()
	c.ctl.Exec(t, "rm /shared/create /shared/create.done")
	id = c.scaleUp(t, "stillborn", "locked", "made")
	c.ctl.WaitFor(t, "grep made /shared/create")
	made.PowerOn(t)
	c.ctl.Exec(t, "touch /shared/create.done")
	c.Await(t, id, store.Failed, "(create) failed")
	if destroyed := c.ctl.Exec(t, "cat /shared/destroy"); destroyed != "gpu made" {
		t.Errorf("destroyed %q, and not just the machine that the run made", destroyed)
	}
	for _, name := range []string{"foreign", "stillborn"} {
		if failures := c.member(t, name).Failures; failures != 1 {
			t.Errorf("%s is held to have failed %d joins", name, failures)
		}
	}
}

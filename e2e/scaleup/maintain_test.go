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

// patchTask logs each node that it runs on, and fails where a user's job is running or /bad exists.
const patchTask = `inputs:
  version: {default: "1"}
executionList:
  - stage:
      name: patch
      group: [nodes]
      mode: Command
      type: ExecuteCommand
      describe: {command: '! pgrep -u alice && [ ! -e /bad ] && echo "$MUSTER_HOST {{ .inputs.version }}" >>/shared/patched'}
`

func (c cluster) maintain(t testing.TB, r ops.MaintainRequest) int64 {
	t.Helper()
	return c.Launch(t, "/api/v1/pools/gpu/maintain", r)
}

func TestRollingMaintenanceKillsNoJobAndKeepsItsLimitOverARestart(t *testing.T) {
	oneRelease(t, lab.Debian12, func(t *testing.T, release lab.Release) {
		c := newCluster(t, lab.Options{Nodes: 8, Release: release, Slurm: quickJobs()}, "maxUnavailable: 2")
		c.Await(t, c.scaleUp(t, "8"), store.Succeeded)
		c.AddTask(t, "patch", patchTask, "")
		// One loop keeps the queue full. Another notes how many nodes users cannot get, from one answer of Slurm's.
		c.ctl.Exec(t, `cd /tmp
			(until [ -e /shared/stop ]; do
				[ "$(squeue -h -t pending | wc -l)" -gt 2 ] || runuser -u alice -- sbatch --parsable --no-requeue -o /dev/null --wrap 'sleep 3' >>/shared/jobs || :
				sleep 0.2
			done) >/dev/null 2>&1 &
			(until [ -e /shared/stop ]; do scontrol -o show node | grep -cE ' State=[^ ]*(DRAIN|DOWN|RESERVED)' >>/shared/out || :; sleep 0.1; done) >/dev/null 2>&1 &`)
		c.ctl.WaitFor(t, `[ "$(squeue -h -t running | wc -l)" -ge 4 ]`)

		first := c.maintain(t, ops.MaintainRequest{Task: "patch", Hosts: []string{"node[1-5]"}, Inputs: map[string]string{"version": "1.10"}})
		second := c.maintain(t, ops.MaintainRequest{Task: "patch", Hosts: []string{"node[6-8]"}, Inputs: map[string]string{"version": "1.10"}, Reboot: true})
		c.ctl.WaitFor(t, `[ "$(wc -l </shared/patched)" -ge 3 ]`)
		c.Crash(t)
		c.Await(t, first, store.Succeeded, "5 maintained")
		c.Await(t, second, store.Succeeded, "3 maintained")
		c.ctl.Exec(t, "touch /shared/stop")

		if got := c.ctl.Exec(t, "sort /shared/patched | xargs"); got != "node1 1.10 node2 1.10 node3 1.10 node4 1.10 node5 1.10 node6 1.10 node7 1.10 node8 1.10" {
			t.Errorf("patched: %s", got)
		}
		if most := c.ctl.Exec(t, "sort -n /shared/out | tail -n 1"); most != "2" {
			t.Errorf("at most %s nodes were out, want 2", most)
		}
		c.ctl.WaitFor(t, `[ -z "$(squeue -h)" ]`)
		if ends := c.ctl.Exec(t, "squeue -h -t all -u alice -o %T | sort -u"); ends != "COMPLETED" {
			t.Errorf("the users' jobs ended as %q", ends)
		}
		t.Logf("%s jobs ran", c.ctl.Exec(t, "wc -l </shared/jobs"))
		c.wantServing(t, c.Lab.Nodes[7])
	})
}

func TestMaintenanceStopsAtAFailureAndLeavesThatNodeDrained(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 4, Slurm: quickJobs()}, "maxUnavailable: 3", `checks: [{name: sound, command: "[ ! -e /unsound ]"}]`)
	c.Await(t, c.scaleUp(t, "4"), store.Succeeded)
	c.AddTask(t, "patch", patchTask, "")
	c.ctl.Exec(t, "scontrol update nodename=node4 state=drain reason='bad fan'")
	canary := c.Lab.Nodes[0]
	canary.Exec(t, "touch /bad")

	id := c.maintain(t, ops.MaintainRequest{Task: "patch", FailureBudget: "100%"})
	c.Await(t, id, store.Failed, "0 maintained, 3 failed", "node1 failed at patch", "the canary failed", "stays drained")
	site.WantText(t, c.state(t, "node1"), "DRAIN")
	c.wantNoGate(t, "node1")
	c.wantServing(t, c.Lab.Nodes[1])

	// The patch works now, but leaves the node unfit.
	canary.Exec(t, "mv /bad /unsound")
	c.CLI(t, "retry", fmt.Sprint(id)).Want(t, 1, `check "sound" failed`)
	site.WantText(t, c.state(t, "node1"), "DRAIN")

	canary.Exec(t, "rm /unsound")
	c.CLI(t, "maintain", "gpu", "task=patch", "version=2").Want(t, 0, "3 maintained")
	c.wantServing(t, canary)
	site.WantText(t, c.ctl.Exec(t, "scontrol show node node4"), "Reason=bad fan")
	if patched := c.ctl.ReadFile(t, "/shared/patched"); strings.Contains(patched, "node4") || strings.Count(patched, " 2\n") != 3 {
		t.Errorf("patched: %q", patched)
	}
	c.CLI(t, "retry", fmt.Sprint(id+1)).Want(t, 5, "has taken over node1", "Start a new maintain")

	// A stage that serves many hosts with one call does not wait for those that wait for it. This one fails, for want of Salt.
	c.AddTask(t, "ping", site.Task("", "  - stage: {name: ping, mode: Salt, type: Function, encounteredAnError: true, describe: {function: test.ping}}\n"), "")
	// A node that someone holds is neither the canary nor in the way of later runs.
	c.Await(t, c.maintain(t, ops.MaintainRequest{Task: "ping", Hosts: []string{"node[2-4]"}}), store.Failed, "2 maintained, 1 failed", "bad fan")
	if out := site.Decode[ops.PoolHistory](t, c.Do(t, "GET", "/api/v1/pools/gpu", nil)).Out; len(out) > 0 {
		t.Errorf("places are still taken: %v", out)
	}
}

func TestATasksDrainIsLeftAloneAndItsRetryDrainsAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1, Slurm: quickJobs()})
	c.Await(t, c.scaleUp(t), store.Succeeded)
	c.AddTask(t, "repair", site.Task("",
		"  - stage: {name: drain, hosts: [node1], mode: Slurm, type: Drain, describe: {reason: bad memory}}\n",
		site.Stage("repair", "node1", "! pgrep -u alice && [ -e /shared/parts ]"),
		"  - stage: {name: resume, hosts: [node1], mode: Slurm, type: Resume}\n"), "")
	id := c.StartTask(t, "repair", nil)
	c.Await(t, id, store.Failed)
	c.CLI(t, "maintain", "gpu", "reboot=true").Want(t, 5, "no node to maintain")
	c.Await(t, c.scaleDown(t, "node1"), store.Failed, "by a task", "bad memory")
	site.WantText(t, c.ctl.Exec(t, "scontrol show node node1"), "Reason=muster task: bad memory")

	c.ctl.Exec(t, "scontrol update nodename=node1 state=resume; touch /shared/parts")
	job, finish := c.occupy(t, "node1")
	id = c.Launch(t, site.RunPath(id, "/retry"), "{}")
	c.awaitEvent(t, id, "waiting for job "+job)
	finish()
	c.Await(t, id, store.Succeeded)

	// A host whose node goes by another name is not taken for one without jobs.
	c.ctl.Exec(t, "scontrol update nodename=node1 state=drain reason=gone; scontrol delete nodename=node1")
	c.Await(t, c.StartTask(t, "repair", nil), store.Failed, "slurmd runs on the host")
}

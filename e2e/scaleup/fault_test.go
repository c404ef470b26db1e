package scaleup

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

// fault is something wrong with one host, which is named after it.
type fault struct {
	name  string
	cause func(testing.TB, cluster, *lab.Host)
	// says is what the failure must say: the cause, and the fix.
	says []string
}

func script(text string) func(testing.TB, cluster, *lab.Host) {
	return func(t testing.TB, _ cluster, h *lab.Host) { h.Exec(t, text) }
}

func faults() []fault {
	return []fault{
		{"unreachable", func(t testing.TB, _ cluster, h *lab.Host) { h.Cut(t) }, []string{"reach"}},
		{"login", script(": >/root/.ssh/authorized_keys"), []string{"root", "refused"}},
		{"munge", script(`head -c 128 /dev/urandom | install -o munge -m 400 /dev/stdin /etc/munge/other.key
			printf '#!/bin/sh\nexec /usr/sbin/munged --key-file /etc/munge/other.key\n' | install /dev/stdin /usr/local/sbin/munged`),
			[]string{"munge key did not take effect", "--key-file"}},
		{"skew", func(t testing.TB, _ cluster, h *lab.Host) { h.SkewClock(t, 10*time.Minute) }, []string{"clock skew", "ahead of", "ntp"}},
		{"ctlport", func(t testing.TB, _ cluster, h *lab.Host) { h.BlockOut(t, 6817) }, []string{"cannot reach slurmctld", "Open TCP port 6817"}},
		{"nodeport", func(t testing.TB, _ cluster, h *lab.Host) { h.BlockIn(t, 6818) }, []string{"cannot reach slurmd", "Open TCP port 6818"}},
		{"version", script(":"), []string{"version mismatch", "22.05", "24.11", "Install"}},
		{"check", script("rmdir /scratch"), []string{`check "scratch" failed`, "No such file", "ls /scratch"}},
		{"uid", script("usermod -u 777 slurm"), []string{"id 777", "usermod"}},
		{"crash", script("rm -rf /var/spool/slurmd; ln -s /nowhere/at/all /var/spool/slurmd"), []string{"slurmd", "/var/spool/slurmd"}},
		{"sitebuilt", script("mkdir -p /opt/slurm/bin; mv /usr/bin/srun /opt/slurm/bin; rm /usr/sbin/slurmd"), []string{"site-built", "/opt/slurm/bin/srun", "Add slurmd"}},
		{"foreign", script("echo ClusterName=other >/etc/slurm/slurm.conf"), []string{`cluster "other"`, "Nothing was changed"}},
		{"configless", script(`echo 'SLURMD_OPTIONS="--conf-server ctl2.example.org:6817"' >/etc/default/slurmd`), []string{"another cluster", "ctl2.example.org"}},
	}
}

func TestEachFaultFailsItsHostAloneAndIsNamedWithItsFix(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		c := newCluster(t, lab.Options{Nodes: 1, Release: release}, "timezone: Asia/Shanghai", `checks: [{name: scratch, command: "ls /scratch"}]`)
		const prepare = "mkdir -p /scratch /usr/share/zoneinfo/Asia; [ -e /usr/share/zoneinfo/Asia/Shanghai ] || echo zone >/usr/share/zoneinfo/Asia/Shanghai"
		healthy := c.Lab.Nodes[0]
		healthy.Exec(t, prepare)
		// With the port that stands for srun's dropped, the test job has to be a batch job.
		healthy.BlockOut(t, 50999)
		before := map[string]string{}
		for _, f := range faults() {
			options := lab.HostOptions{Name: f.name}
			if f.name == "version" {
				options.Release = release.Other()
			}
			h := c.Lab.Add(t, options)
			h.Exec(t, prepare)
			f.cause(t, c, h)
			before[f.name] = footprint(t, h)
			c.AddHosts(t, "nodes", h)
		}

		id := c.scaleUp(t, "nodes")
		c.Await(t, id, store.Failed, "1 joined, 13 failed")
		c.wantServing(t, healthy)
		site.WantText(t, c.ctl.Exec(t, "scontrol -o show job | grep JobName=muster-node1"), "BatchFlag=1", "COMPLETED")
		site.WantText(t, healthy.Exec(t, "readlink /etc/localtime"), "Asia/Shanghai")
		for _, f := range faults() {
			t.Run(f.name, func(t *testing.T) {
				c.wantCause(t, id, f.name, f.says...)
				c.wantSpare(t, c.Lab.Host(f.name), before[f.name])
			})
		}
		started := c.GetRun(t, id).Started
		for _, event := range c.Events(t, id) {
			if event.Type == store.EventFailed {
				t.Logf("%s after %.1f s: %s", event.Host, event.Time.Sub(started).Seconds(), event.Text)
			}
		}

		c.add(t, lab.HostOptions{Name: "zzz"}).Exec(t, prepare)
		if run := c.Await(t, c.scaleUp(t), store.Succeeded); run.Hosts != "zzz" {
			t.Errorf("the next scale-up took %s, though a spare has never failed", run.Hosts)
		}
	})
}

func TestHostWithLessThanThePoolExpectsNeverReachesUsers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1}, "expect: {memoryMB: 99000000}")
	h := c.Lab.Nodes[0]
	before, memory := footprint(t, h), h.Exec(t, `slurmd -C | sed -n 's/.*RealMemory=\([0-9]*\).*/\1/p'`)
	id := c.scaleUp(t)
	c.Await(t, id, store.Failed)
	c.wantCause(t, id, h.Name, memory+" MB of memory where the pool expects 99000000")
	c.wantSpare(t, h, before)
}

func TestHostsThatAreNotSpareAreLeftAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1})
	working := c.Lab.Nodes[0]
	working.JoinSlurm(t, c.ctl, "Feature=pool")
	other := c.Lab.AddController(t, lab.HostOptions{Name: "ctl2"}, lab.Slurm{})
	twin := c.Lab.Add(t, lab.HostOptions{Name: "twin"})
	entry := c.Entry("nodes", twin)
	entry.Hostname = "node1.example.org"
	c.Register(t, entry, c.Entry("nodes", other))
	before := []string{footprint(t, working), footprint(t, other), footprint(t, twin)}

	id := c.scaleUp(t, "nodes")
	c.Await(t, id, store.Failed, "0 joined, 3 failed")
	c.wantCause(t, id, "node1", "not spare", "slurmd is running")
	c.wantCause(t, id, "ctl2", "is a Slurm controller")
	c.wantCause(t, id, "node1.example.org", "name node1 is in use", working.Address)
	for i, h := range []*lab.Host{working, other, twin} {
		wantSame(t, h, before[i])
	}
	c.wantServing(t, working)
}

func TestFullNodeTableFailsOnlyTheHostThatDoesNotFit(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		c := newCluster(t, lab.Options{Nodes: 3, Release: release, Slurm: &lab.Slurm{Conf: []string{"MaxNodeCount=2"}}})
		c.Await(t, c.scaleUp(t), store.Succeeded)
		// node2's placeholder has the last place, and gives way to a real node.
		c.Await(t, c.scaleUp(t, "node3"), store.Succeeded)
		before := footprint(t, c.Lab.Nodes[1])

		id := c.scaleUp(t)
		c.Await(t, id, store.Failed, "0 joined, 1 failed")
		c.wantCause(t, id, "node2", "MaxNodeCount", "Raise")
		c.wantSpare(t, c.Lab.Nodes[1], before)
		c.wantServing(t, c.Lab.Nodes[2])
	})
}

func TestControllerFaultsAreNamedBeforeAnyHostIsTouched(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1, Slurm: &lab.Slurm{Without: []string{"SlurmctldParameters"}}}, "gres: gpu:1")
	before := footprint(t, c.Lab.Nodes[0])
	c.CLI(t, "scale-up", "gpu").Want(t, 1, "SlurmctldParameters=enable_configless", "GresTypes=gpu")

	c.ctl.StopSlurmctld(t)
	id := c.scaleUp(t)
	if c.GetRun(t, id).Status.Final() {
		t.Error("the request waited for the dead controller")
	}
	if pool := c.pool(t); !strings.Contains(pool.Problem, "no answer") {
		t.Errorf("the pool is %+v", pool)
	}
	c.Await(t, id, store.Failed, "slurmctld is running")
	wantSame(t, c.Lab.Nodes[0], before)
}

func TestCancelRollsBackAndACrashCarriesOn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1}, holdCheck)
	h := c.Lab.Nodes[0]
	before := footprint(t, h)
	id := c.scaleUp(t)
	c.awaitHeld(t, "node1")
	c.Do(t, "POST", site.RunPath(id, "/cancel"), "{}").WantOK(t)
	c.Await(t, id, store.Cancelled)
	c.wantSpare(t, h, before)

	c.ctl.Exec(t, "rm /shared/held-node1")
	id = c.Launch(t, site.RunPath(id, "/retry"), "{}")
	c.awaitHeld(t, "node1")
	c.Kill()
	site.WantText(t, c.ctl.Exec(t, "touch /shared/go; scontrol show reservation"), "muster-node1")
	c.Start(t)
	c.Await(t, id, store.Succeeded, "1 joined")
	c.wantServing(t, h)
}

func TestNodeStaysClosedWhenItsRollbackCannotReachIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1}, "tasks: {scaleUp: ours}")
	h := c.Lab.Nodes[0]
	const hold = `  - stage: {name: hold, mode: Command, type: ExecuteCommand, idempotent: true, describe: {command: "[ -e /shared/go ] || { touch /shared/held-node1; sleep 600; }"}}` + "\n"
	builtIn := c.builtInTask(t)
	c.AddTask(t, "ours", strings.Replace(builtIn, "  - stage: {name: checks", hold+"  - stage: {name: checks", 1), "")
	id := c.scaleUp(t)
	c.awaitHeld(t, "node1")
	h.Exec(t, "mv /root/.ssh/authorized_keys /root/keys")
	c.Kill()
	c.Start(t)
	c.Do(t, "POST", site.RunPath(id, "/cancel"), "{}").WantOK(t)
	c.Await(t, id, store.Waiting, "the stop is unconfirmed")
	c.Do(t, "POST", site.RunPath(id, "/resolve"), `{"host": "node1", "outcome": "failed"}`).WantOK(t)

	c.Await(t, id, store.Cancelled)
	site.WantText(t, strings.Join(c.failures(t, id, "node1"), "\n"), "stays drained and reserved", "key may still be on this host")
	site.WantText(t, c.ctl.Exec(t, "scontrol show reservation")+c.state(t, "node1"), "muster-node1", "DRAIN")
	if pool := c.pool(t); pool.Stuck != "node1" || pool.Spares != "" {
		t.Errorf("the pool is %+v", pool)
	}

	h.Exec(t, "mv /root/keys /root/.ssh/authorized_keys; touch /shared/go")
	c.Await(t, c.scaleUp(t, "node1"), store.Succeeded)
	c.wantServing(t, h)
}

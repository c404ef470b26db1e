package scaleup

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func TestQueuedJobRunsOnlyAfterTheTestJob(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		quick := &lab.Slurm{Conf: []string{"SchedulerParameters=batch_sched_delay=0,sched_interval=1"}}
		c := newCluster(t, lab.Options{Nodes: 2, Release: release, Slurm: quick}, holdCheck)
		c.ctl.Exec(t, "scontrol create nodename=node1 cpus=1 realmemory=1 feature=pool state=future")
		job := c.ctl.Exec(t, "runuser -u alice -- sbatch --parsable -D /tmp -o /dev/null --wrap 'uname -n >/shared/ran'")

		id := c.scaleUp(t)
		c.awaitHeld(t, "node1")
		// A job that starts behind the gate shows that the scheduler has passed over the user's.
		c.ctl.Exec(t, "sbatch -D /tmp -o /dev/null --reservation=muster-node1 --wrap 'touch /shared/scheduled'")
		c.ctl.WaitFor(t, "[ -e /shared/scheduled ]")
		if state := c.ctl.Exec(t, `squeue -h -j "$1" -o %T`, job); state != "PENDING" || c.ctl.Exists(t, "/shared/ran") {
			t.Fatalf("behind the gate, the user's job is %s", state)
		}
		c.ctl.Exec(t, "touch /shared/go")
		c.Await(t, id, store.Succeeded, "1 joined")

		c.ctl.WaitFor(t, "grep -x node1 /shared/ran")
		site.WantText(t, c.ctl.Exec(t, "squeue -h -t all -n muster-node1 -o '%T %N'"), "COMPLETED node1")
		if state := c.state(t, "node2"); state != "FUTURE+DYNAMIC_NORM" {
			t.Errorf("the spare's record is %q, want a placeholder", state)
		}
		key := base64.StdEncoding.EncodeToString([]byte(c.ctl.ReadFile(t, lab.MungeKey)))[:40]
		if leaks, _ := c.Lab.Nodes[0].Try(`grep -rlF "$1" /tmp /var/tmp /var/lib /root /run`, key); leaks != "" || strings.Contains(c.Log()+c.Output(t, id, ""), key) {
			t.Errorf("the munge key has leaked: %s", leaks)
		}

		c.CLI(t, "scale-up", "gpu", "node[1-2]").Want(t, 0, "1 joined")
		c.wantServing(t, c.Lab.Nodes[1])
		c.CLI(t, "scale-up", "gpu", "node[1-2]").Want(t, 0, "2 already joined")
		c.CLI(t, "pools").Want(t, 0, "node[1-2]")

		// A node that someone deleted keeps its slurmd, and joins again through the gate.
		c.ctl.WaitFor(t, "scontrol delete nodename=node2")
		c.CLI(t, "scale-up", "gpu", "node2").Want(t, 0, "1 joined")
		c.wantServing(t, c.Lab.Nodes[1])
	})
}

func TestScaleUpsAtOnceShareNoHostAndRefuseWithTheNumbers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 6}, "max: 5")
	c.Lab.Nodes[0].JoinSlurm(t, c.ctl, "Feature=pool")
	for body, want := range map[string]struct {
		status int
		text   string
	}{
		`{"count": 6}`:                     {http.StatusConflict, "has 5 spare hosts and you asked for 6"},
		`{"count": 5}`:                     {http.StatusConflict, "room for 4 and you asked for 5"},
		`{"count": 0}`:                     {http.StatusBadRequest, "1 or more"},
		`{"hosts": []}`:                    {http.StatusBadRequest, "empty"},
		`{"count": 1, "hosts": ["node2"]}`: {http.StatusBadRequest, "not both"},
		`{"hosts": ["ctl"]}`:               {http.StatusBadRequest, "not in the group nodes"},
		`{"hosts": ["node77"]}`:            {http.StatusBadRequest, "node77"},
	} {
		c.Do(t, "POST", scaleUpPath, body).Want(t, want.status, want.text)
	}
	c.Do(t, "POST", "/api/v1/pools/gpus/scale-up", "{}").Want(t, http.StatusNotFound, "Did you mean")

	answers := make([]site.Answer, 3)
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() { answers[i], _ = c.Try("POST", scaleUpPath, `{"count": 2}`) })
	}
	asking.Wait()
	var hosts []string
	for _, answer := range answers {
		if answer.Status != http.StatusConflict {
			hosts = append(hosts, c.Await(t, site.Decode[store.Run](t, answer).ID, store.Succeeded, "2 joined").Hosts)
		}
	}
	if slices.Sort(hosts); !slices.Equal(hosts, []string{"node[2-3]", "node[4-5]"}) {
		t.Errorf("the runs took %q", hosts)
	}
	if pool := c.pool(t); pool.Nodes != "node[1-5]" || pool.Spares != "node6" {
		t.Errorf("the pool is %+v", pool)
	}
}

func TestSystemdHostIsEnabledOnlyAfterItsTestAndSurvivesAReboot(t *testing.T) {
	oneRelease(t, lab.Debian12, func(t *testing.T, release lab.Release) {
		options := lab.Options{Nodes: 4, Node: lab.HostOptions{Systemd: true}, Release: release, Slurm: &lab.Slurm{Conf: []string{"ReturnToService=2"}}}
		c := newCluster(t, options, `checks: [{name: off, command: "! systemctl is-enabled slurmd && systemctl is-active slurmd && [ $MUSTER_HOST != node2 ]"}]`)
		good, bad, siteBuilt, ownUnit := c.Lab.Nodes[0], c.Lab.Nodes[1], c.Lab.Nodes[2], c.Lab.Nodes[3]
		good.Exec(t, "systemctl enable slurmd")
		bad.Exec(t, "systemctl enable --now munge")
		siteBuilt.Exec(t, "mkdir -p /opt/slurm/sbin; mv /usr/sbin/slurmd /opt/slurm/sbin; rm /lib/systemd/system/slurmd.service; systemctl daemon-reload")
		ownUnit.WriteFile(t, "/etc/systemd/system/slurmd.service",
			"[Service]\nType=forking\nPIDFile=/run/slurmd.pid\nExecStart=/usr/sbin/slurmd\n[Install]\nWantedBy=multi-user.target\n", 0o644)
		ownUnit.Exec(t, "systemctl daemon-reload")
		before := footprint(t, bad)

		c.Await(t, c.scaleUp(t, "4"), store.Failed, "3 joined, 1 failed")
		c.wantSpare(t, bad, before)
		bad.Exec(t, "systemctl is-enabled munge; munge -n | unmunge; if systemctl is-enabled slurmd; then false; fi")
		siteBuilt.Exec(t, "[ ! -e /usr/sbin/slurmd ]")
		c.wantServing(t, ownUnit)

		for _, h := range []*lab.Host{good, siteBuilt} {
			h.Reboot(t)
			h.WaitFor(t, "systemctl is-active slurmd munge && </dev/tcp/127.0.0.1/6818")
			c.wantServing(t, h)
		}
	})
}

func TestBlankHostInstallsFromTheMirror(t *testing.T) {
	oneRelease(t, lab.Debian13, func(t *testing.T, release lab.Release) {
		c := newCluster(t, lab.Options{Release: release})
		c.Configure(t, poolConfig("packages: [lsof]", `mirror: {apt: "deb [trusted=yes] `+c.Lab.Mirror(t, release)+` ./"}`))
		c.Crash(t)
		blank := c.add(t, lab.HostOptions{Name: "blank", Blank: true, Systemd: release == lab.Debian12})
		blank.Exec(t, "rm -f /usr/sbin/policy-rc.d /etc/apt/sources.list.d/*; echo 'deb http://127.0.0.1:1/ ./' >/etc/apt/sources.list")

		c.Await(t, c.scaleUp(t), store.Succeeded, "1 joined")
		c.wantServing(t, blank)
		blank.Exec(t, "command -v lsof; [ ! -e /usr/sbin/policy-rc.d ]; grep 127.0.0.1:1 /etc/apt/sources.list")
	})
}

func TestStaticNodesJoinBehindTheSameGate(t *testing.T) {
	oneRelease(t, lab.Debian12, func(t *testing.T, release lab.Release) {
		c := newCluster(t, lab.Options{Nodes: 5, Release: release, Slurm: &lab.Slurm{Without: []string{"TreeWidth", "SlurmctldParameters"}}},
			"static: true", `checks: [{name: good, command: "[ ! -e /bad ]"}]`)
		nodes := c.Lab.Nodes
		c.ctl.StopSlurmctld(t)
		for i, state := range []string{"UNKNOWN", "DOWN", "FUTURE", "DOWN"} {
			c.ctl.Exec(t, `sed -i "/^NodeSet/i NodeName=$1 NodeAddr=$2 Feature=pool State=$3" `+lab.SlurmConf, nodes[i].Name, nodes[i].Address, state)
		}
		c.ctl.Exec(t, "sed -i /MaxNodeCount/d "+lab.SlurmConf)
		c.ctl.StartSlurmctld(t)
		nodes[3].Exec(t, "touch /bad")
		before := footprint(t, nodes[3])

		id := c.scaleUp(t, "5")
		c.Await(t, id, store.Failed, "3 joined, 2 failed")
		for _, h := range nodes[:3] {
			c.wantServing(t, h)
		}
		c.wantCause(t, id, "node5", "no line for node5", "NodeName=node5 NodeAddr="+nodes[4].Address+" CPUs=")
		c.wantCause(t, id, "node4", `"good"`)
		c.wantNoGate(t, "node4")
		site.WantText(t, c.state(t, "node4"), "DOWN")
		wantSame(t, nodes[3], before)

		nodes[3].Exec(t, "rm /bad")
		c.Await(t, c.scaleUp(t, "node4"), store.Succeeded)
		c.wantServing(t, nodes[3])
	})
}

func TestClusterWithAuthSlurmNeedsNoMunge(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1, Release: lab.Debian13})
	c.ctl.StopSlurmctld(t)
	c.ctl.Exec(t, `head -c 1024 /dev/urandom | install -o slurm -m 600 /dev/stdin /etc/slurm/slurm.key
		install -d -o slurm /run/slurmctld /run/slurm
		printf 'AuthType=auth/slurm\nCredType=cred/slurm\n' >>`+lab.SlurmConf)
	c.ctl.StartSlurmctld(t)

	c.Await(t, c.scaleUp(t), store.Succeeded, "1 joined")
	c.wantServing(t, c.Lab.Nodes[0])
	if strings.Contains(footprint(t, c.Lab.Nodes[0]), "munged") {
		t.Error("munged was started")
	}
}

func TestTestJobRunsAsThePoolsUserWithItsGPUs(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1, Slurm: &lab.Slurm{Accounting: true, Conf: []string{"GresTypes=gpu"}}},
		"gres: gpu:2", "testJob: {user: alice, account: science}")
	c.ctl.StopSlurmctld(t)
	// Two ordinary devices stand in for GPUs.
	c.ctl.WriteFile(t, "/etc/slurm/gres.conf", "Name=gpu File=/dev/zero\nName=gpu File=/dev/urandom\n", 0o644)
	c.ctl.StartSlurmctld(t)

	c.Await(t, c.scaleUp(t), store.Succeeded, "1 joined")
	site.WantText(t, c.ctl.Exec(t, "squeue -h -t all -n muster-node1 -o '%u %a %b'"), "alice science", "gpu:2")
}

func TestOrdinaryLoginsWorkThroughSudoAndACommandPrefix(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 2})
	c.Configure(t, strings.Replace(poolConfig(), "controller: ctl", "controller: ctl, commandPrefix: sudo -n", 1))
	c.Crash(t)
	c.ctl.AddUser(t, lab.User{Name: "bob", Sudo: lab.SudoWithoutPassword})
	c.Lab.Nodes[0].AddUser(t, lab.User{Name: "bob", Password: "pass-word-1", Shell: "tcsh", Sudo: lab.SudoWithPassword})
	hosts := []ops.HostSpec{
		{Hostname: "ctl", Address: c.ctl.Address},
		{Hostname: "node1", Address: c.Lab.Nodes[0].Address, Groups: []string{"nodes"}},
		{Hostname: "node2", Address: c.Lab.Nodes[1].Address, Groups: []string{"nodes"}},
	}
	for i, user := range []string{"bob", "bob", "alice"} {
		hosts[i].Login = ops.LoginSpec{Username: user, SSHKey: c.Lab.PrivateKey, SudoPassword: "pass-word-1"}
	}
	c.Do(t, "POST", "/api/v1/hosts", ops.HostsRequest{Hosts: hosts, SkipFacts: true}).WantOK(t)

	id := c.scaleUp(t, "2")
	c.Await(t, id, store.Failed, "1 joined, 1 failed")
	c.wantCause(t, id, "node2", "sudo")
	c.wantServing(t, c.Lab.Nodes[0])
}

func TestPoolRunsTheSitesOwnTaskOnlyIfItKeepsTheGate(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1}, "tasks: {scaleUp: ours}")
	builtIn := c.builtInTask(t)
	const testJob = "  - stage: {name: test job, mode: Slurm, type: TestJob}\n"

	c.AddTask(t, "ours", strings.Replace(builtIn, testJob, "", 1), "")
	c.Do(t, "POST", scaleUpPath, "{}").Want(t, http.StatusBadRequest, "Slurm/TestJob")

	c.AddTask(t, "ours", strings.Replace(builtIn, testJob, "  - stage: {name: mount, mode: Command, type: ExecuteCommand, describe: {command: touch /mounted}}\n"+testJob, 1), "")
	c.Do(t, "POST", "/api/v1/runs", ops.RunRequest{Task: "ours", Hosts: []string{"node1"}}).Want(t, http.StatusBadRequest, "pool's verbs")
	c.Await(t, c.scaleUp(t), store.Succeeded, "1 joined")
	if !c.Lab.Nodes[0].Exists(t, "/mounted") {
		t.Error("the site's stage did not run")
	}
}

func TestApprovedScaleUpPassesThePrologOrNamesIt(t *testing.T) {
	oneRelease(t, lab.Debian13, func(t *testing.T, release lab.Release) {
		conf := []string{"Prolog=/shared/prolog", "SchedulerParameters=batch_sched_delay=0"}
		c := newCluster(t, lab.Options{Nodes: 2, Release: release, Slurm: &lab.Slurm{Conf: conf}}, "approval: true")
		c.ctl.WriteFile(t, "/shared/prolog", "#!/bin/sh\n[ $SLURMD_NODENAME = node1 ]\n", 0o755)
		good, bad := c.Lab.Nodes[0], c.Lab.Nodes[1]
		before := []string{footprint(t, good), footprint(t, bad)}
		colleague := strings.TrimSpace(c.CLI(t, "token", "create", "colleague", "--role", "operator").Want(t, 0).Stdout)

		id := c.scaleUp(t, "2", "for=2d")
		c.Await(t, id, store.Waiting, "approv")
		c.Do(t, "POST", site.RunPath(id, "/approve"), "{}").Want(t, http.StatusForbidden, "somebody else")
		c.wantSpare(t, good, before[0])
		c.Do(t, "POST", site.RunPath(id, "/approve"), "{}", "Authorization", "Bearer "+colleague).WantOK(t)

		c.Await(t, id, store.Failed, "1 joined, 1 failed")
		site.WantText(t, c.ctl.Exec(t, "scontrol -o show job | grep JobName=muster-node1"), "BatchFlag=1", "COMPLETED")
		c.wantServing(t, good)
		if member := c.member(t, "node1"); member.Until.Sub(member.Since) != 48*time.Hour {
			t.Errorf("joined as %+v", member)
		}
		c.wantCause(t, id, "node2", "Prolog")
		c.wantSpare(t, bad, before[1])
	})
}

func TestAIInfraMatrixCallRegistersAndJoins(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 1})
	keys := t.TempDir()
	if err := os.WriteFile(filepath.Join(keys, "id"), []byte(c.Lab.PrivateKey), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(c.Lab.KeyFile, filepath.Join(keys, "link")); err != nil {
		t.Fatal(err)
	}
	c.Configure(t, poolConfig()+"ssh: {keysDir: "+keys+"}\n")
	c.Crash(t)
	const path = "/api/slurm/scaling/scale-up-async"
	fresh := c.Lab.Add(t, lab.HostOptions{Name: "fresh"})
	request := func(key string) ops.NewNodesRequest {
		return ops.NewNodesRequest{Nodes: []ops.NewNode{{Host: fresh.Address, Port: 22, User: "root", KeyPath: key}, {Host: c.Lab.Nodes[0].Address}}}
	}
	for _, outside := range []string{c.Lab.KeyFile, keys + "/link", keys + "/../../../.." + c.Lab.KeyFile, keys} {
		c.Do(t, "POST", path, request(outside)).Want(t, http.StatusBadRequest, "keys folder")
	}

	c.Await(t, c.Launch(t, path, request(keys+"/id")), store.Succeeded, "2 joined")
	c.wantServing(t, fresh)
	c.wantServing(t, c.Lab.Nodes[0])
	c.Await(t, c.Launch(t, path, request("id")), store.Succeeded, "2 already joined")
}

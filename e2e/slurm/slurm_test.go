// Package slurm tests reading and submitting to real Slurm through the built binary.
package slurm

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	jobsPath = "/api/v1/slurm/jobs"
	pool     = "pools:\n  gpu: {cluster: main, group: nodes, partition: main, features: [pool]}\n"
)

type cluster struct {
	*site.Site
	ctl *lab.Host
}

// newCluster starts a controller and nodes that an admin has joined by hand.
func newCluster(t *testing.T, release lab.Release, nodes int, slurm lab.Slurm, config func(*lab.Lab) string) cluster {
	slurm.Conf = append(slurm.Conf, "SchedulerParameters=batch_sched_delay=0,sched_interval=1")
	l := lab.New(t, lab.Options{Nodes: nodes, Release: release, Slurm: &slurm})
	for _, h := range l.Nodes {
		h.JoinSlurm(t, l.Controller, "Feature=pool")
	}
	return cluster{site.New(t, site.Options{Lab: l, Config: config(l)}), l.Controller}
}

func plain(*lab.Lab) string { return "clusters: {main: {controller: ctl}}\n" + pool }

// as returns the header of a new operator's token with that Unix account.
func (c cluster) as(t *testing.T, unixUser string) []string {
	t.Helper()
	request := ops.TokenRequest{Name: "for-" + unixUser, Role: store.Operator, UnixUser: unixUser}
	return []string{"Authorization", "Bearer " + site.Decode[ops.NewToken](t, c.Do(t, "POST", "/api/v1/tokens", request)).Text}
}

func (c cluster) awaitJob(t *testing.T, id, state string) {
	t.Helper()
	c.ctl.WaitFor(t, `squeue -h -t all -j "$1" -o %T | grep -x "$2"`, id, state)
}

func TestJobsRunAsTheCallerThroughSlurmrestdAndSbatch(t *testing.T) {
	t.Parallel()
	for release, ownKey := range map[lab.Release]bool{lab.Debian12: true, lab.Debian13: false} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			keyFile := filepath.Join(t.TempDir(), "jwt.key")
			c := newCluster(t, release, 1, lab.Slurm{REST: true, Conf: []string{"GresTypes=gpu"}}, func(l *lab.Lab) string {
				rest := fmt.Sprintf("url: 'http://%s:%d'", l.Controller.Address, lab.RESTPort)
				if ownKey {
					rest += ", jwtKeyFile: " + keyFile
				}
				return "clusters: {main: {controller: ctl, slurmrestd: {" + rest + "}}}\n"
			})
			writeKey := func(key string) {
				if err := os.WriteFile(keyFile, []byte(key), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if writeKey("not the key"); ownKey {
				c.CLI(t, "health").Want(t, 1, "jwtKeyFile")
			}
			writeKey(c.ctl.ReadFile(t, lab.JWTKey))
			c.CLI(t, "health").Want(t, 0, "takes muster's token")
			alice := c.as(t, "alice")

			for via, first := range map[string]string{"slurmrestd": "", "sbatch": "\ufeff#!/bin/sh\r\n#SBATCH --job-name=ignored\r\n"} {
				request := ops.SubmitRequest{Script: first + `echo "$(id -un) $PWD ${SLURM_TIME_FORMAT-clean}" >/shared/` + via + "\r\n"}
				request.Name, request.Dir, request.Minutes, request.Nodes, request.CPUs, request.MemoryMB = "it's "+via, "/tmp", 5, 1, 2, 100
				once := append([]string{"Idempotency-Key", via}, alice...)
				job := site.Decode[ops.Submitted](t, c.Do(t, "POST", jobsPath, request, once...))
				if again := site.Decode[ops.Submitted](t, c.Do(t, "POST", jobsPath, request, once...)); job.Via != via || again.ID != job.ID {
					t.Errorf("submitted %+v, and then %+v", job, again)
				}
				c.awaitJob(t, job.ID, "COMPLETED")
				site.WantText(t, c.ctl.Exec(t, `cat /shared/$2; squeue -h -t all -j $1 -o '%j|%l|%C|%m'`, job.ID, via), "alice /tmp clean\nit's "+via+"|5:00|2|100M")

				request.GPUs = 1
				c.Do(t, "POST", jobsPath, request, alice...).Want(t, http.StatusBadRequest, "Slurm refused the job")
			}

			c.ctl.Exec(t, "scontrol create NodeName=gpu1 CPUs=2 Feature=pool Gres=gpu:2 State=FUTURE")
			wide := site.Decode[ops.Submitted](t, c.Do(t, "POST", jobsPath, `{"script": "true", "gpus": 2}`, alice...))
			site.WantText(t, wide.Via+" "+c.ctl.Exec(t, `squeue -h -j $1 -o %b`, wide.ID), "slurmrestd", "gpu:2")

			token := site.Decode[ops.SlurmToken](t, c.Do(t, "POST", "/api/v1/slurm/token", nil, alice...)).Token
			id := c.ctl.Exec(t, `cd /tmp; SLURM_JWT=$1 runuser -u alice -- sbatch --parsable --wrap true`, token)
			c.awaitJob(t, id, "COMPLETED")
			if audit := c.Do(t, "GET", "/api/v1/audit", nil).Want(t, http.StatusOK, "slurm.token").Body; strings.Contains(audit+c.Log(), token) {
				t.Error("the token was kept")
			}

			c.ctl.Exec(t, "useradd -o -u 0 toor")
			for _, caller := range [][]string{nil, c.as(t, "slurm"), c.as(t, "toor")} {
				c.Do(t, "POST", jobsPath, `{"script": "id"}`, caller...).Want(t, http.StatusForbidden, "unixUser")
				c.Do(t, "POST", "/api/v1/slurm/token", nil, caller...).Want(t, http.StatusForbidden, "unixUser")
			}
		})
	}
}

func TestClusterIsReadFromChatAndTheCommandLine(t *testing.T) {
	t.Parallel()
	slack := slackdouble.New(t, slackdouble.Options{Speed: 10})
	c := newCluster(t, "", 3, lab.Slurm{Conf: []string{"PrivateData=jobs,usage"}}, func(l *lab.Lab) string {
		return plain(l) + slack.Config(false) + "access: [{role: operator, slackUsers: [U0ALICE], unixUser: alice}]\n"
	})
	slack.SetApp(c.URL)
	ask := func(line string, texts ...string) {
		t.Helper()
		x, err := slack.Command("U0ALICE", slackdouble.Channel, "/muster "+line)
		if err != nil {
			t.Fatal(err)
		}
		x.Await(t, texts...)
	}
	c.ctl.Exec(t, "scontrol update nodename=node[2-3] state=drain reason='bad fan <!channel>'")

	ask(`submit "sleep 600" name=nap minutes=10 dir=/tmp`, "Job", "alice")
	c.awaitJob(t, "1", "RUNNING")
	ask("nodes gpu", "node[2-3]", "bad fan", "by root")
	ask("node node1", "nap", "alice")
	ask("queue user=alice", "1 job", "nap")
	ask("info", "main")
	ask("health", "controller")
	ask("slurm-token", "SLURM_JWT=")
	if roots := slack.Roots(slackdouble.Channel); len(roots) > 0 {
		t.Errorf("the channel saw %q", roots)
	}

	c.CLI(t, "nodes").Want(t, 0, "node[2-3]", "idle+drain", "root", "bad fan")
	c.CLI(t, "node", "node1").Want(t, 0, "nap")
	c.CLI(t, "node", "node9").Want(t, 4, "no node")
	c.CLI(t, "queue").Want(t, 0, "alice", "RUNNING", "node1")
	bob := c.as(t, "bob")
	for _, path := range []string{jobsPath, "/api/v1/slurm/nodes/node1"} {
		if body := c.Do(t, "GET", path, nil, bob...).Want(t, http.StatusOK).Body; strings.Contains(body, "nap") {
			t.Errorf("%s shows alice's private job to bob: %s", path, body)
		}
	}
	c.CLI(t, "submit", "--", "id").Want(t, 3, "unixUser")
	info := site.Decode[ops.ClusterInfo](t, c.Do(t, "GET", "/api/v1/slurm/info", nil))
	if want := (ops.PartitionInfo{Name: "main", State: "UP", Default: true, Busy: 1, Unavailable: 2, Running: 1}); info.Partitions[0] != want {
		t.Errorf("the cluster is %+v", info)
	}
}

func TestDoctorNamesWhatEachClusterAndPoolLacks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", 1, lab.Slurm{Accounting: true}, func(l *lab.Lab) string {
		enter := strings.Join(l.Controller.Command(t.Context()).Args, " ")
		return "clusters: {main: {controller: ctl, loginHosts: [node1]}, far: {controller: gone}, near: {local: true, commandPrefix: '" + enter + "'}}\n" + pool +
			"  big: {cluster: main, group: big, partition: huge, features: [big], gres: 'gpu:8'}\n" +
			"  old: {cluster: main, group: old, partition: main, static: true}\n"
	})
	c.AddHosts(t, "old", c.Lab.Add(t, lab.HostOptions{Name: "old1"}))
	c.CLI(t, "health").Want(t, 2, "far, main")
	c.CLI(t, "nodes", "--cluster", "near").Want(t, 0, "node1")
	c.CLI(t, "health", "--cluster", "main").Want(t, 0, "slurmdbd answers", "login host node1")

	c.ctl.Exec(t, `kill "$(pidof -s slurmdbd)"; while pidof slurmdbd; do sleep 0.1; done`)
	c.CLI(t, "doctor").Want(t, 1, "pool gpu: The controller is set up", "far controller", "Start slurmdbd",
		"GresTypes=gpu", "NodeSet=big_nodes Feature=big", "PartitionName=huge Nodes=big_nodes", "NodeName=old1 NodeAddr=")
}

func stage(kind, rest string) string {
	return "  - stage: {name: " + kind + ", mode: Slurm, type: " + kind + ", " + rest + "}\n"
}

func TestTaskDrainsWaitsAndResumesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", 2, lab.Slurm{}, plain)
	reasons := func() string { return c.ctl.Exec(t, "sinfo -h -N -o '%N %E'") }
	c.ctl.Exec(t, "scontrol update nodename=node2 state=drain reason=broken")
	job := c.ctl.Exec(t, "runuser -u alice -- sbatch --parsable -D /tmp --wrap 'until [ -e /shared/stop ]; do sleep 0.1; done'")
	c.awaitJob(t, job, "RUNNING")
	c.AddTask(t, "patch", "taskName: patch\nexecutionList:\n"+stage("Drain", "group: [nodes], describe: {reason: new kernel}")+
		"  - stage: {name: work, group: [nodes], mode: Command, describe: {command: 'test -e /shared/stop'}, type: ExecuteCommand}\n"+stage("Resume", "group: [nodes]"), "")

	id := c.StartTask(t, "patch", nil)
	c.Await(t, id, store.Waiting, "job "+job+" of alice")
	site.WantText(t, reasons(), "node1 muster task: new kernel", "node2 broken")
	c.Do(t, "POST", site.RunPath(id, "/cancel"), "{}").WantOK(t)
	c.Await(t, id, store.Cancelled)
	site.WantText(t, reasons(), "node1 none", "node2 broken")

	id = c.StartTask(t, "patch", nil)
	c.Await(t, id, store.Waiting)
	c.ctl.Exec(t, "touch /shared/stop")
	c.Await(t, id, store.Succeeded)
	c.awaitJob(t, job, "COMPLETED")
	site.WantText(t, reasons(), "node1 none", "node2 broken")

	// A task that drains and resumes gives back only what it took, but one that only resumes is meant for any task's drain.
	c.AddTask(t, "park", "taskName: park\nexecutionList:\n"+stage("Drain", "hosts: [node1], describe: {reason: bad fan}"), "")
	c.AddTask(t, "unpark", "taskName: unpark\nexecutionList:\n"+stage("Resume", "group: [nodes]"), "")
	c.Await(t, c.StartTask(t, "park", nil), store.Succeeded)
	c.Await(t, c.StartTask(t, "patch", nil), store.Succeeded)
	site.WantText(t, reasons(), "node1 muster task: bad fan")
	c.Await(t, c.StartTask(t, "unpark", nil), store.Succeeded)
	site.WantText(t, reasons(), "node1 none", "node2 broken")

	c.ctl.Exec(t, "rm /shared/stop")
	c.Await(t, c.StartTask(t, "patch", nil), store.Failed)
	c.ctl.Exec(t, "touch /shared/stop")
	c.Await(t, c.StartTask(t, "patch", nil), store.Succeeded)
	site.WantText(t, reasons(), "node1 none", "node2 broken")
}

func TestTaskSubmitsOnceAndReportsTheJobsEnd(t *testing.T) {
	t.Parallel()
	for _, release := range []lab.Release{lab.Debian12, lab.Debian13} {
		if release != lab.DefaultRelease() && !lab.Long() {
			continue
		}
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, release, 1, lab.Slurm{}, plain)
			alice := c.as(t, "alice")
			start := func(script string) int64 {
				c.AddTask(t, "job", "taskName: job\nexecutionList:\n"+stage("Submit", fmt.Sprintf("describe: {dir: /tmp, script: %q}", script)), "")
				return site.Decode[store.Run](t, c.Do(t, "POST", "/api/v1/runs", `{"task": "job"}`, alice...)).ID
			}
			id := start("id -un >>/shared/ran; until [ -e /shared/stop ]; do sleep 0.1; done")
			c.ctl.WaitFor(t, "[ -s /shared/ran ]")
			c.Crash(t)
			c.ctl.Exec(t, "touch /shared/stop")
			c.Await(t, id, store.Succeeded)
			if ran := c.ctl.ReadFile(t, "/shared/ran"); ran != "alice\n" {
				t.Errorf("the job wrote %q", ran)
			}

			id = start("sleep 600")
			c.awaitJob(t, "2", "RUNNING")
			c.Do(t, "POST", site.RunPath(id, "/cancel"), "{}").WantOK(t)
			c.Await(t, id, store.Cancelled)
			c.awaitJob(t, "2", "CANCELLED")

			c.Await(t, start("#SBATCH --array=1-2\n[ $SLURM_ARRAY_TASK_ID = 2 ] || exit 3"), store.Failed, "FAILED with exit code 3")
			c.Await(t, c.StartTask(t, "job", nil), store.Failed, "unixUser")
		})
	}
}

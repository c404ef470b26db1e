// Package week does a new site's first week of work with the built binary, as the manual says to.
// With -v it prints each command and its output.
package week

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
)

func TestMain(m *testing.M) { lab.Main(m) }

const config = `clusters:
  main: {controller: ctl}
pools:
  gpu:
    cluster: main
    group: gpu
    partition: main
    features: [pool]
    maxUnavailable: 4
    checks: [{name: scratch, command: "test ! -e /scratch-is-missing"}]
  lent: {cluster: main, group: lent, partition: main, features: [pool], approval: true}
`

// patch stays on each node until /shared/go exists, so that the rollout can be caught midway.
const patch = `inputs:
  version: {description: The driver's version}
executionList:
  - stage:
      name: install
      mode: Command
      describe:
        command: echo "patch {{ .inputs.version }}" >>/changes; until [ -e /shared/go ]; do sleep 0.1; done; echo patched >>/changes
`

const limits = `executionList:
  - stage:
      name: limits
      group: [gpu]
      mode: Command
      describe:
        command: echo config >>/changes
`

// person is somebody at a terminal, with a token of their own.
type person struct {
	site        *site.Site
	name, token string
}

// types runs a command line, which must end with the exit code and print the texts. It returns the standard output.
func (p person) types(t *testing.T, line string, exit int, texts ...string) string {
	t.Helper()
	cmd := p.site.Command(t, strings.Fields(line)...)
	cmd.Env = append(cmd.Env, "MUSTER_TOKEN="+p.token)
	result := site.Finish(t, cmd)
	t.Logf("%s$ muster %s\n%s%s", p.name, line, result.Stdout, result.Stderr)
	return strings.TrimSpace(result.Want(t, exit, texts...).Stdout)
}

func (p person) saves(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(p.site.Home, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestANewSitesFirstWeek(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 9, Slurm: &lab.Slurm{}})
	slack := slackdouble.New(t, slackdouble.Options{Speed: 20})
	s := site.New(t, site.Options{Config: config + slack.Config(true)})
	root := person{s, "root", s.Token}
	admin := person{s, "admin", root.types(t, "token create day-shift --role admin", 0)}
	operator := person{s, "operator", root.types(t, "token create night-shift --role operator", 0)}
	wantInService := func(t *testing.T, nodes string) {
		t.Helper()
		l.Controller.WaitFor(t, `[ "$(sinfo -h -t idle -o '%N %T')" = "$1 idle" ]`, nodes)
	}
	// Each day builds on the one before.
	day := func(name string, work func(t *testing.T)) {
		if !t.Run(name, work) {
			t.FailNow()
		}
	}

	day("import an inventory", func(t *testing.T) {
		admin.types(t, "doctor", 1, `no host "ctl"`, "Store it with muster host add")
		inventory := "ctl ansible_host=" + l.Controller.Address + "\n[gpu]\n"
		for i, node := range l.Nodes {
			if i == 8 {
				inventory += "[lent]\n"
			}
			inventory += fmt.Sprintf("%s ansible_host=%s\n", node.Name, node.Address)
		}
		admin.saves(t, "hosts.ini", inventory)
		admin.types(t, "credential add fleet --user root --key "+l.KeyFile, 0)
		admin.types(t, "inventory import site hosts.ini --credential fleet", 0, "node[1-9]")
		admin.types(t, "hosts", 0, "node9")
		admin.types(t, "doctor", 0)
		admin.types(t, "pools", 0, "gpu", "lent")
	})

	day("add eight nodes and retry the three faulty ones", func(t *testing.T) {
		faults := []struct{ host, cause, mend string }{
			{"node2", "mv /root/.ssh/authorized_keys /root/keys", "mv /root/keys /root/.ssh/authorized_keys"},
			{"node5", "touch /scratch-is-missing", "rm /scratch-is-missing"},
			{"node7", "echo ClusterName=other >/etc/slurm/slurm.conf", "rm /etc/slurm/slurm.conf"},
		}
		for _, f := range faults {
			l.Host(f.host).Exec(t, f.cause)
		}
		id := operator.types(t, "scale-up gpu 8 --detach", 0)
		operator.types(t, "watch "+id, 1, "5 joined, 3 failed", "login refused", `check "scratch" failed`, `cluster "other"`, "muster retry "+id)
		operator.types(t, "status "+id, 0, "failed node[2,7]", "failed node5")
		wantInService(t, "node[1,3-4,6,8]")
		for _, f := range faults {
			l.Host(f.host).Exec(t, f.mend)
		}
		operator.types(t, "retry "+id, 0, "3 joined")
		wantInService(t, "node[1-8]")
	})

	day("roll out a patch across a restart, and push a change meanwhile", func(t *testing.T) {
		admin.saves(t, "patch.yaml", patch)
		admin.saves(t, "limits.yaml", limits)
		admin.types(t, "task add patch.yaml", 0)
		admin.types(t, "task add limits.yaml", 0)
		operator.types(t, "maintain gpu task=patch", 2, "version")
		rollout := operator.types(t, "maintain gpu task=patch version=1.10 --detach", 0)
		l.Nodes[0].WaitFor(t, "test -e /changes")
		push := admin.types(t, "run limits --detach", 0)
		s.Stop(t)
		admin.types(t, "status", 6)
		s.Start(t)
		admin.types(t, "status", 0)
		admin.types(t, "status "+push, 0, "run "+rollout)
		l.Controller.Exec(t, "touch /shared/go")
		operator.types(t, "watch "+rollout, 0, "8 maintained")
		admin.types(t, "watch "+push, 0, "8 succeeded")
		for _, node := range l.Nodes[:8] {
			if got := node.ReadFile(t, "/changes"); got != "patch 1.10\npatched\nconfig\n" {
				t.Errorf("%s went through %q", node.Name, got)
			}
		}
		wantInService(t, "node[1-8]")
	})

	day("approve borrowed capacity", func(t *testing.T) {
		id := operator.types(t, "scale-up lent 1 for=48h --detach", 0)
		operator.types(t, "approve "+id, 3)
		admin.types(t, "status", 0)
		admin.types(t, "status "+id, 0, "night-shift", "node9", "48h")
		admin.types(t, "approve "+id, 0)
		operator.types(t, "watch "+id, 0, "1 joined")
		operator.types(t, "host show node9", 0, "Lent until")
		wantInService(t, "node[1-9]")
	})

	day("take back a rebuilt host", func(t *testing.T) {
		node := l.Host("node3")
		node.Rebuild(t)
		admin.types(t, "exec node3 -- true", 1, "host key changed", "muster host trust node3")
		fingerprint := node.Exec(t, "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2")
		admin.types(t, "host trust node3", 2, fingerprint)
		admin.types(t, "host trust node3 "+fingerprint, 0, "muster scale-down gpu node3", "muster scale-up gpu node3")
		admin.types(t, "host rebuilt node3 "+fingerprint, 0, "scale it down and up")
		// Slurm still takes the node for a working one.
		admin.types(t, "scale-up gpu node3", 1, "down and up again")
		admin.types(t, "scale-down gpu node3", 0, "1 removed")
		admin.types(t, "scale-up gpu node3", 0, "1 joined")
		if got := l.Controller.Exec(t, "cd /tmp; runuser -u alice -- srun -Q -w node3 uname -n"); got != "node3" {
			t.Errorf("a user's job printed %q", got)
		}
	})

	day("pause everything while Slack is down", func(t *testing.T) {
		slack.SetDown(true)
		slack.DropSockets()
		operator.types(t, "pause", 0)
		id := admin.types(t, "run limits --hosts node1 --detach", 0)
		admin.types(t, "status", 0, "night-shift")
		admin.types(t, "status "+id, 0, "paused")
		admin.types(t, "doctor", 1, "Slack")
		if changes := l.Nodes[0].ReadFile(t, "/changes"); strings.Count(changes, "config") != 1 {
			t.Errorf("during the pause, node1 got to %q", changes)
		}
		operator.types(t, "resume", 0, "runs go on")
		admin.types(t, "watch "+id, 0, "1 succeeded")
		slack.SetDown(false)
	})

	day("find out who changed one node and when", func(t *testing.T) {
		operator.types(t, "audit --host node3", 0, "day-shift", "night-shift", "inventory.import", "host.trust", "gpu task=patch", "limits")
		operator.types(t, "runs --host node3", 0, "day-shift", "night-shift")
	})
}

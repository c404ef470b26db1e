package stages_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func TestWaitStages(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	node := s.Lab.Nodes[0]
	// until starts a wait, and lets it end only once it is waiting.
	until := func(t *testing.T, happen func(), stages ...string) int64 {
		id := s.StartText(t, site.Task("", stages...))
		awaitWaiting(t, s, id)
		happen()
		return s.Await(t, id, store.Succeeded).ID
	}

	t.Run("for a port", func(t *testing.T) {
		port := fmt.Sprintf("host: %s, port: 7000, interval: 100ms", node.Address)
		succeeds(t, s, stage("node1", "Wait, type: Port", port+", closed: true"), stage("node1", "Wait, type: Port", "port: 22"))
		until(t, func() { node.Listen(t, 7000) }, stage("node1", "Wait, type: Port", port))
		fails(t, s, stage("node1", "Wait, type: Port", "port: 7001", "timeout: 3s"), "timed out", "refused")
	})

	t.Run("for a URL", func(t *testing.T) {
		var asked atomic.Int64
		url := serve(t, s.Lab, func(w http.ResponseWriter, _ *http.Request) {
			switch asked.Add(1) {
			case 1:
				http.Error(w, "ready", http.StatusServiceUnavailable)
			case 2:
				_, _ = io.WriteString(w, "starting")
			default:
				_, _ = io.WriteString(w, "ready")
			}
		})
		succeeds(t, s, stage("node1", "Wait, type: URL", fmt.Sprintf("url: %q, contains: ready, interval: 100ms", url+"/a?b[]=1&c='")))
		equal(t, asked.Load(), 3)
	})

	t.Run("for a command, across a crash, capturing its last output", func(t *testing.T) {
		id := until(t, func() { s.Crash(t); node.WriteFile(t, "/root/flag", "raised", 0o644) },
			stage("node1", "Wait, type: Command", "command: cat flag, interval: 200ms", "capture: flag"),
			site.Stage("show", "node1", `echo "<$MUSTER_VAR_FLAG>"`))
		site.WantText(t, s.Output(t, id, ""), "<raised>")
	})

	t.Run("for a host that is off", func(t *testing.T) {
		node.Exec(t, "nft add table inet down; nft add chain inet down in '{ type filter hook input priority 0; }'; nft add rule inet down in tcp dport 22 reject with tcp reset")
		node.DropSSH(t)
		until(t, func() { node.Exec(t, "nft delete table inet down") }, stage("node1", "Wait, type: Command", "command: 'true', interval: 200ms"))
	})
}

func TestRebootWaitsForANewBootAndSparesJobs(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 2, Slurm: &lab.Slurm{}})
	s := site.New(t, site.Options{Lab: l, Config: "clusters: {main: {controller: ctl}}"})
	plain, worker := l.Nodes[0], l.Nodes[1]
	bootID := func(h *lab.Host) string { return h.ReadFile(t, "/proc/sys/kernel/random/boot_id") }

	t.Run("the next stage runs in the new boot, and a crash causes no second reboot", func(t *testing.T) {
		before := bootID(plain)
		id := s.StartText(t, site.Task("",
			site.Stage("before", "node1", "true"),
			stage("node1", "Reboot", "command: 'echo sent >>/root/reboots; reboot'"),
			site.Stage("after", "node1", "cat /proc/sys/kernel/random/boot_id")))
		awaitWaiting(t, s, id)
		s.Crash(t)
		s.Await(t, id, store.Succeeded)
		if output := s.Output(t, id, ""); strings.Contains(output, before) || !strings.Contains(output, bootID(plain)) {
			t.Fatalf("the last stage saw %q, and the old boot was %q", output, before)
		}
		equal(t, plain.ReadFile(t, "/root/reboots"), "sent\n")
	})

	t.Run("a host that stays up fails", func(t *testing.T) {
		fails(t, s, stage("node1", "Reboot", "command: 'true'", "timeout: 4s"), "timed out", "not gone down")
		fails(t, s, stage("node1", "Reboot", "command: 'exit 3'"), "exit code 3")
	})

	t.Run("a Slurm node must be drained and empty, unless an admin forces it", func(t *testing.T) {
		worker.JoinSlurm(t, l.Controller, "Feature=pool")
		before, reboot := bootID(worker), stage("node2", "Reboot", "")
		fails(t, s, reboot, "not drained")
		l.Controller.Exec(t, "sbatch -o /dev/null --wrap 'sleep 600'")
		l.Controller.WaitFor(t, "squeue -ho %T | grep RUNNING")
		l.Controller.Exec(t, "scontrol update nodename=node2 state=drain reason=test")
		fails(t, s, reboot, "still has jobs")

		blind := site.New(t, site.Options{Lab: l})
		fails(t, blind, reboot, "no cluster in muster's config")
		equal(t, bootID(worker), before)

		l.Controller.Exec(t, "scancel -u root")
		l.Controller.WaitFor(t, `[ -z "$(squeue -h)" ]`)
		succeeds(t, s, reboot)

		l.Controller.Exec(t, "scontrol update nodename=node2 state=undrain")
		fails(t, s, reboot, "not drained")
		before = bootID(worker)
		writeFile(t, s.Home+"/reboot.yaml", site.Task("", reboot), 0o644)
		s.CLI(t, "run", "reboot.yaml", "--force").Want(t, 0)
		equal(t, bootID(worker) != before, true)
	})
}

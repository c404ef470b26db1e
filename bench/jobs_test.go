//go:build bench

package bench_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

// job is the same short stages for every contender.
type job struct {
	*fleet
	hostCount, stageCount int
	// work is what each stage does before it says that it is done.
	work string
}

const (
	// oneProgram is the cheapest kind of step for muster, as it needs no subshell.
	oneProgram = "uname -n"
	// listing prints about 5 KiB.
	listing = "ls -l /etc"
	// shellScript needs a subshell and starts five programs.
	shellScript = "cd /etc && for f in passwd group; do cut -d: -f1 $f | wc -l; done; id -un"
)

// Each stage prints "stage-N-done". The quotes keep a tool that echoes the command from being counted.
func (j job) stageCommand(n int) string { return fmt.Sprintf("%s; echo stage-%d-'done'", j.work, n) }

var stageDone = regexp.MustCompile(`stage-\d+-done`)

func (j job) hostRange() string { return fmt.Sprintf("h[1-%d]", j.hostCount) }

// verify fails unless every stage printed on every host.
func (j job) verify(output string) {
	if got, want := len(stageDone.FindAllString(output, -1)), j.hostCount*j.stageCount; got != want {
		j.t.Fatalf("%d of %d steps printed:\n%.2000s", got, want, output)
	}
}

func (j job) eachStage(format func(n int) string) (texts []string) {
	for n := range j.stageCount {
		texts = append(texts, format(n))
	}
	return texts
}

func (j job) commandStage(options ...string) func(int) string {
	return func(n int) string {
		return site.Stage(fmt.Sprint("s", n), j.hostRange(), j.stageCommand(n), options...)
	}
}

func (j job) muster(m muster, pooled bool) contender {
	name := fmt.Sprint("job", j.hostCount)
	m.AddTask(j.t, name, site.Task("", j.eachStage(j.commandStage())...), "")
	if pooled {
		return m.contender(name, nil, j.verify)
	}
	return m.contender(name, m.dropConnections, j.verify)
}

// peer makes a contender of a function that does the whole job.
func (j job) peer(peer, name string, prepare func(), run func() string) contender {
	var output string
	return contender{peer: peer, name: name, prepare: prepare, run: func() { output = run() }, check: func() { j.verify(output) }}
}

func (j job) pdsh(prepare func()) contender {
	pdsh := j.tool(lab.Tool(j.t, "pdsh"), "PDSH_SSH_ARGS_APPEND="+j.shared("pdsh"))
	return j.peer("pdsh", "pdsh, ControlMaster", prepare, func() string {
		return strings.Join(j.eachStage(func(n int) string {
			return pdsh("-S", "-R", "ssh", "-f", fmt.Sprint(j.hostCount), "-w", j.hostRange(), j.stageCommand(n))
		}), "")
	})
}

func (j job) ansible(pooled bool) contender {
	inventory := j.write("inventory", fmt.Sprintf("h[1:%d]\n", j.hostCount))
	tasks := j.eachStage(func(n int) string { return fmt.Sprintf("    - raw: %q\n", j.stageCommand(n)) })
	playbook := j.write("playbook.yml", "- hosts: all\n  gather_facts: false\n  tasks:\n"+strings.Join(tasks, ""))
	ansible := j.tool(lab.Tool(j.t, "ansible-playbook"), "ANSIBLE_SSH_ARGS="+j.shared("ansible"), "ANSIBLE_SSH_USETTY=false", "ANSIBLE_PIPELINING=true")
	flags := []string{"-i", inventory, "-f", fmt.Sprint(j.hostCount)}
	prepare := j.closeMasters
	if pooled {
		connect := j.write("connect.yml", "- {hosts: all, gather_facts: false, tasks: [raw: 'true']}\n")
		prepare = func() { ansible(append(flags, connect)...) }
	}
	c := j.peer("ansible", "ansible raw", prepare, func() string {
		// -v prints each output twice, as text and as lines.
		return regexp.MustCompile(`"stdout_lines": \[.*?\]`).ReplaceAllString(ansible(append(flags, "-v", playbook)...), "")
	})
	c.slow = true
	return c
}

// spot returns no contender unless it is on PATH. It cannot keep connections between
// runs, so it connects in every row. command gives the fields of a stage.
func (j job) spot(command func(n int) string) []contender {
	path, err := exec.LookPath("spot")
	if err != nil {
		return nil
	}
	playbook := "user: " + j.hosts[0].Login.Username + "\nssh_key: " + j.KeyFile + "\ntargets:\n  all-hosts:\n    hosts:\n"
	for _, host := range j.hosts[:j.hostCount] {
		playbook += fmt.Sprintf("      - {name: %s, host: %s, port: %d}\n", host.Hostname, host.Address, host.Login.Port)
	}
	commands := j.eachStage(func(n int) string { return fmt.Sprintf("      - {name: s%d, %s}\n", n, command(n)) })
	file := j.write("spot.yml", playbook+"tasks:\n  - name: job\n    commands:\n"+strings.Join(commands, ""))
	spot := j.tool(path)
	return []contender{j.peer("spot", "spot", nil, func() string {
		return spot("-p", file, "-t", "all-hosts", "-c", fmt.Sprint(j.hostCount), "-v", "--no-color")
	})}
}

func (j job) spotScript(n int) string { return fmt.Sprintf("script: %q", j.stageCommand(n)) }

func jobRow(t *testing.T, delay time.Duration, pooled bool, work string) {
	j := job{newFleet(t, *hostCount, *hostCount, delay), *hostCount, *stageCount, work}
	var contenders []contender
	for _, m := range j.musters() {
		contenders = append(contenders, j.muster(m, pooled))
	}
	connections, prepare := "new", j.closeMasters
	if pooled {
		connections, prepare = "pooled", nil
	}
	contenders = append(contenders, j.pdsh(prepare), j.ansible(pooled))
	contenders = append(contenders, j.spot(j.spotScript)...)
	race(fmt.Sprintf("%d hosts x %d stages of %q, %s connections, %s round trip added", j.hostCount, j.stageCount, work, connections, delay), contenders)
}

func oneCommandRow(t *testing.T) {
	j := job{newFleet(t, 1, 1, 0), 1, 1, oneProgram}
	var contenders []contender
	for _, m := range j.musters() {
		contenders = append(contenders, j.muster(m, true))
	}
	ssh := j.tool(lab.Tool(t, "ssh"))
	fresh := func() { ssh("-F", j.sshConfig, "h1", "true") }
	race("one host, one command, pooled", append(contenders, contender{peer: "ssh", name: "fresh ssh host true", run: fresh}))
}

func manyHostsRow(t *testing.T) {
	const machines, stages = 4, 5
	f := newFleet(t, *manyHosts, min(machines, *manyHosts), 0)
	few, many := job{f, max(*manyHosts/10, 1), stages, oneProgram}, job{f, *manyHosts, stages, oneProgram}
	for _, m := range f.musters() {
		small, large := few.muster(m, false), many.muster(m, false)
		small.name, large.name = fmt.Sprintf("%s, %d hosts", m.name, few.hostCount), fmt.Sprintf("%s, %d hosts", m.name, many.hostCount)
		medians := race(fmt.Sprintf("%d stages on many addresses of %d sshd, new connections", stages, len(f.Nodes)), []contender{small, large})
		fmt.Printf("  ten times the hosts take %.1f times as long; muster's peak memory is %d MB\n", ratio(medians[large.name], medians[small.name]), m.PeakMemory(t)>>20)
		m.Stop(t)
	}
}

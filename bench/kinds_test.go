//go:build bench

package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

// These rows are the pooled job with other logins and other kinds of stage, against spot alone.

// jobAs is the short job for a login that it adds to every host.
func jobAs(t *testing.T, user lab.User, delay time.Duration) job {
	j := job{newFleet(t, *hostCount, *hostCount, delay), *hostCount, *stageCount, oneProgram}
	for i, host := range j.Nodes {
		host.AddUser(t, user)
		j.hosts[i].Login.Username = user.Name
	}
	return j
}

// contenders returns muster with the given stages, and spot with the given commands.
func (j job) contenders(stage, spotCommand func(n int) string) (all []contender) {
	for _, m := range j.musters() {
		m.AddTask(j.t, "job", site.Task("", j.eachStage(stage)...), "")
		all = append(all, m.contender("job", nil, j.verify))
	}
	return append(all, j.spot(spotCommand)...)
}

func (j job) title(what string) string {
	return fmt.Sprintf("%d hosts x %d stages, pooled connections: %s", j.hostCount, j.stageCount, what)
}

func sudoRow(t *testing.T) {
	j := jobAs(t, lab.User{Name: "ops", Sudo: lab.SudoWithoutPassword}, 0)
	race(j.title("through sudo"), j.contenders(j.commandStage("sudo: true"), func(n int) string { return j.spotScript(n) + ", options: {sudo: true}" }))
}

func noBashRow(t *testing.T) {
	j := jobAs(t, lab.User{Name: "ops", Shell: "dash", NoBash: true}, 0)
	race(j.title("on hosts without bash"), j.contenders(j.commandStage(), j.spotScript))
}

func scriptStagesRow(t *testing.T) {
	j := jobAs(t, lab.User{Name: "ops"}, 0)
	script := func(n int) string {
		return fmt.Sprintf("script: %q", "#!/bin/sh\n"+strings.ReplaceAll(j.stageCommand(n), "; ", "\n")+"\n")
	}
	stage := func(n int) string {
		return fmt.Sprintf("  - stage: {name: s%d, hosts: [%q], mode: Script, type: ExecuteScript, describe: {%s}}\n", n, j.hostRange(), script(n))
	}
	race(j.title("a script with its own interpreter"), j.contenders(stage, script))
}

// copiesRow sends a small file in each stage: to hosts that lack it, and to hosts that have it.
func copiesRow(t *testing.T, delay time.Duration) {
	j := jobAs(t, lab.User{Name: "ops"}, delay)
	content := strings.Repeat("key = value\n", 100)
	source := j.write("files/site.conf", content)
	all := j.contenders(func(n int) string {
		return fmt.Sprintf("  - stage: {name: s%d, hosts: [%q], mode: File, type: LocalFiles, describe: {from: site.conf, to: /home/ops, name: %[1]d.conf}}\n", n, j.hostRange())
	}, func(n int) string { return fmt.Sprintf("copy: {src: %s, dst: /home/ops/%d.conf}", source, n) })
	empty := func() {
		for _, host := range j.Nodes {
			host.Exec(t, "rm -f /home/ops/*.conf")
		}
	}
	arrived := func() {
		for _, host := range j.Nodes {
			if got := host.Exec(t, "cat /home/ops/*.conf") + "\n"; got != strings.Repeat(content, j.stageCount) {
				t.Fatalf("%s has %d bytes", host.Name, len(got))
			}
		}
	}
	for i := range all {
		all[i].prepare, all[i].check = empty, arrived
	}
	race(j.title(fmt.Sprintf("a new file of 1 KiB, %s round trip added", delay)), all)
	for i := range all {
		all[i].prepare = nil
	}
	race(j.title(fmt.Sprintf("a file of 1 KiB that is there already, %s round trip added", delay)), all)
}

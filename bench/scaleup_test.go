//go:build bench

package bench_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

const poolConfig = "clusters: {main: {controller: ctl}}\npools: {gpu: {cluster: main, group: nodes, partition: main, features: [pool]}}\n"

// scaleUpRow joins hosts that have their packages, without Salt. Every round has a new cluster and no open connection.
func scaleUpRow(t *testing.T, nodes int) {
	times := map[string][]time.Duration{}
	round := func(name string, join func(*testing.T, *lab.Lab) time.Duration) {
		t.Run(name, func(t *testing.T) {
			l := lab.New(t, lab.Options{Nodes: nodes, Slurm: &lab.Slurm{}})
			times[name] = append(times[name], join(t, l))
			l.Controller.Exec(t, `cd /tmp; runuser -u alice -- timeout 60 srun -Q -N "$1" true`, fmt.Sprint(nodes))
		})
	}
	var contenders []contender
	for n := range *rounds {
		for _, engine := range engines(t) {
			round("muster/"+string(engine), func(t *testing.T, l *lab.Lab) time.Duration { return joinWithMuster(t, l, engine) })
			if n == 0 {
				contenders = append(contenders, contender{name: "muster/" + string(engine)})
			}
		}
		if n < *slowRounds && wanted("ansible") {
			round("ansible playbook", joinWithAnsible)
		}
	}
	if wanted("ansible") {
		contenders = append(contenders, contender{name: "ansible playbook", peer: "ansible"})
	}
	if !t.Failed() {
		report(fmt.Sprintf("scale-up of %d nodes, from the command to verified", nodes), contenders, times)
	}
}

func joinWithMuster(t *testing.T, l *lab.Lab, engine site.Store) time.Duration {
	s := newSite(t, engine, site.Options{Lab: l, Config: poolConfig})
	s.Await(t, s.Launch(t, "/api/v1/facts", "{}"), store.Succeeded)
	s.Crash(t)
	return contender{run: func() { s.CLI(t, "scale-up", "gpu", fmt.Sprint(len(l.Nodes))).Want(t, 0) }}.measure()
}

func joinWithAnsible(t *testing.T, l *lab.Lab) time.Duration {
	f := fleetOf(t, l, append([]*lab.Host{l.Controller}, l.Nodes...), len(l.Nodes)+1, 0)
	inventory := []string{fmt.Sprintf("ctl ansible_host=%s ansible_ssh_extra_args='-o HostKeyAlias=h1'\n[nodes]", l.Controller.Address)}
	for i, h := range l.Nodes {
		inventory = append(inventory, fmt.Sprintf("%s ansible_host=%s ansible_ssh_extra_args='-o HostKeyAlias=h%d'", h.Name, h.Address, i+2))
	}
	playbook, err := filepath.Abs(filepath.Join(*sourceDir, "testdata", "scale-up.yml"))
	must(t, err)
	file := f.write("inventory", strings.Join(inventory, "\n")+"\n")
	ansible := f.tool(lab.Tool(t, "ansible-playbook"), "ANSIBLE_SSH_ARGS="+f.shared("ansible"), "ANSIBLE_PIPELINING=true", "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3")
	return contender{run: func() { ansible("-i", file, "-f", fmt.Sprint(len(l.Nodes)), playbook) }}.measure()
}

package slurm_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/slurm"
)

func TestMain(m *testing.M) { lab.Main(m) }

// bench is a real controller and the adapter over it.
type bench struct {
	*slurm.Cluster
	lab *lab.Lab
	ctl *lab.Host
	run slurm.Runner
}

func newBench(t *testing.T, release lab.Release, conf lab.Slurm) bench {
	l := lab.New(t, lab.Options{Release: release, Slurm: &conf})
	run := func(ctx context.Context, script string) (string, error) {
		var stderr strings.Builder
		command := l.Controller.Command(ctx, "sh", "-c", script)
		command.Stderr = &stderr
		out, err := command.Output()
		if err != nil {
			return "", fmt.Errorf("%w: %s", err, &stderr)
		}
		return string(out), nil
	}
	return bench{lab: l, ctl: l.Controller, run: run, Cluster: slurm.New(run, run)}
}

func eachRelease(t *testing.T, test func(*testing.T, lab.Release)) {
	for _, release := range []lab.Release{lab.Debian12, lab.Debian13} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b bench) node(t *testing.T, name string) slurm.Node {
	t.Helper()
	node, err := b.Node(t.Context(), name)
	if err != nil || node == nil {
		t.Fatalf("node %s: %v, %v", name, node, err)
	}
	return *node
}

// gated brings a new host up behind its gate.
func (b bench) gated(t *testing.T, name string) (*lab.Host, slurm.TestJob) {
	t.Helper()
	h := b.lab.Add(t, lab.HostOptions{Name: name})
	shape, err := slurm.ParseShape(h.Exec(t, "slurmd -C | head -n 1"))
	must(t, err)
	for range 2 {
		_, err = b.Enrol(t.Context(), slurm.Spec{Name: name, Address: h.Address, Shape: shape, Features: []string{"pool"}}, "")
		must(t, err)
	}
	h.JoinSlurm(t, b.ctl, "Feature=pool")
	return h, slurm.TestJob{Node: name, Partition: "main", Command: "uname -n", Want: name}
}

func (b bench) submit(t *testing.T, node, name, script string) string {
	t.Helper()
	return b.ctl.Exec(t, `runuser -u alice -- sbatch --parsable -t 30 -D /tmp -o /dev/null -w "$1" -J "$2" --wrap "$3"`, node, name, script)
}

func TestAPlaceholderThatComesLateLeavesAJoiningNodeAndItsGate(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		b := newBench(t, release, lab.Slurm{})
		spec := slurm.Spec{Name: "node1", Shape: slurm.Shape{CPUs: 1, MemoryMB: 100}, Features: []string{"pool"}}
		enrol := sync.OnceFunc(func() {
			_, err := b.Enrol(t.Context(), spec, "")
			must(t, err)
		})
		// Another replica enrols the node just after this one has found it missing.
		overtaken := func(ctx context.Context, script string) (string, error) {
			defer enrol()
			return b.run(ctx, script)
		}
		other := spec
		other.Name = "node"
		_, err := slurm.New(overtaken, b.run).AddPlaceholders(t.Context(), []slurm.Spec{spec, other, other})
		must(t, err)
		_, err = b.Gated(t.Context(), "node1")
		must(t, err)
		b.node(t, "node")
	})
}

func TestNodeLifeOnRealSlurm(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		b := newBench(t, release, lab.Slurm{Conf: []string{"SchedulerParameters=batch_sched_delay=0"}})
		ctx := t.Context()
		h, test := b.gated(t, "node1")
		job := b.submit(t, "node1", "odd|name\nx=y", "until [ -e /shared/stop ]; do sleep 0.1; done")

		if node := b.node(t, "node1"); !node.State.Usable() || node.Static() || node.Address != h.Address || !slices.Equal(node.Partitions, []string{"main"}) {
			t.Fatalf("registered as %+v", node)
		}
		if _, err := b.Enrol(ctx, slurm.Spec{Name: "node1"}, ""); err == nil || !strings.Contains(err.Error(), "in use") {
			t.Errorf("enrolling a live name: %v", err)
		}
		wrong := test
		wrong.Want = "another"
		if _, err := b.Test(ctx, wrong); !errors.Is(err, slurm.ErrWrongMachine) {
			t.Errorf("test job on the wrong machine: %v", err)
		}
		id, err := b.Test(ctx, test)
		must(t, err)
		lab.Eventually(t, func() error {
			if status, err := b.JobStatus(ctx, id); !status.Succeeded() {
				return fmt.Errorf("test job is %+v: %w", status, err)
			}
			return nil
		})
		snapshot, err := b.Snapshot(ctx)
		must(t, err)
		if len(snapshot.Jobs) != 1 || !snapshot.Jobs[0].Pending() || snapshot.Jobs[0].User != "alice" || !snapshot.Reservations[0].Holds("node1") {
			t.Fatalf("behind the gate: %+v", snapshot)
		}

		must(t, b.OpenGate(ctx, "node1"))
		must(t, b.OpenGate(ctx, "node1"))
		b.ctl.WaitFor(t, `squeue -h -j "$1" -o %T | grep RUNNING`, job)
		if busy, ok := errors.AsType[*slurm.BusyError](b.Retire(ctx, "node1", "run 1", `say "why" | x=y`)); !ok || busy.Jobs[0].ID != job || busy.Jobs[0].End.IsZero() {
			t.Fatalf("retiring a busy node: %+v", busy)
		}
		if node := b.node(t, "node1"); node.Reason != "muster run 1: say 'why' | x=y" || node.ReasonBy != "root" || node.ReasonAt.IsZero() {
			t.Errorf("drained as %+v", node)
		}
		if _, ok := errors.AsType[*slurm.BusyError](b.Delete(ctx, "node1")); !ok {
			t.Error("a busy node was not refused")
		}
		if _, ok := errors.AsType[*slurm.ForeignDrainError](b.Resume(ctx, "node1", "run 2")); !ok {
			t.Error("one run resumed another's drain")
		}
		must(t, b.Resume(ctx, "node1", "run 1"))

		b.ctl.Exec(t, "scontrol update nodename=node1 state=drain reason='bad disk'")
		for _, err := range []error{b.Drain(ctx, "node1", "run 3", "shrink"), b.Resume(ctx, "node1", "run 3")} {
			if foreign, ok := errors.AsType[*slurm.ForeignDrainError](err); !ok || foreign.Reason != "bad disk" {
				t.Errorf("touching an admin's drain: %v", err)
			}
		}

		b.ctl.Exec(t, "touch /shared/stop")
		b.ctl.WaitFor(t, `scontrol show job "$1" | grep JobState=COMPLETED`, job)
		h.Exec(t, "kill $(cat /run/slurmd.pid)")
		lab.Eventually(t, func() error { return b.Retire(ctx, "node1", "run 3", "shrink") })
		must(t, b.Retire(ctx, "node1", "run 3", "shrink"))
		if node := b.node(t, "node1"); !node.Vacant() || node.Reason != "" || node.Shape.CPUs == 0 {
			t.Errorf("retired as %+v", node)
		}
		must(t, b.Delete(ctx, "node1"))
		must(t, b.Delete(ctx, "node1"))
	})
}

func TestNodeThatWasOutOrIsReservedIsLeftFitForUse(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		b := newBench(t, release, lab.Slurm{})
		ctx := t.Context()
		h, test := b.gated(t, "node1")
		for _, settings := range []string{"state=down reason='Not responding'", "state=drain reason='muster run 1: maintenance not finished'"} {
			b.ctl.Exec(t, "scontrol update nodename=node1 "+settings)
			prior := b.node(t, "node1").Prior()
			must(t, b.Drain(ctx, "node1", "run 2", "shrink"))
			must(t, b.Restore(ctx, "node1", "run 2", prior))
			must(t, b.Restore(ctx, "node1", "run 1", prior))
			if now := b.node(t, "node1").Prior(); now != prior {
				t.Errorf("%+v was restored as %+v", prior, now)
			}
		}

		must(t, b.OpenGate(ctx, "node1"))
		b.ctl.Exec(t, "scontrol create reservation reservationname=outage nodes=node1 users=root flags=overlap,ignore_jobs starttime=now duration=60")
		b.ctl.WaitFor(t, "scontrol show node node1 | grep RESERVED")
		h.Exec(t, "kill $(cat /run/slurmd.pid); while pidof slurmd; do sleep 0.1; done")
		for range 2 {
			must(t, b.Retire(ctx, "node1", "run 3", "join failed"))
		}
		retired := b.node(t, "node1")
		if reservation, err := b.ReservedIn(ctx, "node1"); !retired.Vacant() || reservation != "outage" {
			t.Fatalf("retired as %+v, in %q (%v)", retired, reservation, err)
		}
		_, err := b.Enrol(ctx, slurm.Spec{Name: "node1", Address: h.Address, Shape: retired.Shape, Features: retired.Features}, "")
		must(t, err)
		h.Exec(t, `slurmd -Z --conf-server "$1" --conf Feature=pool`, b.ctl.Address)
		back, err := b.AwaitRegistration(ctx, "node1", retired.SlurmdStarted, time.Minute)
		if back == nil {
			t.Fatalf("it did not register again: %v: %+v", err, b.node(t, "node1"))
		}
		must(t, b.Admit(ctx, "node1"))
		_, err = b.Test(ctx, test)
		must(t, err)
	})
}

func TestBatchTestJobPassesWhereSrunCannotBeReached(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		b := newBench(t, release, lab.Slurm{})
		h, test := b.gated(t, "node1")
		b.ctl.Exec(t, `nft "add table inet f; add chain inet f in { type filter hook input priority 0; }; add rule inet f in ip saddr $1 tcp flags == syn tcp dport != 6817 drop"`, h.Address)
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
		defer cancel()
		test.SrunSeconds = 3
		id, err := b.Test(ctx, test)
		must(t, err)
		b.ctl.Exec(t, `scontrol -o show job "$1" | grep BatchFlag=1 | grep JobState=COMPLETED`, id)

		b.ctl.Exec(t, "scontrol update partitionname=main state=down")
		test.Batch = true
		if _, err := b.Test(ctx, test); err == nil || !strings.Contains(err.Error(), "cannot start: PartitionDown") {
			t.Errorf("in a partition that is down: %v", err)
		}
		must(t, b.OpenGate(ctx, "node1"))
	})
}

func TestControllerSetUpIsReadAndFullTableIsNamed(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		b := newBench(t, release, lab.Slurm{Conf: []string{"MaxNodeCount=2"}})
		config, err := b.Config(t.Context())
		must(t, err)
		if config.Name != "lab" || config.Controllers[0].Address != b.ctl.Address || config.User != "slurm" || config.UserID == 0 || config.MungeID == 0 {
			t.Errorf("read %+v", config)
		}
		if lines := config.Missing(slurm.Needs{Partition: "main", Features: []string{"pool"}}); lines != nil {
			t.Errorf("a ready controller lacks %q", lines)
		}
		want := []string{"GresTypes=gpu", "NodeSet=gpu_nodes Feature=gpu", "PartitionName=main Nodes=pool,gpu_nodes"}
		if lines := config.Missing(slurm.Needs{Partition: "main", Features: []string{"gpu"}, Gres: "gpu:2"}); !slices.Equal(lines, want) {
			t.Errorf("missing %q, want %q", lines, want)
		}
		key, err := b.Key(t.Context(), config.KeyFile(), true)
		if err != nil || key.Secret != b.ctl.ReadFile(t, lab.MungeKey) || !strings.HasPrefix(key.Credential, "MUNGE:") {
			t.Errorf("the key was not read as it is: %v", err)
		}

		shape := slurm.Shape{CPUs: 4, MemoryMB: 1000}
		added, err := b.AddPlaceholders(t.Context(), []slurm.Spec{{Name: "a1", Shape: shape}, {Name: "a2", Shape: shape}, {Name: "a3", Shape: shape}})
		if !errors.Is(err, slurm.ErrNodeTableFull) || len(added) != 2 {
			t.Errorf("added %v: %v", added, err)
		}
		if _, err := b.Enrol(t.Context(), slurm.Spec{Name: "a3", Shape: shape}, ""); !errors.Is(err, slurm.ErrNodeTableFull) {
			t.Errorf("enrolling into a full table: %v", err)
		}
		shape.CPUs = 8
		if node, err := b.Enrol(t.Context(), slurm.Spec{Name: "a2", Shape: shape}, ""); err != nil || node.Shape.CPUs != 8 {
			t.Errorf("a placeholder of the wrong size became %+v: %v", node, err)
		}
	})
}

func TestPlainControllerIsToldWhichLinesItLacks(t *testing.T) {
	eachRelease(t, func(t *testing.T, release lab.Release) {
		b := newBench(t, release, lab.Slurm{
			Without: []string{"MaxNodeCount", "TreeWidth", "SlurmctldParameters", "NodeSet", "PartitionName"},
			Conf:    []string{"NodeName=old[1-2] NodeAddr=127.0.0.[2-3]", "PartitionName=main Nodes=old[1-2]"},
		})
		config, err := b.Config(t.Context())
		must(t, err)
		want := []string{"MaxNodeCount=1026", "TreeWidth=65533", "SlurmctldParameters=enable_configless", "NodeSet=pool_nodes Feature=pool", "PartitionName=main Nodes=old[1-2],pool_nodes"}
		if release == lab.Debian13 {
			want = slices.Delete(want, 1, 2)
		}
		if lines := config.Missing(slurm.Needs{Partition: "main", Features: []string{"pool"}}); !slices.Equal(lines, want) {
			t.Errorf("missing %q, want %q", lines, want)
		}
		if lines := config.Missing(slurm.Needs{Partition: "main", Static: true}); lines != nil {
			t.Errorf("a static pool lacks %q", lines)
		}
		if err := b.Delete(t.Context(), "old1"); err == nil || !b.node(t, "old1").Vacant() {
			t.Errorf("deleting a static node: %v", err)
		}
	})
}

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// Reserve closes the gate of a node that is not running yet, making its record
// if the pool is dynamic. It returns the record as it then stands.
func (j *Join) Reserve(ctx context.Context) (*slurm.Node, error) {
	shape, err := slurm.ParseShape(j.Facts.Hardware)
	if err != nil {
		return nil, err
	}
	if !j.Pool.Static {
		return j.Pool.enrol(ctx, j.Pool.spec(j.Name(), j.Host, shape))
	}
	record, err := j.Pool.Slurm.Node(ctx, j.Name())
	if err != nil {
		return nil, err
	}
	if err := j.checkRecord(j.Name(), record); err != nil {
		return nil, err
	}
	return record, j.Pool.Slurm.CloseGate(ctx, j.Name(), j.Pool.TestJob.User)
}

// CheckRegistration reads back a node whose slurmd has registered, and puts it
// into service behind its gate.
func (j *Join) CheckRegistration(ctx context.Context, record slurm.Node) error {
	if record.State.Has(slurm.InvalidReg) {
		return fmt.Errorf("the controller refuses this node: %s. Make the pool's gres, gres.conf and any line for it in slurm.conf agree with the hardware", record.Reason)
	}
	if !slices.Contains(record.Partitions, j.Pool.Partition) {
		return fmt.Errorf("the node is not in the partition %s (it is in %q). Put these lines into slurm.conf and restart slurmctld:\n%s",
			j.Pool.Partition, strings.Join(record.Partitions, ","), strings.Join(j.Setup.PartitionLines, "\n"))
	}
	if lacks := j.Pool.spec(record.Name, j.Host, record.Shape).Lacks(record); lacks != "" {
		return fmt.Errorf("Slurm's record of the node lacks %s, which the pool sets. Correct its line in slurm.conf, or gres.conf", lacks)
	}
	if err := j.Pool.CheckNodePort(ctx, record, j.Setup.NodePort); err != nil || record.State.Usable() {
		return err
	}
	return j.Pool.Slurm.Admit(ctx, record.Name)
}

// CheckNodePort tries slurmd's port from the controller. A node with that port
// blocked registers and looks idle, and its jobs hang.
func (p *Pool) CheckNodePort(ctx context.Context, record slurm.Node, port int) error {
	slurmd := node.Endpoint{Host: record.Address, Port: cmp.Or(record.Port, port)}
	reach, err := p.Slurm.ports.try(ctx, slurmd)
	if err == nil && reach.Blocked() {
		return fmt.Errorf("the controller cannot reach slurmd at %s: %s. Open TCP port %d on this host to the controller and the other nodes",
			slurmd, reach.Why(), slurmd.Port)
	}
	return err
}

// Test runs the test job behind the node's gate and returns its id. The facts
// must be from after the host's last boot.
func (j *Join) Test(ctx context.Context) (string, error) {
	who := j.Pool.TestJob
	return j.Pool.Slurm.Test(ctx, slurm.TestJob{
		Node: j.Name(), Partition: j.Pool.Partition, User: who.User, Account: who.Account, QOS: who.QOS,
		GPUs: slurm.GPUs(j.Pool.Gres), Command: node.IdentityCommand, Want: j.Facts.Identity,
		// Behind a command prefix, srun may sit in a container that no node can reach.
		// Through a slow prolog it would hold one of the controller's few SSH sessions.
		Batch: j.Firewalled || j.Setup.Prolog || j.Pool.Slurm.Settings.CommandPrefix != "",
	})
}

// CheckFit takes a last look at a node behind its gate.
func (m *Member) CheckFit(ctx context.Context) error {
	record, err := m.Pool.Slurm.Gated(ctx, m.Name())
	// A node that has just been resumed counts as silent until the controller's next ping.
	if err != nil || slices.DeleteFunc(slices.Clone(record.State), func(w string) bool { return w == slurm.NotResponding }).Usable() {
		return err
	}
	return fmt.Errorf("the node passed its test job, but Slurm now has it as %s (%s). Look at slurmd's log on it", record.State, record.Reason)
}

// Release opens the gate and records the host as joined: for the given time, or for good if that is 0.
func (m *Member) Release(ctx context.Context, loan time.Duration) error {
	if err := m.Pool.Slurm.OpenGate(ctx, m.Name()); err != nil {
		return err
	}
	return m.Update(ctx, func(n *store.Node) error {
		if !m.joining(*n) {
			return store.ErrUnchanged
		}
		n.State, n.Since, n.Failures, n.Adopted, n.Until = store.NodeJoined, time.Now(), 0, false, time.Time{}
		if loan > 0 {
			n.Until = n.Since.Add(loan)
		}
		return nil
	})
}

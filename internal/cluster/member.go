package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// The parts into which a host's changes are sorted. Each is reverted as a whole.
const (
	PartBaseline = "baseline"
	PartSalt     = "salt"
	PartKey      = "key"
	PartSlurmd   = "slurmd"
)

// Member is one host as a run of a pool works on it. Use it from one goroutine.
type Member struct {
	Pool *Pool
	// Host is the host's record, kept up to date by the methods that change it.
	Host store.Host
	// Node runs scripts as root on the host.
	Node node.Host
	run  int64
}

// Member reads a host's record for a run.
func (p *Pool) Member(ctx context.Context, host string, run int64, shell node.Host) (*Member, error) {
	record, err := p.site.Store.Hosts().Get(ctx, store.HostID(host))
	return &Member{Pool: p, Host: record, Node: shell, run: run}, err
}

// Name is what Slurm calls the node.
func (m *Member) Name() string { return NodeName(m.Host) }

// Owner is the run's tag in a drain's reason.
func (m *Member) Owner() string { return fmt.Sprintf("run %d", m.run) }

// Joining reports whether this run has claimed the host and not yet released it to users.
func (m *Member) Joining() bool { return m.joining(m.Host.Node) }

func (m *Member) joining(n store.Node) bool { return n.State == store.NodeJoining && n.Run == m.run }

// Update changes the host's membership record. change may be called again.
func (m *Member) Update(ctx context.Context, change func(*store.Node) error) error {
	host, err := m.Pool.site.Store.Hosts().Update(ctx, store.HostID(m.Host.Hostname), func(h *store.Host) error { return change(&h.Node) })
	if err == nil {
		m.Host = host
	}
	return err
}

// claim makes the host this run's, under a node name that no other host has.
func (m *Member) claim(ctx context.Context, name string) error {
	err := m.Update(ctx, func(n *store.Node) error {
		n.Pool, n.Cluster, n.Name, n.Run = m.Pool.Name, m.Pool.Slurm.Name, name, m.run
		n.State, n.Since = store.NodeJoining, time.Now()
		return nil
	})
	if errors.Is(err, store.ErrDuplicate) {
		return fmt.Errorf("the node name %s is in use: another stored host has joined under it. Rename one of the two", name)
	}
	return err
}

// Record stores what the actions will touch. Call it before running them some
// other way than through Change.
func (m *Member) Record(ctx context.Context, part string, actions ...node.Action) error {
	changes := node.Sequence(actions...).Changes()
	return m.Update(ctx, func(n *store.Node) error {
		if !m.joining(*n) {
			return fmt.Errorf("%s is not being joined by this run, so it is left alone", m.Host.Hostname)
		}
		if changes.Empty() {
			return store.ErrUnchanged
		}
		if n.Changes == nil {
			n.Changes = map[string]node.Changes{}
		}
		n.Changes[part] = n.Changes[part].With(changes)
		return nil
	})
}

// Change records what the actions will touch, applies them, and returns what they printed.
func (m *Member) Change(ctx context.Context, part string, actions ...node.Action) (string, error) {
	if err := m.Record(ctx, part, actions...); err != nil {
		return "", err
	}
	return m.Node.Apply(ctx, actions...)
}

// Changed reports whether a part has changes that are not reverted.
func (m *Member) Changed(part string) bool { return !m.Host.Node.Changes[part].Empty() }

// Revert undoes one part of what a join changed, in this run or an earlier one.
// It returns what there is to tell, such as a file that was left alone. With
// nothing recorded, it does not connect to the host.
func (m *Member) Revert(ctx context.Context, part string) (string, error) {
	if !m.Changed(part) {
		return "", nil
	}
	if part != PartSlurmd && m.Changed(PartSlurmd) {
		return "", errors.New("left as it is, because slurmd may still be running")
	}
	actions := []node.Action{m.Host.Node.Changes[part].Revert()}
	if part == PartSlurmd {
		actions = slices.Insert(actions, 0, slurmdService().Shutdown())
	}
	told, err := m.Node.Apply(ctx, actions...)
	if err != nil {
		return "", err
	}
	return told, m.Update(ctx, func(n *store.Node) error {
		delete(n.Changes, part)
		return nil
	})
}

// StopSlurmd takes the node out of service, then stops and disables the slurmd
// that muster started. With a user's job on the node it only drains, and
// returns a [*slurm.BusyError]. It changes nothing on the host without an answer
// from Slurm, unless users have never had the node.
func (m *Member) StopSlurmd(ctx context.Context, why string) error {
	if !m.Changed(PartSlurmd) {
		return nil
	}
	_, err := m.Pool.Slurm.Evict(ctx, m.Name(), m.Owner(), why)
	if _, busy := errors.AsType[*slurm.BusyError](err); busy || err != nil && !m.Joining() {
		return err
	}
	_, err = m.Revert(ctx, PartSlurmd)
	return err
}

// Leave undoes all that is recorded of a join, and makes the host a spare again.
// The Salt master's key for it is not among that.
func (m *Member) Leave(ctx context.Context, why string) error {
	// Once our slurmd has been stopped, another machine may have taken the name.
	ours := m.Changed(PartSlurmd)
	if !ours {
		var err error
		if ours, err = m.Pool.Slurm.Withheld(ctx, m.Name()); err != nil {
			return err
		}
	}
	if err := m.StopSlurmd(ctx, why); err != nil {
		return err
	}
	if ours {
		if err := m.Pool.Slurm.Retire(ctx, m.Name(), m.Owner(), why); err != nil {
			return err
		}
	}
	for _, part := range slices.Backward(slices.Sorted(maps.Keys(m.Host.Node.Changes))) {
		if _, err := m.Revert(ctx, part); err != nil {
			return err
		}
	}
	return m.Update(ctx, func(n *store.Node) error {
		*n = store.Node{Failures: n.Failures}
		return nil
	})
}

// GiveUp ends this run's attempt on the host. It is a spare again if the
// rollback was complete, and stuck otherwise. A cancel does not count against it.
func (m *Member) GiveUp(ctx context.Context, complete bool) error {
	run, err := m.Pool.site.Store.Run(ctx, m.run)
	if err != nil {
		return err
	}
	return m.Update(ctx, func(n *store.Node) error {
		if run.Cancel == nil {
			n.Failures++
		}
		switch {
		case !m.joining(*n) && n.State != "":
			return store.ErrUnchanged
		case n.State == "" || complete && len(n.Changes) == 0:
			*n = store.Node{Failures: n.Failures}
		default:
			n.State, n.Since = store.NodeStuck, time.Now()
		}
		return nil
	})
}

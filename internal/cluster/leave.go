package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

const (
	// ScaleDownTask is the task of every run that removes a pool's nodes, also if the pool has its own text for it.
	ScaleDownTask = "scale-down"
	// ViaAutoscale is how the runs that a pool starts by itself were asked for.
	ViaAutoscale = "autoscale"
)

// namedJobs bounds the jobs that a message about one node spells out.
const namedJobs = 5

// View is one snapshot of a cluster, arranged by node.
type View struct {
	Census
	Pending []slurm.Job

	jobs     map[string][]slurm.Job
	reserved map[string]string
}

// View asks the controller for its nodes, jobs and reservations, in one round trip.
func (c *Cluster) View(ctx context.Context) (View, error) {
	taken := time.Now()
	snapshot, err := c.Snapshot(ctx)
	if err != nil {
		return View{}, err
	}
	return ViewOf(snapshot, taken), nil
}

// ViewOf arranges a snapshot that was asked for at the given time.
func ViewOf(snapshot slurm.Snapshot, taken time.Time) View {
	v := View{Nodes: snapshot.Nodes, Taken: taken, jobs: map[string][]slurm.Job{}, reserved: map[string]string{}}
	for _, job := range snapshot.Jobs {
		if job.Pending() {
			v.Pending = append(v.Pending, job)
			continue
		}
		for _, name := range store.Names(job.Nodes) {
			v.jobs[name] = append(v.jobs[name], job)
		}
	}
	for _, reservation := range snapshot.Reservations {
		for _, name := range store.Names(reservation.Nodes) {
			v.reserved[name] = reservation.Name
		}
	}
	return v
}

// Jobs returns the jobs that hold a host's node.
func (v View) Jobs(e Entry) []slurm.Job { return v.jobs[NodeName(e.Host)] }

// Reservation names a reservation, present or future, that includes a host's node, or is "".
func (v View) Reservation(e Entry) string { return v.reserved[NodeName(e.Host)] }

// Idle reports whether a host's node is in service with nothing on it.
func (v View) Idle(e Entry) bool {
	return e.Record != nil && e.Record.State.Usable() && e.Record.State.Has(slurm.Idle) && !e.Record.State.Has(slurm.Completing) && len(v.Jobs(e)) == 0
}

// SoonestFree sorts entries: idle nodes first, then by when their last job must
// end. Among equals, the order stays.
func (v View) SoonestFree(entries []Entry) {
	never := v.Taken.AddDate(100, 0, 0)
	freeAt := func(e Entry) (last time.Time) {
		for _, job := range v.Jobs(e) {
			if end := cmp.Or(job.End, never); end.After(last) {
				last = end
			}
		}
		return last
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return freeAt(a).Compare(freeAt(b)) })
}

// DescribeJobs says whose jobs these are and until when they may run.
func DescribeJobs(jobs []slurm.Job) string {
	var parts []string
	for _, job := range jobs[:min(len(jobs), namedJobs)] {
		until := "with no time limit"
		if !job.End.IsZero() {
			until = "until " + job.End.UTC().Format("Jan 2 15:04 MST")
		}
		parts = append(parts, fmt.Sprintf("job %s of %s %s", job.ID, job.User, until))
	}
	if len(jobs) > namedJobs {
		parts = append(parts, fmt.Sprintf("%d more", len(jobs)-namedJobs))
	}
	return strings.Join(parts, ", ")
}

// Members returns the hosts that muster has joined to the pool or adopted, and that are in no run.
func (r Roster) Members() []Entry {
	return slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool {
		return e.Standing != InService || e.Host.Node.State != store.NodeJoined
	})
}

// HeldByOthers reports whether someone other than a pool's verbs has taken the host's node out of service.
func (e Entry) HeldByOthers() bool { return e.Record != nil && e.Record.HeldByOthers() }

// Removable returns the members that may be chosen for removal without being
// named, best first. Reserved nodes and those that others hold are not among them.
func (r Roster) Removable(v View) []Entry {
	entries := slices.DeleteFunc(r.Members(), func(e Entry) bool { return e.HeldByOthers() || v.Reservation(e) != "" })
	slices.Reverse(entries) // so that the pool shrinks from the end at which it grows
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(rank(a.Host.Node.Adopted), rank(b.Host.Node.Adopted)) })
	v.SoonestFree(entries)
	return entries
}

func rank(last bool) int {
	if last {
		return 1
	}
	return 0
}

// Named returns the entries of the named hosts, or refuses as Choose does. Hosts that are spare come back apart.
func (r Roster) Named(names []string) (members []Entry, spares []string, err error) {
	entries, err := r.available(names)
	for _, entry := range entries {
		if entry.Standing == Spare || entry.Standing == SetAside {
			spares = append(spares, entry.Host.Hostname)
		} else {
			members = append(members, entry)
		}
	}
	return members, spares, err
}

// Adopt records a node that is already running as the pool's. It changes
// nothing on the host or in Slurm. It makes sure that the host is that very
// node, since removing the node later stops slurmd on this host.
func (j *Join) Adopt(ctx context.Context) error {
	if j.Host.Node.State == store.NodeJoined && j.Host.Node.Pool == j.Pool.Name {
		return nil
	}
	if err := j.Reprobe(ctx); err != nil {
		return err
	}
	own := shortName(j.Facts.Hostname())
	name := cmp.Or(j.Name(), own)
	record, err := j.Pool.Slurm.Node(ctx, name)
	switch {
	case err != nil:
		return err
	case record == nil || record.Vacant():
		return fmt.Errorf("the cluster has no running node %s. Join this host with a scale-up instead", name)
	case !j.Facts.Runs("slurmd"):
		return fmt.Errorf("slurmd is not running on this host, so it is not the node %s, which is at %s", name, record.Address)
	case record.Address != j.Host.DialAddress() && !(strings.EqualFold(own, name) && sameMachine(record.Address, name)):
		return fmt.Errorf("the node %s is at %s, and this host is %s at %s. Store the host under the address that Slurm uses", name, record.Address, own, j.Host.DialAddress())
	case !slices.Contains(record.Partitions, j.Pool.Partition):
		return fmt.Errorf("the node %s is not in the pool's partition %s. Adopt it into a pool of %s", name, j.Pool.Partition, strings.Join(record.Partitions, " or "))
	}
	return j.Update(ctx, func(n *store.Node) error {
		*n = store.Node{Pool: j.Pool.Name, Cluster: j.Pool.Slurm.Name, Name: name, State: store.NodeJoined, Run: j.run, Since: time.Now(), Adopted: true}
		return nil
	})
}

// ReservedError says that a node has been promised to somebody.
type ReservedError struct{ Node, Reservation string }

func (e *ReservedError) Error() string {
	return fmt.Sprintf("%s is in the reservation %s, so it stays in the pool. Take it out of that reservation, or leave it out", e.Node, e.Reservation)
}

// CheckUnreserved returns a [*ReservedError] if a reservation keeps the node in
// its pool. A person may retire a static node all the same, since its record and
// its place in the reservation stay.
func (m *Member) CheckUnreserved(ctx context.Context, record slurm.Node, by store.Actor) error {
	if m.Host.Node.State != store.NodeJoined || record.Static() && by.Via != ViaAutoscale {
		return nil
	}
	name, err := m.Pool.Slurm.ReservedIn(ctx, record.Name)
	if name == "" {
		return err
	}
	return &ReservedError{Node: m.Host.Hostname, Reservation: name}
}

// Remove takes a drained node out of the cluster and the cluster's key off its
// host. It asks Slurm once more first, and returns a [*slurm.BusyError] if a job
// is there. With dead, a host that cannot be reached does not keep its node in
// the cluster, though Remove still fails.
func (m *Member) Remove(ctx context.Context, why string, dead bool) error {
	if _, err := m.Pool.Slurm.Evict(ctx, m.Name(), m.Owner(), why); err != nil {
		return err
	}
	var stopErr error
	if m.Changed(PartSlurmd) {
		_, stopErr = m.Revert(ctx, PartSlurmd)
	} else if m.Host.Node.Adopted {
		_, stopErr = m.Node.Apply(ctx, slurmdService().Shutdown())
	}
	if stopErr != nil && (!dead || node.Exited(stopErr)) {
		return fmt.Errorf("slurmd is not confirmed stopped and disabled, so the node stays down in the cluster: %w", stopErr)
	}
	if err := m.Pool.Slurm.Retire(ctx, m.Name(), m.Owner(), why); err != nil {
		return err
	}
	if stopErr != nil {
		return fmt.Errorf("the node has left the cluster, but its host still has the cluster's key and would join again if slurmd started: %w", stopErr)
	}
	_, err := m.Revert(ctx, PartKey)
	return err
}

// MarkStuck records that the host is neither a node nor a spare.
func (m *Member) MarkStuck(ctx context.Context) error {
	return m.Update(ctx, func(n *store.Node) error {
		if n.State == "" {
			return store.ErrUnchanged
		}
		n.State, n.Run, n.Since = store.NodeStuck, m.run, time.Now()
		return nil
	})
}

// Revive starts the daemons that muster once started, where they have not come
// back by themselves, and fails unless slurmd then runs.
func (j *Join) Revive(ctx context.Context) error {
	var actions []node.Action
	for _, part := range []string{PartKey, PartSlurmd} {
		for _, service := range j.Host.Node.Changes[part].Services {
			if service.Unit == "munge" {
				actions = append(actions, node.MakeDirs("munge", "/run/munge"))
			}
			actions = append(actions, service.Start())
		}
	}
	if _, err := j.Node.Apply(ctx, actions...); err != nil {
		return err
	}
	status, err := j.SlurmdStatus(ctx)
	if err == nil && !status.Running {
		err = errors.New("slurmd is not running. Start it, and retry. Its log ends:\n" + status.Log)
	}
	return err
}

package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/shell"
)

// The gate is a reservation that keeps users off one node while it is being
// proved. A drain cannot do that job, for a drained node will not run the test.
// It has no end, so a node stays closed if muster dies.

// GateName is the name of a node's gate, and of the test jobs that run behind it.
func GateName(node string) string { return "muster-" + node }

// Reservation is one of the cluster's reservations.
type Reservation struct {
	Name string
	// Nodes is a host list.
	Nodes string
	// Active is false for one that starts later.
	Active bool
}

// Holds reports whether the reservation includes the node.
func (r Reservation) Holds(node string) bool {
	names, err := hostlist.Expand(r.Nodes)
	return r.Nodes != "" && (err != nil || slices.Contains(names, node))
}

const showReservations = "scontrol -o show reservation"

func parseReservations(text string) []Reservation {
	var reservations []Reservation
	for line := range strings.Lines(text) {
		if values := pairs(line); strings.HasPrefix(line, "ReservationName=") {
			reservations = append(reservations, Reservation{
				Name: values["ReservationName"], Nodes: values["Nodes"], Active: values["State"] == "ACTIVE",
			})
		}
	}
	return reservations
}

// ReservedIn names a reservation other than the gate, present or future, that includes the node, or is "".
func (c *Cluster) ReservedIn(ctx context.Context, node string) (string, error) {
	now, err := c.reads.Do(ctx, &request{node: node, gate: true})
	for _, r := range now.reservations {
		if r.Name != GateName(node) && r.Holds(node) {
			return r.Name, err
		}
	}
	return "", err
}

// createGate lets only user, or the user of the controller's commands, onto the node.
// OVERLAP lets it lie under a reservation of the site's, such as next month's outage.
func createGate(node, user string) string {
	users := `Users="${me:=$(id -un)}"`
	if user != "" {
		users = shell.Quote("Users=" + user)
	}
	return "attempt " + scontrol("create", "reservation", "ReservationName="+GateName(node), "Nodes="+node,
		"StartTime=now", "Duration=infinite", "Flags=IGNORE_JOBS,OVERLAP") + " " + users
}

func gateClosed(node string, now answer) error {
	if !now.closed(node) {
		return fmt.Errorf("the controller did not reserve %s for its test job: %s. Where accounting is enforced, set the pool's testJob to a user with an association. If the reservation %s exists, delete it",
			node, now.complaint, GateName(node))
	}
	return nil
}

func deleteGate(node string) string {
	return "attempt " + scontrol("delete", "ReservationName="+GateName(node))
}

// CloseGate reserves a node that has a record, for user alone; "" is the user
// that muster is on the controller. Jobs that are on the node run on.
func (c *Cluster) CloseGate(ctx context.Context, node, user string) error {
	now, err := c.about(ctx, request{node: node, change: createGate(node, user), gate: true})
	if err != nil {
		return err
	}
	return gateClosed(node, now)
}

// Enrol makes the placeholder for a dynamic node and closes its gate, so that
// a slurmd of that name can start without getting jobs. It replaces a
// placeholder of another size, and refuses a name that a live node has.
func (c *Cluster) Enrol(ctx context.Context, spec Spec, user string) (*Node, error) {
	before, err := c.about(ctx, request{node: spec.Name, record: true, gate: true})
	if err != nil {
		return nil, err
	}
	var steps []string
	switch node := before.node; {
	case node == nil:
		steps = append(steps, createPlaceholder(spec))
	case !node.Placeholder() || node.Static() || !node.State.Understood():
		return nil, NameInUse(*node)
	case !spec.matches(*node) || node.State.Has(Drain, InvalidReg):
		if before.gate != nil {
			steps = append(steps, deleteGate(spec.Name))
		}
		steps = append(steps, "attempt "+scontrol("delete", "NodeName="+spec.Name), forgetRecords, createPlaceholder(spec))
	}
	// The mark parts the complaints about the record from those about the gate.
	const mark = "muster-gate:"
	steps = append(steps, "echo "+mark, createGate(spec.Name, user))
	now, err := c.about(ctx, request{node: spec.Name, change: strings.Join(steps, "\n"), record: true, gate: true})
	if err != nil {
		return nil, err
	}
	ofRecord, ofGate, _ := strings.Cut(now.complaint, mark)
	ofRecord, now.complaint = strings.TrimSpace(ofRecord), strings.TrimSpace(ofGate)
	switch node := now.node; {
	case node == nil:
		return nil, whyNotCreated(spec.Name, ofRecord)
	case !node.Placeholder():
		return nil, NameInUse(*node)
	case node.Shape.CPUs != spec.Shape.CPUs || node.Shape.MemoryMB != spec.Shape.MemoryMB:
		return nil, fmt.Errorf("the controller kept a placeholder of another size for %s: %s", spec.Name, ofRecord)
	}
	return now.node, gateClosed(spec.Name, now)
}

// NameInUse is the error for a spare whose name belongs to a record that is not vacant.
func NameInUse(node Node) error {
	if node.foreignHold() && node.Reason != "" {
		return &ForeignDrainError{Node: node.Name, Reason: node.Reason, By: node.ReasonBy}
	}
	return fmt.Errorf("the node name %s is in use: Slurm has it at %s, in the state %s. Rename the host, or remove that node first",
		node.Name, node.Address, node.State)
}

// OpenGate lets users onto a node. A gate that is open already is no error.
func (c *Cluster) OpenGate(ctx context.Context, node string) error {
	attempts := 0
	// A reservation cannot go while a job that uses it is still pending or finishing.
	return poll(ctx, func() (bool, error) {
		script := deleteGate(node)
		if attempts++; attempts > 1 {
			script = cancelTestJobs(node) + "\n" + script
		}
		now, err := c.about(ctx, request{node: node, change: script, gate: true})
		if err != nil || now.gate == nil {
			return true, err
		}
		if attempts > openAttempts {
			return true, fmt.Errorf("the controller did not delete the reservation %s: %s", GateName(node), now.complaint)
		}
		return false, nil
	})
}

// openAttempts is about a minute's worth, for a site's epilog.
const openAttempts = 64

func cancelTestJobs(node string) string {
	return "attempt " + shell.Join("scancel", "--name="+GateName(node), "--reservation="+GateName(node)) + " >/dev/null"
}

// Admit puts a node into service behind its closed gate. It lifts muster's own
// drain and Slurm's automatic "down", and nobody else's.
func (c *Cluster) Admit(ctx context.Context, name string) error {
	node, err := c.Gated(ctx, name)
	switch {
	case err != nil:
		return err
	case !node.State.Understood():
		return notUnderstood(node)
	case node.foreignHold():
		return NameInUse(*node)
	}
	return c.resume(ctx, node)
}

// Gated reads a node, and fails unless its gate is closed.
func (c *Cluster) Gated(ctx context.Context, name string) (*Node, error) {
	node, closed, err := c.nodeAndGate(ctx, name)
	if err == nil && (node == nil || !closed) {
		return nil, fmt.Errorf("someone removed the node %s or its reservation %s while it was being tested. Run this again", name, GateName(name))
	}
	return node, err
}

// Withheld reports whether muster keeps a node from users, with its gate or a reason of its own.
func (c *Cluster) Withheld(ctx context.Context, name string) (bool, error) {
	node, closed, err := c.nodeAndGate(ctx, name)
	if err != nil || node == nil {
		return closed, err
	}
	_, ours := ReasonOwner(node.Reason)
	return closed || ours, nil
}

func (c *Cluster) nodeAndGate(ctx context.Context, name string) (node *Node, closed bool, err error) {
	now, err := c.about(ctx, request{node: name, record: true, gate: true})
	return now.node, now.closed(name), err
}

// AwaitRegistration waits for a slurmd to register for the node, and returns its
// record, or nil if none has within the time. before is the SlurmdStarted that
// the record had until now. A registration that the controller refused counts.
func (c *Cluster) AwaitRegistration(ctx context.Context, name string, before time.Time, within time.Duration) (*Node, error) {
	var registered *Node
	deadline := time.Now().Add(within)
	err := poll(ctx, func() (bool, error) {
		node, err := c.Node(ctx, name)
		if node != nil && !node.SlurmdStarted.IsZero() && !node.SlurmdStarted.Equal(before) && (!node.Placeholder() || node.State.Has(InvalidReg)) {
			registered = node
		}
		return registered != nil || time.Now().After(deadline), err
	})
	return registered, err
}

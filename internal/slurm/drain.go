package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

// Reason is the text that marks a drain as muster's: owner is such as "run 12".
func Reason(owner, why string) string {
	// scontrol drops a reason's quotes, and the reason must read back as it was written.
	return "muster " + owner + ": " + strings.ReplaceAll(oneLine(why), `"`, "'")
}

var reasonTag = regexp.MustCompile(`^muster ([^:]+):`)

// ReasonOwner returns the owner in a reason that Reason made.
func ReasonOwner(reason string) (owner string, ours bool) {
	match := reasonTag.FindStringSubmatch(reason)
	if match == nil {
		return "", false
	}
	return match[1], true
}

// ForeignDrainError says that someone else took a node out of service. muster
// neither overwrites their reason nor resumes the node.
type ForeignDrainError struct{ Node, Reason, By string }

func (e *ForeignDrainError) Error() string {
	return fmt.Sprintf("%s was taken out of service by %s (%q), and muster leaves that alone. When it is fit, run: scontrol update nodename=%[1]s state=resume",
		e.Node, e.By, e.Reason)
}

// BusyError says that jobs are on a node that was expected to be empty.
type BusyError struct {
	Node string
	Jobs []Job
}

func (e *BusyError) Error() string {
	ids := make([]string, len(e.Jobs))
	for i, job := range e.Jobs {
		ids[i] = job.ID + " of " + job.User
	}
	if len(ids) == 0 {
		return e.Node + " is still finishing a job"
	}
	return fmt.Sprintf("%s still runs job %s", e.Node, strings.Join(ids, ", "))
}

// Occupancy is a fresh answer about one node and the jobs on it.
type Occupancy struct {
	// Node is nil if there is no such node.
	Node *Node
	Jobs []Job
}

// Empty reports whether nothing runs or is finishing on the node. It says
// nothing about the next moment unless the node is drained or reserved.
func (o Occupancy) Empty() bool {
	// The base state can say "mixed" long after the last job, so the queue decides.
	return len(o.Jobs) == 0 && (o.Node == nil || o.Node.State.Understood() && !o.Node.State.Has(Completing))
}

// Occupancy reads a node and then its jobs, so that a node that was drained and has none is empty for good.
func (c *Cluster) Occupancy(ctx context.Context, name string) (Occupancy, error) {
	if err := CheckName(name); err != nil {
		return Occupancy{}, err
	}
	// squeue refuses a node that it does not know.
	out, err := c.call(ctx, "read Slurm node "+name, "record=$("+showNode(name)+")\nprintf '%s\\n' \"$record\"",
		"case $record in '' | *State=FUTURE*) ;; *) "+showJobs("-w", shell.Quote(name))+" ;; esac")
	if err != nil {
		return Occupancy{}, err
	}
	jobs, err := parseJobs(out[1])
	return Occupancy{Node: findNode(out[0], name), Jobs: slices.DeleteFunc(jobs, Job.Pending)}, err
}

// Drain stops new jobs from starting on a node, under owner's tag. It takes over
// a drain of muster's; anyone else's is a *ForeignDrainError.
func (c *Cluster) Drain(ctx context.Context, name, owner, why string) error {
	node, err := c.changeable(ctx, name)
	if err != nil {
		return err
	}
	reason := Reason(owner, why)
	return c.update(ctx, node, func(n *Node) bool { return n.State.Has(Drain) && n.Reason == reason }, "State=DRAIN", "Reason="+reason)
}

// Resume undoes owner's drain. A node that is in service is left as it is; one
// that anyone else took out, another run included, is a *ForeignDrainError.
func (c *Cluster) Resume(ctx context.Context, name, owner string) error {
	node, err := c.heldBy(ctx, name, owner)
	if err != nil {
		return err
	}
	return c.resume(ctx, node)
}

// Prior is how a node stood before a drain. The zero value is in service.
type Prior struct {
	Drained, Down bool
	Reason        string
}

// Prior returns what [Cluster.Restore] needs, to be stored before the node is drained.
func (n Node) Prior() Prior {
	return Prior{Drained: n.State.Has(Drain), Down: n.State.Has(Down), Reason: n.Reason}
}

// Restore is Resume for a node that may have been out of service before owner
// drained it. Such a node stays out, under its earlier reason: Slurm goes by
// that reason when it decides whether a node that was down may come back.
func (c *Cluster) Restore(ctx context.Context, name, owner string, prior Prior) error {
	node, err := c.heldBy(ctx, name, owner)
	if err != nil {
		return err
	}
	if _, ours := ReasonOwner(node.Reason); !ours {
		return nil
	}
	if !prior.Drained && !(prior.Down && node.State.Has(Down)) {
		return c.resume(ctx, node)
	}
	state, reason := "State=UNDRAIN", cmp.Or(prior.Reason, notResponding)
	if prior.Drained {
		state = "State=DRAIN"
	}
	return c.update(ctx, node, func(n *Node) bool { return n.State.Has(Drain) == prior.Drained && n.Reason == reason }, state, "Reason="+reason)
}

// heldBy reads a node that nobody but owner keeps out of service.
func (c *Cluster) heldBy(ctx context.Context, name, owner string) (*Node, error) {
	node, err := c.changeable(ctx, name)
	if err != nil {
		return nil, err
	}
	if holder, ours := ReasonOwner(node.Reason); ours && holder != owner {
		return nil, &ForeignDrainError{Node: name, Reason: node.Reason, By: "muster's " + holder}
	}
	return node, nil
}

func (c *Cluster) resume(ctx context.Context, node *Node) error {
	settings := []string{"State=RESUME"}
	if !node.State.Has(Down, Future, InvalidReg) {
		// Slurm 24.11 keeps the reason of a node that is or just was busy, and it
		// cannot be emptied. Ours would make the node look like muster's to
		// resume when it next goes down.
		settings = append(settings, "Reason=none")
	}
	return c.update(ctx, node, func(n *Node) bool { return !n.State.Has(Drain, Down, Future) }, settings...)
}

// ForceDown marks a node down, which ends and requeues its jobs. Someone else's reason is kept.
func (c *Cluster) ForceDown(ctx context.Context, name, owner, why string) error {
	node, err := c.Node(ctx, name)
	if err != nil || node == nil {
		return err
	}
	return c.markDown(ctx, node, Reason(owner, why))
}

func (c *Cluster) markDown(ctx context.Context, node *Node, reason string) error {
	if !node.State.Understood() {
		return notUnderstood(node)
	}
	if node.foreignHold() && node.Reason != "" && !node.State.Has(InvalidReg) {
		reason = node.Reason
	}
	isDown := func(n *Node) bool {
		return n.Placeholder() || n.State.Has(Down) && (n.Reason == reason || n.State.Has(InvalidReg))
	}
	return c.update(ctx, node, isDown, "State=DOWN", "Reason="+reason)
}

// Delete removes a dynamic node that is out of service and empty. A node that
// is gone already is no error, and one with jobs is a *BusyError. Stop its
// slurmd first, or a restart will register it again.
func (c *Cluster) Delete(ctx context.Context, name string) error {
	now, err := c.Occupancy(ctx, name)
	switch node := now.Node; {
	case err != nil || node == nil:
		return err
	case !node.State.Understood():
		return notUnderstood(node)
	case node.Static():
		return fmt.Errorf("%s is written in slurm.conf, so muster does not delete it", name)
	case !now.Empty():
		return &BusyError{Node: name, Jobs: now.Jobs}
	case !node.State.Has(Drain, Down, Future):
		return fmt.Errorf("%s is in service. Drain it before deleting it", name)
	}
	out, err := c.call(ctx, "delete Slurm node "+name, "attempt "+scontrol("delete", "NodeName="+name), showNode(name))
	if err == nil && findNode(out[1], name) != nil {
		err = fmt.Errorf("the controller did not delete %s: %s", name, oneLine(out[0]))
	}
	return err
}

// changeable reads a node that muster may drain or resume.
func (c *Cluster) changeable(ctx context.Context, name string) (*Node, error) {
	node, err := c.Node(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case node == nil || node.Placeholder():
		return nil, fmt.Errorf("%s is not a node of this cluster", name)
	case !node.State.Understood():
		return nil, notUnderstood(node)
	case node.foreignHold():
		return nil, &ForeignDrainError{Node: name, Reason: node.Reason, By: node.ReasonBy}
	}
	return node, nil
}

// update changes a node unless it is as wanted already, and reads it back.
func (c *Cluster) update(ctx context.Context, node *Node, wanted func(*Node) bool, settings ...string) error {
	if wanted(node) {
		return nil
	}
	out, err := c.call(ctx, "update Slurm node "+node.Name,
		"attempt "+scontrol(append([]string{"update", "NodeName=" + node.Name}, settings...)...), showNode(node.Name))
	if err != nil {
		return err
	}
	if after := findNode(out[1], node.Name); after == nil || !wanted(after) {
		return fmt.Errorf("the controller did not set %s on %s: %s", settings[0], node.Name, oneLine(out[0]))
	}
	return nil
}

func notUnderstood(node *Node) error {
	return fmt.Errorf("%s is in the state %q, which this version of muster does not know, so it changes nothing. Look at it with: scontrol show node %[1]s",
		node.Name, node.State.String())
}

package slurm

import (
	"fmt"
	"regexp"
)

// TaskOwner tags the drains of users' own tasks. They share it, so that one task
// can drain and another, or a retry, resume. The drains of pool verbs are not theirs.
const TaskOwner = "task"

// TaskWhy is the text of a task's drain, from which [Node.DrainedInRun] reads the run.
func TaskWhy(why string, run int64) string { return fmt.Sprintf("%s (run %d)", why, run) }

var taskRun = regexp.MustCompile(`^muster ` + TaskOwner + `: .* \(run (\d+)\)$`)

// DrainedInRun returns the run in which a task drained the node, or 0.
func (n Node) DrainedInRun() int64 {
	if match := taskRun.FindStringSubmatch(n.Reason); match != nil {
		return int64(number(match[1]))
	}
	return 0
}

// HeldByOthers reports whether the node is out of service at the wish of
// someone other than a pool's verbs: a person, a health checker or a user's task.
func (n Node) HeldByOthers() bool {
	owner, _ := ReasonOwner(n.Reason)
	return n.foreignHold() || owner == TaskOwner && n.State.Has(Drain, Down)
}

// Hold says who holds a node for which [Node.HeldByOthers] is true.
func (n Node) Hold() *ForeignDrainError {
	hold := &ForeignDrainError{Node: n.Name, Reason: n.Reason, By: n.ReasonBy}
	if !n.foreignHold() {
		hold.By = "a task"
	}
	return hold
}

package store

import (
	"fmt"
	"time"
)

// Status is where a run stands.
type Status string

// The statuses of a run.
const (
	Queued    Status = "queued"
	Waiting   Status = "waiting"
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Final reports whether a run with this status is over.
func (s Status) Final() bool { return s == Succeeded || s == Failed || s == Cancelled }

// Run is one execution of a task. What it does is in its [Plan], and what
// happened on each host is in its log.
type Run struct {
	ID     int64  `json:"id"`
	Task   string `json:"task"`
	Status Status `json:"status"`
	// Summary says what the run waits for or how it ended. It may quote hosts.
	Summary   string            `json:"summary,omitempty"`
	Requester Actor             `json:"requester"`
	Inputs    map[string]string `json:"inputs,omitempty"`
	Pool      string            `json:"pool,omitempty"`
	// Hosts is every host of the run, as a host list.
	Hosts    string    `json:"hosts"`
	Counts   Counts    `json:"counts"`
	ReadOnly bool      `json:"readOnly,omitempty"`
	RetryOf  int64     `json:"retryOf,omitempty"`
	Created  time.Time `json:"created"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`

	Cancel      *Decision    `json:"cancel,omitempty"`
	Approvals   []Approval   `json:"approvals,omitempty"`
	Resolutions []Resolution `json:"-"`

	// Channel is the Slack channel for the run's thread. Empty means the default.
	Channel string `json:"-"`
	// Unreported names the reporters, such as "slack", that have yet to pass
	// on the run's final state. Each removes its own name.
	Unreported []string `json:"-"`
	// Key, if set, is unique among runs. Digest tells what was asked under it.
	Key    string `json:"-"`
	Digest string `json:"-"`
	PlanID string `json:"-"`

	// Ticket is the run's place in line, or 0 until it is approved. A run
	// starts once no active run with a lower ticket shares its Lane or one of
	// its Locks, so there is neither deadlock nor starvation.
	Ticket int64 `json:"-"`
	// Locks is the hosts that the run may still change, as a host list.
	Locks string `json:"-"`
	Lane  string `json:"-"`
	// StartBy, if set, is when the engine cancels the run unless it has begun.
	StartBy time.Time `json:"-"`

	// Owner is the replica that is working on the run. Epoch counts claims and
	// is the fencing number. A run with no owner sleeps until WakeAt, if that
	// is set, or until Asked, which counts people's requests, passes Heard.
	Owner        string    `json:"-"`
	Epoch        int64     `json:"-"`
	WakeAt       time.Time `json:"-"`
	Asked, Heard int64     `json:"-"`

	// OutputDropped is set once retention has removed the run's output.
	OutputDropped bool `json:"outputDropped,omitempty"`
	// Deleted marks what is left of a deleted run: its number and ticket, so
	// that neither is used again, and the lane and pool hosts in which it
	// overtook earlier runs, so that those are not retried over it.
	Deleted bool `json:"-"`
}

// Counts is a run's progress in hosts and in steps, a step being one stage on one host.
type Counts struct {
	Hosts     int `json:"hosts"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	// Stopped hosts did not fail, but the run ended before they finished.
	Stopped   int `json:"stopped"`
	Unknown   int `json:"unknown"`
	Steps     int `json:"steps"`
	StepsDone int `json:"stepsDone"`
}

// Decision is somebody's word on a run.
type Decision struct {
	By     Actor     `json:"by"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason,omitempty"`
}

// Approval is a request for a second person's consent.
type Approval struct {
	// Stage is empty when the whole run needs the approval.
	Stage   string    `json:"stage,omitempty"`
	Expires time.Time `json:"expires"`
	Granted *Decision `json:"granted,omitempty"`
	// Withdrawn is set if the run failed before anybody answered.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// Verdict settles a step whose outcome is unknown.
type Verdict string

// The verdicts. Recheck asks the host again, for when it was only out of reach.
const (
	VerdictSucceeded Verdict = "succeeded"
	VerdictFailed    Verdict = "failed"
	VerdictRerun     Verdict = "rerun"
	VerdictRecheck   Verdict = "recheck"
)

// Resolution is a verdict on the step that event Seq of the log left unknown.
type Resolution struct {
	Seq     int64
	Verdict Verdict
	By      string
	// Output is what a stage with capture printed, by the word of the person.
	Output string
}

// PendingApproval returns the approval that the run waits for, or nil. It can
// only be the last: a run asks for one at a time.
func (r *Run) PendingApproval() *Approval {
	if r.Status.Final() || r.Cancel != nil {
		return nil
	}
	if n := len(r.Approvals); n > 0 && r.Approvals[n-1].Granted == nil && !r.Approvals[n-1].Withdrawn {
		return &r.Approvals[n-1]
	}
	return nil
}

// RunKey is a run's id in the store, which sorts as the number does.
func RunKey(id int64) string { return fmt.Sprintf("%012d", id) }

// AllRuns selects every run, newest first.
func AllRuns() Query { return Query{Tag: "all", Descending: true} }

// ActiveRuns selects the runs that are not over, oldest first.
func ActiveRuns() Query { return Query{Tag: "active"} }

// RunsWithStatus selects runs by status, newest first.
func RunsWithStatus(status Status) Query {
	return Query{Tag: "status/" + string(status), Descending: true}
}

// RunsOfTask selects a task's runs, newest first.
func RunsOfTask(task string) Query { return Query{Tag: "task/" + task, Descending: true} }

// RunsOfPool selects a pool's runs, newest first.
func RunsOfPool(pool string) Query { return Query{Tag: "pool/" + pool, Descending: true} }

// RunsOnHost selects the runs that could change a host, newest first.
func RunsOnHost(host string) Query { return Query{Tag: "host/" + HostID(host), Descending: true} }

// RunsInLane selects a lane's runs, newest first.
func RunsInLane(lane string) Query { return Query{Tag: "lane/" + lane, Descending: true} }

// DeletedRunsInLane selects what is left of a lane's deleted runs, newest first.
func DeletedRunsInLane(lane string) Query {
	return Query{Tag: "deleted-lane/" + lane, Descending: true}
}

// DeletedPoolRunsOnHost selects what is left of the deleted runs of a pool that had a host, newest first.
func DeletedPoolRunsOnHost(host string) Query {
	return Query{Tag: "deleted-host/" + HostID(host), Descending: true}
}

// RunsWithKey selects the run with an idempotency key.
func RunsWithKey(key string) Query { return Query{Tag: "key/" + key} }

// RunsUnreportedTo selects the runs whose final state a reporter has yet to pass on, oldest first.
func RunsUnreportedTo(reporter string) Query { return Query{Tag: "unreported/" + reporter} }

// RunsWithOutput selects the finished runs that still have their output, oldest first.
func RunsWithOutput() Query { return Query{Tag: "output"} }

// Runs is the runs, by [RunKey]. Use it to list; write through [Store.CreateRun]
// and [Store.UpdateRun].
func (s *Store) Runs() Collection[Run] {
	return s.collection("runs", "run", func(r *Run) index {
		at := index{ID: RunKey(r.ID), Rank: r.Ticket}
		if r.Key != "" {
			at.Unique = []string{r.Key}
			at.tag(RunsWithKey, r.Key)
		}
		if r.Deleted {
			at.tag(DeletedRunsInLane, r.Lane)
			for _, host := range Names(r.Hosts) {
				at.tag(DeletedPoolRunsOnHost, host)
			}
			return at
		}
		at.Tags = append(at.Tags, AllRuns().Tag, RunsWithStatus(r.Status).Tag)
		if !r.Status.Final() {
			at.Tags = append(at.Tags, ActiveRuns().Tag)
		} else if !r.OutputDropped {
			at.Tags = append(at.Tags, RunsWithOutput().Tag)
		}
		at.tag(RunsOfTask, r.Task)
		at.tag(RunsOfPool, r.Pool)
		at.tag(RunsInLane, r.Lane)
		for _, reporter := range r.Unreported {
			at.tag(RunsUnreportedTo, reporter)
		}
		if !r.ReadOnly {
			for _, host := range Names(r.Hosts) {
				at.tag(RunsOnHost, host)
			}
		}
		return at
	})
}

package store

import (
	"fmt"
	"time"
)

// Thread is how much of a run Slack has been told. Together with the run's log
// it is the outgoing queue: whatever the log holds beyond it is still to be
// sent, so edits merge by themselves and a backlog takes no space.
type Thread struct {
	Run int64
	// Channel is where the thread is or should go: a channel's id, or a user's.
	Channel string
	// TS identifies the root message. It is empty until that is posted.
	TS string
	// MovedFrom is the channel in which the bot could not post, and MovedWhy
	// Slack's reason.
	MovedFrom, MovedWhy string
	// Faults counts Slack's refusals, so that a hopeless thread is given up.
	Faults int

	// Told is the last event of the log that the replies cover.
	Told    int64
	Replies int
	// Milestones and Approvals name the stages that have been announced.
	Milestones, Approvals []string
	// Closed is set once the last reply is posted.
	Closed bool
	// Files names the attachments that replies promised and that are still owed.
	Files []string
}

// Threads is the threads of the runs that are unreported to Slack, by [RunKey].
func (s *Store) Threads() Collection[Thread] {
	return s.collection("threads", "thread", func(t *Thread) index { return index{ID: RunKey(t.Run)} })
}

// SlackPause is a Retry-After. It is stored so that a restart or another
// replica obeys it too.
type SlackPause struct {
	Method string
	Until  time.Time
}

// SlackPauses is the latest pause of each Web API method.
func (s *Store) SlackPauses() Collection[SlackPause] {
	return s.collection("slack_pauses", "pause", func(p *SlackPause) index { return index{ID: p.Method} })
}

// SlackRequest is a command or click that may change something. It is stored
// before it is acted on, so that a replay or a retyping can be recognised on
// any replica.
type SlackRequest struct {
	// Trigger is Slack's id for the request, and is unique.
	Trigger string
	Arrived time.Time
	// Command is a digest of who asked for what. It is cleared once they have
	// had a definite answer in time.
	Command string
}

// Key is the request's id, which sorts by time.
func (r SlackRequest) Key() string { return fmt.Sprintf("%012d/%s", r.Arrived.Unix(), r.Trigger) }

// SlackRequestsUnconfirmed selects the requests for a command that had no definite answer.
func SlackRequestsUnconfirmed(command string) Query { return Query{Tag: "unconfirmed/" + command} }

// SlackRequestsBefore selects the requests that arrived before a time.
func SlackRequestsBefore(t time.Time) Query { return Query{Before: SlackRequest{Arrived: t}.Key()} }

// SlackRequests is the recent requests, oldest first.
func (s *Store) SlackRequests() Collection[SlackRequest] {
	return s.collection("slack_requests", "request", func(r *SlackRequest) index {
		at := index{ID: r.Key(), Unique: []string{r.Trigger}}
		at.tag(SlackRequestsUnconfirmed, r.Command)
		return at
	})
}

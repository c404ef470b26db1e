package store

import (
	"time"

	"github.com/muster-ops/muster/internal/githook"
)

// Delivery is a git event that muster received, and what became of it.
type Delivery struct {
	ID       string        `json:"id"`
	Received time.Time     `json:"received"`
	Event    githook.Event `json:"event"`
	// Origin is "webhook", "catch-up" or "replay".
	Origin string `json:"origin"`
	// Pending is set until every matching rule has dealt with it.
	Pending bool `json:"pending"`
	// Ignored is why no rule was asked, if none was.
	Ignored  string        `json:"ignored,omitempty"`
	Outcomes []HookOutcome `json:"outcomes,omitempty"`
	// Delayed is why the last attempt did not finish. The next is at RetryAt.
	Delayed string    `json:"delayed,omitempty"`
	RetryAt time.Time `json:"-"`
	// Replayable marks an event that could start a run, given a rule for it.
	Replayable bool `json:"replayable"`
	// Keys are each held by one delivery. They make a repeat known as one.
	Keys []string `json:"-"`
}

// HookOutcome is what one rule made of a delivery.
type HookOutcome struct {
	Hook string `json:"hook"`
	// Run is 0 if the rule started none. Text then says why.
	Run  int64  `json:"run,omitempty"`
	Text string `json:"text,omitempty"`
}

// PendingDeliveries selects the deliveries that need work, oldest first.
func PendingDeliveries() Query { return Query{Tag: "pending"} }

// DeliveriesWithKey selects the delivery that holds a key.
func DeliveriesWithKey(key string) Query { return Query{Tag: "key/" + key} }

// Deliveries is the deliveries, oldest first.
func (s *Store) Deliveries() Collection[Delivery] {
	return s.collection("deliveries", "delivery", func(d *Delivery) index {
		at := index{ID: d.ID, Unique: d.Keys}
		for _, key := range d.Keys {
			at.tag(DeliveriesWithKey, key)
		}
		if d.Pending {
			at.Tags = append(at.Tags, PendingDeliveries().Tag)
		}
		return at
	})
}

// Head is how far one rule has followed one branch or tag.
type Head struct {
	// Lane names the rule and the branch or tag; with neither, the record has the
	// commit of the rule's last tag. A record with nothing else, under "watch/",
	// says that catching up has had its first look at a rule.
	Lane      string
	SHA       string
	Committed time.Time
	Pipeline  int64
	// Past holds recent commits that SHA has overtaken.
	Past []string
	// Delivery brought SHA. It is empty if SHA was only noted, to catch up from.
	Delivery string
	// Skipped is why that delivery starts no run, if it starts none.
	Skipped string
}

// Heads is the heads, by lane.
func (s *Store) Heads() Collection[Head] {
	return s.collection("heads", "branch head", func(h *Head) index { return index{ID: h.Lane} })
}

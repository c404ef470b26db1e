package store

import (
	"context"
	"errors"
	"time"
)

// Notice is a message for the chat channel that belongs to no run.
type Notice struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Text is plain text. It may quote hosts, so it must be escaped.
	Text string `json:"text"`
	// Channel is empty for the default channel.
	Channel string `json:"channel,omitempty"`
	// Key, if set, stops a second notice with the same key.
	Key  string `json:"-"`
	Sent bool   `json:"sent"`
}

// UnsentNotices selects the notices that still wait for delivery, oldest first.
func UnsentNotices() Query { return Query{Tag: "unsent"} }

// Notices is the notices, oldest first.
func (s *Store) Notices() Collection[Notice] {
	return s.collection("notices", "notice", func(n *Notice) index {
		at := index{ID: n.ID}
		if !n.Sent {
			at.Tags = []string{UnsentNotices().Tag}
		}
		if n.Key != "" {
			at.Unique = []string{n.Key}
		}
		return at
	})
}

// PostNotice stores a notice, unless one with its key was posted before.
func (s *Store) PostNotice(ctx context.Context, n Notice) error {
	n.ID, n.Time = NewID(), time.Now()
	err := s.Notices().Insert(ctx, n)
	if errors.Is(err, ErrDuplicate) {
		return nil
	}
	s.Announce(TopicNotices)
	return err
}

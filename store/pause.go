package store

import (
	"context"
	"time"
)

// Pause is the switch that stops all changes to hosts from starting.
type Pause struct {
	Paused bool      `json:"paused"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

const (
	pauseID  = "pause"
	restorer = "restore"
)

// AfterRestore reports whether this is the pause with which [Restore] leaves a store.
func (p Pause) AfterRestore() bool { return p.Paused && p.By == restorer }

func (s *Store) pauses() Collection[Pause] {
	return s.collection("meta", "pause", func(*Pause) index { return index{ID: pauseID} })
}

// Pause returns the state of the switch.
func (s *Store) Pause(ctx context.Context) (Pause, error) {
	pause, _, err := s.pauses().read(ctx, pauseID)
	return pause, err
}

// SetPause sets the switch.
func (s *Store) SetPause(ctx context.Context, pause Pause) error {
	defer s.Announce(TopicLine)
	return s.pauses().Put(ctx, pause)
}

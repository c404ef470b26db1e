package store

import (
	"fmt"
	"time"

	"github.com/muster-ops/muster/internal/config"
)

// Schedule is a schedule and how far it has got.
type Schedule struct {
	// Spec is a copy for a schedule from the config, by which a change is noticed.
	Spec       config.Schedule
	FromConfig bool
	Paused     bool
	// Handled is the time up to which every due time has been dealt with.
	Handled time.Time
	// Skipped is why the last due time started no run, if it started none.
	Skipped string
	// Run is the last run that the schedule started.
	Run int64
}

// Schedules is the schedules, by name.
func (s *Store) Schedules() Collection[Schedule] {
	return s.collection("schedules", "schedule", func(c *Schedule) index { return index{ID: c.Spec.Name} })
}

// Sighting is what the scheduled refresh of facts last reported of the hosts.
type Sighting struct {
	Hosts []HostSighting
}

// HostSighting is the part of a host's facts in which a change is news.
type HostSighting struct {
	Name     string
	Down     bool
	Hardware string
}

// SightingID is the id of the one record in [Store.Sightings].
const SightingID = "hosts"

// Sightings holds one record.
func (s *Store) Sightings() Collection[Sighting] {
	return s.collection("sightings", "sighting", func(*Sighting) index { return index{ID: SightingID} })
}

// MadeBefore selects the records whose id, from [NewID], is older than t.
func MadeBefore(t time.Time) Query {
	stamp := fmt.Sprintf("%012x", t.UnixMilli())
	return Query{Before: stamp[:8] + "-" + stamp[8:]}
}

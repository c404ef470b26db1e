package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/schedule"
)

// FactsSchedule is the name of the built-in refresh of facts.
const FactsSchedule = "facts"

// Schedule starts a stored task at set times.
type Schedule struct {
	Name string `yaml:"name"`
	Cron string `yaml:"cron"`
	// Timezone is UTC if empty.
	Timezone string            `yaml:"timezone"`
	Task     string            `yaml:"task"`
	Inputs   map[string]string `yaml:"inputs"`
	// Hosts holds targets, as in a request for a run.
	Hosts   []string `yaml:"hosts"`
	Channel string   `yaml:"channel"`
	// MaxLate is how long after its time a run may still start. Zero means an hour.
	MaxLate time.Duration `yaml:"maxLate"`
	// Overlap lets a run be asked for while the last one is not over.
	Overlap bool `yaml:"overlap"`
}

// Lateness returns MaxLate or its default.
func (s Schedule) Lateness() time.Duration { return cmp.Or(s.MaxLate, time.Hour) }

// Facts says how often hosts' facts and reachability are refreshed. Zero means never.
type Facts struct {
	Refresh time.Duration `yaml:"refresh"`
}

// Problems returns what is wrong with the schedule, each starting with its key.
func (s Schedule) Problems() []string {
	var found complaints
	found.unless(entryName.MatchString(s.Name), "name: %.80q is not %s", s.Name, wantEntryName)
	found.unless(s.Name != FactsSchedule, "name: %s is the built-in schedule; choose another name", s.Name)
	found.unless(strings.TrimSpace(s.Task) != "", "task: name the stored task to run")
	_, err := schedule.Parse(s.Cron, s.Timezone)
	found.from(err)
	found.unless(s.MaxLate == 0 || s.MaxLate >= time.Second, "maxLate: give at least a second")
	found.channel(s.Channel)
	return found
}

func (c *Config) scheduleProblems() []string {
	var found complaints
	seen := map[string]bool{}
	for i, s := range c.Schedules {
		found.under(fmt.Sprintf("schedules[%d].", i), s.Problems())
		found.unless(!seen[s.Name], "schedules[%d].name: an earlier schedule is also called %s", i, s.Name)
		seen[s.Name] = true
	}
	found.unless(c.Facts.Refresh%time.Second == 0, "facts.refresh: give whole seconds, such as 1h, or 0s for never")
	return found
}

package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/schedule"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/templates"
)

const dueFormat = "2006-01-02 15:04:05 MST"

// configuredSchedules returns those of the config, and the built-in one.
func (o *Ops) configuredSchedules() []config.Schedule {
	every := o.config.Facts.Refresh
	if every == 0 {
		return o.config.Schedules
	}
	facts := config.Schedule{Name: config.FactsSchedule, Cron: "@every " + every.String(), Task: factsTask, MaxLate: every}
	return append(slices.Clip(o.config.Schedules), facts)
}

// respecify gives a record its settings. New times count from now.
func respecify(s *store.Schedule, spec config.Schedule, fromConfig bool, now time.Time) {
	if s.Spec.Cron != spec.Cron || s.Spec.Timezone != spec.Timezone {
		s.Handled = now
	}
	s.Spec, s.FromConfig = spec, fromConfig
}

// SyncSchedules makes the stored schedules that come from the config those of
// this server's. It is called at start, so the replica started last wins.
func (o *Ops) SyncSchedules(ctx context.Context, now time.Time) error {
	all, err := o.store.Schedules().List(ctx, store.Query{})
	if err != nil {
		return err
	}
	for _, s := range all {
		if s.FromConfig && o.notFromConfig(s.Spec.Name) == nil {
			if err := o.store.Schedules().Delete(ctx, s.Spec.Name, nil); err != nil && !refusal.Is(err, refusal.NotFound) {
				return err
			}
		}
	}
	for _, spec := range o.configuredSchedules() {
		_, err := o.store.Schedules().Upsert(ctx, spec.Name, func(s *store.Schedule, _ bool) error {
			respecify(s, spec, true, now)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// StartDueSchedules deals with every due time up to now. Any number of replicas
// may call it: a run's key is its schedule and due time.
func (o *Ops) StartDueSchedules(ctx context.Context, now time.Time) error {
	all, err := o.store.Schedules().List(ctx, store.Query{})
	for _, s := range all {
		if !s.Paused {
			err = errors.Join(err, o.startIfDue(ctx, s, now))
		}
	}
	return err
}

func (o *Ops) startIfDue(ctx context.Context, s store.Schedule, now time.Time) error {
	times, err := schedule.Parse(s.Spec.Cron, s.Spec.Timezone)
	if err != nil {
		return fmt.Errorf("schedule %s: %w", s.Spec.Name, err)
	}
	due := times.Latest(s.Handled, now)
	if due.IsZero() {
		return nil
	}
	caller, key := scheduleCaller(s.Spec), fmt.Sprintf("schedule/%s/%d", s.Spec.Name, due.Unix())
	run, err := o.launchChoosing(ctx, caller, once{key: key}, act{verb: "run.start", object: s.Spec.Task}, func() (order, error) {
		if late := now.Sub(due); late > s.Spec.Lateness() {
			return order{}, refusal.Conflict.Errorf("muster came to it %s late, and its maxLate is %s.", late.Round(time.Second), s.Spec.Lateness())
		}
		if pause, err := o.store.Pause(ctx); err != nil || pause.Paused && s.Spec.Name != config.FactsSchedule {
			return order{}, cmp.Or(err, refusal.Conflict.Errorf("muster is paused."))
		}
		ord, err := o.freshScheduleOrder(ctx, caller, s.Spec, key)
		ord.startBy = due.Add(s.Spec.Lateness())
		return ord, err
	})
	if ctx.Err() != nil || store.IsOutage(err) {
		return err
	}
	skipped, report := "", ""
	if err != nil {
		skipped = fmt.Sprintf("skipped at %s: %s", due.Format(dueFormat), clip(err.Error()))
	}
	// A schedule that is skipped every minute is reported once, until it runs again.
	if first := times.Next(s.Handled); skipped != "" && s.Skipped == "" {
		report = "The schedule " + s.Spec.Name + " was " + skipped
	} else if skipped == "" && now.Sub(first) > s.Spec.Lateness() {
		report = fmt.Sprintf("The schedule %s missed its times from %s on. It has started once, as run %d.", s.Spec.Name, first.Format(dueFormat), run.ID)
	}
	if report != "" && s.Spec.Name != config.FactsSchedule {
		if err := o.announce(ctx, store.Notice{Key: key, Channel: s.Spec.Channel, Text: report}); err != nil {
			return err
		}
	}
	return o.changeSchedule(ctx, s.Spec.Name, func(s *store.Schedule) bool {
		// One replica may have skipped it a moment before another could start it.
		if !s.Handled.Before(due) && (!s.Handled.Equal(due) || skipped != "") {
			return false
		}
		if s.Handled, s.Skipped = due, skipped; skipped == "" {
			s.Run = run.ID
		}
		return true
	})
}

// changeSchedule stores the change if there is one, and if the schedule still exists.
func (o *Ops) changeSchedule(ctx context.Context, name string, change func(*store.Schedule) bool) error {
	_, err := o.store.Schedules().Upsert(ctx, name, func(s *store.Schedule, exists bool) error {
		if !exists || !change(s) {
			return store.ErrUnchanged
		}
		return nil
	})
	return err
}

func scheduleCaller(spec config.Schedule) Caller {
	caller := Automation("schedule", spec.Name)
	caller.Channel = spec.Channel
	return caller
}

// freshScheduleOrder refuses a run while the schedule's last one is not over,
// unless that has the same key: another replica has then just started this very run.
func (o *Ops) freshScheduleOrder(ctx context.Context, c Caller, spec config.Schedule, key string) (order, error) {
	ord, err := o.scheduleOrder(ctx, c, spec)
	if err != nil || spec.Overlap {
		return ord, err
	}
	ord.lane = "schedule/" + spec.Name
	q := store.RunsInLane(ord.lane)
	q.Limit = 1
	last, err := o.store.Runs().List(ctx, q)
	if len(last) > 0 && !last[0].Status.Final() && (key == "" || last[0].Key != key) {
		err = refusal.Conflict.Errorf("Its last run, %d, is not over.", last[0].ID)
	}
	return ord, err
}

func (o *Ops) scheduleOrder(ctx context.Context, c Caller, spec config.Schedule) (order, error) {
	if spec.Name != config.FactsSchedule {
		return o.orderFor(ctx, c, RunRequest{Task: spec.Task, Inputs: spec.Inputs, Hosts: spec.Hosts})
	}
	hosts, err := o.store.Hosts().List(ctx, store.Query{})
	if err != nil {
		return order{}, err
	}
	// The stage makes the same choice, at the last moment.
	hosts = slices.DeleteFunc(hosts, func(h store.Host) bool {
		return h.Facts.LoginRefused || len(h.HostKeys) == 0 && h.Facts.Gathered.IsZero()
	})
	if len(hosts) == 0 {
		return order{}, refusal.NotFound.Errorf("There is no host that muster has logged in to.")
	}
	source, err := templates.Get(factsTask)
	return order{
		name: factsTask, source: source, inputs: map[string]string{"scheduled": "true"}, hosts: fleet.Names(hosts),
		quiet: true, reporters: []string{reporterFacts}, plan: store.Plan{BuiltIn: true},
	}, err
}

package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/schedule"
	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/store"
)

const (
	maxSchedules = 1000
	timesShown   = 3
)

// ScheduleSpec is a schedule as an admin gives it. See [config.Schedule].
type ScheduleSpec struct {
	Cron     string            `json:"cron"`
	Timezone string            `json:"timezone,omitempty"`
	Task     string            `json:"task"`
	Inputs   map[string]string `json:"inputs,omitempty"`
	Hosts    []string          `json:"hosts,omitempty"`
	Channel  string            `json:"channel,omitempty"`
	// MaxLate is a duration such as 30m.
	MaxLate string `json:"maxLate,omitempty"`
	Overlap bool   `json:"overlap,omitempty"`
}

// ScheduleRequest stores a schedule.
type ScheduleRequest struct {
	Named
	ScheduleSpec
}

// ScheduleView is a schedule with its last result and next times.
type ScheduleView struct {
	Name string `json:"name"`
	ScheduleSpec
	FromConfig bool `json:"fromConfig"`
	Paused     bool `json:"paused"`
	// Last says what became of the last due time or run. LastRun is the last run.
	Last    string      `json:"last,omitempty"`
	LastRun int64       `json:"lastRun,omitempty"`
	Next    []time.Time `json:"next"`
}

// ListSchedules lists the schedules by name.
func (o *Ops) ListSchedules(ctx context.Context, c Caller, p store.Paging) (store.Page[ScheduleView], error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "schedule.list"}); err != nil {
		return store.Page[ScheduleView]{}, err
	}
	stored, err := o.store.Schedules().Page(ctx, store.Query{}, p)
	page := store.Page[ScheduleView]{Items: make([]ScheduleView, len(stored.Items)), Next: stored.Next}
	for i, s := range stored.Items {
		page.Items[i] = o.viewSchedule(ctx, s)
	}
	return page, err
}

func (o *Ops) viewSchedule(ctx context.Context, s store.Schedule) ScheduleView {
	view := ScheduleView{Name: s.Spec.Name, FromConfig: s.FromConfig, Paused: s.Paused, Last: s.Skipped, LastRun: s.Run, Next: []time.Time{},
		Cron: s.Spec.Cron, Timezone: cmp.Or(s.Spec.Timezone, "UTC"), Task: s.Spec.Task, Inputs: s.Spec.Inputs, Hosts: s.Spec.Hosts,
		Channel: s.Spec.Channel, MaxLate: s.Spec.Lateness().String(), Overlap: s.Spec.Overlap}
	if run, err := o.store.Run(ctx, s.Run); err == nil && view.Last == "" {
		view.Last = fmt.Sprintf("run %d: %s", run.ID, run.Status)
	}
	if times, err := schedule.Parse(s.Spec.Cron, s.Spec.Timezone); err == nil && !s.Paused {
		for at := cmp.Or(times.Latest(s.Handled, time.Now()), s.Handled); len(view.Next) < timesShown; {
			at = times.Next(at)
			view.Next = append(view.Next, at)
		}
	}
	return view
}

// PutSchedule adds a schedule, or replaces one that is not from the config. Its
// task is planned once, so that a mistake shows now and not at night.
func (o *Ops) PutSchedule(ctx context.Context, c Caller, r ScheduleRequest) (ScheduleView, error) {
	return o.asAdmin(ctx, c, act{verb: "schedule.put", object: r.Name}, func(*act) (view ScheduleView, err error) {
		spec := config.Schedule{
			Name: r.Name, Cron: strings.TrimSpace(r.Cron), Timezone: strings.TrimSpace(r.Timezone), Task: strings.TrimSpace(r.Task),
			Inputs: r.Inputs, Hosts: r.Hosts, Channel: strings.TrimSpace(r.Channel), Overlap: r.Overlap,
		}
		problems := spec.Problems()
		if spec.MaxLate, err = strictyaml.ParseDuration(cmp.Or(r.MaxLate, "0s")); err != nil || r.MaxLate != "" && spec.MaxLate < time.Second {
			problems = append(problems, fmt.Sprintf("maxLate: %.40q is not a time such as 30m", r.MaxLate))
		}
		if len(problems) > 0 {
			return view, refusal.Invalid.Errorf("%s.", strings.Join(problems, ".\n"))
		}
		if err := o.mayStoreSchedule(ctx, spec); err != nil {
			return view, err
		}
		stored, err := o.store.Schedules().Upsert(ctx, spec.Name, func(s *store.Schedule, _ bool) error {
			respecify(s, spec, false, time.Now())
			return nil
		})
		return o.viewSchedule(ctx, stored), err
	})
}

func (o *Ops) mayStoreSchedule(ctx context.Context, spec config.Schedule) error {
	if err := o.notFromConfig(spec.Name); err != nil {
		return err
	}
	if count, err := o.store.Schedules().Count(ctx, store.Query{}); err != nil || count >= maxSchedules {
		return cmp.Or(err, refusal.TooLarge.Errorf("There are %d schedules, which is the limit. Delete some.", count))
	}
	caller := scheduleCaller(spec)
	ord, err := o.scheduleOrder(ctx, caller, spec)
	if err == nil {
		_, _, err = o.prepare(ctx, caller, ord)
	}
	return err
}

func (o *Ops) notFromConfig(name string) error {
	if slices.ContainsFunc(o.configuredSchedules(), func(s config.Schedule) bool { return s.Name == name }) {
		return refusal.Conflict.Errorf("The schedule %s comes from the server's config. Change it there, or pause it.", name)
	}
	return nil
}

// DeleteSchedule removes a schedule that is not from the config. Its runs stay.
func (o *Ops) DeleteSchedule(ctx context.Context, c Caller, r Named) (None, error) {
	return o.asAdmin(ctx, c, act{verb: "schedule.delete", object: r.Name}, func(*act) (None, error) {
		if err := o.notFromConfig(r.Name); err != nil {
			return None{}, err
		}
		return None{}, o.store.Schedules().Delete(ctx, r.Name, nil)
	})
}

// PauseSchedule stops a schedule from starting runs, also after a restart.
func (o *Ops) PauseSchedule(ctx context.Context, c Caller, r Named) (ScheduleView, error) {
	return o.setSchedulePaused(ctx, c, act{verb: "schedule.pause", object: r.Name}, true)
}

// ResumeSchedule lets a schedule start runs again. It makes up for none.
func (o *Ops) ResumeSchedule(ctx context.Context, c Caller, r Named) (ScheduleView, error) {
	return o.setSchedulePaused(ctx, c, act{verb: "schedule.resume", object: r.Name}, false)
}

func (o *Ops) setSchedulePaused(ctx context.Context, c Caller, a act, paused bool) (ScheduleView, error) {
	return o.asAdmin(ctx, c, a, func(*act) (ScheduleView, error) {
		stored, err := o.store.Schedules().Update(ctx, a.object, func(s *store.Schedule) error {
			if s.Paused && !paused {
				s.Handled = time.Now()
			}
			s.Paused = paused
			return nil
		})
		return o.viewSchedule(ctx, stored), err
	})
}

// RunScheduleRequest runs a schedule's task now.
type RunScheduleRequest struct {
	Named
	Once
}

// RunSchedule starts what the schedule would, with the caller's own rights,
// whether or not it is paused. Its due times are not affected.
func (o *Ops) RunSchedule(ctx context.Context, c Caller, r RunScheduleRequest) (store.Run, error) {
	a := act{verb: "schedule.run", object: r.Name}
	if err := o.authorise(ctx, c, store.Operator, a); err != nil {
		return store.Run{}, err
	}
	s, err := o.store.Schedules().Get(ctx, r.Name)
	if err != nil {
		return store.Run{}, err
	}
	c.Channel = cmp.Or(c.Channel, s.Spec.Channel)
	identity := onceFor(c, r.IdempotencyKey, r.Name)
	run, err := o.launchChoosing(ctx, c, identity, a, func() (order, error) { return o.freshScheduleOrder(ctx, c, s.Spec, identity.key) })
	if err != nil {
		return run, err
	}
	_, _ = o.store.Schedules().Update(ctx, r.Name, func(s *store.Schedule) error { // the run stands without this note of it
		s.Run, s.Skipped = run.ID, ""
		return nil
	})
	return run, nil
}

// taskNotTriggered refuses a task that a schedule or a hook names.
func (o *Ops) taskNotTriggered(ctx context.Context, name string) error {
	if i := slices.IndexFunc(o.config.Hooks, func(rule config.Hook) bool { return rule.Task == name }); i >= 0 {
		return inUse("task", name, "the hook for "+o.config.Hooks[i].Project, "Change the server's config first.")
	}
	all, err := o.store.Schedules().List(ctx, store.Query{})
	if i := slices.IndexFunc(all, func(s store.Schedule) bool { return s.Spec.Task == name }); i >= 0 {
		return inUse("task", name, "the schedule "+all[i].Spec.Name, "Delete or change that first.")
	}
	return err
}

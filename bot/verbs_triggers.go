package bot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const (
	deliveriesShown = 15
	scheduleUsage   = `add NAME "CRON" TASK [HOSTS] [timezone=ZONE] [INPUT=VALUE…] | run|pause|resume|delete NAME`
)

func (b *Bot) triggerVerbs() []verb {
	return []verb{
		{name: "schedules", about: "list the schedules, with last result and next time", effect: readsOnly, do: b.schedules},
		{
			name: "schedule", usage: scheduleUsage, example: `add nightly "30 2 * * *" patch timezone=Europe/Berlin`,
			about: "add, run, pause, resume or delete a schedule", effect: startsRun, words: many, anyOption: true, do: b.schedule,
		},
		{name: "hooks", about: "list recent git events and what became of them", effect: readsOnly, do: b.hooks},
	}
}

func scheduleTable(schedules ...ops.ScheduleView) markup {
	var rows [][]string
	for _, s := range schedules {
		next := "paused"
		if len(s.Next) > 0 {
			next = "next " + s.Next[0].Format("Mon 2 Jan 15:04 MST")
		}
		rows = append(rows, []string{s.Name, s.Cron, s.Task, next, s.Last})
	}
	return table(rows)
}

func (b *Bot) schedules(ctx context.Context, c command) (message, error) {
	page, err := b.ops.ListSchedules(ctx, c.caller, store.Paging{Limit: store.MaxPageSize})
	return say(count(len(page.Items), "schedule"), scheduleTable(page.Items...)), err
}

func (b *Bot) schedule(ctx context.Context, c command) (message, error) {
	action, name := strings.ToLower(c.word(0)), ops.Named{Name: c.word(1)}
	var view ops.ScheduleView
	var err error
	switch exact := len(c.words) == 2 && len(c.options) == 0; {
	case action == "add" && len(c.words) >= 4:
		spec := ops.ScheduleSpec{Cron: c.word(2), Task: c.word(3), Hosts: c.words[4:], Timezone: c.options["timezone"], Inputs: maps.Clone(c.options), Channel: c.caller.Channel}
		delete(spec.Inputs, "timezone")
		view, err = b.ops.PutSchedule(ctx, c.caller, ops.ScheduleRequest{Named: name, ScheduleSpec: spec})
	case action == "pause" && exact:
		view, err = b.ops.PauseSchedule(ctx, c.caller, name)
	case action == "resume" && exact:
		view, err = b.ops.ResumeSchedule(ctx, c.caller, name)
	case action == "delete" && exact:
		_, err = b.ops.DeleteSchedule(ctx, c.caller, name)
		return say(markupf("Deleted the schedule %s.", code(name.Name))), err
	case action == "run" && exact:
		run, err := b.ops.RunSchedule(ctx, c.caller, ops.RunScheduleRequest{Named: name, Once: c.once})
		return started(run), err
	default:
		err = refusal.Invalid.Errorf("Write it as: /muster schedule %s", scheduleUsage)
	}
	return say(scheduleTable(view)), err
}

func (b *Bot) hooks(ctx context.Context, c command) (message, error) {
	page, err := b.ops.ListDeliveries(ctx, c.caller, store.Paging{Limit: deliveriesShown})
	var rows [][]string
	for _, d := range page.Items {
		e := d.Event
		rows = append(rows, []string{e.Project, cmp.Or(e.Branch(), e.Tag()), fmt.Sprintf("%.8s", e.SHA), ops.DeliverySummary(d)})
	}
	return say(count(len(rows), "git event"), table(rows)), err
}

package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
)

const dueFormat = "Mon 2006-01-02 15:04:05 MST"

func (a *app) scheduleCommand() *cobra.Command {
	names := a.completer(api.ListSchedules, 0, everything, func(s ops.ScheduleView) string { return s.Name })
	on := func(verb, short string, do func(context.Context, ops.Named) error) *cobra.Command {
		return &cobra.Command{
			Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: names,
			RunE: func(cmd *cobra.Command, args []string) error { return do(cmd.Context(), ops.Named{Name: args[0]}) },
		}
	}
	return catalogue[ops.ScheduleView]{
		noun: "schedule", list: api.ListSchedules, remove: api.DeleteSchedule,
		empty: "There are no schedules. Add one with `muster schedule add`.", header: "NAME CRON TASK NEXT LAST",
		row: func(s ops.ScheduleView) []string { return []string{s.Name, s.Cron, s.Task, nextTimes(s)[0], s.Last} },
	}.command(a, "Run tasks at set times",
		a.scheduleAddCommand(),
		on("pause", "Stop a schedule from starting runs", func(ctx context.Context, name ops.Named) error {
			return a.show(ctx, api.PauseSchedule, name, a.printSchedule)
		}),
		on("resume", "Let a schedule start runs again", func(ctx context.Context, name ops.Named) error {
			return a.show(ctx, api.ResumeSchedule, name, a.printSchedule)
		}),
		a.starter(on("run", "Start a schedule's task now, and watch it", func(ctx context.Context, name ops.Named) error {
			return a.start(ctx, api.RunSchedule, ops.RunScheduleRequest{Named: name})
		})),
	)
}

func (a *app) scheduleAddCommand() *cobra.Command {
	var req ops.ScheduleRequest
	cmd := &cobra.Command{
		Use: "add NAME CRON TASK [INPUT=VALUE...]", Short: "Add or replace a schedule", Args: cobra.MinimumNArgs(3),
		Example: "  muster schedule add nightly '30 2 * * *' patch --timezone Europe/Berlin",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			req.Name, req.Cron, req.Task = args[0], args[1], args[2]
			if req.Inputs, err = pairs(args[3:]); err != nil {
				return err
			}
			return a.show(cmd.Context(), api.PutSchedule, req, a.printSchedule)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Timezone, "timezone", "", "the `zone` of its times (default UTC)")
	flags.StringArrayVar(&req.Hosts, "hosts", nil, "run only on this `target`")
	flags.StringVar(&req.Channel, "channel", "", "the Slack channel's `ID` for its threads")
	flags.StringVar(&req.MaxLate, "max-late", "", "how long after its time a run may still start (default 1h)")
	flags.BoolVar(&req.Overlap, "overlap", false, "ask for a run even if the last one is not over")
	return cmd
}

func (a *app) printSchedule(s ops.ScheduleView) {
	fields := []string{"Schedule", s.Name, "Task", s.Task}
	label := "Next"
	for _, at := range nextTimes(s) {
		fields, label = append(fields, label, at), "Then"
	}
	a.fields(fields...)
}

// nextTimes is never empty. The times are in the schedule's own zone.
func nextTimes(s ops.ScheduleView) (times []string) {
	zone, err := time.LoadLocation(s.Timezone)
	if err != nil || len(s.Next) == 0 {
		return []string{"paused"}
	}
	for _, at := range s.Next {
		times = append(times, at.In(zone).Format(dueFormat))
	}
	return times
}

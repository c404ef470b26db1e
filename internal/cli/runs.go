package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

const (
	recentRuns    = 20
	recentEntries = 50
	runHeader     = "RUN TASK STATUS HOSTS STEPS BY ASKED TOOK"
)

func runRow(run store.Run) []string {
	return []string{
		number(run.ID), run.Task, string(run.Status), shorten(run.Hosts), fmt.Sprintf("%d/%d", run.Counts.StepsDone, run.Counts.Steps),
		run.Requester.ID, clock(run.Created), progress.Took(run.Started, run.Finished),
	}
}

// shorten keeps one long cell from widening a whole table.
func shorten(text string) string {
	const widest = 40
	if runes := []rune(text); len(runes) > widest {
		return string(runes[:widest-3]) + "..."
	}
	return text
}

func (a *app) runsCommand() *cobra.Command {
	var req ops.RunsRequest
	var limit int
	list := &cobra.Command{
		Use: "list", Short: "List runs, newest first",
		RunE: func(cmd *cobra.Command, _ []string) error {
			runs, err := a.fetch(cmd.Context(), api.ListRuns, limit, func(p store.Paging) ops.RunsRequest {
				req.Paging = p
				return req
			})
			if err != nil {
				return err
			}
			return a.printList(runs, "No runs found.", runHeader, runRow)
		},
	}
	flags := list.Flags()
	flags.StringVar(&req.Status, "status", "", "only runs with this `status`, or active ones")
	flags.StringVar(&req.Task, "task", "", "only runs of this `task`")
	flags.StringVar(&req.Pool, "pool", "", "only runs of this `pool`")
	flags.StringVar(&req.Host, "host", "", "only runs that could change this `host`")
	flags.IntVar(&limit, "limit", recentRuns, "the most runs to list; 0 means all")
	cmd := listed("runs", "List and delete runs", list,
		a.onRun("delete RUN", "Delete a finished run and its output", func(ctx context.Context, id ops.RunID, _ []string) error {
			return a.show(ctx, api.DeleteRun, id, func(ops.None) { a.say("Deleted run %d.", id.ID) })
		}))
	cmd.Aliases = nil
	return cmd
}

func (a *app) watchCommand() *cobra.Command {
	return a.onRun("watch RUN", "Show a run live until it ends, and exit as it did", func(ctx context.Context, id ops.RunID, _ []string) error {
		return a.follow(ctx, id.ID)
	})
}

func (a *app) statusCommand() *cobra.Command {
	var plan bool
	cmd := &cobra.Command{
		Use: "status [RUN]", Short: "Show what is running, or how one run stands",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeRuns,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.show(cmd.Context(), api.Status, ops.None{}, a.printOverview)
			}
			id, err := runID(args[0])
			if err != nil {
				return err
			}
			if a.json {
				return a.show(cmd.Context(), api.GetBoard, id, nil)
			}
			return a.show(cmd.Context(), api.GetRunBrief, id, func(run ops.RunBrief) { a.printRun(run, plan) })
		},
	}
	cmd.Flags().BoolVar(&plan, "plan", false, "also show the run's commands")
	return cmd
}

func (a *app) printOverview(overview ops.Overview) {
	a.fields("Server", a.client.URL(), "Hosts", fmt.Sprint(overview.Hosts), "Active runs", fmt.Sprint(overview.ActiveCount))
	if overview.Pause.Paused {
		a.printPause(overview.Pause)
	}
	if len(overview.Active) > 0 {
		a.say("")
		_ = a.printList(overview.Active, "", runHeader+" NOTE", func(run store.Run) []string { return append(runRow(run), run.Summary) })
	}
}

func (a *app) printRun(run ops.RunBrief, withPlan bool) {
	a.fields("Task", run.Task, "Pool", run.Pool, "Hosts", run.Hosts, "Inputs", joinPairs(run.Inputs),
		"Asked", clock(run.Created)+" by "+run.Requester.ID, "Retry of", number(run.RetryOf))
	// An approver has to see what they approve.
	if withPlan || run.PendingApproval() != nil {
		a.printPlan(run.Plan)
	}
	a.say("")
	lines, _ := stageLines(run.Plan.Stages, run.Stages)
	for _, line := range lines {
		a.say("%s", line)
	}
	a.report(run.Run, run.Trouble)
}

func (a *app) auditCommand() *cobra.Command {
	var req ops.AuditRequest
	var limit int
	cmd := &cobra.Command{
		Use: "audit", Short: "List who did or was refused what, newest first",
		RunE: func(cmd *cobra.Command, _ []string) error {
			entries, err := a.fetch(cmd.Context(), api.Audit, limit, func(p store.Paging) ops.AuditRequest {
				req.Paging = p
				return req
			})
			if err != nil {
				return err
			}
			return a.printList(entries, "No entries found.", "TIME WHO FROM ACTION OBJECT HOSTS RUN REFUSED", func(e store.AuditEntry) []string {
				return []string{clock(e.Time), e.Actor.ID, e.Actor.Via + " " + e.Actor.From, e.Action, shorten(e.Object), shorten(e.Hosts), number(e.Run), e.Refused}
			})
		},
	}
	cmd.Flags().StringVar(&req.Host, "host", "", "only entries about this `host`")
	cmd.Flags().StringVar(&req.User, "user", "", "only entries of this Slack id, token, login, schedule or hook")
	cmd.Flags().IntVar(&limit, "limit", recentEntries, "the most entries to list; 0 means all")
	return cmd
}

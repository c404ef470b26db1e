package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

func withReason(cmd *cobra.Command, reason *string) *cobra.Command {
	cmd.Flags().StringVar(reason, "reason", "", "why, for whoever reads it later")
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	var reason string
	cmd := a.onRun("cancel RUN", "Stop a run, and wait until it has stopped", func(ctx context.Context, id ops.RunID, _ []string) error {
		run, err := a.call(ctx, api.Cancel, ops.CancelRequest{RunID: id, Reason: reason})
		if err != nil {
			return err
		}
		if a.detach {
			return a.print(run, func() { a.say("Run %d will start no further step.", id.ID) })
		}
		t := tracker{app: a, id: id}
		if err := t.track(ctx); err != nil {
			return err
		}
		if err := a.print(t.run, func() { a.report(t.run, t.board.Trouble()) }); err != nil || t.run.Status.Final() {
			return err
		}
		return exitUnknown
	})
	cmd.Flags().BoolVarP(&a.detach, "detach", "d", false, "do not wait")
	return withReason(cmd, &reason)
}

func (a *app) retryCommand() *cobra.Command {
	return a.starter(a.onRun("retry RUN", "Run a failed or cancelled run again, for the hosts that did not finish", func(ctx context.Context, id ops.RunID, _ []string) error {
		return a.start(ctx, api.Retry, id)
	}))
}

func (a *app) resolveCommand() *cobra.Command {
	var output string
	cmd := a.onRun("resolve RUN HOSTS OUTCOME", "Settle a step whose outcome is unknown", func(ctx context.Context, id ops.RunID, rest []string) error {
		hosts, err := hostlist.Expand(rest[0])
		if err == nil && len(hosts) == 0 {
			err = refusal.Invalid.Errorf("No host is named. `muster status %d` names those with an unknown step.", id.ID)
		}
		if err != nil {
			return err
		}
		var run store.Run
		for _, host := range hosts {
			if run, err = a.call(ctx, api.Resolve, ops.ResolveRequest{RunID: id, Host: host, Outcome: store.Verdict(rest[1]), Output: output}); err != nil {
				return err
			}
			a.remark("Resolved %s as %s.", host, rest[1])
		}
		return a.print(run, func() { a.say("Run %d goes on. See `muster watch %[1]d`.", id.ID) })
	})
	cmd.Long = cmd.Short + ". OUTCOME is succeeded, failed,\nrerun to run the step again, or recheck to ask the host again."
	cmd.Flags().StringVar(&output, "output", "", "what the step printed, for a stage with capture that succeeded")
	return cmd
}

func (a *app) approveCommand() *cobra.Command {
	return a.answerCommand("approve RUN", "Approve somebody else's run; `status RUN` shows its plan", api.Approve, "Approved")
}

func (a *app) rejectCommand() *cobra.Command {
	return a.answerCommand("reject RUN", "Cancel a run that waits for an approval", api.Reject, "Rejected")
}

func (a *app) answerCommand(use, short string, endpoint api.Endpoint[ops.ApprovalRequest, store.Run], done string) *cobra.Command {
	var reason string
	return withReason(a.onRun(use, short, func(ctx context.Context, id ops.RunID, _ []string) error {
		return a.show(ctx, endpoint, ops.ApprovalRequest{RunID: id, Reason: reason}, func(run store.Run) {
			a.say("%s run %d: %s on %s.", done, run.ID, oneLine(run.Task), run.Hosts)
		})
	}), &reason)
}

func (a *app) pauseCommand() *cobra.Command {
	var req ops.PauseRequest
	return withReason(&cobra.Command{
		Use: "pause", Short: "Stop every run from starting another stage",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.show(cmd.Context(), api.Pause, req, a.printPause)
		},
	}, &req.Reason)
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resume", Short: "End a pause",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.show(cmd.Context(), api.Resume, ops.None{}, a.printPause)
		},
	}
}

func (a *app) printPause(pause store.Pause) {
	switch {
	case !pause.Paused:
		a.say("Not paused any more: runs go on.")
	case pause.Reason == "":
		a.say("Paused by %s since %s.", pause.By, clock(pause.Since))
	default:
		a.say("Paused by %s since %s: %s", pause.By, clock(pause.Since), oneLine(pause.Reason))
	}
}

package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// steer does something to a run, for a caller who could have started it.
func (o *Ops) steer(ctx context.Context, c Caller, verb string, id int64, do func(RunDetail) (store.Run, error)) (store.Run, error) {
	a := act{verb: verb, run: id}
	if err := o.authorise(ctx, c, store.Operator, a); err != nil {
		return store.Run{}, err
	}
	detail, err := o.runDetail(ctx, id)
	if err != nil {
		return store.Run{}, err
	}
	a.object, a.hosts = detail.Task, detail.Hosts
	var run store.Run
	if err = o.mayActOn(ctx, c, detail.Run, detail.Plan); err == nil {
		run, err = do(detail)
	}
	return run, o.audited(ctx, c, a, err)
}

// CancelRequest asks a run to stop.
type CancelRequest struct {
	RunID
	Reason string `json:"reason,omitempty"`
}

// Cancel makes sure that the run starts no further step. The run then stops its
// commands, rolls back if its task says so, and ends as cancelled.
func (o *Ops) Cancel(ctx context.Context, c Caller, r CancelRequest) (store.Run, error) {
	return o.steer(ctx, c, "run.cancel", r.ID, func(RunDetail) (store.Run, error) {
		return o.store.CancelRun(ctx, r.ID, store.Decision{By: c.Actor, Reason: clip(r.Reason)}, nil)
	})
}

// ResolveRequest settles a step whose outcome is unknown.
type ResolveRequest struct {
	RunID
	Host string `json:"host"`
	// Outcome is succeeded, failed, rerun, or recheck to ask the host again.
	Outcome store.Verdict `json:"outcome"`
	// Output is what the step printed. A stage with capture needs it to succeed.
	Output string `json:"output,omitempty"`
}

// Resolve passes a person's verdict to the run.
func (o *Ops) Resolve(ctx context.Context, c Caller, r ResolveRequest) (store.Run, error) {
	return o.steer(ctx, c, "run.resolve", r.ID, func(detail RunDetail) (store.Run, error) {
		verdict := store.Verdict(strings.ToLower(string(r.Outcome)))
		if !slices.Contains([]store.Verdict{store.VerdictSucceeded, store.VerdictFailed, store.VerdictRerun, store.VerdictRecheck}, verdict) {
			return store.Run{}, refusal.Invalid.Errorf("%q is no outcome. Use succeeded, failed, rerun, or recheck to ask the host again.", r.Outcome)
		}
		board, _, err := progress.Load(ctx, o.store, r.ID, detail.Plan, false)
		if err != nil {
			return store.Run{}, err
		}
		i := slices.IndexFunc(board.Hosts, func(h *progress.Host) bool { return strings.EqualFold(h.Name, r.Host) && h.Unsettled() != nil })
		if i < 0 {
			return store.Run{}, refusal.Conflict.Errorf("Run %d has no unknown step on %q. Its status names the hosts that have one.", r.ID, r.Host)
		}
		host, step := board.Hosts[i].Name, board.Hosts[i].Unsettled()
		if err := checkOutput(detail.Plan, board.Hosts[i], verdict, r.Output); err != nil {
			return store.Run{}, err
		}
		return o.store.Ask(ctx, r.ID, func(run *store.Run) (string, error) {
			if i := slices.IndexFunc(run.Resolutions, func(other store.Resolution) bool { return other.Seq == step.Seq }); i >= 0 {
				return "", refusal.Conflict.Errorf("%s has already resolved that step as %s.", run.Resolutions[i].By, run.Resolutions[i].Verdict)
			}
			run.Resolutions = append(run.Resolutions, store.Resolution{Seq: step.Seq, Verdict: verdict, By: c.ID, Output: r.Output})
			return fmt.Sprintf("%s resolved %s on %s as %s", c.ID, step.Stage, host, verdict), nil
		})
	})
}

// checkOutput keeps later stages from running with an empty variable in place
// of a lost capture. The log's output will not do, as its end may be missing.
func checkOutput(plan store.Plan, host *progress.Host, verdict store.Verdict, output string) error {
	step, capture := host.Unsettled(), ""
	if i := slices.Index(host.Steps, step); i >= 0 && verdict == store.VerdictSucceeded {
		capture = plan.Stages[i].Capture
	}
	switch {
	case capture != "" && output == "":
		return refusal.Invalid.Errorf("Later stages read the output of %s as $%s, and it was lost. Give it as the option output, or resolve the step as rerun or failed.",
			step.Stage, task.EnvName("MUSTER_VAR_", capture))
	case capture == "" && output != "":
		return refusal.Invalid.Errorf("Only a stage with capture that is resolved as succeeded takes an output. Leave it out.")
	case len(output) >= runner.KeptOutput || strings.Contains(output, "\x00"):
		return refusal.Invalid.Errorf("The output must be text of less than %d KiB.", runner.KeptOutput>>10)
	}
	return nil
}

// ApprovalRequest answers a run's request for an approval.
type ApprovalRequest struct {
	RunID
	// Number is the approval's place among the run's approvals, from 1, so that
	// a late answer cannot count for a later stage. Zero means the one pending.
	Number int    `json:"number,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// pending returns the approval that the request answers.
func (r ApprovalRequest) pending(run *store.Run) (*store.Approval, error) {
	approval, n := run.PendingApproval(), cmp.Or(r.Number, len(run.Approvals))
	switch {
	case n >= 1 && n <= len(run.Approvals) && run.Approvals[n-1].Granted != nil && (r.Number != 0 || approval == nil):
		return nil, refusal.Conflict.Errorf("%s has already approved that.", run.Approvals[n-1].Granted.By.ID)
	case approval == nil || n != len(run.Approvals):
		return nil, refusal.Conflict.Errorf("Run %d is not waiting for that approval.", run.ID)
	case time.Now().After(approval.Expires):
		return nil, refusal.Conflict.Errorf("The approval of run %d has expired. Ask for the run again.", run.ID)
	}
	return approval, nil
}

// Approve lets exactly the frozen plan go on. Nobody approves their own request.
func (o *Ops) Approve(ctx context.Context, c Caller, r ApprovalRequest) (store.Run, error) {
	return o.steer(ctx, c, "run.approve", r.ID, func(RunDetail) (store.Run, error) {
		return o.store.Ask(ctx, r.ID, func(run *store.Run) (string, error) {
			approval, err := r.pending(run)
			if err != nil {
				return "", err
			}
			if cmp.Or(c.Person, c.ID) == cmp.Or(run.Requester.Person, run.Requester.ID) {
				return "", refusal.Forbidden.Errorf("You asked for run %d, so somebody else has to approve it.", r.ID)
			}
			approval.Granted = &store.Decision{By: c.Actor, Time: time.Now(), Reason: clip(r.Reason)}
			return "Approved by " + c.ID, nil
		})
	})
}

// Reject cancels a run that waits for an approval.
func (o *Ops) Reject(ctx context.Context, c Caller, r ApprovalRequest) (store.Run, error) {
	return o.steer(ctx, c, "run.reject", r.ID, func(RunDetail) (store.Run, error) {
		why := store.Decision{By: c.Actor, Reason: strings.TrimSuffix("approval refused: "+clip(r.Reason), ": ")}
		return o.store.CancelRun(ctx, r.ID, why, func(run *store.Run) error {
			_, err := r.pending(run)
			return err
		})
	})
}

// PauseRequest stops changes from starting.
type PauseRequest struct {
	Reason string `json:"reason,omitempty"`
}

// Pause stops every run from starting another stage. Running commands finish,
// rollbacks and read-only runs go on, and new requests queue. Any operator may
// pull this brake; releasing it takes an admin or the one who pulled it.
func (o *Ops) Pause(ctx context.Context, c Caller, r PauseRequest) (store.Pause, error) {
	a := act{verb: "pause", object: r.Reason}
	if err := o.authorise(ctx, c, store.Operator, a); err != nil {
		return store.Pause{}, err
	}
	if pause, err := o.store.Pause(ctx); err != nil || pause.Paused {
		return pause, err
	}
	pause := store.Pause{Paused: true, By: c.ID, Reason: clip(r.Reason), Since: time.Now()}
	news := strings.TrimSpace("paused muster, so no run starts another stage. " + pause.Reason)
	return pause, o.audited(ctx, c, a, o.setPause(ctx, c, pause, news))
}

// Resume ends a pause.
func (o *Ops) Resume(ctx context.Context, c Caller, _ None) (store.Pause, error) {
	a := act{verb: "resume"}
	if err := o.authorise(ctx, c, store.Operator, a); err != nil {
		return store.Pause{}, err
	}
	pause, err := o.store.Pause(ctx)
	if err != nil || !pause.Paused {
		return pause, err
	}
	if pause.By != c.ID && !c.Is(store.Admin) {
		return pause, o.audited(ctx, c, a, refusal.Forbidden.Errorf("%s paused muster, so they or an admin have to resume it.", pause.By))
	}
	return store.Pause{}, o.audited(ctx, c, a, o.setPause(ctx, c, store.Pause{}, "resumed muster. Runs go on."))
}

// setPause also tells the default channel or, if there is none, the caller's.
// The change stands even if the notice cannot be stored.
func (o *Ops) setPause(ctx context.Context, c Caller, pause store.Pause, news string) error {
	if err := o.store.SetPause(ctx, pause); err != nil || !o.config.Slack.Enabled() {
		return err
	}
	if err := o.store.PostNotice(ctx, store.Notice{Text: c.ID + " " + news, Channel: cmp.Or(o.config.Slack.Channel, c.Channel)}); err != nil {
		o.log.Warn("Slack will not hear of a pause or its end", "error", err)
	}
	return nil
}

// Overview is the state of muster as a whole.
type Overview struct {
	Pause store.Pause `json:"pause"`
	Hosts int         `json:"hosts"`
	// Active is the newest of the runs that are not over, and ActiveCount their number.
	Active      []store.Run `json:"active"`
	ActiveCount int         `json:"activeCount"`
}

// Status returns the overview.
func (o *Ops) Status(ctx context.Context, c Caller, _ None) (overview Overview, err error) {
	active, err := o.ListRuns(ctx, c, RunsRequest{Status: "active"})
	if err != nil {
		return overview, err
	}
	overview.Active = active.Items
	if overview.ActiveCount, err = o.store.Runs().Count(ctx, store.ActiveRuns()); err != nil {
		return overview, err
	}
	if overview.Hosts, err = o.store.Hosts().Count(ctx, store.Query{}); err != nil {
		return overview, err
	}
	overview.Pause, err = o.store.Pause(ctx)
	return overview, err
}

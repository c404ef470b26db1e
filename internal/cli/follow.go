package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const (
	redrawEvery = 250 * time.Millisecond
	// pollEvery is how often the run's record is read, for what its log does not say.
	pollEvery = time.Second
	// tailLines is how much of a failed step's output a report shows.
	tailLines = 10
)

// starter marks a command that starts a run through start, and gives it --detach.
func (a *app) starter(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&a.detach, "detach", "d", false, "print the run's number and return at once")
	return cmd
}

// start asks for a run and shows it live until it ends. The error carries the
// exit code: it is nil only if the run succeeded, or under --detach.
func (a *app) start[Req any](ctx context.Context, endpoint api.Endpoint[Req, store.Run], req Req) error {
	run, err := a.launch(ctx, endpoint, req)
	if err != nil || a.detach {
		return err
	}
	return a.follow(ctx, run.ID)
}

// submit asks for a run.
func (a *app) submit[Req any](ctx context.Context, endpoint api.Endpoint[Req, store.Run], req Req) (store.Run, error) {
	if _, err := a.connect(ctx); err != nil {
		return store.Run{}, err
	}
	if a.detach && a.private != nil {
		return store.Run{}, refusal.Invalid.Errorf("With no server, nothing would carry the run on. Leave out --detach, or start `muster serve`.")
	}
	run, err := a.call(ctx, endpoint, req)
	if refusal.Is(err, refusal.Unavailable) {
		err = fmt.Errorf("%w\nThe run is not confirmed. Look for it with `muster runs` before you ask again", err)
	}
	return run, err
}

// launch asks for a run and says that it is stored.
func (a *app) launch[Req any](ctx context.Context, endpoint api.Endpoint[Req, store.Run], req Req) (store.Run, error) {
	run, err := a.submit(ctx, endpoint, req)
	switch {
	case err != nil:
		return run, err
	case a.detach:
		return run, a.print(run, func() { a.say("%d", run.ID) })
	}
	a.remark("Run %d: %s on %s", run.ID, oneLine(run.Task), run.Hosts)
	a.adviseOn(run)
	return run, nil
}

// follow shows a run live until it ends, then reports on it.
func (a *app) follow(ctx context.Context, id int64) error {
	t := tracker{app: a, id: ops.RunID{ID: id}, showOn: a.out}
	if err := t.track(ctx); err != nil {
		return err
	}
	if err := a.print(t.run, func() { a.report(t.run, t.board.Trouble()) }); err != nil {
		return err
	}
	return exitFor(t.run)
}

// exitFor is nil only for a run that succeeded.
func exitFor(run store.Run) error {
	switch run.Status {
	case store.Succeeded:
		return nil
	case store.Failed:
		return exitFailed
	case store.Cancelled:
		return exitCancelled
	default:
		return exitUnknown
	}
}

// report prints what went wrong in a run, how it stands, and what can be done next.
func (a *app) report(run store.Run, trouble []progress.Group) {
	for _, group := range trouble {
		a.say("\n%s", oneLine(group.String()))
		lines := hostLines(group.Tail)
		if len(lines) > 0 && len(group.Hosts) > 1 {
			a.say("  on %s:", group.Hosts[0])
		}
		for _, line := range lines[max(0, len(lines)-tailLines):] {
			a.say("  | %s", line)
		}
	}
	a.say("\n%s", verdict(run, trouble))
	a.adviseOn(run)
}

// verdict says how a run stands, less the causes in trouble.
func verdict(run store.Run, trouble []progress.Group) string {
	headline := fmt.Sprintf("Run %d is %s", run.ID, run.Status)
	if run.Status.Final() {
		headline = strings.TrimSuffix(fmt.Sprintf("Run %d %s after %s", run.ID, run.Status, progress.Took(run.Started, run.Finished)), " after ")
	}
	summary := run.Summary + "\n"
	for _, group := range trouble {
		summary = strings.Replace(summary, group.String()+"\n", "", 1)
	}
	if lines := hostLines([]byte(strings.TrimSpace(summary))); len(lines) > 0 {
		return headline + ": " + strings.Join(lines, "\n  ")
	}
	return headline
}

func (a *app) adviseOn(run store.Run) {
	switch {
	case run.PendingApproval() != nil:
		a.remark("Somebody other than %s can let it go on with `muster approve %d`.", run.Requester.ID, run.ID)
	case run.Status == store.Failed:
		a.remark("`muster logs %d` has all output, and `muster retry %[1]d` runs what is left.", run.ID)
	}
}

// tracker keeps a board in step with a run on the server.
type tracker struct {
	*app
	id ops.RunID
	// showOn is where progress is displayed. Nil, and --json, mean nowhere.
	showOn *safeWriter
	// each, if set, sees every event after the board has.
	each func(store.Event)

	run     store.Run
	board   *progress.Board
	display *display
	after   int64
}

// track returns once the run has ended, or can go no further until a person
// resolves a step. An interrupt leaves the run going on, unless there is no
// server to carry it: then it is cancelled.
func (t *tracker) track(ctx context.Context) error {
	detail, err := t.app.call(ctx, api.GetRun, t.id)
	if err == nil {
		if t.private != nil {
			t.private.carry <- t.id.ID
		}
		t.run, t.board = detail.Run, progress.New(detail.Plan.Stages)
		if t.showOn != nil && !t.json {
			t.display = newDisplay(t.showOn, t.board)
		}
		err = t.stream(ctx)
	}
	switch {
	case err == nil || refusal.Is(err, refusal.NotFound):
		return err
	case ctx.Err() == nil || t.private == nil || t.board == nil:
		t.remark("No longer watching. Run %d is not affected: see `muster watch %[1]d` and `muster cancel %[1]d`.", t.id.ID)
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if _, err := t.app.call(ctx, api.Cancel, ops.CancelRequest{RunID: t.id, Reason: "interrupted"}); err != nil && !refusal.Is(err, refusal.Conflict) {
		return err
	}
	return t.stream(ctx)
}

// heard is what comes from the server: an event, an error, or word of a break.
type heard struct {
	event  store.Event
	err    error
	notice string
}

func (t *tracker) stream(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	news := t.listen(ctx)
	defer func() {
		stop()
		for range news { // unblocks the listener, and waits for it
		}
	}()
	redraw, poll := time.NewTicker(redrawEvery), time.NewTicker(pollEvery)
	defer redraw.Stop()
	defer poll.Stop()
	// stuck counts polls in a row, with no event between, that found the run waiting for a verdict.
	for stuck := 0; stuck < 2; {
		select {
		case next, open := <-news:
			if !open {
				return t.finish(ctx)
			}
			if stuck = 0; next.err != nil {
				return next.err
			}
			t.take(next)
		case <-redraw.C:
			t.refresh(false)
		case <-poll.C:
			// A failure here is the stream's to report.
			if t.read(ctx) == nil && t.run.Status == store.Waiting && t.needsVerdict() {
				stuck++
			} else {
				stuck = 0
			}
		}
	}
	t.refresh(true)
	return nil
}

// needsVerdict reports whether a step is unknown and no other host can still move by itself.
func (t *tracker) needsVerdict() bool {
	return t.run.Counts.Unknown > 0 && len(t.board.Groups(progress.Unknown)) > 0 && len(t.board.Groups(progress.Running, progress.Waiting)) == 0
}

func (t *tracker) listen(ctx context.Context) <-chan heard {
	news := make(chan heard, 256)
	t.client.OnBreak = func(error) { news <- heard{notice: "The server does not answer. Waiting for it to come back."} }
	events := api.Events.Follow(ctx, t.client, ops.EventsRequest{RunID: t.id, After: t.after})
	go func() {
		defer close(news)
		for event, err := range events {
			news <- heard{event: event, err: err}
		}
	}()
	return news
}

func (t *tracker) take(next heard) {
	switch {
	case next.notice != "" && t.display != nil:
		t.display.interject(next.notice)
	case next.notice != "":
		t.remark("%s", next.notice)
	default:
		t.after = next.event.Seq
		t.board.Apply(next.event)
		if t.display != nil {
			t.display.observe(next.event)
		}
		if t.each != nil {
			t.each(next.event)
		}
	}
}

func (t *tracker) read(ctx context.Context) error {
	detail, err := t.app.call(ctx, api.GetRun, t.id)
	if err == nil {
		t.run = detail.Run
	}
	return err
}

// finish takes the result from the run's record, never from what was displayed.
func (t *tracker) finish(ctx context.Context) error {
	err := t.read(ctx)
	t.refresh(true)
	return err
}

func (t *tracker) refresh(last bool) {
	if t.display != nil {
		t.display.refresh(t.run, last)
	}
}

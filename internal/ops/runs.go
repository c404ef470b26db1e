package ops

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/templates"
)

// RunID names a run.
type RunID struct {
	ID int64 `json:"-" params:"id"`
}

// RunDetail is a run with what it does.
type RunDetail struct {
	store.Run
	Plan store.Plan `json:"plan"`
}

// GetRun returns a run and its frozen plan.
func (o *Ops) GetRun(ctx context.Context, c Caller, r RunID) (RunDetail, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "run.get", run: r.ID}); err != nil {
		return RunDetail{}, err
	}
	return o.runDetail(ctx, r.ID)
}

func (o *Ops) runDetail(ctx context.Context, id int64) (detail RunDetail, err error) {
	if detail.Run, err = o.store.Run(ctx, id); err == nil {
		detail.Plan, err = o.store.PlanOf(ctx, detail.Run)
	}
	return detail, err
}

// RunBoard is a run with the state of every step.
type RunBoard struct {
	RunDetail
	Board *progress.Board `json:"board"`
	// After is the last event that Board includes. Follow from there to keep it current.
	After int64 `json:"after"`
}

// GetBoard returns a run with each host's steps and the end of their output.
func (o *Ops) GetBoard(ctx context.Context, c Caller, r RunID) (RunBoard, error) {
	detail, err := o.GetRun(ctx, c, r)
	if err != nil {
		return RunBoard{}, err
	}
	board, log, err := progress.Load(ctx, o.store, r.ID, detail.Plan, true)
	return RunBoard{RunDetail: detail, Board: board, After: log.Last()}, err
}

// RunBrief is a run with how each stage stands and what went wrong. Unlike a
// RunBoard, it does not grow with the steps that went well.
type RunBrief struct {
	RunDetail
	Stages  []progress.StageOutline `json:"stages"`
	Trouble []progress.Group        `json:"trouble,omitempty"`
}

// GetRunBrief is GetBoard summed up.
func (o *Ops) GetRunBrief(ctx context.Context, c Caller, r RunID) (RunBrief, error) {
	run, err := o.GetBoard(ctx, c, r)
	if err != nil {
		return RunBrief{}, err
	}
	return RunBrief{RunDetail: run.RunDetail, Stages: run.Board.Outline(), Trouble: run.Board.Trouble()}, nil
}

// RunsRequest lists runs. At most one filter may be set.
type RunsRequest struct {
	// Status is a run status, or "active" for all that are not over.
	Status string `json:"-" query:"status"`
	Task   string `json:"-" query:"task"`
	Pool   string `json:"-" query:"pool"`
	Host   string `json:"-" query:"host"`
	store.Paging
}

// ListRuns lists runs, newest first.
func (o *Ops) ListRuns(ctx context.Context, c Caller, r RunsRequest) (store.Page[store.Run], error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "run.list"}); err != nil {
		return store.Page[store.Run]{}, err
	}
	if !slices.Contains([]store.Status{"", "active", store.Queued, store.Waiting, store.Running, store.Succeeded, store.Failed, store.Cancelled}, store.Status(r.Status)) {
		return store.Page[store.Run]{}, refusal.Invalid.Errorf("%q is no status. Use active, queued, waiting, running, succeeded, failed or cancelled.", r.Status)
	}
	withStatus := func(status string) store.Query {
		if status == "active" {
			return store.Query{Tag: store.ActiveRuns().Tag, Descending: true}
		}
		return store.RunsWithStatus(store.Status(status))
	}
	q, err := oneFilter(store.AllRuns(),
		filter{"status", r.Status, withStatus}, filter{"task", r.Task, store.RunsOfTask},
		filter{"pool", r.Pool, store.RunsOfPool}, filter{"host", r.Host, store.RunsOnHost})
	if err != nil {
		return store.Page[store.Run]{}, err
	}
	if r.Host != "" {
		return o.historyOfHost(ctx, o.store.Runs(), store.RunsOnHost, r.Host, r.Paging)
	}
	page, err := o.store.Runs().Page(ctx, q, r.Paging)
	if err == nil && len(page.Items) == 0 && r.Cursor == "" {
		err = o.misspeltFilter(ctx, r)
	}
	return page, err
}

// misspeltFilter keeps a slip in a name from looking like a task or pool that never ran.
func (o *Ops) misspeltFilter(ctx context.Context, r RunsRequest) error {
	what, given, known := "pool", r.Pool, slices.Sorted(maps.Keys(o.config.Pools))
	if r.Task != "" {
		what, given, known = "task", r.Task, append(o.taskNames(ctx), templates.Names()...)
	}
	if hint := suggest.Hint(given, known); hint != "" && !slices.Contains(known, given) {
		return refusal.NotFound.Errorf("There is no %s %.80q, and no run of one.%s", what, given, hint)
	}
	return nil
}

// EventsRequest reads a run's log.
type EventsRequest struct {
	RunID
	// After skips the events up to and including this one.
	After int64 `json:"-" query:"after" header:"Last-Event-ID"`
	// Host keeps only that host's events, and those about the whole run.
	Host string `json:"-" query:"host"`
	// NoFollow ends at the present end of the log, though the run may go on.
	NoFollow bool `json:"-" query:"noFollow"`
}

var errEnough = errors.New("the reader has stopped")

// Events returns a run's events as they happen. The sequence ends once the
// run's record is final, with ctx, or after an error.
func (o *Ops) Events(ctx context.Context, c Caller, r EventsRequest) (iter.Seq2[store.Event, error], error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "run.events", run: r.ID}); err != nil {
		return nil, err
	}
	if _, err := o.store.Run(ctx, r.ID); err != nil {
		return nil, err
	}
	return func(yield func(store.Event, error) bool) {
		err := o.follow(ctx, r, func(event store.Event) error {
			if !yield(event, nil) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(store.Event{}, err)
		}
	}, nil
}

func (o *Ops) follow(ctx context.Context, r EventsRequest, each func(store.Event) error) error {
	watch := o.store.Watch(store.TopicRun(r.ID))
	defer watch.Stop()
	log := o.store.Log(r.ID, max(r.After, 0))
	for {
		// The record is read first: once it is final, the log is whole.
		run, err := o.store.Run(ctx, r.ID)
		if err != nil {
			return err
		}
		err = log.ReadSome(ctx, true, func(event *store.Event) bool {
			return !event.Type.Private() && (r.Host == "" || event.Host == "" || strings.EqualFold(event.Host, r.Host))
		}, each)
		if err != nil || run.Status.Final() || r.NoFollow {
			return err
		}
		select {
		case <-watch.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// DeleteRun removes a finished run and its output. The audit trail keeps its entries.
func (o *Ops) DeleteRun(ctx context.Context, c Caller, r RunID) (None, error) {
	a := act{verb: "run.delete", run: r.ID}
	if err := o.authorise(ctx, c, store.Admin, a); err != nil {
		return None{}, err
	}
	if err := o.audited(ctx, c, a, o.store.DeleteRun(ctx, r.ID)); err != nil {
		return None{}, err
	}
	if err := o.site.DropFetched(ctx); err != nil {
		o.log.Warn("fetched files stay until retention's next pass", "run", r.ID, "error", err)
	}
	return None{}, nil
}

package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/sleep"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

const (
	// leaseTTL is how long after a replica's last word its runs are taken over.
	leaseTTL   = 10 * time.Second
	leaseRenew = 2 * time.Second
	tidyWithin = 3 * time.Second
	// recheck is how soon the engine looks again after a failure.
	recheck = time.Second
	// lookAnyway bounds the time between passes. A write whose caller gave up can
	// land after its announcement, and the wall clock can jump.
	lookAnyway = 10 * time.Second
)

var errLeaseLapsed = errors.New("this replica could not renew its lease")

// Observer is told what this replica finishes. Its methods must not block.
type Observer interface {
	StepFinished(task string, step progress.Step)
	RunFinished(run store.Run)
}

type noObserver struct{}

func (noObserver) StepFinished(string, progress.Step) {}
func (noObserver) RunFinished(store.Run)              {}

// Options is what an engine needs.
type Options struct {
	Store *store.Store
	Fleet *fleet.Fleet
	Kinds []task.Kind
	Log   *slog.Logger
	// ApprovalTTL is how long a stage waits for its approval.
	ApprovalTTL time.Duration
	// Observer may be nil.
	Observer Observer
	// Only, if set, chooses the runs to work on. The others keep their place in
	// line. Announce store.TopicLine when its answer changes.
	Only func(*store.Run) bool
}

// Engine works on the runs of one store. Any number of engines may share one.
type Engine struct {
	store       *store.Store
	fleet       *fleet.Fleet
	kinds       []task.Kind
	log         *slog.Logger
	observer    Observer
	approvalTTL time.Duration
	only        func(*store.Run) bool
	replica     string

	paused     atomic.Bool
	leaseUntil atomic.Pointer[time.Time]
	executions sync.WaitGroup
	tidying    sync.WaitGroup

	mu     sync.Mutex // guards active
	active map[int64]*claim
}

// claim is a run that this replica is working on, or about to.
type claim struct {
	x *execution
	// asked is the run's Asked when the execution was last told.
	asked int64
}

// New returns an engine that does nothing until Run is called.
func New(o Options) *Engine {
	if o.Observer == nil {
		o.Observer = noObserver{}
	}
	return &Engine{
		store: o.Store, fleet: o.Fleet, kinds: o.Kinds, log: o.Log, observer: o.Observer, approvalTTL: o.ApprovalTTL,
		only: o.Only, replica: rand.Text()[:12], active: map[int64]*claim{},
	}
}

func leaseOf(replica string) string { return "replica/" + replica }

// Run works until ctx ends. It then detaches from the commands on the hosts,
// which go on, and hands its runs over to other replicas or the next start.
func (e *Engine) Run(ctx context.Context) {
	watch := e.store.Watch(store.TopicLine)
	defer watch.Stop()
	var leasing sync.WaitGroup
	if e.store.Shared() {
		leasing.Go(func() { e.keepLease(ctx) })
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for failing := false; ctx.Err() == nil; {
		select {
		case <-watch.C:
		case <-timer.C:
		case <-ctx.Done():
			continue
		}
		wake, err := e.dispatch(ctx, time.Now())
		if err != nil && !failing && ctx.Err() == nil {
			e.log.Warn("cannot read the queue", "error", err)
		}
		if failing = err != nil; failing {
			wake = time.Now().Add(recheck)
		}
		timer.Reset(time.Until(earlier(wake, time.Now().Add(lookAnyway))))
	}
	e.executions.Wait()
	leasing.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyWithin)
	defer cancel()
	if err := e.store.Release(ctx, leaseOf(e.replica), e.replica); err != nil {
		e.log.Warn("other replicas take over only when the lease expires", "error", err)
	}
	e.tidying.Wait()
}

// keepLease tells other replicas that this one is alive. When that fails for
// the length of the lease, it lets go of every run: the fences would stop its
// writes and commands anyway, but not its calls to a controller.
func (e *Engine) keepLease(ctx context.Context) {
	lapse := time.AfterFunc(leaseTTL, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, c := range e.active {
			c.x.abandon(errLeaseLapsed)
		}
	})
	defer lapse.Stop()
	for ctx.Err() == nil {
		until, pause := time.Now().Add(leaseTTL), leaseRenew
		if held, err := e.store.Hold(ctx, leaseOf(e.replica), e.replica, leaseTTL); held && err == nil {
			lapse.Reset(time.Until(until))
			if e.leaseUntil.Swap(&until) == nil {
				e.store.Announce(store.TopicLine)
			}
		} else {
			pause = storeRetry
		}
		_ = sleep.For(ctx, pause) // the loop's condition sees the end
	}
}

func (e *Engine) leased(now time.Time) bool {
	until := e.leaseUntil.Load()
	return !e.store.Shared() || until != nil && now.Before(*until)
}

// begin claims a run, as it was just read, in the background. A stale run is
// only claimed to end it.
func (e *Engine) begin(ctx context.Context, run store.Run, stale bool) {
	x := &execution{
		Engine: e, run: run, stale: stale, log: e.log.With("run", run.ID),
		reports: make(chan report, reportsWaiting), asked: make(chan struct{}, 1),
	}
	x.ctx, x.abandon = context.WithCancelCause(ctx)
	e.mu.Lock()
	e.active[run.ID] = &claim{x: x, asked: run.Asked}
	e.mu.Unlock()
	e.executions.Go(func() {
		err := x.execute()
		if err != nil {
			err = cmp.Or(context.Cause(x.ctx), err)
		}
		x.close()
		if err != nil && ctx.Err() == nil && !errors.Is(err, errTaken) {
			x.log.Warn("let go of the run", "error", err)
			_ = sleep.For(ctx, recheck) // so that a lasting fault does not spin
		}
		e.mu.Lock()
		delete(e.active, run.ID)
		e.mu.Unlock()
		if !x.run.Status.Final() {
			e.store.Announce(store.TopicLine)
		}
	})
}

var errTaken = errors.New("the run changed before it could be claimed")

// execute claims the run and works on it. A fault of muster's own fails this run only.
func (x *execution) execute() error {
	seen, contested := x.run, false
	claimed, err := x.store.UpdateRun(x.ctx, seen.ID, func(r *store.Run) error {
		if r.Status.Final() || r.Epoch != seen.Epoch {
			return errTaken
		}
		if r.Epoch == 0 {
			r.Status, r.Started, r.Summary = store.Running, time.Now(), ""
		}
		contested = r.Owner != ""
		r.Owner, r.Epoch = x.replica, r.Epoch+1
		return nil
	})
	if err != nil {
		return err
	}
	x.run, x.claimed, x.syncedAt = claimed, claimed, time.Now()
	err = x.guarded(contested)
	if err == nil || x.ctx.Err() != nil || store.IsOutage(err) || errors.Is(err, store.ErrFenced) || errors.Is(err, store.ErrBehind) {
		return err
	}
	x.log.Error("run cannot go on", "error", err)
	x.unstored = nil
	return x.end(store.Failed, x.run.Counts, fmt.Sprintf("muster could not go on with the run: %v. Commands that had started were left running.", err))
}

func (x *execution) guarded(contested bool) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			x.log.Error("engine panicked", "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("a fault of its own (%v)", cause)
		}
	}()
	if err := x.load(contested); err != nil {
		return err
	}
	if x.stale {
		return x.end(store.Cancelled, x.board.Counts(), x.run.Cancel.CancelNote()+". The run came from a backup, so nothing was stopped or rolled back on its hosts.")
	}
	return x.loop()
}

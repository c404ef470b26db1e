package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/internal/sleep"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

const (
	// longWait is the shortest wait for which a host gives up its connection,
	// and a run with nothing else to do gives up its owner.
	longWait = 4 * time.Second
	// unloggedWait is the longest wait that is not logged again when a stage is
	// still waiting for the same thing.
	unloggedWait = 5 * time.Minute
	// gatherFor is how long results that hold nothing up may stay unwritten.
	gatherFor      = 25 * time.Millisecond
	storeRetry     = 300 * time.Millisecond
	reportsAtOnce  = 4096
	reportsWaiting = 256
	// unlistedSecret is the length from which a secret is masked in runs that
	// do not use it. A shorter one, such as a port, would blank ordinary output.
	unlistedSecret = 8
)

// execution is one replica's turn at one run. A single loop decides, writes to
// the log and only then acts; workers run the stages and report back to it.
type execution struct {
	*Engine
	log     *slog.Logger
	ctx     context.Context
	abandon context.CancelCauseFunc
	reports chan report
	// asked receives when the run's record may hold a new request.
	asked      chan struct{}
	outputSize atomic.Int64
	workers    sync.WaitGroup

	// stale marks a run from a backup that was cancelled before muster was resumed.
	stale bool

	// Workers read these, which do not change once loaded.
	claimed store.Run
	plan    store.Plan
	task    *task.Task
	env     []string
	secrets map[string]string
	masker  *secret.Masker
	// earlierMemos is the memos of all hosts together, as they were loaded.
	earlierMemos map[string][]byte

	// The rest belongs to the loop.
	run      store.Run
	board    *progress.Board
	members  []*member
	byName   map[string]*member
	events   *store.Log
	unstored []store.Event
	waiters  []chan struct{}
	jobs     []*job
	finished []*member
	windows  []int
	squads   []int // the size of each
	// closing marks the stages that wait for all batches: each is for at most a
	// batch of hosts, and the other hosts have no stage after it.
	closing  []bool
	busy     int
	syncedAt time.Time
}

// report is an event from a worker.
type report struct {
	event store.Event
	// stored, if set, is closed once the event is in the log.
	stored chan struct{}
	// ended, if set, is the host whose worker is done.
	ended *member
}

func (x *execution) send(r report) {
	select {
	case x.reports <- r:
	case <-x.ctx.Done():
	}
}

// load reads the run as it stands. If another replica may still believe that it
// owns the run, load first shuts that one out of the log.
func (x *execution) load(contested bool) (err error) {
	if x.plan, err = x.store.PlanOf(x.ctx, x.run); err != nil {
		return err
	}
	if x.task, err = task.Parse(x.plan.Text, x.kinds); err != nil {
		return fmt.Errorf("read the run's task: %w", err)
	}
	for {
		if x.board, x.events, err = progress.Load(x.ctx, x.store, x.run.ID, x.plan, false); err != nil {
			return err
		}
		if !contested {
			break
		}
		fence := store.Event{Type: store.EventNote, Time: time.Now(), Text: "muster picked the run up again after an interruption"}
		if _, _, err = x.events.Append(x.ctx, x.claimed.Epoch, []store.Event{fence}); err == nil {
			break
		} else if !errors.Is(err, store.ErrBehind) {
			return err
		}
	}
	x.byName, x.earlierMemos = map[string]*member{}, map[string][]byte{}
	for _, host := range x.board.Hosts {
		maps.Copy(x.earlierMemos, host.Memos)
		m := &member{Host: host, tidied: host.Result != "" && !slices.ContainsFunc(x.plan.Stages, func(s store.PlanStage) bool { return s.OnFailure })}
		x.members, x.byName[host.Name] = append(x.members, m), m
		for _, step := range host.Steps {
			if step != nil {
				x.outputSize.Add(int64(step.Size))
			}
		}
	}
	x.lineUp()
	x.env = slices.Concat(x.plan.Env, task.InputEnv(x.run.Inputs), []string{"MUSTER_RUN=" + strconv.FormatInt(x.run.ID, 10)})
	if x.events.Last() > 0 {
		// A request noted in the log just read is in the record by now.
		if err := x.reread(); err != nil {
			return err
		}
	}
	if x.claimed.Epoch == 1 {
		x.emit(store.Event{Type: store.EventRunStarted})
	}
	return x.loadSecrets()
}

// loadSecrets masks also those that the task does not list: a command can
// print what another run has put on the host.
func (x *execution) loadSecrets() error {
	stored, err := x.store.Secrets().List(x.ctx, store.Query{})
	if err != nil {
		return err
	}
	x.secrets = map[string]string{}
	var values []string
	for _, sealed := range stored {
		value, err := x.store.Unseal(sealed.Sealed)
		if err != nil {
			return err
		}
		listed := slices.ContainsFunc(x.task.Stages, func(s task.Stage) bool { return slices.Contains(s.Secrets, sealed.Name) })
		if listed {
			x.secrets[sealed.Name] = value
		}
		if listed || len(value) >= unlistedSecret {
			values = append(values, value)
		}
	}
	x.masker = secret.NewMasker(values)
	return nil
}

// loop returns nil once the run has ended or gone to sleep.
func (x *execution) loop() error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		next, err := x.advance(time.Now())
		if err != nil {
			return err
		}
		due := x.commitDue()
		if !due.After(next.now) {
			if err := x.commit(); err != nil {
				return err
			}
			x.act()
			if next.over {
				return x.finish()
			}
			idle := x.busy == 0 && (next.wake.IsZero() || time.Until(next.wake) >= longWait)
			if idle && len(x.asked) == 0 {
				return x.sleepUntil(next)
			}
			if due, err = x.syncIfDue(next); err != nil {
				return err
			}
		}
		timer.Stop()
		if wake := earlier(next.wake, due); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		select {
		case r := <-x.reports:
			x.receive(r)
		case <-x.asked:
			if err := x.persist(x.reread); err != nil {
				return err
			}
		case <-timer.C:
		case <-x.ctx.Done():
			return context.Cause(x.ctx)
		}
	}
}

// receive takes r and the reports that are waiting behind it, so that they share one write.
func (x *execution) receive(r report) {
	for size := 0; ; r = <-x.reports {
		x.accept(r)
		if size += len(r.event.Output); len(x.reports) == 0 || len(x.unstored) >= reportsAtOnce || size > StepOutputLimit {
			return
		}
	}
}

func (x *execution) accept(r report) {
	if r.stored != nil {
		x.waiters = append(x.waiters, r.stored)
	}
	if r.ended == nil {
		x.emit(r.event)
		return
	}
	r.ended.job = nil
	x.busy--
	event, step := r.event, x.board.StepOf(r.event)
	wait := time.Until(event.Until)
	if wait >= longWait || event.Type == store.EventUnknown {
		r.ended.link.close()
	}
	stillWaiting := event.Type == store.EventWaiting && step.State == progress.Waiting && step.Text == event.Text && wait < unloggedWait
	// A second event would void a verdict that is on its way for the first.
	stillUnknown := event.Type == store.EventUnknown && step.State == progress.Unknown
	if stillWaiting || stillUnknown {
		step.Until = event.Until
		return
	}
	x.emit(event)
	if step.State.Ended() && !event.Undo {
		x.observer.StepFinished(x.run.Task, *step)
	}
}

// emit applies an event to the board. Nothing acts on it before the next commit.
func (x *execution) emit(event store.Event) {
	event.Time = time.Now()
	x.board.Apply(event)
	x.unstored = append(x.unstored, event)
}

// commitDue returns how long the emitted events can wait for more to share
// their write. It is the zero time if anything is waiting for them.
func (x *execution) commitDue() time.Time {
	if x.busy == 0 || len(x.jobs)+len(x.waiters) > 0 || len(x.unstored) == 0 || len(x.unstored) >= reportsAtOnce {
		return time.Time{}
	}
	return x.unstored[0].Time.Add(gatherFor)
}

// commit writes the emitted events to the log, waiting out any store outage.
func (x *execution) commit() error {
	asked := false
	for rest := x.unstored; len(rest) > 0; {
		err := x.persist(func() error {
			stored, passed, err := x.events.Append(x.ctx, x.claimed.Epoch, rest)
			rest, asked = rest[stored:], asked || passed
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, event := range x.unstored {
		if event.Type == store.EventUnknown {
			x.board.StepOf(event).Seq = event.Seq // which a resolution will name
		}
	}
	x.unstored = nil
	if !asked {
		return nil
	}
	if err := x.persist(x.reread); err != nil {
		return err
	}
	x.interrupt()
	x.poke()
	return nil
}

// act does what the events just committed announced.
func (x *execution) act() {
	for _, stored := range x.waiters {
		close(stored)
	}
	for _, j := range x.jobs {
		x.workers.Go(func() { x.work(j) })
	}
	for _, m := range x.finished {
		x.tidy(m)
	}
	x.waiters, x.jobs, x.finished = nil, nil, nil
}

// tidy removes the journal of a host that has no step left, in the background.
// One that cannot be reached now is swept by a later run.
func (x *execution) tidy(m *member) {
	l, token := m.link, m.Journal
	m.link = link{}
	x.tidying.Go(func() {
		defer l.close()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(x.ctx), tidyWithin)
		defer cancel()
		if token != "" && l.open(ctx, x, m.Name, token) == nil {
			if err := l.journal.Remove(ctx); err != nil {
				x.log.Debug("journal left on host", "host", m.Name, "error", err)
			}
		}
	})
}

func (x *execution) poke() {
	select {
	case x.asked <- struct{}{}:
	default:
	}
}

func (x *execution) reread() error {
	run, err := x.store.Run(x.ctx, x.run.ID)
	if err != nil {
		return err
	}
	if run.Epoch != x.claimed.Epoch {
		return store.ErrFenced
	}
	x.run = run
	return nil
}

// persist repeats a store call for as long as the store is out.
func (x *execution) persist(call func() error) error {
	for logged := false; ; logged = true {
		err := call()
		if !store.IsOutage(err) {
			return err
		}
		if !logged && x.ctx.Err() == nil {
			x.log.Warn("run waits for the store", "error", err)
		}
		if err := sleep.For(x.ctx, storeRetry); err != nil {
			return err
		}
	}
}

// close detaches from whatever is still running on the hosts.
func (x *execution) close() {
	x.abandon(nil)
	x.workers.Wait()
	for _, m := range x.members {
		m.link.close()
	}
	if x.task == nil {
		return
	}
	for _, stage := range x.task.Stages {
		if closer, ok := stage.Action.(io.Closer); ok {
			if err := x.contain(&stage, closer.Close); err != nil {
				x.log.Warn("stage left something behind", "stage", stage.Name, "error", err)
			}
		}
	}
}

package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/runner/stages"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb"
)

// These tests are about the engine's decisions, so their stage kinds touch no
// host. The end-to-end tests cover the same engine over real SSH.

var (
	alice = ops.Caller{ID: "alice", Grants: []store.Grant{{Role: store.Admin}}}
	bob   = ops.Caller{ID: "bob", Grants: []store.Grant{{Role: store.Admin}}}
)

// site is a store, an engine that can be restarted, and a record of stage calls.
type site struct {
	*ops.Ops
	t       *testing.T
	store   *store.Store
	options runner.Options
	stop    func()
	// deaf makes every stop unconfirmed.
	deaf atomic.Bool

	mu    sync.Mutex
	calls []string
	// script decides what a stage answers. Nil means done.
	script func(ctx context.Context, call string, step *runner.Step) runner.Outcome
}

func newSite(t *testing.T, db docdb.DB, hosts string) *site {
	t.Helper()
	st, err := store.Open(t.Context(), db, secret.GenerateKey())
	must(t, err)
	for _, name := range store.Names(hosts) {
		must(t, st.Hosts().Insert(t.Context(), store.Host{Hostname: name, Groups: []string{"all"}}))
	}
	cfg, err := config.Load("")
	must(t, err)
	s := &site{t: t, store: st}
	kinds := []task.Kind{
		{Mode: "Test", Type: "One", New: func() task.Action { return &one{scripted{site: s}} }},
		{Mode: "Test", Type: "All", New: func() task.Action { return &all{scripted{site: s}} }},
	}
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	hostsOf := fleet.New(st, nil, false)
	s.Ops = ops.New(&stages.Site{Config: cfg, Store: st, Fleet: hostsOf, Log: log}, kinds, "")
	s.options = runner.Options{Store: st, Fleet: hostsOf, Kinds: kinds, Log: log, ApprovalTTL: time.Hour}
	s.stop = s.startEngine()
	return s
}

func (s *site) startEngine() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { runner.New(s.options).Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(stop)
	return stop
}

func (s *site) restart() {
	s.stop()
	s.stop = s.startEngine()
}

func (s *site) answer(script func(ctx context.Context, call string, step *runner.Step) runner.Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
}

// failAt makes the named calls fail and all others succeed. A call named with a
// final "!" cannot reach its host, and one with "?" loses its outcome.
func (s *site) failAt(calls ...string) {
	s.answer(func(_ context.Context, call string, _ *runner.Step) runner.Outcome {
		switch {
		case slices.Contains(calls, call):
			return runner.Failedf("broken")
		case slices.Contains(calls, call+"!"):
			return runner.Failed(runner.Unreached(errors.New("no route")))
		case slices.Contains(calls, call+"?"):
			return runner.Unknown("no evidence")
		}
		return runner.Done("")
	})
}

// taskOf writes a task. A stage is its name, then any further keys in flow style.
func taskOf(header string, stageList ...string) string {
	text := header + "\nexecutionList:\n"
	for _, stage := range stageList {
		if stage == "onFailure" {
			text += "onFailure:\n"
			continue
		}
		if !strings.Contains(stage, "type:") {
			stage += ", type: One"
		}
		text += fmt.Sprintf("  - stage: {name: %s, mode: Test}\n", stage)
	}
	return text
}

func (s *site) start(template, hosts string) int64 {
	s.t.Helper()
	run, err := s.StartRun(s.t.Context(), alice, ops.RunRequest{Template: template, Hosts: []string{hosts}})
	must(s.t, err)
	return run.ID
}

func (s *site) until(what string, met func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !met(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			runs, _ := s.store.Runs().List(s.t.Context(), store.ActiveRuns())
			s.t.Fatalf("never happened: %s\ncalls: %v\nactive runs: %+v", what, s.called(), runs)
		}
	}
}

func (s *site) run(id int64) store.Run {
	s.t.Helper()
	run, err := s.store.Run(s.t.Context(), id)
	must(s.t, err)
	return run
}

func (s *site) ended(id int64) store.Run {
	s.t.Helper()
	s.until("the run ends", func() bool { return s.run(id).Status.Final() })
	return s.run(id)
}

func (s *site) wantEnd(id int64, status store.Status, summary string) {
	s.t.Helper()
	if run := s.ended(id); run.Status != status || !strings.Contains(run.Summary, summary) {
		s.t.Fatalf("run %d is %s with %q, want %s with %q", id, run.Status, run.Summary, status, summary)
	}
}

func (s *site) waitsWith(id int64, summary string) {
	s.t.Helper()
	s.until("the run waits with "+summary, func() bool {
		run := s.run(id)
		return run.Status == store.Waiting && run.Owner == "" && strings.Contains(run.Summary, summary)
	})
}

func (s *site) board(id int64) *progress.Board {
	s.t.Helper()
	found, err := s.GetBoard(s.t.Context(), alice, ops.RunID{ID: id})
	must(s.t, err)
	return found.Board
}

func (s *site) called() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// wantCalls checks the calls since the last check. They come in the given
// rounds, and in any order within a round.
func (s *site) wantCalls(rounds ...string) {
	s.t.Helper()
	s.mu.Lock()
	got := s.calls
	s.calls = nil
	s.mu.Unlock()
	rest := slices.Clone(got)
	for _, round := range rounds {
		want := strings.Fields(round)
		if len(rest) < len(want) || !slices.Equal(slices.Sorted(slices.Values(rest[:len(want)])), slices.Sorted(slices.Values(want))) {
			s.t.Fatalf("calls were %v, want %q", got, rounds)
		}
		rest = rest[len(want):]
	}
	if len(rest) > 0 {
		s.t.Fatalf("calls were %v, want %q", got, rounds)
	}
}

type scripted struct {
	Commits bool `yaml:"commits"`
	site    *site
}

func (*scripted) Validate() error         { return nil }
func (*scripted) Describe() string        { return "scripted" }
func (k *scripted) Traits() runner.Traits { return runner.Traits{Commits: k.Commits} }

// Stop panics in a stage named "brittle".
func (k *scripted) Stop(_ context.Context, step *runner.Step) error {
	if step.Stage.Name == "brittle" {
		panic("snap")
	}
	if k.site.deaf.Load() {
		return errors.New("no answer")
	}
	return nil
}

// call is named "stage@hosts", with a leading minus for a rollback.
func (k *scripted) call(ctx context.Context, sign string, steps ...*runner.Step) []runner.Outcome {
	var hosts []string
	for _, step := range steps {
		hosts = append(hosts, step.Host)
	}
	k.site.mu.Lock()
	k.site.calls = append(k.site.calls, sign+steps[0].Stage.Name+"@"+hostlist.Fold(hosts))
	script := k.site.script
	k.site.mu.Unlock()
	outcomes := make([]runner.Outcome, len(steps))
	for i, step := range steps {
		if outcomes[i] = runner.Done(""); script != nil {
			outcomes[i] = script(ctx, sign+step.Stage.Name+"@"+step.Host, step)
		}
	}
	return outcomes
}

type one struct {
	scripted `yaml:",inline"`
}

func (k *one) Run(ctx context.Context, s *runner.Step) runner.Outcome  { return k.call(ctx, "", s)[0] }
func (k *one) Undo(ctx context.Context, s *runner.Step) runner.Outcome { return k.call(ctx, "-", s)[0] }

type all struct {
	scripted `yaml:",inline"`
}

func (k *all) RunAll(ctx context.Context, s []*runner.Step) []runner.Outcome {
	return k.call(ctx, "", s...)
}

func (k *all) UndoAll(ctx context.Context, s []*runner.Step) []runner.Outcome {
	return k.call(ctx, "-", s...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

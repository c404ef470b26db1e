package bot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/internal/sleep"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/runner/stages"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb"
)

const (
	admin    = "U0ADMIN"
	operator = "U0OPERATOR"
	// limited is an operator for the group "other" only.
	limited  = "U0LIMITED"
	viewer   = "U0VIEWER"
	stranger = "U0STRANGER"
	onCall   = "S0ONCALL"
	channel  = slackdouble.Channel
)

const rigAccess = `
publicURL: https://muster.example.org
access:
  - {role: admin, slackUsers: [U0ADMIN]}
  - {role: operator, slackUsers: [U0OPERATOR]}
  - {role: operator, slackUsers: [U0LIMITED], groups: [other]}
  - {role: viewer, slackUsers: [U0VIEWER]}
`

// rig is the real store, engine, ops and bot in one process, against the Slack
// double. Its stages need no hosts, so it can run thousands at once.
type rig struct {
	t     testing.TB
	slack *slackdouble.Slack
	db    *stallingDB
	store *store.Store
	ops   *ops.Ops
	cfg   *config.Config
	// held keeps stages with hold: true running.
	held atomic.Bool

	bot     atomic.Pointer[Bot]
	stopBot func()
}

type rigOptions struct {
	slack  slackdouble.Options
	socket bool
	// config is added after the access list, so it can begin with more entries.
	config string
	// hosts is a host list for the group "nodes". The default is n[1-4].
	hosts string
	db    docdb.DB
}

func newRig(t testing.TB, o rigOptions) *rig {
	t.Helper()
	o.slack.Speed = cmp.Or(o.slack.Speed, 50)
	r := &rig{t: t, slack: slackdouble.New(t, o.slack)}
	r.held.Store(true)
	dir := t.TempDir()
	file := filepath.Join(dir, "muster.yaml")
	check(t, os.WriteFile(file, []byte(r.slack.Config(o.socket)+rigAccess+o.config), 0o600))
	var err error
	r.cfg, err = config.Load(file)
	check(t, err)
	if o.db == nil {
		o.db, err = docdb.OpenSQLite(t.Context(), dir)
		check(t, err)
		t.Cleanup(func() { _ = o.db.Close() })
	}
	r.db = &stallingDB{DB: o.db}
	r.store, err = store.Open(t.Context(), r.db, secret.GenerateKey())
	check(t, err)

	hosts := []store.Host{{Hostname: "elsewhere", Address: "elsewhere.example.org", Groups: []string{"other"}}}
	for _, name := range store.Names(cmp.Or(o.hosts, "n[1-4]")) {
		hosts = append(hosts, store.Host{Hostname: name, Address: name + ".example.org", Groups: []string{"nodes"}})
	}
	check(t, r.store.Hosts().Insert(t.Context(), hosts...))

	pool, err := remote.NewPool(remote.Options{})
	check(t, err)
	t.Cleanup(pool.Close)
	site := &stages.Site{Config: r.cfg, Store: r.store, Fleet: fleet.New(r.store, pool, true), Log: slog.New(slog.DiscardHandler)}
	kinds := append(stages.Table(site), task.Kind{Mode: "Test", Type: "Play", New: func() task.Action { return &play{held: &r.held} }})
	r.ops = ops.New(site, kinds, "")
	background(t, runner.New(runner.Options{Store: r.store, Fleet: site.Fleet, Kinds: kinds, Log: site.Log, ApprovalTTL: time.Hour}).Run)

	r.startBot()
	if o.socket {
		r.awaitSocket()
	} else {
		app := httptest.NewServer(http.HandlerFunc(r.serve))
		t.Cleanup(app.Close)
		r.slack.SetApp(app.URL)
	}
	return r
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// background runs a loop until stop is called or the test ends.
func background(t testing.TB, loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func (r *rig) startBot() {
	b := New(Options{Config: r.cfg, Ops: r.ops, Store: r.store, Log: slog.New(slog.NewTextHandler(r.t.Output(), nil)), Replica: store.NewID()})
	r.bot.Store(b)
	r.stopBot = background(r.t, b.Run)
}

func (r *rig) serve(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	answer, err := r.bot.Load().Receive(req.Header, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
	}
	_, _ = w.Write(answer)
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	lab.Eventually(r.t, func() error {
		if !holds() {
			return fmt.Errorf("not yet: %s", what)
		}
		return nil
	})
}

func (r *rig) awaitSocket() {
	r.eventually("a socket is open", func() bool { return r.slack.Sockets() > 0 })
}

// awaitDelivery waits until every run is over and Slack has been told all of it.
func (r *rig) awaitDelivery() {
	r.t.Helper()
	r.eventually("the queue is empty", func() bool {
		n, err := r.store.Runs().Count(r.t.Context(), store.RunsUnreportedTo(ops.ReporterSlack))
		return err == nil && n == 0
	})
}

func (r *rig) runCount() int {
	n, err := r.store.Runs().Count(r.t.Context(), store.AllRuns())
	check(r.t, err)
	return n
}

// addTask stores a task. Each stage is a name, a colon and a play's settings, or
// a name with more keys of the stage, a bar and the settings.
func (r *rig) addTask(name, settings string, plays ...string) {
	text := "taskName: " + name + "\n" + settings + "\nexecutionList:\n"
	for _, p := range plays {
		stage, describe, _ := strings.Cut(p, ":")
		if strings.Contains(stage, ",") {
			stage, describe, _ = strings.Cut(p, "|")
		}
		text += "  - stage: {name: " + stage + ", group: [nodes], mode: Test, type: Play, describe: {" + describe + "}}\n"
	}
	check(r.t, r.store.Tasks().Put(r.t.Context(), store.Task{Name: name, Template: text}))
}

func (r *rig) command(user, line string) *slackdouble.Exchange {
	r.t.Helper()
	x, err := r.slack.Command(user, channel, line)
	check(r.t, err)
	return x
}

// ask sends a command and waits for a private reply that shows the texts.
func (r *rig) ask(user, line string, texts ...string) slackdouble.Message {
	r.t.Helper()
	return r.command(user, line).Await(r.t, texts...)
}

func (r *rig) click(user string, m slackdouble.Message, label string) *slackdouble.Exchange {
	r.t.Helper()
	x, err := r.slack.Click(user, m, label)
	check(r.t, err)
	return x
}

func (r *rig) root(texts ...string) slackdouble.Message {
	r.t.Helper()
	return r.slack.AwaitRoot(r.t, channel, texts...)
}

// play is a stage that acts out a result.
type play struct {
	Print string `yaml:"print"`
	// Times repeats Print, and Own adds the host's number to it and to the cause.
	Times int  `yaml:"times"`
	Own   bool `yaml:"own"`
	// Fail and Unknown are host lists.
	Fail    string `yaml:"fail"`
	Unknown string `yaml:"unknown"`
	Hold    bool   `yaml:"hold"`

	held *atomic.Bool
}

func (p *play) Validate() error  { return nil }
func (p *play) Describe() string { return "print " + strings.Repeat(p.Print, max(p.Times, 1)) }

func (p *play) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	host := step.Host
	for p.Hold && p.held.Load() && ctx.Err() == nil {
		_ = sleep.For(ctx, 100*time.Millisecond) // the loop sees the end
	}
	text := p.Print
	if p.Own {
		text += " #" + host[1:]
	}
	if text != "" {
		_, _ = io.WriteString(step.Output(), strings.Repeat(text+"\n", max(p.Times, 1)))
	}
	switch {
	case ctx.Err() != nil:
		return runner.Failed(ctx.Err())
	case slices.Contains(store.Names(p.Fail), host):
		return runner.Failedf("it broke: %s", text)
	case slices.Contains(store.Names(p.Unknown), host):
		return runner.Unknown("the host went away")
	}
	return runner.Done("")
}

// stallingDB is a database that can be made to hang, whatever the context says.
type stallingDB struct {
	docdb.DB
	gate sync.RWMutex
}

func (d *stallingDB) hang(t testing.TB) (release func()) {
	d.gate.Lock()
	release = sync.OnceFunc(d.gate.Unlock)
	t.Cleanup(release)
	return release
}

func (d *stallingDB) pass() docdb.DB {
	d.gate.RLock()
	defer d.gate.RUnlock()
	return d.DB
}

func (d *stallingDB) Insert(ctx context.Context, collection string, docs ...docdb.Doc) error {
	return d.pass().Insert(ctx, collection, docs...)
}

func (d *stallingDB) Get(ctx context.Context, collection string, ids ...string) ([]docdb.Doc, error) {
	return d.pass().Get(ctx, collection, ids...)
}

func (d *stallingDB) Replace(ctx context.Context, collection string, docs ...docdb.Doc) error {
	return d.pass().Replace(ctx, collection, docs...)
}

func (d *stallingDB) List(ctx context.Context, collection string, q docdb.Query) ([]docdb.Doc, error) {
	return d.pass().List(ctx, collection, q)
}

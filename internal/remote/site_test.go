package remote_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/remote"
)

func TestMain(m *testing.M) { lab.Main(m) }

// site is a lab with one host.
type site struct {
	*lab.Lab
	host *lab.Host
}

func newSite(t *testing.T, sshd ...string) site {
	t.Helper()
	l := lab.New(t, lab.Options{Nodes: 1, Node: lab.HostOptions{SSHD: sshd}})
	return site{l, l.Nodes[0]}
}

// another adds a host for a test that harms it.
func (s site) another(t *testing.T, name string, sshd ...string) site {
	t.Helper()
	return site{s.Lab, s.Add(t, lab.HostOptions{Name: name, SSHD: sshd})}
}

func (s site) target(user string) remote.Target {
	return remote.Target{
		Name: s.host.Name, Address: s.host.Address,
		Login:    remote.Login{User: user, PrivateKey: s.PrivateKey},
		HostKeys: remote.HostKeys{Pinned: []string{s.host.HostKey}},
	}
}

func newPool(t *testing.T, options remote.Options) *remote.Pool {
	t.Helper()
	if options.ConnectTimeout == 0 {
		options.ConnectTimeout = lab.Patience
	}
	pool, err := remote.NewPool(options)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func get(t *testing.T, pool *remote.Pool, target remote.Target) *remote.Conn {
	t.Helper()
	conn, err := pool.Get(t.Context(), target)
	must(t, err)
	t.Cleanup(conn.Release)
	return conn
}

// connect logs in through a pool of its own, as another replica would.
func (s site) connect(t *testing.T, user string) *remote.Conn {
	t.Helper()
	return get(t, newPool(t, remote.Options{}), s.target(user))
}

func run(t *testing.T, conn *remote.Conn, script string) string {
	t.Helper()
	out, err := conn.Run(t.Context(), remote.Command{Script: script}, nil)
	must(t, err)
	if out.Exit != 0 {
		t.Fatalf("%s: exit %d: %s", script, out.Exit, out.Stderr)
	}
	return strings.TrimSuffix(string(out.Stdout), "\n")
}

func open(t *testing.T, conn *remote.Conn, fence int64, resume string) *remote.Journal {
	t.Helper()
	j, err := conn.OpenJournal(t.Context(), remote.JournalSpec{Name: t.Name(), Fence: fence, Resume: resume})
	must(t, err)
	return j
}

// wantStep runs a command as a new step.
func wantStep(t *testing.T, j *remote.Journal, command remote.Command, output string, exit int) {
	t.Helper()
	wantStepAs(t, j, rand.Text(), command, output, exit)
}

func wantStepAs(t *testing.T, j *remote.Journal, id string, command remote.Command, output string, exit int) {
	t.Helper()
	var got bytes.Buffer
	code, err := j.Exec(t.Context(), id, command, &got)
	if err != nil || code != exit || got.String() != output {
		t.Fatalf("%.200q gave exit %d, error %v and %d bytes: %.300q\nwant exit %d and %d bytes: %.300q", command.Script, code, err, got.Len(), &got, exit, len(output), output)
	}
}

func script(text string) remote.Command { return remote.Command{Script: text} }

// pending is an Exec that runs beside the test.
type pending struct {
	detach context.CancelFunc
	done   chan struct{}
	exit   int
	err    error

	mu     sync.Mutex
	output bytes.Buffer
}

func begin(t *testing.T, j *remote.Journal, id string, command remote.Command) *pending {
	ctx, cancel := context.WithCancel(t.Context())
	p := &pending{detach: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.exit, p.err = j.Exec(ctx, id, command, p)
	}()
	return p
}

func (p *pending) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

func (p *pending) waitFor(t *testing.T, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !strings.Contains(p.output.String(), text) {
			return errors.New("the output so far is " + p.output.String())
		}
		return nil
	})
}

func (p *pending) wait() (int, error) {
	<-p.done
	return p.exit, p.err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not say %q", err, word)
		}
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

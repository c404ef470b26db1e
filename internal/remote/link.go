package remote

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/sleep"
)

const (
	// sshd allows ten sessions on a connection (MaxSessions).
	maxSessions = 8
	// sshd counts a session until its process ends, which may be well after we
	// closed it, so a refusal is retried for this long.
	sessionPatience = 10 * time.Second
	// maxIdleShells is as many as a controller's shared calls use at once.
	maxIdleShells = 4
	// loginBytes is more than a host sends before its first command.
	loginBytes = 8 << 10
)

// link is one SSH connection.
type link struct {
	client   *ssh.Client
	wire     *watchedConn
	hostKey  ssh.PublicKey
	jump     *Conn // nil if direct
	born     time.Time
	sessions chan struct{}    // one entry for each open session
	shells   chan *supervisor // idle ones, which keep their sessions
	dead     chan struct{}
	close    func()
	sudo     atomic.Int32 // a sudoMode
	clogged  atomic.Bool  // it refuses sessions, as when commands that were given up still hang
	swept    atomic.Bool  // stale journals have been looked for

	// Guarded by Pool.mu.
	id     digest
	users  int
	expiry *time.Timer // set while idle
}

func newLink(client *ssh.Client, wire *watchedConn, hostKey ssh.PublicKey, jump *Conn) *link {
	l := &link{
		client: client, wire: wire, hostKey: hostKey, jump: jump, born: time.Now(),
		sessions: make(chan struct{}, maxSessions), shells: make(chan *supervisor, maxIdleShells), dead: make(chan struct{}),
	}
	l.close = sync.OnceFunc(func() {
		close(l.dead)
		// Through a jump host, closing is a write, which can block.
		go func() { _ = client.Close() }()
	})
	return l
}

func (l *link) isDead() bool {
	select {
	case <-l.dead:
		return true
	default:
		return false
	}
}

// watchedConn notes traffic, which proves a busy host alive even when its
// answer to a probe is queued behind a large transfer.
type watchedConn struct {
	net.Conn
	answered func()
	received atomic.Int64
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.answered()
		if c.received.Add(int64(n)) <= loginBytes {
			ackNow(c.Conn)
		}
	}
	return n, err
}

// watch returns when the connection has ended, and ends it if it falls silent.
func (l *link) watch(interval time.Duration) {
	ended := make(chan struct{})
	go func() {
		_ = l.client.Wait()
		l.close()
		close(ended)
	}()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for seen := int64(0); ; {
		select {
		case <-ended:
			return
		case <-ticker.C:
		}
		if seen == l.wire.received.Load() && !l.answers(context.Background(), 2*interval) && seen == l.wire.received.Load() {
			l.close()
		}
		seen = l.wire.received.Load()
	}
}

// answers probes the host. sshd declines the request, which is answer enough.
func (l *link) answers(ctx context.Context, patience time.Duration) bool {
	answer := make(chan error, 1)
	go func() {
		_, _, err := l.client.SendRequest("keepalive@openssh.com", true, nil)
		answer <- err
	}()
	select {
	case err := <-answer:
		return err == nil
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return false
}

// session is a channel on which the host runs loginCommand.
type session struct {
	ssh.Channel
	link *link
	// exit delivers the exit code, or closes without one.
	exit <-chan int
	// end closes the session without waiting for the host.
	end func()
}

// openSession starts the loader in a new session.
func (c *Conn) openSession(ctx context.Context) (*session, error) {
	giveUp := time.Now().Add(sessionPatience)
	for {
		s, err := c.onLiveLink(ctx, func(l *link) (*session, error) { return l.openSession(ctx) })
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); !refused {
			return s, err
		}
		if time.Now().After(giveUp) {
			c.held().clogged.Store(true)
			return nil, refusal.Unavailable.Errorf("%s refuses another SSH session (%w). Set MaxSessions to 10 or more in its sshd_config", c.target.label(), err)
		}
		select {
		case idle := <-c.held().shells:
			idle.end()
		default:
		}
		if err := sleep.For(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// reserveSession waits for an entry of l.sessions. Idle shells give way.
func (l *link) reserveSession(ctx context.Context) error {
	select {
	case l.sessions <- struct{}{}:
		return nil
	default:
	}
	for {
		select {
		case l.sessions <- struct{}{}:
			return nil
		case idle := <-l.shells:
			idle.end()
		case <-l.dead:
			return net.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *link) openSession(ctx context.Context) (*session, error) {
	if err := l.reserveSession(ctx); err != nil {
		return nil, err
	}
	type result struct {
		session *session
		err     error
	}
	opened := make(chan result)
	go func() {
		s, err := l.startSession()
		select {
		case opened <- result{s, err}:
		case <-ctx.Done():
			if err == nil {
				s.end()
			}
		}
	}()
	select {
	case r := <-opened:
		return r.session, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// startSession takes over one entry of l.sessions.
func (l *link) startSession() (*session, error) {
	channel, requests, err := l.client.OpenChannel("session", nil)
	if err != nil {
		<-l.sessions
		return nil, err
	}
	exit := make(chan int, 1)
	go func() {
		defer close(exit)
		for request := range requests {
			if code, ok := exitCode(request); ok && len(exit) == 0 {
				exit <- code
			}
			_ = request.Reply(false, nil)
		}
	}()
	s := &session{Channel: channel, link: l, exit: exit, end: sync.OnceFunc(func() {
		<-l.sessions
		go func() { _ = channel.Close() }()
	})}
	// Not waiting for the reply saves a round trip.
	if _, err := channel.SendRequest("exec", false, ssh.Marshal(struct{ Command string }{loginCommand})); err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

// exitCode reads a command's end as a shell would report it.
func exitCode(request *ssh.Request) (int, bool) {
	var status struct{ Code uint32 }
	if request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil {
		return int(status.Code), true
	}
	var signal struct {
		Name string
		Rest []byte `ssh:"rest"`
	}
	if request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &signal) == nil {
		numbers := map[string]int{"HUP": 1, "INT": 2, "QUIT": 3, "ILL": 4, "ABRT": 6, "FPE": 8, "KILL": 9, "SEGV": 11, "PIPE": 13, "ALRM": 14, "TERM": 15}
		return 128 + numbers[signal.Name], true
	}
	return 0, false
}

// await runs talk, which blocks on the session, and ends the session if ctx
// ends first. It then returns at once, even if the host has gone silent, so
// talk may outlive it.
func (s *session) await(ctx context.Context, talk func() error) error {
	done := make(chan error, 1)
	go func() { done <- talk() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		s.end()
		return ctx.Err()
	}
}

func (c *Conn) disconnected() error {
	return refusal.Unavailable.Errorf("%s: %w. Check the host and the network", c.target.label(), ErrDisconnected)
}

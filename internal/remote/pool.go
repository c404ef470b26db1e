package remote

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster-ops/muster/internal/sleep"
)

// maxAge bounds how long new work is put on one login, so that a revoked
// account or a changed login script takes effect on a busy host too.
const maxAge = time.Hour

var errPoolClosed = errors.New("the SSH pool is closed")

// Options configure a Pool. The zero value is ready for use.
type Options struct {
	// KnownHostsFiles are read once, by NewPool.
	KnownHostsFiles []string
	// HostCAs are public keys, in authorized_keys form, whose host certificates are trusted.
	HostCAs []string
	// AgentSocket is $SSH_AUTH_SOCK if empty.
	AgentSocket string
	// ConnectTimeout is how long a host may take to answer; 10s if zero.
	// Logging in may take three times as long.
	ConnectTimeout time.Duration
	// KeepAlive is how often a quiet connection is probed; 15s if zero. It is
	// dropped if it stays quiet for twice as long again.
	KeepAlive time.Duration
	// IdleTimeout is how long an unused connection is kept; 5m if zero.
	IdleTimeout time.Duration
	// MaxIdle is how many unused connections are kept; 1024 if zero.
	MaxIdle int
}

// Pool keeps one SSH connection per host. It is safe for concurrent use.
type Pool struct {
	options   Options
	trust     trust
	keys      keyring
	gates     gates
	penalties penalties
	watchers  sync.WaitGroup

	mu      sync.Mutex
	current map[digest]*link // the link that a target's next user gets
	all     map[*link]bool   // also those that only their present users keep open
	idle    int
	closed  bool
}

// NewPool returns an empty pool.
func NewPool(options Options) (*Pool, error) {
	options.AgentSocket = cmp.Or(options.AgentSocket, os.Getenv("SSH_AUTH_SOCK"))
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, 10*time.Second)
	options.KeepAlive = cmp.Or(options.KeepAlive, 15*time.Second)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 5*time.Minute)
	options.MaxIdle = cmp.Or(options.MaxIdle, 1024)
	trust, err := loadTrust(options)
	if err != nil {
		return nil, err
	}
	return &Pool{
		options: options, trust: trust, gates: gates{open: map[string]*gate{}},
		current: map[digest]*link{}, all: map[*link]bool{},
	}, nil
}

// Close ends every connection. Journalled steps go on running on their hosts.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for l := range p.all {
		l.close()
	}
	p.mu.Unlock()
	p.watchers.Wait()
}

// Get returns a connection to the target, which the caller must release. A
// pooled one is reused only for the same address and login, and only if the
// target's host keys still admit it.
func (p *Pool) Get(ctx context.Context, target Target) (*Conn, error) {
	l, err := p.acquire(ctx, target)
	if err != nil {
		return nil, err
	}
	if len(target.HostKeys.Pinned) == 0 && target.HostKeys.Pin != nil && p.trust.verify(target, l.hostKey) != nil {
		// Reconnecting is not a first contact.
		target.HostKeys.Pinned = []string{keyText(l.hostKey)}
	}
	return &Conn{pool: p, target: target, link: l}, nil
}

func (p *Pool) acquire(ctx context.Context, target Target) (*link, error) {
	id, asked := target.identity(), time.Now()
	turn, leave, err := p.gates.enter(ctx, string(id[:]), 1)
	if err != nil {
		return nil, err
	}
	defer leave()
	if turn.failedAt.After(asked) {
		// Trying in turn would multiply the wait for a dead host, and the failed logins.
		return nil, turn.failure
	}
	if l := p.borrow(id); l != nil {
		if p.stillAdmits(ctx, target, l) {
			return l, nil
		}
		p.release(l)
	}
	if pause := p.penalties.pause(id, time.Now()); pause > 0 {
		if err := sleep.For(ctx, pause); err != nil {
			return nil, err
		}
	}
	l, err := p.dial(ctx, target, true, func(key ssh.PublicKey) error { return p.trust.admit(ctx, target, key) })
	if errors.Is(err, ErrLoginRefused) {
		p.penalties.refused(id, time.Now())
	}
	if errors.Is(err, ErrUnreachable) || errors.Is(err, ErrLoginRefused) {
		turn.failure, turn.failedAt = err, time.Now()
	}
	if err != nil {
		return nil, err
	}
	if !p.adopt(id, l) {
		l.close()
		return nil, errPoolClosed
	}
	return l, nil
}

func (p *Pool) stillAdmits(ctx context.Context, target Target, l *link) bool {
	if l.jump != nil && !p.stillAdmits(ctx, *target.Jump, l.jump.held()) {
		return false
	}
	err := p.trust.verify(target, l.hostKey)
	if errors.Is(err, ErrHostKeyUnknown) {
		// The key of a connection that has died unnoticed must not be pinned:
		// the pin may have been cleared because the host was rebuilt.
		return l.answers(ctx, p.options.ConnectTimeout) && p.trust.admit(ctx, target, l.hostKey) == nil
	}
	return err == nil
}

func (p *Pool) borrow(id digest) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.current[id]
	if l == nil || l.isDead() || l.clogged.Load() || time.Since(l.born) > maxAge {
		return nil
	}
	p.wake(l)
	l.users++
	return l
}

func (p *Pool) adopt(id digest, l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	if old := p.current[id]; old != nil && old.users == 0 {
		old.close()
	}
	l.id, l.users = id, 1
	p.current[id], p.all[l] = l, true
	p.watchers.Go(func() {
		l.watch(p.options.KeepAlive)
		p.forget(l)
	})
	return true
}

func (p *Pool) forget(l *link) {
	if l.jump != nil {
		l.jump.Release()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wake(l)
	delete(p.all, l)
	if p.current[l.id] == l {
		delete(p.current, l.id)
	}
}

func (p *Pool) release(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.users--; l.users > 0 {
		return
	}
	if p.current[l.id] != l || p.idle >= p.options.MaxIdle {
		l.close()
		return
	}
	p.idle++
	var expiry *time.Timer
	expiry = time.AfterFunc(p.options.IdleTimeout, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if l.expiry == expiry {
			l.close()
		}
	})
	l.expiry = expiry
}

// wake ends a link's idle time. The caller holds p.mu.
func (p *Pool) wake(l *link) {
	if l.expiry != nil {
		l.expiry.Stop()
		l.expiry = nil
		p.idle--
	}
}

// Conn is one user's hold on a host's connection. If that has died, the next
// call makes a new one. It is safe for concurrent use.
type Conn struct {
	pool   *Pool
	target Target

	mu       sync.Mutex
	link     *link
	released bool
}

// Release returns the connection to the pool. Further calls do nothing.
func (c *Conn) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.released {
		c.released = true
		c.pool.release(c.link)
	}
}

// Reset drops the connection, for all its users, so that the next call logs in
// afresh. It is for a host that is known to be going down.
func (c *Conn) Reset() { c.held().close() }

// Dial opens a TCP connection from the host to address, if its sshd allows forwarding.
func (c *Conn) Dial(ctx context.Context, address string) (net.Conn, error) {
	return c.onLiveLink(ctx, func(l *link) (net.Conn, error) { return l.client.DialContext(ctx, "tcp", address) })
}

func (c *Conn) held() *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link
}

// live returns the link, after replacing it if it is known to be dead.
func (c *Conn) live(ctx context.Context) (*link, error) {
	if l := c.held(); !l.isDead() {
		return l, nil
	}
	l, err := c.pool.acquire(ctx, c.target)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	spare := l
	if !c.released {
		spare, c.link = c.link, l
	}
	c.pool.release(spare)
	return l, nil
}

// onLiveLink calls open, and once more on a new link if the old one turns out
// to have died. open must be safe to repeat.
func (c *Conn) onLiveLink[T any](ctx context.Context, open func(*link) (T, error)) (opened T, err error) {
	for range 2 {
		var l *link
		if l, err = c.live(ctx); err != nil {
			return opened, err
		}
		opened, err = open(l)
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); err == nil || refused || ctx.Err() != nil {
			return opened, err
		}
		l.close()
	}
	return opened, c.disconnected()
}

package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/sleep"
)

const (
	// sshd starts to drop connections once ten are logging in (MaxStartups).
	dialsPerEndpoint = 8
	dialsPerJumpHost = 32
	// dialsAtOnce keeps thousands of handshakes from starving each other into
	// their deadline. A dial gives up its place after slowDial, so that dead
	// hosts do not hold up live ones.
	dialsAtOnce = 64
	slowDial    = 2 * time.Second
	// Only a host that hangs up is dialled again, and less often once it may
	// have counted a failed login.
	dialAttempts  = 5
	loginAttempts = 3
)

var (
	errDropped        = errors.New("it closed the connection before the key exchange")
	errDroppedInLogin = errors.New("it closed the connection during the login")
)

// cheapFirst lists the algorithms that x/crypto/ssh deems secure, with those
// that cost both ends least at the front. The post-quantum exchange leads all the
// same. P-256 comes next because sshd's own Curve25519 code is much slower.
func cheapFirst() ssh.Config {
	return ssh.Config{
		KeyExchanges: []string{
			ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeECDHP256, ssh.KeyExchangeCurve25519, ssh.KeyExchangeECDHP384,
			ssh.KeyExchangeECDHP521, ssh.KeyExchangeDH14SHA256, ssh.KeyExchangeDH16SHA512, ssh.KeyExchangeDHGEXSHA256,
		},
		Ciphers: []string{
			ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305,
			ssh.CipherAES128CTR, ssh.CipherAES192CTR, ssh.CipherAES256CTR,
		},
	}
}

// HostKey returns the key that the target shows now, in authorized_keys form,
// without judging it and without logging in. A jump host is checked as usual.
func (p *Pool) HostKey(ctx context.Context, target Target) (string, error) {
	var shown ssh.PublicKey
	errSeen := errors.New("seen")
	_, err := p.dial(ctx, target, false, func(key ssh.PublicKey) error {
		shown = key
		return errSeen
	})
	if !errors.Is(err, errSeen) {
		return "", err
	}
	return keyText(shown), nil
}

// dial connects to the target and, if judge accepts its key, logs in.
func (p *Pool) dial(ctx context.Context, target Target, logIn bool, judge func(ssh.PublicKey) error) (made *link, err error) {
	var jump *Conn
	if target.Jump != nil {
		if jump, err = p.Get(ctx, *target.Jump); err != nil {
			return nil, fmt.Errorf("reach %s through its jump host: %w", target.label(), err)
		}
		defer func() {
			if made == nil {
				jump.Release()
			}
		}()
	}
	for attempt := 1; ; attempt++ {
		made, err = p.dialOnce(ctx, target, jump, logIn, judge)
		again := errors.Is(err, errDropped) && attempt < dialAttempts || errors.Is(err, errDroppedInLogin) && attempt < loginAttempts
		if !again {
			return made, err
		}
		if err := sleep.For(ctx, rand.N(100*time.Millisecond<<attempt)); err != nil {
			return nil, err
		}
	}
}

// waitToDial returns when a dial may start, with the function that ends it.
func (p *Pool) waitToDial(ctx context.Context, target Target) (_ func(), err error) {
	var held []func()
	done := func() {
		for _, leave := range held {
			leave()
		}
	}
	enter := func(name string, size int) {
		if err != nil {
			return
		}
		var leave func()
		if _, leave, err = p.gates.enter(ctx, name, size); err == nil {
			held = append(held, leave)
		}
	}
	enter("to "+target.endpoint(), dialsPerEndpoint)
	if target.Jump != nil {
		enter("through "+target.Jump.endpoint(), dialsPerJumpHost)
	}
	enter("any", dialsAtOnce)
	if err != nil {
		done()
		return nil, err
	}
	timer := time.AfterFunc(slowDial, held[len(held)-1])
	return func() { timer.Stop(); done() }, nil
}

func (p *Pool) dialOnce(ctx context.Context, target Target, jump *Conn, logIn bool, judge func(ssh.PublicKey) error) (*link, error) {
	done, err := p.waitToDial(ctx, target)
	if err != nil {
		return nil, err
	}
	defer done()

	// A host that answers gets longer to finish than a silent one gets to answer.
	loginCtx, cancel := context.WithTimeout(ctx, 3*p.options.ConnectTimeout)
	defer cancel()
	config := &ssh.ClientConfig{Config: cheapFirst(), User: target.Login.User, HostKeyAlgorithms: p.trust.algorithms(target)}
	if logIn {
		if config.Auth, err = p.authMethods(loginCtx, target.Login); err != nil {
			return nil, refusal.Invalid.Errorf("%w: cannot log in to %s: %w. Correct the host's login or credential", ErrLoginRefused, target.label(), err)
		}
	}
	silence := time.AfterFunc(p.options.ConnectTimeout, cancel)
	defer silence.Stop()
	conn, err := connect(loginCtx, target, jump)
	if err != nil {
		return nil, unreachable(ctx, loginCtx, target, err)
	}
	keep := context.AfterFunc(loginCtx, func() { _ = conn.Close() })
	watched := &watchedConn{Conn: conn, answered: sync.OnceFunc(func() { silence.Stop() })}

	check := hostKeyCheck{judge: judge}
	config.HostKeyCallback = check.callback
	client, channels, requests, err := ssh.NewClientConn(watched, target.endpoint(), config)
	key, verdict := check.result()
	switch {
	case err == nil && keep():
		return newLink(ssh.NewClient(client, channels, requests), watched, key, jump), nil
	case verdict != nil:
		return nil, verdict
	case key != nil && loginCtx.Err() == nil && !isHangUp(err):
		return nil, refusal.Forbidden.Errorf("%w: %s did not let %s in (%s). Check the user and the key or password in the host's login or credential",
			ErrLoginRefused, target.label(), target.Login.User, strings.TrimPrefix(err.Error(), "ssh: handshake failed: "))
	case key == nil && isHangUp(err):
		err = errDropped
	case isHangUp(err):
		err = errDroppedInLogin
	}
	return nil, unreachable(ctx, loginCtx, target, err)
}

func connect(ctx context.Context, target Target, jump *Conn) (net.Conn, error) {
	if jump == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", target.endpoint())
	}
	return jump.Dial(ctx, target.endpoint())
}

// hostKeyCheck judges the first key of a connection, and holds later key
// exchanges to the same one.
type hostKeyCheck struct {
	judge func(ssh.PublicKey) error

	mu      sync.Mutex
	key     ssh.PublicKey
	verdict error
}

func (c *hostKeyCheck) callback(_ string, _ net.Addr, key ssh.PublicKey) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.key == nil {
		c.key, c.verdict = key, c.judge(key)
	} else if keyText(key) != keyText(c.key) {
		return ErrHostKeyChanged
	}
	return c.verdict
}

func (c *hostKeyCheck) result() (ssh.PublicKey, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.key, c.verdict
}

func isHangUp(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// unreachable explains a dial that failed under loginCtx, a child of ctx.
func unreachable(ctx, loginCtx context.Context, target Target, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("connect to %s: %w", target.label(), ctx.Err())
	}
	fix := "Check that the host is up, and its address and port"
	_, unresolved := errors.AsType[*net.DNSError](err)
	switch {
	case loginCtx.Err() != nil:
		err, fix = errors.New("no answer in time"), "Check that the host is up and that no firewall drops the port"
	case unresolved:
		fix = "Give the host an address, or add its name to DNS"
	case errors.Is(err, syscall.ECONNREFUSED):
		err, fix = syscall.ECONNREFUSED, "Check that sshd is running and listens on that port"
	case errors.Is(err, errDropped):
		fix = "Check that this is sshd's port, and sshd's MaxStartups, PerSourcePenalties and log"
	case errors.Is(err, errDroppedInLogin):
		fix = "Check the network and sshd's log"
	}
	return refusal.Unavailable.Errorf("%s is %w over SSH at %s: %w. %s", target.label(), ErrUnreachable, target.endpoint(), err, fix)
}

// Package fleet connects stored hosts to the SSH layer: it turns targets into
// hosts, and hosts into connections.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/store"
)

const (
	defaultUser = "root"
	defaultPort = 22
	maxJumps    = 5
)

// Fleet is the stored hosts and the connections to them.
type Fleet struct {
	store  *store.Store
	pool   *remote.Pool
	strict bool
}

// New returns a fleet. With strict, no host key is pinned on first contact.
func New(s *store.Store, pool *remote.Pool, strict bool) *Fleet {
	return &Fleet{store: s, pool: pool, strict: strict}
}

// Pool returns the connection pool.
func (f *Fleet) Pool() *remote.Pool { return f.pool }

// Connect returns a connection to a stored host. Release it afterwards.
func (f *Fleet) Connect(ctx context.Context, name string) (*remote.Conn, error) {
	target, err := f.Target(ctx, name)
	if err != nil {
		return nil, err
	}
	return f.pool.Get(ctx, target)
}

// Answers reports whether an SSH server answers for a stored host. It neither
// logs in nor pins a key. A jump host that is down is an error, not a no.
func (f *Fleet) Answers(ctx context.Context, name string) (bool, error) {
	target, err := f.Target(ctx, name)
	if err != nil {
		return false, err
	}
	if target.Jump != nil {
		jump, err := f.pool.Get(ctx, *target.Jump)
		if err != nil {
			return false, err
		}
		defer jump.Release()
	}
	if _, err = f.pool.HostKey(ctx, target); errors.Is(err, remote.ErrUnreachable) {
		return false, nil
	}
	return err == nil, err
}

// Run is [remote.Conn.Run] on a stored host, with no lock and no journal. It is
// for commands to a controller or a master.
func (f *Fleet) Run(ctx context.Context, name string, command remote.Command) (remote.Output, error) {
	return f.on(ctx, name, func(conn *remote.Conn) (remote.Output, error) { return conn.Run(ctx, command, nil) })
}

// Call is Run through [remote.Conn.Call], for scripts that are safe to repeat.
func (f *Fleet) Call(ctx context.Context, name string, command remote.Command) (remote.Output, error) {
	return f.on(ctx, name, func(conn *remote.Conn) (remote.Output, error) { return conn.Call(ctx, command, "") })
}

func (f *Fleet) on(ctx context.Context, name string, do func(*remote.Conn) (remote.Output, error)) (remote.Output, error) {
	conn, err := f.Connect(ctx, name)
	if err != nil {
		return remote.Output{}, err
	}
	defer conn.Release()
	return do(conn)
}

// Target returns how to reach a stored host, its secrets in clear.
func (f *Fleet) Target(ctx context.Context, name string) (remote.Target, error) {
	return f.target(ctx, name, nil)
}

func (f *Fleet) target(ctx context.Context, name string, behind []string) (remote.Target, error) {
	if len(behind) > maxJumps {
		return remote.Target{}, refusal.Invalid.Errorf("The jump hosts of %s form a loop or are more than %d deep. Correct their jump settings.", behind[0], maxJumps)
	}
	host, err := f.store.Hosts().Get(ctx, store.HostID(name))
	if err != nil {
		return remote.Target{}, err
	}
	target := remote.Target{Name: host.Hostname, Address: host.DialAddress(), HostKeys: remote.HostKeys{Pinned: host.HostKeys}}
	if target.Login, target.Port, err = f.login(ctx, host); err != nil {
		return remote.Target{}, fmt.Errorf("read the login of %s: %w", host.Hostname, err)
	}
	if !f.strict {
		target.HostKeys.Pin = func(ctx context.Context, key string) error { return f.pin(ctx, host, key) }
	}
	if host.Jump != "" {
		jump, err := f.target(ctx, host.Jump, append(behind, name))
		if err != nil {
			return remote.Target{}, err
		}
		target.Jump = &jump
	}
	return target, nil
}

// login merges a host's own login with its credential's. The host's settings win.
func (f *Fleet) login(ctx context.Context, host store.Host) (remote.Login, int, error) {
	var named store.Credential
	if host.Credential != "" {
		var err error
		if named, err = f.store.Credentials().Get(ctx, host.Credential); err != nil {
			return remote.Login{}, 0, err
		}
	}
	own, err := f.store.UnsealLogin(host.Login)
	if err != nil {
		return remote.Login{}, 0, err
	}
	shared, err := f.store.UnsealLogin(named.Login)
	if err != nil {
		return remote.Login{}, 0, err
	}
	key := shared
	if own.SSHKey != "" {
		key = own
	}
	return remote.Login{
		User:         cmp.Or(host.Login.Username, named.Login.Username, defaultUser),
		Password:     cmp.Or(own.Password, shared.Password),
		SudoPassword: cmp.Or(own.SudoPassword, shared.SudoPassword),
		PrivateKey:   key.SSHKey,
		Passphrase:   key.Passphrase,
		Certificate:  key.Certificate,
		Agent:        host.Login.Agent || named.Login.Agent,
	}, cmp.Or(host.Login.Port, named.Login.Port, defaultPort), nil
}

// pin stores the key seen on first contact, unless another contact came first.
func (f *Fleet) pin(ctx context.Context, dialled store.Host, key string) error {
	_, err := f.store.Hosts().Update(ctx, store.HostID(dialled.Hostname), func(h *store.Host) error {
		switch {
		case slices.Contains(h.HostKeys, key):
			return store.ErrUnchanged
		case h.DialAddress() != dialled.DialAddress():
			return refusal.Conflict.Errorf("The address of %s changed while muster was connecting. Try again.", h.Hostname)
		case len(h.HostKeys) > 0:
			return refusal.Conflict.Errorf("%s showed two different host keys on first contact. Check that one machine alone answers at %s.", h.Hostname, h.DialAddress())
		}
		h.HostKeys = []string{key}
		return nil
	})
	return err
}

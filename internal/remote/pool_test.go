package remote_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
)

// connection names the TCP connection that conn uses.
func connection(t *testing.T, conn *remote.Conn) string {
	t.Helper()
	return run(t, conn, "echo $SSH_CONNECTION")
}

func dialError(t *testing.T, options remote.Options, target remote.Target) error {
	t.Helper()
	conn, err := newPool(t, options).Get(t.Context(), target)
	if err == nil {
		conn.Release()
	}
	return err
}

func TestPool(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	_, otherKey := lab.NewKey(t)

	t.Run("a connection is reused only for the same address, login and host key", func(t *testing.T) {
		pool := newPool(t, remote.Options{})
		first := get(t, pool, s.target("root"))
		was := connection(t, first)
		first.Release()
		equal(t, connection(t, get(t, pool, s.target("root"))), was)
		equal(t, run(t, get(t, pool, s.target("alice")), "id -un"), "alice")

		moved := s.target("root")
		moved.Address = "[" + s.host.Address6 + "]"
		equal(t, strings.Fields(connection(t, get(t, pool, moved)))[2], s.host.Address6)

		wrongKey := s.target("root")
		wrongKey.Login.PrivateKey, _ = lab.NewKey(t)
		_, err := pool.Get(t.Context(), wrongKey)
		wantError(t, err, remote.ErrLoginRefused, "node1", "root")

		repinned := s.target("root")
		repinned.HostKeys.Pinned = []string{otherKey}
		_, err = pool.Get(t.Context(), repinned)
		shown, _ := remote.Fingerprint(s.host.HostKey)
		wantError(t, err, remote.ErrHostKeyChanged, shown, "muster host trust node1")
		current, err := pool.HostKey(t.Context(), repinned)
		must(t, err)
		equal(t, current, strings.TrimSpace(s.host.HostKey))
	})

	t.Run("first contact pins, and strict mode refuses", func(t *testing.T) {
		pool, target := newPool(t, remote.Options{}), s.target("root")
		var pinned []string
		target.HostKeys = remote.HostKeys{Pin: func(_ context.Context, key string) error { pinned = []string{key}; return nil }}
		was := connection(t, get(t, pool, target))
		equal(t, pinned[0], strings.TrimSpace(s.host.HostKey))
		target.HostKeys = remote.HostKeys{Pinned: pinned}
		equal(t, connection(t, get(t, pool, target)), was)

		target.HostKeys = remote.HostKeys{}
		_, err := pool.Get(t.Context(), target)
		wantError(t, err, remote.ErrHostKeyUnknown)
		storeDown := errors.New("the store is down")
		target.HostKeys.Pin = func(context.Context, string) error { return storeDown }
		wantError(t, dialError(t, remote.Options{}, target), storeDown)
	})

	t.Run("known_hosts files vouch, contradict and revoke", func(t *testing.T) {
		target := s.target("root")
		target.HostKeys = remote.HostKeys{}
		for line, want := range map[string]error{
			s.host.Address + " " + s.host.HostKey: nil,
			"node1 " + s.host.HostKey + "\r":      nil,
			"node1 " + otherKey:                   remote.ErrHostKeyChanged,
			"\ufeffnode1 " + otherKey:             remote.ErrHostKeyChanged,
			"node2 " + s.host.HostKey:             remote.ErrHostKeyUnknown,
			"@revoked * " + s.host.HostKey:        remote.ErrHostKeyChanged,
		} {
			if err := dialError(t, knownHosts(t, line), target); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", line, err, want)
			}
		}
	})

	t.Run("certificate authorities vouch for hosts and users", func(t *testing.T) {
		s := s.another(t, "signed")
		s.host.Exec(t, `cd /etc/ssh
			ssh-keygen -qt ed25519 -N '' -f ca; ssh-keygen -qt ecdsa -N 'pass phrase' -f user; ssh-keygen -qt rsa -b 2048 -N '' -f second
			ssh-keygen -qs ca -I h -h -n signed ssh_host_ed25519_key.pub; ssh-keygen -qs ca -I u -n alice user.pub
			printf '%s\n' 'HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub' 'HostKey /etc/ssh/second' 'TrustedUserCAKeys /etc/ssh/ca.pub' >>sshd_config`)
		s.host.Reboot(t)
		file := func(name string) string { return s.host.ReadFile(t, "/etc/ssh/"+name) }
		target := s.target("alice")
		target.HostKeys = remote.HostKeys{}
		target.Login = remote.Login{User: "alice", PrivateKey: file("user"), Passphrase: "pass phrase", Certificate: file("user-cert.pub")}
		must(t, dialError(t, remote.Options{HostCAs: []string{file("ca.pub")}}, target))
		must(t, dialError(t, knownHosts(t, "@cert-authority sig* "+file("ca.pub")), target))
		must(t, dialError(t, knownHosts(t, "signed "+file("second.pub")), target))
		wantError(t, dialError(t, remote.Options{HostCAs: []string{otherKey}}, target), remote.ErrHostKeyUnknown)
		target.Name = "impostor"
		wantError(t, dialError(t, remote.Options{HostCAs: []string{file("ca.pub")}}, target), remote.ErrHostKeyUnknown)
		target.HostKeys.Pinned = []string{file("second.pub")}
		must(t, dialError(t, remote.Options{}, target))
	})

	t.Run("a jump host leads to a host that is otherwise closed", func(t *testing.T) {
		jump, inner := s.target("alice"), s.target("root")
		inner.Name, inner.Address, inner.Jump = "inner", "127.0.0.1", &jump
		pool := newPool(t, remote.Options{})
		equal(t, strings.Fields(connection(t, get(t, pool, inner)))[0], "127.0.0.1")
		inner.Port = 23
		_, err := pool.Get(t.Context(), inner)
		wantError(t, err, remote.ErrUnreachable, "inner")
		inner.Port, jump.HostKeys.Pinned = 22, []string{otherKey}
		_, err = pool.Get(t.Context(), inner)
		wantError(t, err, remote.ErrHostKeyChanged, "jump host", "node1")
	})

	t.Run("a closed port is unreachable", func(t *testing.T) {
		target := s.target("root")
		target.Port = 23
		wantError(t, dialError(t, remote.Options{}, target), remote.ErrUnreachable, "sshd is running")
	})

	t.Run("callers who wait for one dead host share one attempt", func(t *testing.T) {
		silent, target := s.host.Listen(t, 0), s.target("root")
		target.Port = silent.Addr().(*net.TCPAddr).Port
		var attempts atomic.Int64
		go func() {
			for conn, err := silent.Accept(); err == nil; conn, err = silent.Accept() {
				attempts.Add(1)
				defer conn.Close()
			}
		}()
		pool := newPool(t, remote.Options{ConnectTimeout: 2 * time.Second})
		failures := make(chan error)
		for range 10 {
			go func() {
				_, err := pool.Get(t.Context(), target)
				failures <- err
			}()
		}
		for range 10 {
			wantError(t, <-failures, remote.ErrUnreachable, "no answer")
		}
		equal(t, attempts.Load(), 1)
	})

	t.Run("a login that is cut off is tried again, three times in all", func(t *testing.T) {
		proxy, target := lab.NewProxy(t, s.host.Address+":22", 10*time.Millisecond), s.target("root")
		target.Address, target.Port = proxy.Address, proxy.Port
		for cuts, want := range map[int]error{2: nil, 3: remote.ErrUnreachable} {
			target.HostKeys = remote.HostKeys{Pin: func(context.Context, string) error {
				if cuts--; cuts >= 0 {
					proxy.Drop()
				}
				return nil
			}}
			if err := dialError(t, remote.Options{}, target); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})

	t.Run("a burst of logins and commands stays within sshd's default limits", func(t *testing.T) {
		s := s.another(t, "default", "MaxStartups 10:30:100", "MaxSessions 10")
		pool := newPool(t, remote.Options{})
		var all sync.WaitGroup
		for i := range 60 {
			all.Go(func() {
				target := s.target("root")
				target.Name = fmt.Sprint("alias", min(i, 25))
				conn, err := pool.Get(t.Context(), target)
				if err == nil {
					defer conn.Release()
					_, err = conn.Run(t.Context(), script("sleep 0.1"), nil)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
	})

	t.Run("a dead connection is replaced unnoticed", func(t *testing.T) {
		s := s.another(t, "flaky")
		conn := s.connect(t, "root")
		j := open(t, conn, 1, "")
		for range 2 {
			s.host.DropSSH(t)
			wantStep(t, j, script("echo step"), "step\n", 0)
			s.host.DropSSH(t)
			equal(t, run(t, conn, "echo run"), "run")
		}
	})

	t.Run("keepalives notice a cut link, and a rebuilt host is not trusted", func(t *testing.T) {
		s := s.another(t, "cut")
		target := s.target("root")
		target.HostKeys = remote.HostKeys{Pin: func(context.Context, string) error { return nil }}
		conn := get(t, newPool(t, remote.Options{KeepAlive: 2 * time.Second}), target)
		step := begin(t, open(t, conn, 1, ""), "s", script("echo up; sleep 4000"))
		step.waitFor(t, "up")
		s.host.Cut(t)
		_, err := step.wait()
		wantError(t, err, remote.ErrDisconnected)
		s.host.Unblock(t)
		s.host.Rebuild(t)
		_, err = conn.Run(t.Context(), script("true"), nil)
		wantError(t, err, remote.ErrHostKeyChanged)
	})

	t.Run("an idle connection expires with its shell", func(t *testing.T) {
		s.host.AddUser(t, lab.User{Name: "idle"})
		conn := get(t, newPool(t, remote.Options{IdleTimeout: 10 * time.Millisecond}), s.target("idle"))
		open(t, conn, 1, "")
		s.host.Exec(t, "pgrep -u idle bash")
		conn.Release()
		s.host.WaitFor(t, "! pgrep -u idle")
	})

	t.Run("run keeps the streams apart and is bounded", func(t *testing.T) {
		conn := s.connect(t, "root")
		out, err := conn.Run(t.Context(), remote.Command{Script: "cat; echo $A >&2; exit 9", Env: []string{"A=b c"}}, strings.NewReader("in\x00put"))
		must(t, err)
		equal(t, fmt.Sprintf("%s|%s|%d", out.Stdout, out.Stderr, out.Exit), "in\x00put|b c\n|9")
		_, err = conn.Run(t.Context(), script("cat /dev/zero"), nil)
		equal(t, refusal.Is(err, refusal.TooLarge), true)
		_, err = conn.Run(t.Context(), script("cat"), iotest.ErrReader(io.ErrNoProgress))
		wantError(t, err, io.ErrNoProgress)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err = conn.Run(ctx, script("sleep 4000"), nil)
		wantError(t, err, context.DeadlineExceeded)
	})
}

func knownHosts(t *testing.T, line string) remote.Options {
	t.Helper()
	path := filepath.Join(t.TempDir(), "known_hosts")
	must(t, os.WriteFile(path, []byte(line+"\n"), 0o600))
	return remote.Options{KnownHostsFiles: []string{path}}
}

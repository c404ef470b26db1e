package remote_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/remote"
)

func wantCall(t *testing.T, conn *remote.Conn, command remote.Command, stdin, stdout, stderr string, exit int) {
	t.Helper()
	command.POSIX = true
	out, err := conn.Call(t.Context(), command, stdin)
	if err != nil || string(out.Stdout) != stdout || strings.TrimSpace(string(out.Stderr)) != stderr || out.Exit != exit {
		t.Errorf("%.200q gave exit %d, error %v, stdout %.200q and stderr %.200q", command.Script, out.Exit, err, out.Stdout, out.Stderr)
	}
}

func TestCall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	subtest := func(user lab.User, name string, test func(*testing.T, *remote.Conn)) {
		s.host.AddUser(t, user)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			target := s.target(user.Name)
			target.Login.SudoPassword = user.Password
			test(t, get(t, newPool(t, remote.Options{}), target))
		})
	}

	for _, shell := range []string{"bash", "dash", "ash", "tcsh"} {
		user := lab.User{Name: "u" + shell, Shell: shell, NoBash: strings.HasSuffix(shell, "ash") && shell != "bash", Password: "it's mine", Sudo: lab.SudoWithPassword}
		subtest(user, "it answers as Run does under "+shell, func(t *testing.T, conn *remote.Conn) {
			const input = "a 'b' $c \\n\n\xff世\n\n"
			for _, sudo := range []bool{false, true} {
				call := func(text, stdin, stdout, stderr string, exit int) {
					t.Helper()
					wantCall(t, conn, remote.Command{Script: text, Sudo: sudo}, stdin, stdout, stderr, exit)
				}
				call(`printf 'out\000'; echo err >&2; exit 7`, "", "out\x00", "err", 7)
				call("cat", input, input, "", 0)
				call("cat; ls /proc/self/fd", "", "0\n1\n2\n3\n", "", 0)
				call("true", strings.Repeat("unread\n", 20_000), "", "", 0)
				call("set -e; false; echo not reached", "x", "", "", 1)
				call("set -e; false; echo not reached", "", "", "", 1)
				call("cd /; A=1; umask 777", "", "", "", 0)
				call(`echo "$PWD$A"; echo a >f; echo b >f; cat f`, "", "/home/"+user.Name+"\nb\n", "", 0)
				call("seq 400000; seq 30000 >&2", "", sequence(400_000), strings.TrimSpace(sequence(30_000)), 0)
				call(`grep -c '^SigIgn:.*[02468ace]$' /proc/self/status`, "", "1\n", "", 0) // SIGHUP is not ignored
			}
			wantCall(t, conn, remote.Command{Script: "id -u", Sudo: true}, "", "0\n", "", 0)
		})
	}

	subtest(lab.User{Name: "kept"}, "it logs in once, and again when the idle shell has died", func(t *testing.T, conn *remote.Conn) {
		s.host.WriteFile(t, "/home/kept/.bashrc", "echo $$ >>logins", 0o644)
		for range 3 {
			wantCall(t, conn, script("wc -l <logins"), "", "1\n", "", 0)
		}
		s.host.Exec(t, "kill -9 $(cat /home/kept/logins)")
		wantCall(t, conn, script("wc -l <logins"), "", "2\n", "", 0)
	})

	subtest(lab.User{Name: "exports"}, "its input is in no environment, even if the login exports everything", func(t *testing.T, conn *remote.Conn) {
		s.host.WriteFile(t, "/home/exports/.bashrc", "set -a", 0o644)
		wantCall(t, conn, script("env | grep -c hunter[2]"), "hunter2", "0\n", "", 1)
	})

	subtest(lab.User{Name: "cut"}, "a script that has begun is not repeated", func(t *testing.T, conn *remote.Conn) {
		wantCall(t, conn, script("true"), "", "", "", 0)
		_, err := conn.Call(t.Context(), script("echo ran >>marker; sleep 0.5; kill -9 $PPID"), "")
		wantError(t, err, remote.ErrDisconnected)
		equal(t, s.host.ReadFile(t, "/home/cut/marker"), "ran\n")
	})

	subtest(lab.User{Name: "late"}, "a call that was given up does not answer the next", func(t *testing.T, conn *remote.Conn) {
		ctx, cancel := context.WithCancel(t.Context())
		var first sync.WaitGroup
		first.Go(func() {
			if _, err := conn.Call(ctx, script("touch began; "+gate("go")+"; echo first"), ""); err == nil {
				t.Error("a cancelled call succeeded")
			}
		})
		s.host.WaitFor(t, "test -e /home/late/began")
		cancel()
		first.Wait()
		wantCall(t, conn, script("touch go; sleep 0.3; echo second"), "", "second\n", "", 0)
	})

	subtest(lab.User{Name: "many"}, "idle shells give way to sessions", func(t *testing.T, conn *remote.Conn) {
		// Each script waits for all eight, so each needs a session of its own.
		together := func(name string, run func(remote.Command) (remote.Output, error)) {
			var all sync.WaitGroup
			for i := range 8 {
				all.Go(func() {
					text := fmt.Sprintf(`touch %s.%d; for i in $(seq 600); do set -- %[1]s.*; [ $# != 8 ] || exit 0; sleep 0.1; done; exit 1`, name, i)
					if out, err := run(script(text)); err != nil || out.Exit != 0 {
						t.Errorf("%s %d gave exit %d and error %v", name, i, out.Exit, err)
					}
				})
			}
			all.Wait()
		}
		together("call", func(c remote.Command) (remote.Output, error) { return conn.Call(t.Context(), c, "") })
		together("run", func(c remote.Command) (remote.Output, error) { return conn.Run(t.Context(), c, nil) })
	})
}

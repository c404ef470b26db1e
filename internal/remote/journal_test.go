package remote_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/remote"
)

// gate is shell text that waits until a file exists.
func gate(path string) string { return "until [ -e " + path + " ]; do sleep 0.1; done" }

func sequence(n int) string {
	var b strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintln(&b, i)
	}
	return b.String()
}

func TestStepsMeanWhatTheyMeanUnderSSH(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	own := map[string]string{
		"bash": `a=(x y); [[ ${a[1]} == y ]] && echo own`,
		"dash": `[ -z "$BASH_VERSION" ] && echo own`,
		"ash":  `[ -z "$BASH_VERSION" ] && echo own`,
		"zsh":  `a=(own y); print $a[1]`,
		"tcsh": "foreach w (own)\nif ($?tcsh) then\necho $w\nendif\nend",
	}
	for _, shell := range []string{"bash", "bash-4", "dash", "dash-alone", "ash-alone", "zsh", "tcsh", "tcsh-alone"} {
		login, variant, _ := strings.Cut(shell, "-")
		syntax := own[login]
		s.host.AddUser(t, lab.User{Name: "u" + shell, Shell: login, Sudo: lab.SudoWithoutPassword, NoBash: variant == "alone"})
		s.host.Exec(t, `cd /home/$1; for f in .bashrc .zshenv .cshrc; do echo 'echo Welcome; sh -c "echo motd >&2"' >$f; done`, "u"+shell)
		if variant == "4" { // which takes the path of older versions
			s.host.Exec(t, `echo BASH_VERSION=4.2 >>/home/$1/.bashrc`, "u"+shell)
		}
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			conn := s.connect(t, "u"+shell)
			equal(t, run(t, conn, syntax), "own")
			j := open(t, conn, 1, "")
			posix := func(text string) remote.Command { return remote.Command{Script: text, POSIX: true} }
			const odd = "a 'b' \"c\" $d `e` \\n !f\n\xff\x81 世"

			wantStep(t, j, script(syntax), "own\n", 0)
			wantStep(t, j, remote.Command{Script: syntax + "\nid -u", Sudo: true}, "own\n0\n", 0)
			wantStep(t, j, remote.Command{Script: "printenv ODD", Env: []string{"ODD=" + odd}}, odd+"\n", 0)
			wantStep(t, j, remote.Command{Script: "printenv ODD", Env: []string{"ODD=" + odd}, Sudo: true}, odd+"\n", 0)
			wantStep(t, j, script("printf part; exit 7"), "part", 7)
			wantStep(t, j, script("cat; readlink /proc/self/fd/0"), "/dev/null\n", 0)
			wantStep(t, j, posix("echo a; echo b >/dev/stderr; echo c >&2"), "a\nb\nc\n", 0)
			wantStep(t, j, posix("set -e; false; echo not reached"), "", 1)
			wantStep(t, j, posix(`cd /; A=1; export B=2; umask 777; f() { :; }; trap 'echo bye' EXIT`), "bye\n", 0)
			wantStep(t, j, posix(`echo "$PWD $A$B$ODD$#"; command -v f; [ "$(umask)" != 0777 ]`), "/home/u"+shell+" 0\n", 0)
			wantStep(t, j, posix(`printf 'a\000b\000\036'`), "a\x00b\x00\x1e", 0)
			wantStep(t, j, posix("seq 20000"), sequence(20000), 0)
			wantStep(t, j, posix("yes | head -n 1"), "y\n", 0)
			wantStep(t, j, posix(`read -r pid _ </proc/self/stat; [ $pid = $$ ] && echo own pid`), "own pid\n", 0)
			wantStep(t, j, posix("ls /proc/self/fd"), "0\n1\n2\n3\n", 0)
			wantStep(t, j, posix("kill -s KILL 0"), "", 137)
			wantStep(t, j, posix(": "+strings.Repeat("x", 300<<10)+"\necho long"), "long\n", 0)

			sleeper := begin(t, j, "sleeper", script("echo started; sleep 4001"))
			sleeper.waitFor(t, "started\n")
			must(t, j.Stop(t.Context(), "sleeper"))
			s.host.Exec(t, `! pgrep -u "$1" -fx 'sleep 4001'`, "u"+shell)
			if exit, err := sleeper.wait(); exit == 0 || err != nil {
				t.Fatalf("a stopped step gave exit %d, error %v", exit, err)
			}
		})
	}
}

func TestJournal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.host.AddUser(t, lab.User{Name: "sue", Password: "sue's secret", Sudo: lab.SudoWithPassword})
	s.host.AddUser(t, lab.User{Name: "dan", Shell: "dash", NoBash: true})
	s.host.AddUser(t, lab.User{Name: "ash", Shell: "ash", NoBash: true})
	asSue := func(t *testing.T) *remote.Conn {
		target := s.target("sue")
		target.Login.SudoPassword = "sue's secret"
		return get(t, newPool(t, remote.Options{}), target)
	}
	subtest := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}

	subtest("a finished step is collected and not run again", func(t *testing.T) {
		first := open(t, s.connect(t, "root"), 1, "")
		command := script("echo ran >>/root/once; echo out; exit 3")
		wantStepAs(t, first, "a b/../c", command, "out\n", 3)
		wantStepAs(t, open(t, s.connect(t, "root"), 2, first.Token()), "a b/../c", command, "out\n", 3)
		equal(t, s.host.ReadFile(t, "/root/once"), "ran\n")
	})

	for _, user := range []string{"alice", "dan"} {
		subtest("a step outlives its connection as "+user, func(t *testing.T) {
			pool := newPool(t, remote.Options{})
			first := open(t, get(t, pool, s.target(user)), 1, "")
			command := script("echo ran >>survivor; echo before; " + gate("go") + "; seq 30000; exit 5")
			step := begin(t, first, "s", command)
			step.waitFor(t, "before\n")
			pool.Close()
			_, err := step.wait()
			wantError(t, err, remote.ErrDisconnected)

			again := begin(t, open(t, s.connect(t, user), 2, first.Token()), "s", command)
			again.waitFor(t, "before\n")
			s.host.Exec(t, "touch /home/$1/go", user)
			exit, err := again.wait()
			must(t, err)
			equal(t, exit, 5)
			equal(t, again.output.String() == "before\n"+sequence(30000), true)
			equal(t, s.host.ReadFile(t, "/home/"+user+"/survivor"), "ran\n")
		})
	}

	subtest("an ended context only detaches", func(t *testing.T) {
		j := open(t, s.connect(t, "root"), 1, "")
		command := script("echo one; " + gate("/root/detach") + "; echo two")
		step := begin(t, j, "s", command)
		step.waitFor(t, "one")
		step.detach()
		_, err := step.wait()
		wantError(t, err, context.Canceled)
		s.host.Exec(t, "touch /root/detach")
		wantStepAs(t, j, "s", command, "one\ntwo\n", 0)
	})

	subtest("of rival shells one starts each step", func(t *testing.T) {
		var rivals []*remote.Journal
		for range 3 {
			rivals = append(rivals, open(t, s.connect(t, "root"), 1, ""))
			equal(t, rivals[len(rivals)-1].Token(), rivals[0].Token())
		}
		for i := 1; i <= 15; i++ {
			var steps []*pending
			for _, j := range rivals {
				steps = append(steps, begin(t, j, fmt.Sprint(i), script(fmt.Sprintf("echo %d | tee -a /root/rivals", i))))
			}
			for _, step := range steps {
				_, err := step.wait()
				must(t, err)
				equal(t, step.output.String(), fmt.Sprintln(i))
			}
		}
		equal(t, s.host.ReadFile(t, "/root/rivals"), sequence(15))
	})

	subtest("a fenced owner can do nothing", func(t *testing.T) {
		conn := s.connect(t, "root")
		old := open(t, conn, 1, "")
		current := open(t, s.connect(t, "root"), 2, old.Token())
		_, err := old.Exec(t.Context(), "s", script("touch /root/fenced"), io.Discard)
		wantError(t, err, remote.ErrFenced)
		wantError(t, old.Stop(t.Context(), "s"), remote.ErrFenced)
		wantError(t, old.Remove(t.Context()), remote.ErrFenced)
		_, err = conn.OpenJournal(t.Context(), remote.JournalSpec{Name: t.Name(), Fence: 1})
		wantError(t, err, remote.ErrFenced)
		wantStepAs(t, current, "s", script("test ! -e /root/fenced"), "", 0)
	})

	subtest("a removed journal starts nothing, even if made again", func(t *testing.T) {
		conn := s.connect(t, "root")
		j := open(t, conn, 1, "")
		must(t, j.Remove(t.Context()))
		must(t, j.Remove(t.Context()))
		for range 2 {
			_, err := j.Exec(t.Context(), "s", script("touch /root/removed"), io.Discard)
			wantError(t, err, remote.ErrJournalLost)
			wantError(t, err, remote.ErrNotStarted)
			open(t, conn, 1, "")
		}
		wantError(t, j.Stop(t.Context(), "s"), remote.ErrUnconfirmed)
		equal(t, s.host.Exists(t, "/root/removed"), false)
	})

	subtest("a reboot loses the evidence even where the folder survives", func(t *testing.T) {
		s := s.another(t, "rebooted")
		s.host.Exec(t, "chmod 755 /tmp")
		conn := s.connect(t, "alice")
		j := open(t, conn, 1, "")
		command := script("echo ran | tee -a marker; sleep 4002")
		begin(t, j, "s", command).waitFor(t, "ran")
		s.host.Reboot(t)
		conn.Reset()
		s.host.Exec(t, "ls /var/tmp/.muster-journal.*/s.mark")
		_, err := j.Exec(t.Context(), "s", command, io.Discard)
		wantError(t, err, remote.ErrJournalLost)
		equal(t, s.host.ReadFile(t, "/home/alice/marker"), "ran\n")
	})

	subtest("a step that takes its evidence with it is never called unstarted", func(t *testing.T) {
		s := s.another(t, "vanishing")
		_, err := open(t, s.connect(t, "root"), 1, "").Exec(t.Context(), "s", script("rm -r /tmp/.muster-journal.*; kill -9 $PPID; sleep 1"), io.Discard)
		wantError(t, err, remote.ErrJournalLost)
		equal(t, errors.Is(err, remote.ErrNotStarted), false)
	})

	subtest("a step whose shell was killed is lost, not run again", func(t *testing.T) {
		s.host.AddUser(t, lab.User{Name: "oom"})
		j := open(t, s.connect(t, "oom"), 1, "")
		command := script("echo ran | tee -a marker; sleep 4003")
		step := begin(t, j, "s", command)
		step.waitFor(t, "ran")
		s.host.Exec(t, `read -r _ shell _ <"$(find /tmp -user oom -name s.mark)"; kill -9 $shell $(pgrep -u oom -fx 'sleep 4003')`)
		_, err := step.wait()
		wantError(t, err, remote.ErrDisconnected)
		_, err = j.Exec(t.Context(), "s", command, io.Discard)
		wantError(t, err, remote.ErrStepLost)
		equal(t, s.host.ReadFile(t, "/home/oom/marker"), "ran\n")
	})

	for _, user := range []string{"root", "dan", "ash"} {
		subtest("output is bounded, and the same when collected again, as "+user, func(t *testing.T) {
			conn := s.connect(t, user)
			j := open(t, conn, 1, "")
			all := sequence(400_000)
			const whole = remote.HeadBytes + remote.TailBytes
			for _, size := range []int{4096, remote.HeadBytes + 1, whole} {
				wantStep(t, j, script(fmt.Sprint("seq 400000 | head -c ", size)), all[:size], 0)
			}
			const notice = "\n[muster: output left out here; the first 1024 KiB and the last 64 KiB are kept]\n"
			wantStep(t, j, script(fmt.Sprint("seq 400000 | head -c ", whole+1)), all[:remote.HeadBytes]+notice+all[remote.HeadBytes+1:whole+1], 0)

			flood := "100000000"
			if lab.Long() {
				flood += "0"
			}
			want := strings.Repeat("\x00", remote.HeadBytes) + notice + strings.Repeat("\x00", remote.TailBytes-3) + "end"
			for range 2 {
				wantStepAs(t, j, "flood-"+user, script("head -c "+flood+" /dev/zero; printf end"), want, 0)
			}
			s.host.Exec(t, `[ "$(cat /tmp/.muster-journal.*/flood-$1.* | wc -c)" -lt 1200000 ]`, user)
		})
	}

	subtest("a child that keeps stdout neither holds up its step nor reaches the next", func(t *testing.T) {
		j := open(t, s.connect(t, "root"), 1, "")
		wantStep(t, j, script("{ "+gate("/root/child")+"; seq 100000 && touch /root/child-done; } & echo left"), "left\n", 0)
		wantStep(t, j, script("touch /root/child; "+gate("/root/child-done")+"; echo next"), "next\n", 0)
	})

	subtest("a background command stays running, unless it fails at once", func(t *testing.T) {
		pool := newPool(t, remote.Options{})
		j := open(t, get(t, pool, s.target("root")), 1, "")
		wantStep(t, j, remote.Command{Script: "echo no port; exit 4", Background: true}, "no port\n", 4)
		wantStepAs(t, j, "service", remote.Command{Script: gate("/root/service") + "; echo alive && touch /root/service-alive", Background: true}, "", 0)
		must(t, j.Stop(t.Context(), "service"))
		must(t, j.Remove(t.Context()))
		pool.Close()
		s.host.WaitFor(t, "touch /root/service; test -e /root/service-alive")
	})

	subtest("stop ends stubborn descendants and spares earlier steps' children", func(t *testing.T) {
		j := open(t, s.connect(t, "alice"), 1, "")
		wantStep(t, j, script("sleep 4004 >/dev/null 2>&1 &"), "", 0)
		begin(t, j, "s", script(`timeout 5000 sh -c 'trap "" TERM; echo up; sleep 4005'; echo after`)).waitFor(t, "up")
		must(t, j.Stop(t.Context(), "s"))
		s.host.Exec(t, `pgrep -fx 'sleep 4004' && ! pgrep -fx 'sleep 4005'`)
	})

	subtest("stop finds descendants whatever the host's grep does", func(t *testing.T) {
		s := s.another(t, "odd-grep", "SetEnv PATH=/root/bin:/usr/bin:/bin")
		j := open(t, s.connect(t, "root"), 1, "")
		for id, grep := range map[string]string{
			"coloured": `exec /bin/grep --color=always "$@"`, // as GREP_OPTIONS makes an older one
			"failing":  `exit 2`,
		} {
			s.host.Exec(t, `mkdir -p /root/bin; printf '#!/bin/sh\n%s\n' '`+grep+`' >/root/bin/grep; chmod +x /root/bin/grep`)
			begin(t, j, id, script(`timeout 5000 sh -c 'echo up; sleep 4015'; echo after`)).waitFor(t, "up")
			must(t, j.Stop(t.Context(), id))
			s.host.Exec(t, `! pgrep -fx 'sleep 4015'`)
		}
	})

	subtest("only a step that ended before the stop counts as a success", func(t *testing.T) {
		j := open(t, s.connect(t, "root"), 1, "")
		wantStepAs(t, j, "done", script("true"), "", 0)
		polite := begin(t, j, "polite", script(`trap "exit 0" TERM; echo up; sleep 4007 & wait`))
		polite.waitFor(t, "up")
		must(t, j.Stop(t.Context(), "done"))
		must(t, j.Stop(t.Context(), "polite"))
		wantStepAs(t, j, "done", script(":"), "", 0)
		wantStepAs(t, j, "polite", script(":"), "up\n", 143)
	})

	subtest("a step stopped before it started never starts", func(t *testing.T) {
		j := open(t, s.connect(t, "root"), 1, "")
		must(t, j.Stop(t.Context(), "s"))
		wantStepAs(t, j, "s", script("echo ran"), "", 143)
	})

	subtest("a sudo step keeps its secrets and can be stopped", func(t *testing.T) {
		j := open(t, asSue(t), 1, "")
		begin(t, j, "s", remote.Command{Script: ": in-script-7731; echo uid $(id -u) ${#TOKEN}; sleep 4006", Env: []string{"TOKEN=in-env-7731"}, Sudo: true}).waitFor(t, "uid 0 11")
		seen := s.host.Exec(t, `cat /proc/[0-9]*/cmdline 2>/dev/null || true; find /tmp /var/log -type f -size -100k -exec cat {} + 2>/dev/null || true`)
		for _, secret := range []string{"in-script-7731", "in-env-7731", "sue's secret"} {
			if strings.Contains(seen, secret) {
				t.Errorf("%q is in the process list or on disk", secret)
			}
		}
		must(t, open(t, asSue(t), 2, j.Token()).Stop(t.Context(), "s"))
		s.host.Exec(t, `! pgrep -fx 'sleep 4006'`)
	})

	subtest("functions and the locale of the login script apply", func(t *testing.T) {
		s.host.AddUser(t, lab.User{Name: "hpc"})
		s.host.WriteFile(t, "/home/hpc/.bashrc", "module() { echo loaded $1; }; export LC_ALL=C.UTF-8; set -u; printf 'no newline'", 0o644)
		j := open(t, s.connect(t, "hpc"), 1, "")
		wantStep(t, j, script("module gcc; x=世界; echo ${#x}; printf '\\344\\000'"), "loaded gcc\n2\n\xe4\x00", 0)
		wantStep(t, j, script("printf '世%.0s' {1..2000}"), strings.Repeat("世", 2000), 0)
	})

	subtest("a missing home and a noexec, then full, /tmp do no harm", func(t *testing.T) {
		s := s.another(t, "odd", "AuthorizedKeysFile /etc/ssh/keys")
		s.host.Exec(t, "cp /home/alice/.ssh/authorized_keys /etc/ssh/keys; chmod 644 /etc/ssh/keys; rm -rf /home/alice")
		s.host.Exec(t, "mount -t tmpfs -o noexec,size=64k,mode=1777 tmpfs /tmp")
		conn := s.connect(t, "alice")
		j := open(t, conn, 1, "")
		wantStep(t, j, script("pwd"), "/\n", 0)
		wantStep(t, j, script("cat /dev/zero >/tmp/fill 2>&-; seq 5000; exit 3"), "\n[muster: the temporary folder of the host is full or was emptied, so output may be missing]\n", 3)
		_, err := j.Exec(t.Context(), "s", script("echo ran >>/var/tmp/marker"), io.Discard)
		wantError(t, err, nil, "full")
		other, err := conn.OpenJournal(t.Context(), remote.JournalSpec{Name: "other"})
		must(t, err)
		wantStep(t, other, script("echo elsewhere"), "elsewhere\n", 0)
		s.host.Exec(t, "rm /tmp/fill")
		wantStepAs(t, j, "s", script("echo ran >>/var/tmp/marker; cat /var/tmp/marker"), "ran\n", 0)
	})

	subtest("a host that allows one session runs steps and commands", func(t *testing.T) {
		conn := s.another(t, "narrow", "MaxSessions 1").connect(t, "root")
		j := open(t, conn, 1, "")
		equal(t, run(t, conn, "echo run"), "run")
		wantStep(t, j, script("echo step"), "step\n", 0)
	})

	subtest("only stale journals are swept", func(t *testing.T) {
		s.host.AddUser(t, lab.User{Name: "tidy"})
		s.host.Exec(t, `cd /tmp; install -d -o tidy .muster-journal.{old,used}; touch .muster-journal.used/s.out; touch -d '40 days ago' .muster-journal.{old,used}`)
		conn := s.connect(t, "tidy")
		must(t, open(t, conn, 1, "").Remove(t.Context()))
		s.host.WaitFor(t, `[ "$(find /tmp -maxdepth 1 -user tidy)" = /tmp/.muster-journal.used ]`)
	})

	subtest("what no shell can carry is refused", func(t *testing.T) {
		j := open(t, s.connect(t, "root"), 1, "")
		for _, command := range []remote.Command{script("a\x00b"), {Script: "true", Env: []string{"A;id=1"}}, {Script: "true", Env: []string{"A=\x00"}}} {
			var output bytes.Buffer
			_, err := j.Exec(t.Context(), "s", command, &output)
			wantError(t, err, nil, "can")
		}
	})
}

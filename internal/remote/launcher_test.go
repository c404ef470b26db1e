package remote_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/remote"
)

// Under bash 4.4 and later, a step that starts one job runs in the launcher itself.
func TestAStepWithoutASubshellIsAStepLikeAnyOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	subtest := func(user, name, bashrc string, test func(*testing.T, *remote.Journal)) {
		s.host.AddUser(t, lab.User{Name: user, Sudo: lab.SudoWithoutPassword})
		s.host.WriteFile(t, "/home/"+user+"/.bashrc", bashrc, 0o644)
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, open(t, s.connect(t, user), 1, "")) })
	}

	subtest("forks", "it forks once, into a group of its own", "", func(t *testing.T, j *remote.Journal) {
		s.host.WriteFile(t, "/home/forks/family", `ps -o pgid= -p $$ | grep -qw $$ && read -r _ pid _ </tmp/.muster-journal.*/forks.mark && [ $(ps -o ppid= -p $PPID) = $pid ]`, 0o644)
		wantStepAs(t, j, "forks", script("bash family && echo so"), "so\n", 0)
	})

	subtest("leaks", "it leaves nothing for the next step", "up() { cd /; }; true() { left=1; }; PATH=~/bin:$PATH; export MUSTER_A=login", func(t *testing.T, j *remote.Journal) {
		wantStep(t, j, remote.Command{Script: "printenv MUSTER_A MUSTER_B", Env: []string{"MUSTER_A=a", "MUSTER_B=b\nc"}}, "a\nb\nc\n", 0)
		wantStep(t, j, remote.Command{Script: "echo $other", Env: []string{"other=c"}}, "c\n", 0)
		for _, change := range []string{"up", "true", "cd /", "umask 777", "exit", "exec echo -n"} {
			wantStep(t, j, script(change), "", 0)
		}
		wantStep(t, j, script(`echo "$PWD $MUSTER_A$MUSTER_B$other$left"; ls /proc/self/fd`), "/home/leaks login\n0\n1\n2\n3\n", 0)
		wantStep(t, j, script("uname"), "Linux\n", 0)
		wantStep(t, j, script("mkdir bin; echo echo new >bin/uname; chmod +x bin/uname"), "", 0)
		wantStep(t, j, script("uname"), "new\n", 0)
	})

	subtest("errors", "an error names the line of the script", "", func(t *testing.T, j *remote.Journal) {
		for _, first := range []string{"true", "cd /"} {
			wantStep(t, j, script(first+"\nnonesuch"), "bash: line 2: nonesuch: command not found\n", 127)
		}
	})

	subtest("aliases", "an alias may be anything", "shopt -s expand_aliases; alias uname='cd /'", func(t *testing.T, j *remote.Journal) {
		wantStep(t, j, script("uname"), "", 0)
		wantStep(t, j, script("echo $PWD"), "/home/aliases\n", 0)
	})

	subtest("tools", "its output is collected with the real dd and wc", "dd() { echo mine; }; wc() { echo 0; }", func(t *testing.T, j *remote.Journal) {
		all := sequence(200_000)
		for _, size := range []int{2000, remote.HeadBytes + 1} {
			wantStep(t, j, script(fmt.Sprint("seq 200000 | head -c ", size)), all[:size], 0)
		}
	})

	subtest("strict", "the login may change IFS", `IFS=$'\n\t'`, func(t *testing.T, j *remote.Journal) {
		wantStep(t, j, script("echo out; exit 3"), "out\n", 3)
		wantStep(t, j, remote.Command{Script: "id -u", Sudo: true}, "0\n", 0)
	})

	subtest("traced", "a login's tracing does not print its script and secrets", "set -vx", func(t *testing.T, j *remote.Journal) {
		wantStep(t, j, remote.Command{Script: "echo out", Env: []string{"MUSTER_SECRET_A=it's secret"}}, "out\n", 0)
	})

	subtest("own", "its $$ is its own, in a pipeline too", "", func(t *testing.T, j *remote.Journal) {
		wantStep(t, j, script("(/bin/kill -s USR1 $$) | true"), "", 138)
	})

	subtest("crashes", "a crash does not print its script and secrets", "", func(t *testing.T, j *remote.Journal) {
		crash := remote.Command{Script: "exec sh raise", Env: []string{"MUSTER_SECRET_A=it's secret"}}
		s.host.WriteFile(t, "/home/crashes/raise", `echo dying >&2; kill -s KILL $$`, 0o644)
		asRoot, inBackground := crash, crash
		asRoot.Sudo, inBackground.Background = true, true
		wantStep(t, j, asRoot, "dying\n", 137)
		wantStep(t, j, inBackground, "dying\n", 137)
	})

	subtest("globs", "an error that ends a shell is its exit code", "shopt -s failglob", func(t *testing.T, j *remote.Journal) {
		wantStep(t, j, script("ls nonesuch*"), "bash: line 1: no match: nonesuch*\n", 1)
	})

	subtest("hardened", "it may outlast TMOUT", "readonly TMOUT=3", func(t *testing.T, j *remote.Journal) {
		wantStep(t, j, script("sleep 5; echo done"), "done\n", 0)
	})

	subtest("limited", "a repeated stop is not confirmed while what the first could not end runs", "", func(t *testing.T, j *remote.Journal) {
		s.host.Exec(t, `echo 'limited ALL=NOPASSWD: /bin/sh work' >/etc/sudoers.d/limited`)
		s.host.WriteFile(t, "/home/limited/work", `trap '' TERM; echo $$ >pid; echo up; exec sleep 4106`, 0o644)
		begin(t, j, "s", script("cd; sudo /bin/sh work; echo on")).waitFor(t, "up")
		wantError(t, j.Stop(t.Context(), "s"), remote.ErrUnconfirmed)
		wantError(t, j.Stop(t.Context(), "s"), remote.ErrUnconfirmed, "as root")
		s.host.Exec(t, `kill -9 $(cat /home/limited/pid)`)
		must(t, j.Stop(t.Context(), "s"))
	})

	subtest("signals", "a signal to its program is not one to the shell", "", func(t *testing.T, j *remote.Journal) {
		s.host.WriteFile(t, "/home/signals/raise", `(sleep 1; kill -s CONT $$) >/dev/null 2>&1 & kill -s $1 $$; echo on`, 0o644)
		wantStep(t, j, script("sh raise INT"), "", 130)
		wantStep(t, j, script("sh raise STOP"), "on\n", 0)
		wantStep(t, j, script(":; sh raise INT"), "", 130)
		wantStep(t, j, script("{ sh -c 'kill 0'; } 2>/dev/null; echo $?"), "143\n", 0)
	})

	subtest("stops", "a stop ends its program's children and the rest of the script, and nothing earlier", "", func(t *testing.T, j *remote.Journal) {
		wantStep(t, j, script("sh -c 'sleep 4101 >/dev/null 2>&1 &'"), "", 0)
		step := begin(t, j, "s", script(`sh -c '(trap "" TERM; sleep 4102 &); echo up; sleep 4103'; echo on >went-on`))
		step.waitFor(t, "up")
		must(t, j.Stop(t.Context(), "s"))
		s.host.Exec(t, `pgrep -fx 'sleep 4101' && ! pgrep -f '^sleep 410[23]' && [ ! -e /home/stops/went-on ]`)
		exit, err := step.wait()
		must(t, err)
		equal(t, exit, 143)
		wantStep(t, j, script("echo next"), "next\n", 0)
	})

	subtest("killed", "without its launcher it is lost, and no stop is confirmed while it runs", "", func(t *testing.T, j *remote.Journal) {
		command := script("sh -c 'echo ran | tee -a marker; exec sleep 4104'")
		step := begin(t, j, "killed", command)
		step.waitFor(t, "ran")
		s.host.Exec(t, `kill -9 $(awk '$1 == "launcher" { print $2 }' /tmp/.muster-journal.*/killed.mark)`)
		wantError(t, j.Stop(t.Context(), "killed"), remote.ErrUnconfirmed)
		_, err := j.Exec(t.Context(), "killed", command, io.Discard)
		wantError(t, err, remote.ErrStepLost)
		equal(t, s.host.ReadFile(t, "/home/killed/marker"), "ran\n")
	})

	t.Run("a stop is confirmed only once a program that /proc hides is gone", func(t *testing.T) {
		t.Parallel()
		s := s.another(t, "hidden")
		s.host.AddUser(t, lab.User{Name: "sam", Sudo: lab.SudoWithoutPassword})
		s.host.Exec(t, "mount -o remount,hidepid=2 /proc")
		j := open(t, s.connect(t, "sam"), 1, "")
		begin(t, j, "s", script("sudo sh -c 'echo up; sleep 4105'")).waitFor(t, "up")
		must(t, j.Stop(t.Context(), "s"))
		s.host.Exec(t, `! pgrep -fx 'sleep 4105'`)
	})
}

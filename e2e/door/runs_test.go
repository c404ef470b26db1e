package door

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/store"
)

// background starts a command. The function that it returns waits for its end.
func background(t *testing.T, cmd *exec.Cmd) func() site.Result {
	t.Helper()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	must(t, cmd.Start())
	return func() site.Result {
		_ = cmd.Wait() // the exit code is the result
		return site.Result{Stdout: output.String(), Exit: cmd.ProcessState.ExitCode()}
	}
}

// onTerminal makes a command run on a pseudo-terminal.
func onTerminal(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	script, err := exec.LookPath("script")
	if err != nil {
		lab.Unavailable(t, "script, from util-linux, is needed for a terminal")
	}
	cmd.Path, cmd.Args = script, []string{script, "-qec", shell.Join(cmd.Args...), os.DevNull}
	return cmd
}

// gate is a command that says it has started, and waits for the file /tmp/NAME.
func gate(name string) string {
	return "echo before; touch /tmp/" + name + ".started; until [ -e /tmp/" + name + " ]; do sleep 0.1; done; echo after"
}

func TestRunsFromTheCommandLine(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 3})
	s := site.New(t, site.Options{})
	addNodes(t, s, l)
	one := l.Nodes[0]

	t.Run("exec folds identical output and exits as the hosts did", func(t *testing.T) {
		got := s.CLI(t, "exec", "nodes", "--", `[ $(hostname) = node2 ] && { echo odd; exit 7; }; echo 'same {{ .x }}'`).Want(t, 1).Stdout
		if want := "node[1,3] (2)\n  same {{ .x }}\nnode2 (1) failed: exit code 7\n  odd\n"; got != want {
			t.Fatalf("got:\n%swant:\n%s", got, want)
		}
		ok(t, s, "exec --json node[1-2] -- echo hi", `"hosts": "node[1-2]"`, `"output": "hi\n"`, `"exit": 0`)
		exits(t, s, 2, "exec nodes uptime", "then --")
		exits(t, s, 2, "exec ndoes -- true", `Did you mean "nodes"`)
	})

	t.Run("a host cannot drive the terminal", func(t *testing.T) {
		const noisy = `printf '\033]0;title\007\033[2J\033[31mred\033[0m\302\233c\rover\b\n'; exit 1`
		id := strings.TrimSpace(s.CLI(t, "exec", "-d", "node1", "--", noisy).Want(t, 0).Stdout)
		for _, args := range [][]string{{"exec", "node1", "--", noisy}, {"watch", id}, {"logs", id}, {"logs", id, "--json"}, {"status", id}, {"status", id, "--json"}} {
			if got := s.CLI(t, args...).Stdout; strings.ContainsAny(got, "\x1b\a\b\r\u009b") || !strings.Contains(got, "red") {
				t.Errorf("%s printed %q", args[0], got)
			}
		}
		live := site.Finish(t, onTerminal(t, s.Command(t, "watch", id))).Want(t, 1, "\x1b[?7h", "failed node1").Stdout
		if strings.Contains(live, "\x1b]") || strings.Contains(live, "\x1b[2J") {
			t.Errorf("on a terminal it printed %q", live)
		}
	})

	t.Run("a task is checked, run, retried and deleted", func(t *testing.T) {
		text := site.Task(`inputs: {word: {default: hello}}`, site.Stage("say", "nodes", "echo {{ .inputs.word }} {{ .who }} >> /tmp/said; cat /tmp/said"),
			site.Stage("need", "node1", "cat /tmp/needed"))
		write(t, s.Home, "values.yaml", "who: 1.10\r\n")
		write(t, s.Home, "bad.yaml", strings.Replace(text, "ExecuteCommand", "ExecuteComand", 1))
		write(t, s.Home, "greet.yaml", text)
		exits(t, s, 2, "check bad.yaml -f values.yaml", "line 4", `"ExecuteCommand"`)
		exits(t, s, 2, "task add bad.yaml -f values.yaml", "line 4")
		exits(t, s, 2, "check greet.yaml", "who")
		ok(t, s, "check greet.yaml -f values.yaml", "valid task")
		ok(t, s, "task add greet.yaml -f values.yaml", "say, need")
		ok(t, s, "task show greet", `word (default "hello")`)
		if got := ok(t, s, "task export greet"); got != strings.TrimSpace(text) {
			t.Fatalf("exported %q", got)
		}
		ok(t, s, "run greet word=hi --dry-run", "say on node[1-3]", "echo hi 1.10")
		exits(t, s, 4, "run gret", `"greet"`)
		exits(t, s, 2, "run greet wrod=hi", `"word"`)

		exits(t, s, 1, "run greet word=hi --idempotency-key k", "node1 failed at need", "No such file", "muster retry")
		id := ok(t, s, "run greet word=hi --idempotency-key k --detach")
		ok(t, s, "logs "+id+" --host node2 --stage say", "node2 [say] | hi 1.10")
		exits(t, s, 4, "logs "+id+" --host node9", "no host")
		one.Exec(t, "touch /tmp/needed")
		ok(t, s, "retry "+id, "succeeded")
		if said := one.ReadFile(t, "/tmp/said"); said != "hi 1.10\n" {
			t.Fatalf("the first stage left %q", said)
		}
		ok(t, s, "__complete run gr", "greet")
		ok(t, s, "task delete greet")
		ok(t, s, "runs --task greet", "failed", "succeeded")
		ok(t, s, "runs delete "+id)
		exits(t, s, 4, "status "+id)
	})

	t.Run("a built-in task is exported, and stored only under another name", func(t *testing.T) {
		write(t, s.Home, "scale-up.yaml", ok(t, s, "task export scale-up", "executionList"))
		exits(t, s, 5, "task add scale-up.yaml", "built-in")
		ok(t, s, "task add scale-up.yaml --name ours/v2")
		ok(t, s, "task delete ours/v2")
		exits(t, s, 5, "task delete scale-up", "built-in")
	})

	t.Run("logs -f outlives a crash of the server, with each line once", func(t *testing.T) {
		id := strings.TrimSpace(s.CLI(t, "exec", "-d", "node1", "--", gate("crash")).Want(t, 0).Stdout)
		logs := s.Command(t, "logs", "-f", id)
		printed, err := os.Create(s.Home + "/printed")
		must(t, err)
		defer printed.Close()
		logs.Stdout = printed
		must(t, logs.Start())
		read := func() string { text, _ := os.ReadFile(printed.Name()); return string(text) }
		lab.Eventually(t, func() error { return exec.Command("grep", "-q", "| before", printed.Name()).Run() })
		s.Crash(t)
		one.Exec(t, "touch /tmp/crash")
		if err := logs.Wait(); err != nil || strings.Count(read(), "| before") != 1 || strings.Count(read(), "| after") != 1 {
			t.Fatalf("%v:\n%s", err, read())
		}
	})

	t.Run("an interrupt stops the watching and not the run", func(t *testing.T) {
		cmd := s.Command(t, "exec", "node1", "--", gate("interrupt"))
		wait := background(t, cmd)
		one.WaitFor(t, "test -e /tmp/interrupt.started")
		must(t, cmd.Process.Signal(os.Interrupt))
		wait().Want(t, 130, "is not affected")
		run := decode[[]store.Run](t, ok(t, s, "runs --json --limit 1"))[0]
		one.Exec(t, "touch /tmp/interrupt")
		s.Await(t, run.ID, store.Succeeded)
	})

	t.Run("a pause holds a run, and an approval needs a second person", func(t *testing.T) {
		addTask(t, s, "risky", site.Task("approval: true", site.Stage("risky", "node1", "echo approved")))
		colleague := ok(t, s, "token create colleague --role operator")
		ok(t, s, "pause --reason drill", "drill")
		id := ok(t, s, "run risky -d")
		ok(t, s, "status", "Paused by", "risky")
		ok(t, s, "status "+id, "echo approved", "muster approve "+id)
		exits(t, s, 5, "task delete risky", "in use by run "+id)
		exits(t, s, 3, "approve "+id, "somebody else")
		as(t, s, colleague, "approve "+id).Want(t, 0, "Approved")
		ok(t, s, "resume", "Not paused")
		ok(t, s, "watch "+id, "succeeded")
		id = ok(t, s, "run risky -d")
		as(t, s, colleague, "reject "+id+" --reason no").Want(t, 0)
		exits(t, s, 7, "watch "+id, "approval refused: no")
	})

	t.Run("an unknown outcome has its own exit code, and is resolved", func(t *testing.T) {
		three := l.Nodes[2]
		wait := background(t, s.Command(t, "exec", "node3", "--", gate("lost")))
		three.WaitFor(t, "test -e /tmp/lost.started")
		three.Reboot(t)
		wait().Want(t, 8, "node3 (1) unknown", "resolve")
		s.Do(t, http.MethodGet, "/metrics", nil).Want(t, 200, "muster_steps_unknown 1", `muster_runs{status="waiting"} 1`, "muster_hosts 3",
			`muster_stage_duration_seconds_count{state="succeeded",task="risky"} 1`)
		id := strings.Fields(strings.Split(ok(t, s, "runs --limit 1"), "\n")[1])[0]
		exits(t, s, 2, "resolve "+id+" node3 maybe", "no outcome")
		ok(t, s, "resolve "+id+" node3 succeeded")
		ok(t, s, "watch "+id)
	})

	t.Run("with no server a task file runs, and an interrupt cancels it", func(t *testing.T) {
		ok(t, s, "host add spare --credential lab --wait --address "+one.Address)
		ok(t, s, "pause")
		left := ok(t, s, "exec spare -d -- touch /tmp/left")
		s.Stop(t)
		alone := func(args ...string) *exec.Cmd { return site.Command(t, s.Home, args...) }
		site.Finish(t, alone("--local", "resume")).Want(t, 0)
		write(t, s.Home, "alone.yaml", site.Task("", site.Stage("alone", "nodes", "echo {{ .who }} > /tmp/alone")))
		site.Finish(t, alone("run", "./alone.yaml", "-f", "values.yaml")).Want(t, 0, "3 succeeded")
		if got := one.ReadFile(t, "/tmp/alone"); got != "1.10\n" {
			t.Fatalf("got %q", got)
		}
		site.Finish(t, alone("run", "./alone.yaml", "-f", "values.yaml", "-d")).Want(t, 2, "nothing would carry")
		cmd := alone("--local", "exec", "node1", "--", gate("alone2"))
		wait := background(t, cmd)
		one.WaitFor(t, "test -e /tmp/alone2.started")
		must(t, cmd.Process.Signal(os.Interrupt))
		wait().Want(t, 7, "cancelled")

		if one.Exists(t, "/tmp/left") {
			t.Fatal("a command carried on a run that it was not asked about")
		}
		site.Finish(t, alone("--local", "watch", left)).Want(t, 0, "1 succeeded")
	})
}

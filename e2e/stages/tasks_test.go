package stages_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func TestTasks(t *testing.T) {
	t.Parallel()
	s := newSite(t, 4)
	node := s.Lab.Nodes[0]
	// trace is a stage that appends its name to a file that all hosts share.
	trace := func(file, name string) string {
		return site.Stage(name, "nodes", fmt.Sprintf("printf %s >>/shared/%s", name, file))
	}
	traced := func(file string) string { return readFile(t, s.Lab.Shared, file) }

	t.Run("inputs, env, conditions and captured output reach commands as text", func(t *testing.T) {
		s.AddTask(t, "words", site.Task("inputs: {note: {required: true}}",
			site.Stage("say", "node[1-2]", `echo "$MUSTER_HOST \$(id)"`, "capture: said"),
			site.Stage("use", "node[1-2]", `echo "$MUSTER_VAR_SAID|$V|$MUSTER_INPUT_NOTE"`, "env: {V: 1.10}", `when: '[ "$MUSTER_HOST" = node2 ]'`)), "")
		id := s.Await(t, s.StartTask(t, "words", map[string]string{"note": "a'; b `c`"}), store.Succeeded).ID
		equal(t, s.Output(t, id, "node1"), "node1 $(id)\n")
		equal(t, s.Output(t, id, "node2"), "node2 $(id)\nnode2 $(id)|1.10|a'; b `c`\n")
		s.Do(t, http.MethodPost, "/api/v1/runs", ops.RunRequest{Task: "words", Inputs: map[string]string{"note": "a", "nose": "b"}}).Want(t, http.StatusBadRequest, "nose")
	})

	t.Run("output that the host could not store is not captured", func(t *testing.T) {
		fails(t, s, site.Stage("s", "node3", "rm -r /tmp/.muster-journal.*; seq 1000", "capture: numbers"), "could not store all the output")
	})

	t.Run("a failed attempt is retried, and a late one is stopped", func(t *testing.T) {
		succeeds(t, s, site.Stage("s", "node1", `printf x >>tries; [ "$(cat tries)" = xxx ]`, "retries: 5"))
		equal(t, node.ReadFile(t, "/root/tries"), "xxx")
		fails(t, s, site.Stage("s", "node1", "sleep 4000", "timeout: 2s"), "timed out")
		node.Exec(t, "! pgrep -fx 'sleep 4000'")
	})

	t.Run("lockstep and batches order the hosts, and free does not", func(t *testing.T) {
		for file, c := range map[string]struct{ settings, want string }{
			"lockstep": {"", "aaaabbbb"}, "count": {"batch: 3", "aaabbbab"}, "percent": {"batch: 50%", "aabbaabb"},
		} {
			s.Await(t, s.StartText(t, site.Task(c.settings, trace(file, "a"), trace(file, "b"))), store.Succeeded)
			equal(t, traced(file), c.want)
		}
		s.Await(t, s.StartText(t, site.Task("strategy: free",
			site.Stage("a", "node[1-2]", `[ $MUSTER_HOST = node1 ] || until [ -e /shared/ahead ]; do sleep 0.1; done`),
			site.Stage("b", "node[1-2]", "touch /shared/ahead"))), store.Succeeded)
	})

	t.Run("an unreachable host spends the failure budget, and failure stages run", func(t *testing.T) {
		dead := s.Entry("", node)
		dead.Hostname, dead.Address, dead.Login.Port = "node0", node.AddAddresses(t, 1)[0], 23
		s.Register(t, dead)
		task := site.Task("batch: 1\nfailureBudget: 1", site.Stage("s", "node[0-4]", `printf $MUSTER_HOST >>/shared/budget; [ $MUSTER_HOST != node2 ]`)) +
			"onFailure:\n" + site.Stage("alarm", "node4", "printf ' alarm' >>/shared/budget")
		equal(t, s.Await(t, s.StartText(t, task), store.Failed).Counts.Failed, 2)
		equal(t, traced("budget"), "node1node2 alarm")

		const carryOn = "encounteredAnError: true"
		for _, first := range []string{site.Stage("s", "node[0-1]", "false", carryOn), stage("node[0-1]", "File, type: Content", "path: /tmp/a, content: a", carryOn)} {
			s.Await(t, s.StartText(t, site.Task("batch: 1", first)), store.Failed, "1 succeeded, 1 failed\nnode0 failed")
		}
	})

	t.Run("a secret reaches the command and is stored nowhere in clear", func(t *testing.T) {
		const secret = "first-half-7731\nsecond-half-7731"
		s.Do(t, http.MethodPut, "/api/v1/secrets/token", map[string]string{"value": secret}).WantOK(t)
		id := succeeds(t, s, site.Stage("s", "node1",
			`s=$MUSTER_SECRET_TOKEN; echo ${#s}; printf %s "${s:0:8}"; sleep 1; echo "${s:8}"; cat /proc/[0-9]*/cmdline >/root/argv 2>&1; true`, "secrets: [token]"))
		site.WantText(t, s.Output(t, id, ""), fmt.Sprintln(len(secret)))
		seen := s.Output(t, id, "") + s.Log() + node.ReadFile(t, "/root/argv")
		must(t, filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				seen += readFile(t, path)
			}
			return err
		}))
		equal(t, strings.Contains(seen, "lf-7731"), false)
	})

	t.Run("a dry run shows hosts and commands and changes nothing", func(t *testing.T) {
		writeFile(t, filepath.Join(s.Home, "dry.yaml"), site.Task("inputs: {v: {default: '1.10'}}", site.Stage("s", "nodes", "touch /shared/dry-{{ .inputs.v }}"),
			stage("nodes", "Script", `script: '"$@"', interpreter: bash, args: [rm, a b]`)), 0o644)
		s.CLI(t, "run", "dry.yaml", "--dry-run").Want(t, 0, "node[1-4]", "touch /shared/dry-1.10", "bash SCRIPT rm 'a b'")
		equal(t, node.Exists(t, "/shared/dry-1.10"), false)
	})

	t.Run("a run keeps its task, and history outlives tasks and hosts", func(t *testing.T) {
		add := func(word string) {
			s.AddTask(t, "kept", site.Task("", site.Stage("hold", "node4", "until [ -e /shared/kept ]; do sleep 0.1; done"), site.Stage("say", "node4", "echo "+word)), "")
		}
		add("old")
		id := s.StartTask(t, "kept", nil)
		add("new")
		s.Do(t, http.MethodDelete, "/api/v1/hosts/node4", nil).Want(t, http.StatusConflict, fmt.Sprint(id))
		s.Do(t, http.MethodDelete, site.RunPath(id, ""), nil).Want(t, http.StatusConflict)
		node.Exec(t, "touch /shared/kept")
		s.Await(t, id, store.Succeeded)
		s.Do(t, http.MethodDelete, "/api/v1/tasks/kept", nil).WantOK(t)
		s.Do(t, http.MethodDelete, "/api/v1/hosts/node4", nil).WantOK(t)
		equal(t, s.Output(t, id, ""), "old\n")
		s.Do(t, http.MethodDelete, site.RunPath(id, ""), nil).WantOK(t)
		s.Do(t, http.MethodGet, site.RunPath(id, "/events"), nil).Want(t, http.StatusNotFound)
	})

	t.Run("finished runs leave nothing on the hosts", func(t *testing.T) {
		node.WaitFor(t, "! ls -d /tmp/.muster-journal.*")
	})
}

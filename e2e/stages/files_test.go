package stages_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func TestFileStages(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	node, files := s.Lab.Nodes[0], filepath.Join(s.DataDir, "files")
	stat := func(paths ...string) string { return node.Exec(t, `stat -c '%a %U' "$@" | xargs`, paths...) }
	var downloads atomic.Int64
	url := serve(t, s.Lab, func(w http.ResponseWriter, r *http.Request) {
		if n := downloads.Add(1); r.URL.Path == "/missing" || r.URL.Path == "/flaky" && n == 1 {
			http.NotFound(w, r)
			return
		}
		if r.URL.Path == "/moving" {
			_, _ = fmt.Fprint(w, downloads.Load())
		}
		_, _ = io.WriteString(w, "release")
	})

	t.Run("a URL is downloaded once for all hosts, and skipped when unchanged", func(t *testing.T) {
		send := stage("nodes", "File, type: Local",
			fmt.Sprintf("uploadFile: {fromNetwork: %q, fileSystem: /opt/app/bin}, mode: 0750, owner: alice, checksum: 'sha256:%X'", url+"/app", sha256.Sum256([]byte("release"))))
		succeeds(t, s, send)
		equal(t, downloads.Load(), 1)
		equal(t, s.Lab.Nodes[1].ReadFile(t, "/opt/app/bin"), "release")
		equal(t, stat("/opt/app/bin"), "750 alice")
		equal(t, strings.Count(texts(t, s, succeeds(t, s, send), store.EventSkipped), "unchanged"), 2)
	})

	t.Run("RemoteFile keeps the URL's name, and a retry downloads again", func(t *testing.T) {
		downloads.Store(0)
		succeeds(t, s, stage("nodes", "File, type: RemoteFile", fmt.Sprintf("fromNetwork: %q, to: /opt/in, sslVerify: false", url+"/flaky?v=1"), "retries: 1"))
		equal(t, node.ReadFile(t, "/opt/in/flaky"), "release")
		equal(t, downloads.Load(), 2)
	})

	t.Run("content that changes during a run reaches no later host", func(t *testing.T) {
		for name, first := range map[string]string{
			"url":    stage("nodes", "File, type: RemoteFile", fmt.Sprintf("fromNetwork: %s/moving, to: /opt/in, name: url", url)),
			"folder": stage("nodes", "File, type: LocalFiles", "from: edited, to: /opt/in, name: folder"),
			"script": stage("nodes", "Script", "file: edited/make.sh"),
		} {
			writeFile(t, files+"/edited/make.sh", "mkdir -p /opt/in/script # 1", 0o644)
			id := s.StartText(t, site.Task("batch: 1", first, stage("nodes", "Wait, type: Command", "command: test -e /shared/go-"+name+", interval: 1s")))
			awaitWaiting(t, s, id)
			writeFile(t, files+"/edited/make.sh", "mkdir -p /opt/in/script # 2", 0o644)
			s.Crash(t)
			node.Exec(t, "touch /shared/go-"+name)
			s.Await(t, id, store.Failed, "node2 failed", "changed during the run")
			equal(t, s.Lab.Nodes[1].Exists(t, "/opt/in/"+name), false)
		}
	})

	t.Run("a running script is followed to its end although its file has changed", func(t *testing.T) {
		writeFile(t, files+"/slow.sh", "echo first >>/tmp/slow; until [ -e /tmp/slow.go ]; do sleep 0.1; done", 0o644)
		id := s.StartText(t, site.Task("", stage("node1", "Script", "file: slow.sh")))
		node.WaitFor(t, "test -s /tmp/slow")
		writeFile(t, files+"/slow.sh", "echo second >>/tmp/slow", 0o644)
		s.Crash(t)
		node.Exec(t, "touch /tmp/slow.go")
		s.Await(t, id, store.Succeeded)
		equal(t, node.Exec(t, "cat /tmp/slow"), "first")
	})

	t.Run("a bad download reaches no host", func(t *testing.T) {
		for describe, cause := range map[string]string{
			fmt.Sprintf("fromNetwork: %s/missing", url):                                  "404",
			fmt.Sprintf("fromNetwork: %s/a, maxSize: 3B", url):                           "maxSize",
			fmt.Sprintf("fromNetwork: %s/a, checksum: %s", url, strings.Repeat("0", 64)): "checksum",
		} {
			fails(t, s, stage("node1", "File, type: RemoteFile", describe+", to: /opt/bad"), cause)
		}
		equal(t, node.Exists(t, "/opt/bad"), false)
	})

	t.Run("server files go as a file, a folder or its contents", func(t *testing.T) {
		writeFile(t, files+"/site/run.sh", "run", 0o755)
		writeFile(t, files+"/site/etc/設定", "conf", 0o600)
		must(t, os.Symlink("run.sh", files+"/site/link"))
		succeeds(t, s,
			stage("node1", "File, type: LocalFiles", "from: site, to: /srv/a"),
			stage("node1", "File, type: Local", "from: site/run.sh, to: /srv/d/"),
			stage("node1", "File, type: LocalFiles", "from: site/, to: /srv/b, owner: alice"),
			stage("node1", "File, type: LocalFiles", fmt.Sprintf("from: %q, to: /srv/c, name: go, mode: '700'", files+"/site/run.sh")))
		equal(t, stat("/srv/a/site/run.sh", "/srv/a/site/etc/設定", "/srv/b/etc", "/srv/b/link", "/srv/c/go"), "755 root 600 root 755 alice 755 alice 700 root")
		equal(t, node.ReadFile(t, "/srv/b/link"), "run")
		equal(t, node.ReadFile(t, "/srv/d/run.sh"), "run")
	})

	t.Run("nothing outside the files folder is sent", func(t *testing.T) {
		private := filepath.Join(s.DataDir, "private")
		writeFile(t, private, "echo private", 0o600)
		must(t, os.Symlink(private, files+"/out"))
		for _, from := range []string{"../private", private} {
			s.Do(t, http.MethodPut, "/api/v1/tasks/leak", map[string]string{"template": site.Task("",
				stage("node1", "File, type: LocalFiles", fmt.Sprintf("from: %q, to: /srv/leak", from)),
				stage("node1", "Script", fmt.Sprintf("file: %q", from)),
				stage("node1", "Ansible", fmt.Sprintf("playbook: %q", from)),
			)}).Want(t, 400, "from "+from+" is outside the files folder", "file "+from, "playbook "+from)
		}
		for _, from := range []string{"out", "absent"} {
			fails(t, s, stage("node1", "File, type: LocalFiles", fmt.Sprintf("from: %q, to: /srv/leak", from)), "files folder")
			fails(t, s, stage("node1", "Script", fmt.Sprintf("file: %q", from)), "files folder")
		}
		equal(t, node.Exists(t, "/srv/leak"), false)
	})

	t.Run("inline content arrives as typed, and comes back", func(t *testing.T) {
		id := succeeds(t, s,
			stage("nodes", "File, type: Content", `path: /etc/app/version, content: 1.10`),
			stage("nodes", "File, type: Content", `path: /etc/app/sub/empty, content: ""`),
			stage("nodes", "File, type: Fetch", "from: /etc/app/"),
			stage("nodes", "File, type: Fetch", "from: /etc/app/version, to: versions"),
			stage("nodes", "File, type: Fetch", "from: /etc/app/version, to: versions"))
		equal(t, readFile(t, s.DataDir, "fetched/runs", fmt.Sprint(id), "node2/app/version"), "1.10")
		equal(t, readFile(t, s.DataDir, "fetched/runs", fmt.Sprint(id), "node1/app/sub/empty"), "")
		s.Do(t, http.MethodDelete, site.RunPath(id, ""), nil).WantOK(t)
		_, err := os.Stat(filepath.Join(s.DataDir, "fetched/runs", fmt.Sprint(id)))
		equal(t, os.IsNotExist(err), true)
		equal(t, readFile(t, s.DataDir, "fetched/versions/node1/version"), "1.10")

		fails(t, s, stage("node1", "File, type: Fetch", "from: /etc/app/version, to: big, maxSize: 2B"), "maxSize")
		left, err := os.ReadDir(filepath.Join(s.DataDir, "fetched/big/node1"))
		must(t, err)
		equal(t, len(left), 0)
	})

	t.Run("a script runs under its own interpreter, however it was saved", func(t *testing.T) {
		writeFile(t, files+"/hello.py", "\ufeff#!/usr/bin/env python3\r\nimport sys\r\nprint(sys.argv[1:], repr(sys.stdin.read()))\r\n", 0o644)
		id := succeeds(t, s,
			stage("node1", "Script", `file: hello.py, args: ["a b", 1.10, "$(id)"]`),
			stage("node1", "Script", `script: "a=(x y); echo ${a[1]} $1", interpreter: bash -eu, args: [z]`))
		equal(t, s.Output(t, id, ""), "['a b', '1.10', '$(id)'] ''\ny z\n")
		fails(t, s, stage("node1", "Script", `script: "\n#!/bin/sh -e\nfalse\necho on"`), "exit code 1")
		writeFile(t, files+"/empty.sh", "", 0o644)
		fails(t, s, stage("node1", "Script", "file: empty.sh"), "is empty")
	})

	t.Run("every mistake in a stage is reported with its line", func(t *testing.T) {
		// check reads the file and runs nothing, so the address is never dialled.
		writeFile(t, filepath.Join(s.Home, "bad.yaml"), site.Task("",
			stage("a", "File, type: RemoteFile", "fromNetwork: 'http://169.254.0.1/x', to: /opt"),
			stage("a", "File, type: Content", "path: /etc/a, content: x, mode: rw"),
			stage("a", "File, type: Content", "path: /etc/, content: x, owner: '-R x'"),
			stage("a", "File, type: Fetch", "from: /etc/motd, to: ../.."),
			stage("a", "File, type: Fetch", "from: /etc/motd, to: runs/7"),
			stage("a", "Wait, type: Port", "port: 70000"),
		), 0o644)
		result := s.CLI(t, "check", "bad.yaml")
		if result.Exit == 0 {
			t.Fatal("the task was accepted")
		}
		site.WantText(t, result.Stdout+result.Stderr, "link-local", "octal mode", "path of a file", "USER:GROUP", "relative path", "expire with their run", "65535", "line 4", "line 9")
	})
}

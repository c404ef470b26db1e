// Package backup_test moves a site's data as an admin would.
package backup_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSiteMovesThroughMongoDBWithoutRepeatingAStep(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1})
	host, old, dir := l.Nodes[0], site.New(t, site.Options{Lab: l}), t.TempDir()
	muster := func(args ...string) site.Result { return site.Finish(t, site.Command(t, dir, args...)) }
	config := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return "--config=" + name
	}
	done := old.StartText(t, site.Task("", site.Stage("greet", "node1", "echo hello")))
	old.Await(t, done, store.Succeeded)
	active := old.StartText(t, site.Task("",
		site.Stage("slow", "node1", "echo slow >>/tmp/trace; until [ -e /tmp/go ]; do sleep 0.1; done"), site.Stage("next", "node1", "echo next >>/tmp/trace")))
	host.WaitFor(t, "test -e /tmp/trace")

	for range 2 { // the second replaces the first
		muster("backup", "--config", old.ConfigFile, "first.backup").Want(t, 0, "encryption.key")
	}
	muster("backup", "--config", old.ConfigFile, old.ConfigFile).Want(t, 5, "left alone")
	if info, err := os.Stat(filepath.Join(dir, "first.backup")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is not private: %v, %v", info, err)
	}
	old.Kill()

	key, err := os.ReadFile(filepath.Join(old.DataDir, "encryption.key"))
	must(t, err)
	server := lab.Mongo(t)
	database := fmt.Sprintf("database: {databaseType: mongodb, connPath: %q, basename: %s}\n", server.URI, server.Database)
	muster("restore", config("none.yaml", "dataDir: nowhere"), "first.backup").Want(t, 2, "key is missing")
	muster("restore", config("wrong.yaml", database+"encryptionKey: another-key-that-is-long-enough-0123"), "first.backup").Want(t, 5, "another encryption key")
	mongo := config("mongo.yaml", database+"encryptionKey: "+string(key))
	muster("restore", mongo, "first.backup").Want(t, 0, "paused")
	muster("restore", mongo, "first.backup").Want(t, 5, "overwrites nothing")
	muster("backup", mongo, "second.backup").Want(t, 0, server.Database)

	dataDir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dataDir, "encryption.key"), key, 0o600))
	muster("restore", config("new.yaml", "dataDir: "+dataDir), "second.backup").Want(t, 0)
	moved := site.New(t, site.Options{DataDir: dataDir})
	site.WantText(t, moved.Output(t, done, "node1"), "hello")
	moved.CLI(t, "status").Want(t, 0, "restored from a backup")
	host.Exec(t, "touch /tmp/go")
	moved.CLI(t, "resume").Want(t, 0)
	moved.Await(t, active, store.Succeeded)
	if trace := strings.Join(strings.Fields(host.ReadFile(t, "/tmp/trace")), " "); trace != "slow next" {
		t.Errorf("the steps ran as: %s", trace)
	}

	t.Run("old output is removed and the run stays", func(t *testing.T) {
		moved.Stop(t)
		moved.Configure(t, "retention: {output: 1s}")
		moved.Start(t)
		lab.Eventually(t, func() error {
			if run := moved.GetRun(t, done); !run.OutputDropped || run.Status != store.Succeeded {
				return errors.New("the output is still there")
			}
			return nil
		})
		if output := moved.Output(t, done, "node1"); output != "" {
			t.Errorf("still stored: %q", output)
		}
	})
}

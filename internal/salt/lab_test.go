package salt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/saltlab"
	"github.com/muster-ops/muster/internal/refusal"
)

func TestMain(m *testing.M) { lab.Main(m) }

func overAPI(master *saltlab.Master) *Master {
	return OverAPI(API{URL: master.URL, Username: saltlab.Username, Password: saltlab.Password, Eauth: saltlab.Eauth})
}

func overCommands(master *saltlab.Master, prefix string) *Master {
	return OverCommands(func(ctx context.Context, script string) ([]byte, []byte, int, error) {
		var stdout, stderr bytes.Buffer
		cmd := master.Command(context.WithoutCancel(ctx), "sh", "-c", script)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		err := cmd.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return stdout.Bytes(), stderr.Bytes(), exit.ExitCode(), nil
		}
		return stdout.Bytes(), stderr.Bytes(), 0, err
	}, prefix)
}

func mustKey(t testing.TB, text string) Key {
	key, err := ParseKey(text)
	wantError(t, err, "")
	return key
}

func TestBothTransportsKeepTheRules(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1})
	master := saltlab.Start(t, l, saltlab.Options{})
	t.Logf("real Salt: %v", saltlab.Real())
	master.Enrol(t, l.Nodes[0], "alive")
	for name, m := range map[string]*Master{"api": overAPI(master), "commands": overCommands(master, saltlab.Prefix)} {
		t.Run(name+"/keys", func(t *testing.T) { testKeys(t, master, m, name) })
		t.Run(name+"/jobs", func(t *testing.T) { testJobs(t, master, m, l.Nodes[0]) })
		t.Run(name+"/check", func(t *testing.T) {
			findings := m.Check(t.Context())
			for _, finding := range findings {
				if !finding.OK {
					t.Errorf("%s: %s", finding.Name, finding.Detail)
				}
			}
			key := mustKey(t, master.ReadFile(t, "/etc/salt/pki/master/master.pub"))
			if len(findings) < 3 || findings[1].Detail != key.Fingerprint() || !strings.HasPrefix(findings[2].Detail, "30") {
				t.Errorf("want the master's key and version, got %+v", findings)
			}
		})
	}

	t.Run("a missing prefix is named", func(t *testing.T) {
		_, err := overCommands(master, "").Keys(t.Context(), "alive")
		wantError(t, err, "salt.commandPrefix")
	})
	t.Run("an outage is told apart, and a restart needs no help", func(t *testing.T) {
		m := overAPI(master)
		wantError(t, m.AwaitPing(t.Context(), "alive"), "")
		master.StopDaemon(t, "salt-api")
		if err := m.AwaitPing(t.Context(), "alive"); !refusal.Is(err, refusal.Unavailable) {
			t.Errorf("got %v, want an outage", err)
		}
		master.StartDaemon(t, "salt-api")
		wantError(t, m.AwaitPing(t.Context(), "alive"), "")
	})
}

func testKeys(t *testing.T, master *saltlab.Master, m *Master, prefix string) {
	one, ten, two := prefix+"1", prefix+"10", prefix+"2"
	oneKey, tenKey := mustKey(t, master.PlantKey(t, "minions_pre", one)), mustKey(t, master.PlantKey(t, "minions_pre", ten))
	twoKey := mustKey(t, master.PlantKey(t, "minions", two))
	wantLists := func(want string) {
		t.Helper()
		if got := fmt.Sprint([]string{master.Lists(t, one), master.Lists(t, ten), master.Lists(t, two)}); got != want {
			t.Fatalf("keys are in %s, want %s", got, want)
		}
	}
	records := 0
	record := func() error { records++; return nil }

	_, err := m.Accept(t.Context(), one, tenKey, record)
	wantError(t, err, "owned by another key")
	_, err = m.Accept(t.Context(), one, oneKey, func() error { return errors.New("disk full") })
	wantError(t, err, "disk full")
	wantLists("[minions_pre minions_pre minions]")
	for range 2 {
		if state, err := m.Accept(t.Context(), one, oneKey, record); err != nil || state != Accepted || records != 1 {
			t.Fatalf("got %q, %v after %d records", state, err, records)
		}
	}
	wantLists("[minions minions_pre minions]")

	before := master.Deletes(t)
	for range 2 {
		kept, err := m.Delete(t.Context(), map[string]Key{one: oneKey, ten: oneKey, two: twoKey, "unknown": oneKey})
		if wantError(t, err, ""); fmt.Sprint(kept) != "["+ten+"]" {
			t.Errorf("kept %v, want %s", kept, ten)
		}
	}
	wantLists("[ minions_pre ]")
	if deletes := master.Deletes(t) - before; deletes != 1 {
		t.Errorf("the master got %d deletes, want one", deletes)
	}
}

func testJobs(t *testing.T, master *saltlab.Master, m *Master, node *lab.Host) {
	wantError(t, m.AwaitPing(t.Context(), "alive"), "")
	start := func(job Job) string {
		t.Helper()
		jid, err := m.Start(t.Context(), []string{"alive", "unknown"}, job)
		wantError(t, err, "")
		return jid
	}
	finish := func(jid string, job Job) (result Result) {
		t.Helper()
		lab.Eventually(t, func() error {
			results, err := m.Results(t.Context(), jid, job)
			if wantError(t, err, ""); len(results) != 1 {
				return fmt.Errorf("results are %v", results)
			}
			result = results["alive"]
			return nil
		})
		return result
	}

	const want = `{"args": ["007", "yes", "a: b # c", "-h", "it's $HOME\n😀", 7, true, "[1]"], "kwargs": {"k": "007", "p": {"a": ["#", null]}}}`
	echo := Job{Function: "test.arg_clean"}
	wantError(t, json.Unmarshal([]byte(want), &echo), "")
	var sent, got any
	wantError(t, json.Unmarshal([]byte(want), &sent), "")
	wantError(t, json.Unmarshal([]byte(finish(start(echo), echo).Output), &got), "")
	if diff := cmp.Diff(sent, got); diff != "" {
		t.Errorf("arguments changed on the way:\n%s", diff)
	}

	master.WriteFile(t, "/srv/salt/gate.sls", "gate:\n  cmd.run:\n    - name: until rm /tmp/go; do sleep 0.1; done; exit 3\n", 0o644)
	gated := Job{Function: "state.apply", Args: []json.RawMessage{JSON("gate")}}
	jid := start(gated)
	lab.Eventually(t, func() error {
		running, err := m.Running(t.Context(), jid, []string{"alive"})
		if wantError(t, err, ""); len(running) == 0 {
			return errors.New("it is not running")
		}
		return nil
	})
	node.Exec(t, "touch /tmp/go")
	if result := finish(jid, gated); !strings.Contains(result.Failure, "1 of 1 states failed, first gate (cmd.run)") {
		t.Errorf("got %+v, want the failed state", result)
	}
	if running, err := m.Running(t.Context(), "20000101000000000000", []string{"alive"}); err != nil || len(running) > 0 {
		t.Errorf("a job that never was is running on %v: %v", running, err)
	}
	_, err := m.Start(t.Context(), []string{"unknown"}, gated)
	wantError(t, err, "to nobody")
}

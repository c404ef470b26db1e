// Package tasks_test runs the manual's page on tasks against lab hosts.
package tasks_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

func TestMain(m *testing.M) { lab.Main(m) }

var codeBlock = regexp.MustCompile("(?s)```\\w+\n(.*?)```")

func TestTheManualsExampleRunsAsWritten(t *testing.T) {
	page, err := os.ReadFile("../../docs/tasks.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := codeBlock.FindAllStringSubmatch(string(page), -1)
	l := lab.New(t, lab.Options{})
	s := site.New(t, site.Options{Lab: l})
	first := l.Add(t, lab.HostOptions{Name: "gpu01"})
	s.AddHosts(t, "gpu", first, l.Add(t, lab.HostOptions{Name: "gpu02"}))

	shell := exec.CommandContext(t.Context(), "sh", "-ec", `muster() { "$0" "$@"; }`+"\n"+blocks[2][1], site.Binary(t))
	shell.Dir, shell.Env = t.TempDir(), s.Command(t).Env
	for i, name := range []string{"greet.yaml", "values.yaml"} {
		if err := os.WriteFile(filepath.Join(shell.Dir, name), []byte(blocks[i][1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	kernel := strings.TrimSpace(first.Exec(t, "uname -r"))
	site.Finish(t, shell).Want(t, 0, "greet.yaml is a valid task", "This was a dry run", "Run 3 succeeded")
	// Run 1 gathered the new hosts' facts.
	site.WantText(t, s.Output(t, 2, "gpu01"), "1.10 on "+kernel+", because it's Friday")
	if stopped := s.Output(t, 3, "gpu01"); strings.TrimSpace(stopped) != kernel {
		t.Errorf("the run with --stop printed %q, want only the first stage's %q", stopped, kernel)
	}
}

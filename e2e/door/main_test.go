// Package door tests muster from the outside, through its API and command line.
package door

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

func TestMain(m *testing.M) { lab.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write puts a file in a folder and returns its path.
func write(t *testing.T, folder, name, content string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// ok runs a command that must succeed and print the texts, and returns its standard output.
func ok(t *testing.T, s *site.Site, line string, texts ...string) string {
	t.Helper()
	return exits(t, s, 0, line, texts...)
}

// exits is ok for any exit code. line is split at spaces.
func exits(t *testing.T, s *site.Site, code int, line string, texts ...string) string {
	t.Helper()
	return strings.TrimSpace(s.CLI(t, strings.Fields(line)...).Want(t, code, texts...).Stdout)
}

// as runs a command with another token.
func as(t *testing.T, s *site.Site, token, line string) site.Result {
	t.Helper()
	cmd := s.Command(t, strings.Fields(line)...)
	cmd.Env = append(cmd.Env, "MUSTER_TOKEN="+token)
	return site.Finish(t, cmd)
}

// typing runs a command that must succeed with input on its standard input.
func typing(t *testing.T, s *site.Site, input, line string) {
	t.Helper()
	cmd := s.Command(t, strings.Fields(line)...)
	cmd.Stdin = strings.NewReader(input)
	site.Finish(t, cmd).Want(t, 0)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

// addTask stores a task through the command line.
func addTask(t *testing.T, s *site.Site, name, text string) {
	t.Helper()
	ok(t, s, "task add "+write(t, s.Home, name+".yaml", text))
}

// addNodes stores a lab's nodes in the group "nodes", with the credential "lab".
func addNodes(t *testing.T, s *site.Site, l *lab.Lab) {
	t.Helper()
	ok(t, s, "credential add lab --key "+l.KeyFile)
	for _, node := range l.Nodes {
		ok(t, s, "host add "+node.Name+" --address "+node.Address+" --group nodes --credential lab --wait")
	}
}

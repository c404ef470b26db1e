package site

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
)

// buildScript keeps the binary in the checkout, where the next test process finds it up to date,
// and gives this process a copy that no later build replaces.
const buildScript = `cd "$(dirname "$(go env GOMOD)")" && mkdir -p bin &&
flock bin sh -c 'go build -buildvcs=false -o bin/muster-e2e ./cmd/muster && cp bin/muster-e2e "$0"' "$1"`

var built struct {
	sync.Once
	err error
}

// Binary returns the path of muster, built once per test process. MUSTER_E2E_BINARY names another,
// such as one built with -race.
func Binary(t testing.TB) string {
	t.Helper()
	path := filepath.Join(lab.Dir(t), "muster")
	if other := os.Getenv("MUSTER_E2E_BINARY"); other != "" {
		return other
	}
	built.Do(func() {
		if out, err := lab.WithNetwork("sh", "-c", buildScript, "build", path).CombinedOutput(); err != nil {
			built.err = fmt.Errorf("build muster: %w\n%s", err, out)
		}
	})
	must(t, built.err)
	return path
}

// Command returns a muster command that runs in home, and sees nothing of the developer's own
// muster settings or SSH agent.
func Command(t testing.TB, home string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Binary(t), args...)
	cmd.Dir = home
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir(), "LANG=C.UTF-8"}
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Exit           int
}

// Finish runs a command to its end. An exit code is a result, not a failure.
func Finish(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Exit: cmd.ProcessState.ExitCode()}
}

// Want fails the test unless the command ended with the exit code and printed all the texts, on either stream.
func (r Result) Want(t testing.TB, exit int, texts ...string) Result {
	t.Helper()
	if r.Exit != exit {
		t.Fatalf("exit code %d, want %d:\n%s%s", r.Exit, exit, r.Stdout, r.Stderr)
	}
	WantText(t, r.Stdout+r.Stderr, texts...)
	return r
}

// WantText fails the test unless got holds all the texts.
func WantText(t testing.TB, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Fatalf("%q is missing from:\n%.4000s", text, got)
		}
	}
}

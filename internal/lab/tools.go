package lab

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

//go:embed provision.sh
var provisionScript string

// Patience bounds every wait. It is generous because tests share an often busy machine.
const Patience = 2 * time.Minute

func provision(args ...string) (string, error) {
	return output(WithNetwork(append([]string{"bash", "-c", provisionScript, "provision.sh"}, args...)...))
}

func provide(t testing.TB, args ...string) string {
	t.Helper()
	path, err := provision(args...)
	if err != nil {
		Unavailable(t, "cannot provide %s: %v", strings.Join(args, " "), err)
	}
	return path
}

// Tool returns the path of a program, installing it first if provision.sh knows how: mongod,
// etcd, kube-apiserver, ansible-playbook, ansible-inventory, chromium, pdsh, ssh and a few more.
func Tool(t testing.TB, name string) string {
	t.Helper()
	return provide(t, "tool", name)
}

// BlankRoot returns the folder of a minimal Debian tree, which must not be written to.
func BlankRoot(t testing.TB, release Release) string {
	t.Helper()
	return provide(t, "blank", string(release))
}

// Unavailable skips a test that this machine cannot run, saying why. Under CI=true it fails it.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Long reports whether the long rounds are wanted, as under `make test-all`.
func Long() bool { return os.Getenv("MUSTER_LAB_LONG") != "" }

// Eventually waits until check returns nil, and fails the test with its last error after Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still not so after %s: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// output runs cmd and returns its standard output less the final newlines. An error quotes both streams.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("%w: %s%s", err, &stdout, &stderr)
	}
	return strings.TrimRight(stdout.String(), "\n"), err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("lab: %v", err)
	}
}

// Package lab runs real sshd, Slurm and MongoDB servers for tests. The product never imports it.
//
// A package that makes hosts calls Main from its TestMain. The whole test binary then runs in
// namespaces of its own: it reaches loopback and its lab hosts and nothing else, and whatever it
// starts dies with it.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
)

// sandboxEnv names the sandbox's folder. It is set only inside the sandbox.
const sandboxEnv = "MUSTER_LAB_SANDBOX"

// enterSandbox is pid 1 of the sandbox, and stays so that orphans are reaped. The spare address
// is there because the resolver refuses even 127.0.0.1 on a machine that has only loopback.
const enterSandbox = `set -e
mount --make-rprivate /
cd "$MUSTER_LAB_SANDBOX"
mkdir labs; mount -t tmpfs -o mode=755 tmpfs labs
: >outside; mount --bind "/proc/$1/ns/net" outside
mount -t proc proc /proc
printf '%s\n' 'link set lo up' 'link add spare type bridge' 'addr add 10.255.0.1/32 dev spare' 'link set spare up' | "$2" -b -
cd "$OLDPWD"; shift 2
"$@" || exit`

// Main runs a package's tests inside the sandbox and exits. Without root it runs them where they
// are, and those that need hosts skip.
func Main(m *testing.M) {
	if os.Getenv(sandboxEnv) != "" || os.Geteuid() != 0 {
		os.Exit(m.Run())
	}
	err := runSandboxed()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab: running without hosts, as namespaces are not available:", err)
		os.Exit(m.Run())
	}
}

func runSandboxed() error {
	ip, err := provision("tool", "ip")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Chmod(dir, os.ModeSticky|0o777); err != nil { // it is everyone's TMPDIR
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	runtime.LockOSThread() // the death signal follows the thread that started the child
	args := append([]string{"-c", enterSandbox, "lab", strconv.Itoa(os.Getpid()), ip, self}, os.Args[1:]...)
	cmd := exec.CommandContext(ctx, "sh", args...)
	cmd.Env = append(os.Environ(), sandboxEnv+"="+dir, "TMPDIR="+dir)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		Pdeathsig:  syscall.SIGKILL,
	}
	return cmd.Run()
}

// Dir returns a folder that lasts as long as the test process, for what tests share.
func Dir(t testing.TB) string {
	t.Helper()
	dir := os.Getenv(sandboxEnv)
	if dir == "" {
		Unavailable(t, "the lab needs root (`make test` uses sudo), and a TestMain that calls lab.Main")
	}
	return dir
}

// WithNetwork returns a command that has the machine's own network, which the sandbox lacks. It
// is for package managers and the Go toolchain, never for the code under test.
func WithNetwork(argv ...string) *exec.Cmd {
	if dir := os.Getenv(sandboxEnv); dir != "" {
		argv = append([]string{"nsenter", "--net=" + filepath.Join(dir, "outside")}, argv...)
	}
	return exec.Command(argv[0], argv[1:]...)
}

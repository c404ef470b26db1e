package lab

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// HostOptions describe a host. By default it has sshd running, and munge and Slurm installed but not started.
type HostOptions struct {
	Name    string
	Release Release
	Systemd bool     // boot real systemd, with only ssh.service enabled
	Blank   bool     // no munge, Slurm or python3; apt is pointed at a Mirror
	Bash    string   // one of OldBashes, in place of the release's own; by default $MUSTER_LAB_BASH
	SSHD    []string // lines put first in sshd_config, where the first value wins
}

// OldBashes are the versions that RHEL 8, Ubuntu 20.04, and RHEL 9 and Ubuntu 22.04 have.
var OldBashes = []string{"4.4", "5.0", "5.1"}

// Host is a machine with its own disk, processes and network. root and alice (uid 4242, no sudo)
// log in on port 22 with the lab's key.
type Host struct {
	Name     string
	Address  string
	Address6 string
	HostKey  string // in authorized_keys form

	lab                 *Lab
	options             HostOptions
	dir, rootfs, mirror string
	link                string // the bridge's end of its cable

	mu     sync.Mutex
	init   *os.Process // nil while it is off
	halted chan struct{}
}

// Add starts a host that lasts until t ends, so a subtest can bring its own to a shared lab.
func (l *Lab) Add(t testing.TB, options HostOptions) *Host {
	t.Helper()
	release := cmp.Or(options.Release, l.Release)
	h := &Host{Name: options.Name, Address: l.UnusedAddress(), lab: l, options: options}
	h.Address6 = ipv6(h.Address)
	h.dir = filepath.Join(l.dir, h.Address)
	h.link = "v" + h.Address
	if options.Blank {
		h.rootfs, h.mirror = BlankRoot(t, release), l.Mirror(t, release)
	} else {
		h.rootfs = provide(t, "root", string(release))
	}
	must(t, os.Mkdir(h.dir, 0o755))
	must(t, os.WriteFile(h.netns(), nil, 0o600))
	must(t, ip([]string{"unshare", "--net=" + h.netns()},
		"link add eth0 type veth peer name "+h.link+" netns "+strconv.Itoa(os.Getpid()),
		"addr add "+h.Address+"/16 dev eth0", "addr add "+h.Address6+"/64 dev eth0 nodad",
		"link set eth0 up", "link set lo up"))
	must(t, ip(nil, "link set "+h.link+" master "+l.bridge()+" up"))
	t.Cleanup(func() {
		h.PowerOff()
		must(t, syscall.Unmount(h.netns(), syscall.MNT_DETACH))
		must(t, os.RemoveAll(h.dir))
	})
	h.install(t)
	h.PowerOn(t)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.hosts[h.Name] = h
	return h
}

func (h *Host) netns() string { return filepath.Join(h.dir, "net") }

// Command returns a command that runs as root on the host, without SSH, so it works behind any fault.
func (h *Host) Command(ctx context.Context, argv ...string) *exec.Cmd {
	pid := strconv.Itoa(h.pid())
	enter := []string{"--target", pid, "--net", "--uts", "--mount", "--pid", "--ipc", "--time=/proc/" + pid + "/ns/time_for_children"}
	cmd := exec.CommandContext(ctx, "nsenter", slices.Concat(enter, strings.Fields(confine), argv)...)
	cmd.Env = []string{hostPath, "HOME=/root", "LANG=C"}
	cmd.WaitDelay = 10 * time.Second // a daemon must not keep the command's output open
	return cmd
}

// Try runs a bash script as root and returns its output less the final newlines. The script
// sees args as $1, $2, ..., and stops at the first command that fails.
func (h *Host) Try(script string, args ...string) (string, error) {
	return h.try("", script, args)
}

func (h *Host) try(stdin, script string, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := h.Command(ctx, append([]string{"bash", "-ec", script, "lab"}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := output(cmd)
	if err != nil {
		return out, fmt.Errorf("on %s: %s: %w", h.Name, script, err)
	}
	return out, nil
}

// Exec is Try that fails the test on an error.
func (h *Host) Exec(t testing.TB, script string, args ...string) string {
	t.Helper()
	out, err := h.Try(script, args...)
	must(t, err)
	return out
}

// WaitFor runs a script until it succeeds, and returns that run's output.
func (h *Host) WaitFor(t testing.TB, script string, args ...string) (out string) {
	t.Helper()
	Eventually(t, func() (err error) {
		out, err = h.Try(script, args...)
		return err
	})
	return out
}

// ReadFile returns a file's exact content.
func (h *Host) ReadFile(t testing.TB, path string) string {
	t.Helper()
	return strings.TrimSuffix(h.Exec(t, `cat -- "$1"; echo .`, path), ".")
}

// WriteFile writes a file that root owns, making its folder if need be.
func (h *Host) WriteFile(t testing.TB, path, content string, mode fs.FileMode) {
	t.Helper()
	_, err := h.try(content, `mkdir -p "${1%/*}/"; cat >"$1"; chmod "$2" "$1"`, []string{path, fmt.Sprintf("%o", mode)})
	must(t, err)
}

// Exists reports whether the host has a file or folder at the path.
func (h *Host) Exists(t testing.TB, path string) bool {
	t.Helper()
	return h.Exec(t, `[ ! -e "$1" ] || echo yes`, path) == "yes"
}

// Sudo is what a user may do with sudo.
type Sudo int

// The rights a user can have.
const (
	NoSudo Sudo = iota
	SudoWithPassword
	SudoWithoutPassword
)

// User is an account to add. It always accepts the lab's key.
type User struct {
	Name     string
	Password string // none if empty
	Shell    string // bash if empty; also sh, dash, zsh, tcsh, or ash for BusyBox's
	Sudo     Sudo
	// NoBash denies the user bash, as if the host had none.
	NoBash bool
}

// AddUser adds an account with a home folder.
func (h *Host) AddUser(t testing.TB, user User) {
	t.Helper()
	rule := map[Sudo]string{SudoWithPassword: "ALL", SudoWithoutPassword: "NOPASSWD: ALL"}[user.Sudo]
	h.Exec(t, `[ "$2" != ash ] || ln -sf /bin/busybox /bin/ash
		useradd -m -p '*' -s "$(command -v "$2")" "$1"
		install -d -o "$1" -m 700 "/home/$1/.ssh"
		install -o "$1" -m 600 /root/.ssh/authorized_keys "/home/$1/.ssh/"
		[ -z "$3" ] || printf '%s:%s\n' "$1" "$3" | chpasswd -c SHA512
		[ -z "$4" ] || echo "$1 ALL=(ALL:ALL) $4" >"/etc/sudoers.d/$1"`,
		user.Name, cmp.Or(user.Shell, "bash"), user.Password, rule)
	if user.NoBash {
		h.Exec(t, `groupadd -f nobash; usermod -aG nobash "$1"; chgrp nobash /bin/bash; chmod 705 /bin/bash`, user.Name)
	}
}

// SkewClock makes programs started from now on see the time shifted. Zero ends that.
// It is for hosts without systemd, and must end before a reboot.
func (h *Host) SkewClock(t testing.TB, by time.Duration) {
	t.Helper()
	if by == 0 {
		h.Exec(t, "rm -f /etc/ld.so.preload /etc/faketimerc")
		return
	}
	h.Exec(t, `echo "$1" >/etc/faketimerc; library=$(echo /usr/lib/*/faketime/libfaketime.so.1)
		LD_PRELOAD=$library sh -c 'for f in sem.faketime_sem faketime_shm; do cp /dev/shm/${f}_$$ /dev/shm/${f}_0; done'
		echo "$library" >/etc/ld.so.preload`,
		fmt.Sprintf("%+d", int(by.Seconds())))
}

package lab

import (
	"bytes"
	"cmp"
	"crypto/rand"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

//go:embed boot.sh
var bootScript string

const (
	// confine precedes everything that runs on a host, because the clock and the kernel are the machine's.
	confine  = "setpriv --bounding-set -sys_time,-sys_module,-sys_boot,-sys_rawio,-mknod,-wake_alarm,-syslog"
	hostPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// install gives the host a new disk: the cached tree plus what makes it this host.
func (h *Host) install(t testing.TB) {
	t.Helper()
	for _, dir := range []string{"upper", "work", "root"} {
		must(t, os.RemoveAll(filepath.Join(h.dir, dir)))
		must(t, os.Mkdir(filepath.Join(h.dir, dir), 0o755))
	}
	var hostKey string
	hostKey, h.HostKey = NewKey(t)
	machineID := make([]byte, 16)
	_, _ = rand.Read(machineID) // never fails
	// Under SkewClock, sessions that make and tidy shared memory of their own race with their children.
	env := `"FAKETIME_SHARED=/faketime_sem_0 /faketime_shm_0"`
	if version := cmp.Or(h.options.Bash, os.Getenv("MUSTER_LAB_BASH")); version != "" {
		bash, err := os.ReadFile(provide(t, "old_bash", version))
		must(t, err)
		h.seed(t, "usr/bin/bash", string(bash), 0o755)
		// Distributions build bash to read .bashrc under sshd, and conda-forge does not.
		h.seed(t, "etc/bash.ssh", "unset BASH_ENV; [ ! -r ~/.bashrc ] || . ~/.bashrc\n", 0o644)
		env += " BASH_ENV=/etc/bash.ssh"
	}
	sshd := slices.Concat(h.options.SSHD, []string{
		"HostKey /etc/ssh/ssh_host_ed25519_key", "KbdInteractiveAuthentication no", "Subsystem sftp internal-sftp", "SetEnv " + env, "",
	})
	sources := ""
	if h.mirror != "" {
		sources = "deb [trusted=yes] " + h.mirror + " ./\n"
	}
	for _, file := range []struct {
		path, text string
		mode       fs.FileMode
	}{
		{".first-boot", "", 0o600},
		{"etc/hostname", h.Name + "\n", 0o644},
		{"etc/machine-id", hex.EncodeToString(machineID) + "\n", 0o444},
		{"etc/hosts", "127.0.0.1 localhost\n127.0.1.1 " + h.Name + "\n", 0o644},
		{"etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files\n", 0o644},
		{"etc/apt/sources.list", sources, 0o644},
		{"etc/ssh/sshd_config", strings.Join(sshd, "\n"), 0o644},
		{"etc/ssh/ssh_host_ed25519_key", hostKey, 0o600},
		{"etc/ssh/ssh_host_ed25519_key.pub", h.HostKey + "\n", 0o644},
		{"root/.ssh/authorized_keys", h.lab.PublicKey + "\n", 0o600},
		{"home/alice/.ssh/authorized_keys", h.lab.PublicKey + "\n", 0o600},
	} {
		h.seed(t, file.path, file.text, file.mode)
	}
}

// seed puts a file on the disk of a host that is off.
func (h *Host) seed(t testing.TB, path, text string, mode fs.FileMode) {
	t.Helper()
	path = filepath.Join(h.dir, "upper", path)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), mode))
}

// PowerOn boots a host that is off, and waits for its sshd. A host that reboots itself comes back unasked.
func (h *Host) PowerOn(t testing.TB) {
	t.Helper()
	h.mu.Lock()
	err := h.boot()
	h.mu.Unlock()
	must(t, err)
	h.WaitUntilUp(t)
}

// WaitUntilUp waits until the host's sshd listens. It makes no connection.
func (h *Host) WaitUntilUp(t testing.TB) {
	t.Helper()
	Eventually(t, func() error {
		sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", h.pid())) // unreadable while it is off
		if bytes.Contains(sockets, []byte(":0016 00000000:0000 0A")) {
			return nil
		}
		console, _ := os.ReadFile(filepath.Join(h.dir, "console"))
		if h.pid() == 0 {
			t.Fatalf("%s is off: %s", h.Name, console)
		}
		return fmt.Errorf("sshd on %s is not listening: %s", h.Name, console)
	})
}

// boot starts pid 1. The caller holds h.mu.
func (h *Host) boot() error {
	console, err := os.Create(filepath.Join(h.dir, "console"))
	if err != nil {
		return err
	}
	defer console.Close()
	// Slurm notices a reboot by the uptime, so each boot counts its own.
	var machine syscall.Sysinfo_t
	if err := syscall.Sysinfo(&machine); err != nil {
		return err
	}
	cmd := exec.Command("nsenter", "--net="+h.netns(), "unshare", "--cgroup", "--time",
		"--boottime="+strconv.FormatInt(1-machine.Uptime, 10), "sh", "-c", bootScript)
	cmd.Env = []string{hostPath, "DIR=" + h.dir, "ROOTFS=" + h.rootfs, "SHARED=" + h.lab.Shared, "NAME=" + h.Name, "CONFINE=" + confine, "INIT=sh"}
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	cgroup := ""
	if h.options.Systemd {
		if cgroup, err = newCgroup(); err != nil {
			return err
		}
		dir, err := os.Open(cgroup)
		if err != nil {
			return err
		}
		defer dir.Close()
		cmd.Env = append(cmd.Env, "INIT=systemd")
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	halted := make(chan struct{})
	h.init, h.halted = cmd.Process, halted
	go h.supervise(cmd, cgroup, halted)
	return nil
}

// supervise boots the host again when it shuts itself down, and leaves it off if it was killed or failed to boot.
func (h *Host) supervise(init *exec.Cmd, cgroup string, halted chan struct{}) {
	_ = init.Wait() // its state is read below
	removeCgroup(cgroup)
	defer close(halted)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init != init.Process {
		return
	}
	h.init = nil
	if init.ProcessState.Success() {
		if err := h.boot(); err != nil {
			fmt.Fprintf(os.Stderr, "lab: reboot %s: %v\n", h.Name, err)
		}
	}
}

// PowerOff kills everything on the host at once. Its disk and its network settings stay.
func (h *Host) PowerOff() {
	h.mu.Lock()
	init, halted := h.init, h.halted
	h.init = nil
	h.mu.Unlock()
	if init != nil {
		_ = init.Kill() // it may just have exited
		<-halted
	}
}

// Reboot cuts the power and boots again: a new boot id and uptime, and empty /run and /tmp.
// Without systemd, only sshd and an executable /etc/rc.local are started.
func (h *Host) Reboot(t testing.TB) {
	t.Helper()
	h.PowerOff()
	h.PowerOn(t)
}

// Rebuild reinstalls the host: the same name and address, a clean disk and a new HostKey.
func (h *Host) Rebuild(t testing.TB) {
	t.Helper()
	h.PowerOff()
	h.install(t)
	h.PowerOn(t)
}

// pid returns that of the host's pid 1, or 0 if it is off.
func (h *Host) pid() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init == nil {
		return 0
	}
	return h.init.Pid
}

// newCgroup makes an empty cgroup for a host's systemd, below the test's own.
func newCgroup() (string, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	_, path, _ := strings.Cut("\n"+string(own), "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		if _, err := os.Stat(root + "/cgroup.controllers"); err == nil {
			return os.MkdirTemp(root+path, "muster-lab-")
		}
	}
	return "", errors.New("systemd hosts need cgroup2 mounted under /sys/fs/cgroup")
}

func removeCgroup(dir string) {
	if dir == "" {
		return
	}
	children, _ := os.ReadDir(dir) // what stays behind is only an empty folder
	for _, child := range children {
		if child.IsDir() {
			removeCgroup(filepath.Join(dir, child.Name()))
		}
	}
	_ = os.Remove(dir)
}

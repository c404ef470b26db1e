package lab_test

import (
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster-ops/muster/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func overSSH(t *testing.T, l *lab.Lab, h *lab.Host, address, user, command string) string {
	t.Helper()
	signer, err := ssh.ParsePrivateKey([]byte(l.PrivateKey))
	if err != nil {
		t.Fatal(err)
	}
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(h.HostKey))
	if err != nil {
		t.Fatal(err)
	}
	client, err := ssh.Dial("tcp", address, &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.FixedHostKey(hostKey),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	session, err := client.NewSession()
	if err != nil {
		t.Fatal(err)
	}
	out, err := session.CombinedOutput(command)
	if err != nil {
		t.Fatalf("%s: %v: %s", command, err, out)
	}
	return strings.TrimSpace(string(out))
}

func want(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

const bootID = "cat /proc/sys/kernel/random/boot_id"

func TestHosts(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 2})
	h, other := l.Nodes[0], l.Nodes[1]
	at := h.Address + ":22"

	t.Run("answer on every address", func(t *testing.T) {
		proxy := lab.NewProxy(t, at, 10*time.Millisecond)
		for _, address := range []string{
			at, "[" + h.Address6 + "]:22", h.AddAddresses(t, 3)[2] + ":22", proxy.Address + ":" + strconv.Itoa(proxy.Port),
		} {
			want(t, overSSH(t, l, h, address, "alice", "hostname"), "node1")
		}
	})
	t.Run("have no route out, and neither has the test", func(t *testing.T) {
		want(t, h.Exec(t, "ip route show default; ip -6 route show default"), "")
		if _, err := net.InterfaceByName("eth0"); err == nil {
			t.Error("the test sees the machine's network")
		}
	})
	t.Run("lack the capabilities that reach the shared kernel", func(t *testing.T) {
		const show = "setpriv --dump | grep bounding"
		for _, set := range []string{h.Exec(t, show), overSSH(t, l, h, at, "root", show)} {
			for _, capability := range []string{"sys_time", "sys_module", "sys_boot", "sys_rawio"} {
				if strings.Contains(set, capability) {
					t.Errorf("%s is in %s", capability, set)
				}
			}
		}
	})
	t.Run("have their own disks", func(t *testing.T) {
		h.WriteFile(t, "/opt/a/b", "text\n\n", 0o600)
		want(t, h.ReadFile(t, "/opt/a/b"), "text\n\n")
		if other.Exists(t, "/opt/a/b") {
			t.Error("node2 sees node1's file")
		}
	})
	t.Run("take users", func(t *testing.T) {
		h.AddUser(t, lab.User{Name: "bob", Password: "p w", Shell: "ash", Sudo: lab.SudoWithPassword})
		h.AddUser(t, lab.User{Name: "eve", Shell: "tcsh", Sudo: lab.SudoWithoutPassword})
		want(t, overSSH(t, l, h, at, "bob", "echo 'p w' | sudo -Sp '' id -un"), "root")
		want(t, overSSH(t, l, h, at, "eve", "sudo -n id -un"), "root")
	})
	t.Run("can be skewed", func(t *testing.T) {
		h.SkewClock(t, 24*time.Hour)
		defer h.SkewClock(t, 0)
		seconds, _ := strconv.ParseInt(overSSH(t, l, h, at, "eve", "sudo date +%s"), 10, 64)
		if skew := time.Until(time.Unix(seconds, 0)).Round(time.Hour); skew != 24*time.Hour {
			t.Errorf("skew is %s", skew)
		}
	})
	t.Run("reach the test process unless blocked", func(t *testing.T) {
		l.Listen(t, 4505)
		other.Listen(t, 4505)
		const reach = `timeout 1 bash -c "</dev/tcp/$1/4505" && echo open || echo $?`
		h.BlockOut(t, 4505)
		want(t, h.Exec(t, reach, l.Gateway), "124")
		h.Unblock(t)
		h.WaitFor(t, `</dev/tcp/$1/4505; </dev/tcp/$2/4505`, l.Gateway, other.Address)
	})
	t.Run("drop their SSH connections", func(t *testing.T) {
		conn, err := net.Dial("tcp", at)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		h.DropSSH(t)
		if _, err := io.ReadAll(conn); err != nil && !errors.Is(err, syscall.ECONNRESET) {
			t.Error(err)
		}
	})
	t.Run("keep only their disk over a reboot, and nothing over a rebuild", func(t *testing.T) {
		wantReboot(t, h)
		key := h.HostKey
		h.Rebuild(t)
		if h.HostKey == key || h.Exists(t, "/var/kept") {
			t.Error("the key or a file outlived the rebuild")
		}
		want(t, overSSH(t, l, h, at, "root", "hostname"), "node1")
	})
}

func wantReboot(t *testing.T, h *lab.Host) {
	t.Helper()
	before := h.Exec(t, "touch /run/gone /tmp/gone /var/kept; "+bootID)
	_, _ = h.Try("reboot") // the reboot may kill it
	h.WaitFor(t, `[ "$(`+bootID+`)" != "$1" ] && [ -e /run/sshd.pid ] && [ -e /var/kept ]`, before)
	want(t, h.Exec(t, "ls /run/gone /tmp/gone 2>/dev/null || :"), "")
}

func TestSlurmRunsJobsUnderAccounting(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 1, Slurm: &lab.Slurm{REST: true, Accounting: true}})
	l.Nodes[0].JoinSlurm(t, l.Controller, "Feature=pool")
	l.Controller.StopSlurmctld(t)
	l.Controller.StartSlurmctld(t)
	want(t, l.Controller.Exec(t, "runuser -u alice -- srun -A science -D /tmp hostname"), "node1")
}

func TestBlankSystemdHostInstallsFromTheMirror(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 1, Node: lab.HostOptions{Blank: true, Systemd: true}})
	h := l.Nodes[0]
	h.Exec(t, "! command -v munged || exit 1; apt-get update; apt-get install -y munge")
	wantReboot(t, h)
	h.WaitFor(t, "systemctl is-active munge")
	want(t, overSSH(t, l, h, h.Address+":22", "root", "cat /proc/1/comm"), "systemd")
}

func TestMongodComesBackAfterAKill(t *testing.T) {
	t.Parallel()
	m := lab.StartMongod(t)
	m.Kill()
	if lab.Listening(m.Address) == nil {
		t.Error("it still listens")
	}
	m.Start(t)
}

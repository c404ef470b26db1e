// Package deploy_test installs muster in each of the ways that the project ships.
package deploy_test

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

func TestMain(m *testing.M) { lab.Main(m) }

// checkout is the project's root, seen from this folder.
const checkout = "../.."

const pools = `clusters: {main: {controller: ctl}}
pools: {gpu: {cluster: main, group: gpu, partition: main, features: [pool]}}
`

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	return site.Finish(t, cmd).Want(t, 0).Stdout
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func longOnly(t *testing.T) {
	t.Helper()
	if !lab.Long() {
		t.Skip("it compiles muster anew, so it runs under `make test-all`")
	}
}

// scaleUpFromPackage installs the .deb at path on a systemd host, and joins a node with it.
func scaleUpFromPackage(t *testing.T, l *lab.Lab, path string) *lab.Host {
	t.Helper()
	h := l.Add(t, lab.HostOptions{Name: "admin", Systemd: true})
	h.WriteFile(t, "/root/key", l.PrivateKey, 0o600)
	h.Exec(t, `dpkg -i "$1"; printf %s "$2" >>/etc/muster/muster.yaml; systemctl restart muster`, path, pools)
	h.WaitFor(t, "muster host list || { journalctl -n 20 -u muster; false; }")
	h.Exec(t, `muster host add ctl --address "$1" --user root --key /root/key
		muster host add node1 --address "$2" --user root --key /root/key --group gpu`, l.Controller.Address, l.Nodes[0].Address)
	site.WantText(t, h.Exec(t, "muster scale-up gpu 1 2>&1"), "1 joined")
	site.WantText(t, l.Controller.Exec(t, "srun -D /tmp hostname"), "node1")
	return h
}

func TestPackageRunsUnderItsHardenedUnit(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 1, Slurm: &lab.Slurm{}})
	output(t, exec.Command(checkout+"/deploy/debian/build.sh", site.Binary(t), "1.0", runtime.GOARCH, l.Shared+"/muster.deb"))
	h := scaleUpFromPackage(t, l, "/shared/muster.deb")

	t.Run("without privileges", func(t *testing.T) {
		site.WantText(t, h.Exec(t, `pid=$(systemctl show -P MainPID muster); ps -o user= $pid; cat /proc/$pid/status
			stat -c '%a %U:%G %n' /etc/muster /var/lib/muster; nsenter -t $pid -m touch /etc/x 2>&1 || :`),
			"muster\n", "NoNewPrivs:\t1", "Seccomp:\t2", "CapBnd:\t0000000000000000",
			"750 root:muster /etc/muster", "700 muster:muster /var/lib/muster", "Read-only file system")
	})
	t.Run("and an upgrade costs no run", func(t *testing.T) {
		node := l.Nodes[0]
		ended := make(chan error)
		go func() {
			_, err := h.Try(`muster exec node1 -- 'echo ran >>/var/ledger; until [ -e /var/go ]; do sleep 0.1; done'`)
			ended <- err
		}()
		node.WaitFor(t, "test -e /var/ledger")
		h.Exec(t, `old=$(systemctl show -P MainPID muster); dpkg -i /shared/muster.deb; [ "$(systemctl show -P MainPID muster)" != $old ]`)
		node.Exec(t, "touch /var/go")
		if err := <-ended; err != nil || node.ReadFile(t, "/var/ledger") != "ran\n" {
			t.Errorf("the step did not run once to its end: %v", err)
		}
	})
	t.Run("and its user can back it up", func(t *testing.T) {
		site.WantText(t, h.Exec(t, "sudo -u muster muster backup --config /etc/muster/muster.yaml /var/lib/muster/muster.backup"), "from /var/lib/muster/muster.db")
	})
	t.Run("and comes back after a reboot", func(t *testing.T) {
		h.Reboot(t)
		h.WaitFor(t, "muster host list | grep node1")
	})
	t.Run("and a purge keeps the store and its key", func(t *testing.T) {
		h.Exec(t, "dpkg --purge muster; test -s /var/lib/muster/encryption.key; test ! -e /etc/muster; ! pgrep -x muster")
	})
}

func TestReleaseFilesAreStaticStampedAndSummed(t *testing.T) {
	longOnly(t)
	l := lab.New(t, lab.Options{Nodes: 1, Slurm: &lab.Slurm{}})
	output(t, lab.WithNetwork("env", "VERSION=v1.2.3", checkout+"/deploy/dist.sh", l.Shared))
	verify := exec.Command("sha256sum", "--check", "SHA256SUMS")
	verify.Dir = l.Shared
	site.WantText(t, output(t, verify),
		"linux_amd64: OK", "linux_arm64: OK", "darwin_amd64: OK", "darwin_arm64: OK", "amd64.deb: OK", "arm64.deb: OK")
	for _, arch := range []string{"amd64", "arm64"} {
		binary, err := elf.Open(l.Shared + "/muster_1.2.3_linux_" + arch)
		if err != nil {
			t.Fatal(err)
		}
		if binary.Section(".interp") != nil {
			t.Errorf("the binary for %s is not static", arch)
		}
		binary.Close()
	}
	h := scaleUpFromPackage(t, l, fmt.Sprintf("/shared/muster_1.2.3_%s.deb", runtime.GOARCH))
	site.WantText(t, h.Exec(t, "muster version"), "muster 1.2.3")
}

func TestBinaryInstalledFromGitNeedsNoCheckout(t *testing.T) {
	longOnly(t)
	l := lab.New(t, lab.Options{Nodes: 1, Slurm: &lab.Slurm{}})
	origin, err := filepath.Abs(checkout)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	output(t, lab.WithNetwork("sh", "-ec", `git -c safe.directory='*' clone -q --depth 1 "file://$1" "$2/clone"
		GOBIN=$2 go -C "$2/clone" install -trimpath ./cmd/muster; rm -rf "$2/clone"`, "install", origin, dir))
	t.Setenv("MUSTER_E2E_BINARY", dir+"/muster")
	site.New(t, site.Options{Lab: l, Group: "gpu", Config: pools}).CLI(t, "scale-up", "gpu", "1").Want(t, 0, "1 joined")
	if got := l.Controller.Exec(t, "srun -D /tmp hostname"); !strings.Contains(got, "node1") {
		t.Errorf("the job ran on %q", got)
	}
}

package saltlab

import (
	"net/http"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
)

// MinionKeyFile is where a minion keeps its public key.
const MinionKeyFile = "/etc/salt/pki/minion/minion.pub"

const minionUnit = `[Service]
KillMode=process
ExecStart=/usr/bin/salt-minion

[Install]
WantedBy=multi-user.target
`

// InstallMinion leaves salt-minion on a host as its package does: not set up and not running.
func (m *Master) InstallMinion(t testing.TB, h *lab.Host) {
	t.Helper()
	m.link(t, h)
	m.unpackMinion(t, h, "")
}

func (m *Master) unpackMinion(t testing.TB, h *lab.Host, root string) {
	t.Helper()
	h.Exec(t, `mkdir -p "$1"/{usr/bin,usr/lib/systemd/system,etc/salt/minion.d}; cd "$1/"
		printf %s "$2" >usr/bin/salt-minion; chmod 755 usr/bin/salt-minion
		printf %s "$3" >usr/lib/systemd/system/salt-minion.service
		echo '#master: salt' >etc/salt/minion`, root, m.launcher("salt-minion"), minionUnit)
}

// Mirror serves salt-minion packages that call themselves by these versions,
// and returns the line for sources.list. The packages work on the given host.
func (m *Master) Mirror(t testing.TB, l *lab.Lab, h *lab.Host, versions ...string) string {
	t.Helper()
	m.link(t, h)
	m.unpackMinion(t, m.Host, "/tmp/package")
	m.Exec(t, `mkdir -p /shared/salt-mirror /tmp/package/DEBIAN; cd /shared/salt-mirror; : >Packages
		for version; do
			printf 'Package: salt-minion\nVersion: %s\nArchitecture: all\nMaintainer: lab\nDescription: lab\n' "$version" >/tmp/package/DEBIAN/control
			dpkg-deb -b /tmp/package "$version.deb"
			cat /tmp/package/DEBIAN/control >>Packages
			printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' "$version.deb" "$(wc -c <"$version.deb")" "$(sha256sum "$version.deb")" >>Packages
		done`, versions...)
	listener := l.Listen(t, 0)
	server := &http.Server{Handler: http.FileServer(http.Dir(l.Shared + "/salt-mirror")), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // ends with the listener
	return "deb [trusted=yes] http://" + listener.Addr().String() + "/ ./"
}

// StartMinion sets up and starts a minion of this master as an admin would,
// with more lines of config, and returns its public key once it is pending.
func (m *Master) StartMinion(t testing.TB, h *lab.Host, id, config string) string {
	t.Helper()
	m.InstallMinion(t, h)
	h.WriteFile(t, "/etc/salt/minion", "master: "+m.Address+"\nid: "+id+"\n"+config, 0o644)
	h.Exec(t, "salt-minion -d </dev/null &>/dev/null")
	m.WaitFor(t, `test -s "/etc/salt/pki/master/minions_pre/$1"`, id)
	return h.ReadFile(t, MinionKeyFile)
}

// Enrol is StartMinion, then accepts the key and waits for the minion to answer.
func (m *Master) Enrol(t testing.TB, h *lab.Host, id string) string {
	t.Helper()
	key := m.StartMinion(t, h, id, "acceptance_wait_time: 1\n")
	m.Run(t, "salt-key", "-y", "-a", id)
	m.WaitForPing(t, id)
	return key
}

// WaitForPing waits until the master gets a true ping from id.
func (m *Master) WaitForPing(t testing.TB, id string) {
	t.Helper()
	m.WaitFor(t, Prefix+` salt-run --out=json salt.execute "['$1']" test.ping tgt_type=list timeout=1 gather_job_timeout=1 | grep -w true`, id)
}

// MinionRuns reports whether any process of a minion is left on the host.
func MinionRuns(t testing.TB, h *lab.Host) bool {
	t.Helper()
	return h.Exec(t, `pgrep -f 'salt-minio[n]' || :`) != ""
}

// StopMinion stops a minion that was started without systemd.
func StopMinion(t testing.TB, h *lab.Host) {
	t.Helper()
	h.Exec(t, `kill "$(cat /var/run/salt-minion.pid)"`)
	h.WaitFor(t, `! pgrep -f 'salt-minio[n]'`)
}

package lab

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Where a controller keeps what tests need.
const (
	SlurmConf = "/etc/slurm/slurm.conf"
	MungeKey  = "/etc/munge/munge.key"
	JWTKey    = "/var/spool/slurmctld/jwt_hs256.key"
	RESTPort  = 6820
)

// Slurm describes a controller. By default it is configless, has room for 64 dynamic nodes, and
// has one partition, "main", made of the nodes with the feature "pool".
type Slurm struct {
	Conf    []string // lines added to slurm.conf; one replaces the default of its key, except NodeSet and PartitionName
	Without []string // keys of default lines to leave out, such as "MaxNodeCount" or "PartitionName"
	REST    bool     // run slurmrestd on RESTPort
	// Accounting runs MariaDB and slurmdbd and enforces associations. alice is in the account "science".
	Accounting bool
}

func (s Slurm) conf(h *Host) string {
	lines := []string{
		"ClusterName=lab", "SlurmctldHost=" + h.Name + "(" + h.Address + ")", "SlurmUser=slurm",
		"StateSaveLocation=/var/spool/slurmctld", "SlurmdSpoolDir=/var/spool/slurmd",
		"SlurmctldLogFile=/var/log/slurm/slurmctld.log", "SlurmdLogFile=/var/log/slurm/slurmd.log",
		"SlurmctldPidFile=/run/slurmctld.pid", "SlurmdPidFile=/run/slurmd.pid",
		"ProctrackType=proctrack/linuxproc", "TaskPlugin=task/none", "MpiDefault=none", "MailProg=/bin/true",
		"SelectType=select/cons_tres", "MaxNodeCount=64", "TreeWidth=65533", "SlurmctldParameters=enable_configless",
		"AuthAltTypes=auth/jwt", "AuthAltParameters=jwt_key=" + JWTKey,
		"NodeSet=pool Feature=pool", "PartitionName=main Nodes=pool Default=YES",
	}
	if s.Accounting {
		lines = append(lines, "AccountingStorageType=accounting_storage/slurmdbd",
			"AccountingStorageHost="+h.Address, "AccountingStorageEnforce=associations")
	}
	lines = slices.DeleteFunc(lines, func(line string) bool {
		key, _, _ := strings.Cut(line, "=")
		replaced := key != "NodeSet" && key != "PartitionName" &&
			slices.ContainsFunc(s.Conf, func(own string) bool { return strings.HasPrefix(own, key+"=") })
		return replaced || slices.Contains(s.Without, key)
	})
	return strings.Join(append(lines, s.Conf...), "\n") + "\n"
}

const startMunge = "setpriv --reuid munge --regid munge --clear-groups munged"

// AddController starts a host that controls a cluster of its own.
func (l *Lab) AddController(t testing.TB, options HostOptions, slurm Slurm) *Host {
	t.Helper()
	h := l.Add(t, options)
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := h.Try("tail -n 30 /var/log/slurm/*.log") // the host may be off
			t.Logf("Slurm's logs on %s:\n%s", h.Name, log)
		}
	})
	h.WriteFile(t, SlurmConf, slurm.conf(h), 0o644)
	h.Exec(t, `install -d -o slurm -g slurm /var/spool/slurmctld
		head -c 32 /dev/urandom | install -o slurm -m 400 /dev/stdin "$1"
		echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
		`+startMunge, JWTKey)
	if slurm.Accounting {
		h.startAccounting(t)
	}
	h.StartSlurmctld(t)
	if slurm.REST {
		// The API of slurmdbd is left out, as slurmrestd does not start with it and no slurmdbd.
		h.Exec(t, `api=slurmctld; [[ $(sinfo -V) != *' 22.05'* ]] || api=v0.0.38
			SLURM_JWT=daemon setsid -f setpriv --reuid nobody --regid nogroup --clear-groups \
				slurmrestd -a rest_auth/jwt -s $api "$1:6820" </dev/null &>/var/log/slurm/slurmrestd.log`, h.Address)
		h.WaitFor(t, `</dev/tcp/$1/6820`, h.Address)
	}
	return h
}

func (h *Host) startAccounting(t testing.TB) {
	t.Helper()
	h.Exec(t, `install -d -o mysql /run/mysqld
		setsid -f mariadbd --user=mysql --innodb-flush-log-at-trx-commit=0 </dev/null &>/var/log/mariadb.log`)
	h.WaitFor(t, `mariadb -e "grant all on slurm_acct_db.* to slurm@localhost identified by 'lab'"`)
	// Debian 13's MariaDB client library refuses every result that slurmdbd asks for; Debian 12's works.
	client, err := filepath.Glob(provide(t, "root", string(Debian12)) + "/usr/lib/*/libmariadb.so.3")
	must(t, err)
	library, err := os.ReadFile(client[0])
	must(t, err)
	h.WriteFile(t, "/opt/mariadb/libmariadb.so.3", string(library), 0o644)
	h.Exec(t, `printf '%s\n' DbdHost=localhost SlurmUser=slurm LogFile=/var/log/slurm/slurmdbd.log \
			StorageType=accounting_storage/mysql StorageUser=slurm StoragePass=lab |
			install -o slurm -m 600 /dev/stdin /etc/slurm/slurmdbd.conf
		LD_LIBRARY_PATH=/opt/mariadb slurmdbd </dev/null &>/dev/null`)
	h.WaitFor(t, "</dev/tcp/127.0.0.1/6819")
	h.Exec(t, "sacctmgr -i add cluster lab; sacctmgr -i add account science; sacctmgr -i add user alice account=science")
}

// StartSlurmctld starts a controller's slurmctld, as after StopSlurmctld, and waits until it answers.
func (h *Host) StartSlurmctld(t testing.TB) {
	t.Helper()
	h.Exec(t, "slurmctld </dev/null &>>/var/log/slurm/start.log")
	h.WaitFor(t, "</dev/tcp/127.0.0.1/6817; scontrol ping | grep -w UP")
}

// StopSlurmctld stops a controller's slurmctld, which saves its state first.
func (h *Host) StopSlurmctld(t testing.TB) {
	t.Helper()
	pid := h.Exec(t, "pid=$(cat /run/slurmctld.pid); kill $pid; echo $pid")
	h.WaitFor(t, `[ ! -e "/proc/$1" ]`, pid)
}

// StartMunge gives the host a controller's munge key and starts munged, as an administrator would have.
func (h *Host) StartMunge(t testing.TB, controller *Host) {
	t.Helper()
	h.WriteFile(t, MungeKey, controller.ReadFile(t, MungeKey), 0o400)
	h.Exec(t, startMunge)
}

// JoinSlurm makes the host a dynamic node of a controller without muster, open to jobs at once.
// conf is what follows slurmd's --conf, such as "Feature=pool".
func (h *Host) JoinSlurm(t testing.TB, controller *Host, conf string) {
	t.Helper()
	h.StartMunge(t, controller)
	h.Exec(t, `slurmd -Z --conf-server "$1" --conf "$2" </dev/null &>/dev/null`, controller.Address, conf)
	controller.WaitFor(t, `scontrol show node "$1" | grep 'SlurmdStartTime=[0-9]'`, h.Name)
}

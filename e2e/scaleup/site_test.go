// Package scaleup tests the built binary's scale-up against real Slurm.
package scaleup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

const scaleUpPath = "/api/v1/pools/gpu/scale-up"

// cluster is a site with one pool, gpu, that draws on the lab's nodes.
type cluster struct {
	*site.Site
	ctl *lab.Host
}

// poolConfig gives the pool gpu more settings, each a line such as "max: 2".
func poolConfig(settings ...string) string {
	return "clusters:\n  main: {controller: ctl}\npools:\n  gpu:\n    " +
		strings.Join(append([]string{"cluster: main", "group: nodes", "partition: main", "features: [pool]"}, settings...), "\n    ") + "\n"
}

// newCluster starts a lab, with a default controller unless options describe one.
func newCluster(t testing.TB, options lab.Options, settings ...string) cluster {
	t.Helper()
	if options.Slurm == nil {
		options.Slurm = &lab.Slurm{}
	}
	l := lab.New(t, options)
	return cluster{site.New(t, site.Options{Lab: l, Config: poolConfig(settings...)}), l.Controller}
}

func eachRelease(t *testing.T, test func(*testing.T, lab.Release)) {
	t.Parallel()
	for _, release := range []lab.Release{lab.Debian12, lab.Debian13} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

// oneRelease is eachRelease in a long round, and otherwise tests the given release only.
func oneRelease(t *testing.T, release lab.Release, test func(*testing.T, lab.Release)) {
	if lab.Long() {
		eachRelease(t, test)
		return
	}
	t.Parallel()
	test(t, release)
}

// add brings a host into the lab and the pool's group.
func (c cluster) add(t testing.TB, options lab.HostOptions) *lab.Host {
	t.Helper()
	h := c.Lab.Add(t, options)
	c.AddHosts(t, "nodes", h)
	return h
}

// scaleUp starts a scale-up as a user would type it: a count, or hosts.
func (c cluster) scaleUp(t testing.TB, words ...string) int64 {
	t.Helper()
	request, err := ops.ParseScale("gpu", words...)
	if err != nil {
		t.Fatal(err)
	}
	return c.Launch(t, scaleUpPath, request)
}

// failures returns the text of each of a host's failed stages and rollbacks.
func (c cluster) failures(t testing.TB, id int64, host string) (texts []string) {
	t.Helper()
	for _, event := range c.Events(t, id) {
		if event.Host == host && event.Type == store.EventFailed {
			texts = append(texts, event.Text)
		}
	}
	return texts
}

// wantCause fails the test unless the host failed once, with all the texts, and was rolled back cleanly.
func (c cluster) wantCause(t testing.TB, id int64, host string, texts ...string) {
	t.Helper()
	failures := c.failures(t, id, host)
	if len(failures) != 1 {
		t.Fatalf("%s has the failures %q, want one", host, failures)
	}
	site.WantText(t, failures[0], texts...)
}

// state is the node's state in Slurm, or "" if it has no record.
func (c cluster) state(t testing.TB, name string) string {
	t.Helper()
	return c.ctl.Exec(t, `scontrol --future show node "$1" | sed -n 's/^ *State=\([^ ]*\).*/\1/p'`, name)
}

func (c cluster) member(t testing.TB, name string) store.Node {
	t.Helper()
	return site.Decode[store.Host](t, c.Do(t, "GET", "/api/v1/hosts/"+name, nil)).Node
}

func (c cluster) builtInTask(t testing.TB) string {
	t.Helper()
	return site.Decode[ops.TaskDetail](t, c.Do(t, "GET", "/api/v1/tasks/scale-up", nil)).Template
}

func (c cluster) pool(t testing.TB) ops.PoolInfo {
	t.Helper()
	list, err := api.ListPools.Call(t.Context(), c.Client, ops.None{})
	if err != nil {
		t.Fatal(err)
	}
	return list.Items[0]
}

func (c cluster) wantNoGate(t testing.TB, name string) {
	t.Helper()
	if gates := c.ctl.Exec(t, "scontrol -o show reservation"); strings.Contains(gates, "=muster-"+name+" ") {
		t.Errorf("%s is still reserved: %s", name, gates)
	}
}

// wantServing fails the test unless an ordinary user's job runs on the host.
func (c cluster) wantServing(t testing.TB, h *lab.Host) {
	t.Helper()
	c.wantNoGate(t, h.Name)
	if got := c.ctl.Exec(t, `cd /tmp; runuser -u alice -- srun -Q -w "$1" uname -n`, h.Name); got != h.Name {
		t.Errorf("a job for %s printed %q", h.Name, got)
	}
}

// footprint is all that a join could change on a host.
func footprint(t testing.TB, h *lab.Host) string {
	t.Helper()
	return h.Exec(t, `find /etc /usr/sbin/policy-rc.d /var/lib/muster -type f ! -name ld.so.cache 2>/dev/null | sort | xargs cksum
		readlink /etc/localtime || :; cat /proc/[0-9]*/comm 2>/dev/null | grep -xE 'slurmd|munged' || :`)
}

// wantSpare fails the test unless the host is as it was, and at most a placeholder is left of it.
func (c cluster) wantSpare(t testing.TB, h *lab.Host, before string) {
	t.Helper()
	c.wantNoGate(t, h.Name)
	if state := c.state(t, h.Name); state != "" && state != "FUTURE+DYNAMIC_NORM" {
		t.Errorf("Slurm has %s as %s", h.Name, state)
	}
	if member := c.member(t, h.Name); member.State != "" || member.Pool != "" {
		t.Errorf("%s is recorded as %+v", h.Name, member)
	}
	wantSame(t, h, before)
}

func wantSame(t testing.TB, h *lab.Host, before string) {
	t.Helper()
	after := footprint(t, h)
	for line := range strings.Lines(before + "\n" + after + "\n") {
		if strings.Contains(before+"\n", line) != strings.Contains(after+"\n", line) {
			t.Errorf("%s has changed: %s", h.Name, line)
		}
	}
}

// holdCheck is a pool check that keeps each host behind its gate until the file /shared/go exists.
const holdCheck = `checks: [{name: hold, command: "touch /shared/held-$MUSTER_HOST; until [ -e /shared/go ]; do sleep 0.1; done"}]`

func (c cluster) awaitHeld(t testing.TB, name string) {
	t.Helper()
	c.ctl.WaitFor(t, fmt.Sprintf("[ -e /shared/held-%s ]", name))
}

// Package salt_test drives the built binary against a Salt master, through
// both transports. It runs real Salt if that is on PATH, and else the double.
package salt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/saltlab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

// masterName is salt.master. Each node's /etc/hosts says where that is, so one node can be wrong alone.
const masterName = "salt.example.org"

// saltSite is a muster that reaches master by one of the transports.
type saltSite struct {
	*site.Site
	master *saltlab.Master
	// via is "api" or "ssh", and starts the name of each of its nodes.
	via string
}

// eachTransport runs test for each transport, with a cluster and a master of its own.
func eachTransport(t *testing.T, nodes int, options saltlab.Options, test func(*testing.T, *saltSite)) {
	t.Logf("real Salt: %v", saltlab.Real())
	t.Parallel()
	for _, via := range []string{"api", "ssh"} {
		t.Run(via, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.Options{Nodes: nodes, Slurm: &lab.Slurm{}})
			test(t, newSite(t, l, saltlab.Start(t, l, options), via))
		})
	}
}

// covers reports whether to run a case that the everyday suite runs over one transport only.
func (s *saltSite) covers(everyday string) bool {
	return s.via == everyday || lab.Long() || saltlab.Real()
}

func newSite(t testing.TB, l *lab.Lab, master *saltlab.Master, via string) *saltSite {
	s := &saltSite{master: master, via: via}
	s.Site = site.New(t, site.Options{Lab: l, Config: s.config("", "")})
	s.AddHosts(t, "", master.Host)
	return s
}

// config returns the site's config, with more keys for the salt section and the pool.
func (s *saltSite) config(moreSalt, morePool string) string {
	reach := fmt.Sprintf("api: {url: %q, username: %s, password: %s, eauth: %s}", s.master.URL, saltlab.Username, saltlab.Password, saltlab.Eauth)
	if s.via == "ssh" {
		reach = fmt.Sprintf("host: %s, commandPrefix: %q", s.master.Name, saltlab.Prefix)
	}
	return fmt.Sprintf(`salt: {master: %s, %s, %s}
clusters: {main: {controller: ctl}}
pools:
  gpu: {cluster: main, group: gpu, partition: main, features: [pool], checks: [{name: healthy, command: "test ! -e /broken"}], %s}
`, masterName, reach, moreSalt, morePool)
}

// reconfigure restarts muster with other settings until the test ends.
func (s *saltSite) reconfigure(t *testing.T, config string) {
	restart := func(config string) {
		s.Kill()
		s.Configure(t, config)
		s.Start(t)
	}
	restart(config)
	t.Cleanup(func() { restart(s.config("", "")) })
}

// bareNode adds a host to the pool's group that finds the master's name at address.
func (s *saltSite) bareNode(t testing.TB, options lab.HostOptions, address string) *lab.Host {
	options.Name = s.via + "-" + options.Name
	h := s.Lab.Add(t, options)
	h.Exec(t, `echo "$1 $2" >>/etc/hosts`, address, masterName)
	s.AddHosts(t, "gpu", h)
	return h
}

// node adds a spare that has salt-minion installed.
func (s *saltSite) node(t testing.TB, name string) *lab.Host {
	return s.nodeFinding(t, name, s.master.Address)
}

func (s *saltSite) nodeFinding(t testing.TB, name, address string) *lab.Host {
	h := s.bareNode(t, lab.HostOptions{Name: name}, address)
	s.master.InstallMinion(t, h)
	return h
}

func (s *saltSite) scaleUp(t testing.TB, hosts ...*lab.Host) int64 {
	return s.Launch(t, "/api/v1/pools/gpu/scale-up", map[string][]string{"hosts": names(hosts)})
}

func (s *saltSite) scaleDown(t testing.TB, hosts ...*lab.Host) int64 {
	return s.Launch(t, "/api/v1/pools/gpu/scale-down", map[string][]string{"hosts": names(hosts)})
}

func names(hosts []*lab.Host) (names []string) {
	for _, h := range hosts {
		names = append(names, h.Name)
	}
	return names
}

// said returns the texts of a host's events of one type.
func (s *saltSite) said(t testing.TB, run int64, h *lab.Host, kind store.EventType) string {
	var texts []string
	for _, event := range s.Events(t, run) {
		if event.Host == h.Name && event.Type == kind {
			texts = append(texts, event.Stage+": "+event.Text)
		}
	}
	return strings.Join(texts, "\n")
}

func (s *saltSite) waitUntilSaid(t testing.TB, run int64, h *lab.Host, kind store.EventType, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if said := s.said(t, run, h, kind); !strings.Contains(said, text) {
			return fmt.Errorf("%s has not said %q: %s", h.Name, text, said)
		}
		return nil
	})
}

func (s *saltSite) record(t testing.TB, h *lab.Host) store.Host {
	return site.Decode[store.Host](t, s.Do(t, "GET", "/api/v1/hosts/"+h.Name, nil))
}

// wantEnrolled checks, without muster's help, that the master trusts the host's own key under id.
func (s *saltSite) wantEnrolled(t testing.TB, h *lab.Host, id string) {
	t.Helper()
	held, own := s.master.ReadFile(t, "/etc/salt/pki/master/minions/"+id), h.ReadFile(t, saltlab.MinionKeyFile)
	if strings.TrimSpace(held) != strings.TrimSpace(own) {
		t.Errorf("the master holds another key for %s", id)
	}
	s.master.WaitForPing(t, id)
	if got := s.record(t, h).MinionID; got != id {
		t.Errorf("the record of %s has the minion id %q, want %q", h.Name, got, id)
	}
}

// wantUntouched checks that muster left no minion, settings or record on a host that had none.
func (s *saltSite) wantUntouched(t testing.TB, h *lab.Host) {
	t.Helper()
	if saltlab.MinionRuns(t, h) || h.Exists(t, salt.DropInFile) || h.Exists(t, "/etc/salt/pki/minion/minion_master.pub") {
		t.Errorf("%s still has a running minion, its settings or the master's key", h.Name)
	}
	if record := s.record(t, h); record.MinionID != "" || record.Node.Pool != "" {
		t.Errorf("%s is recorded as minion %q of pool %q", h.Name, record.MinionID, record.Node.Pool)
	}
}

func (s *saltSite) wantLists(t testing.TB, id, want string) {
	t.Helper()
	if got := s.master.Lists(t, id); got != want {
		t.Errorf("the master has %s in %q, want %q", id, got, want)
	}
}

// saltFiles sums up everything under the host's /etc/salt but the schedule, which Salt writes itself.
func saltFiles(t testing.TB, h *lab.Host) string {
	return h.Exec(t, `find /etc/salt -type f ! -name _schedule.conf | sort | xargs cksum`)
}

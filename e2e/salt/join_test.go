package salt_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/saltlab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/store"
)

func TestPoolsWithSalt(t *testing.T) {
	eachTransport(t, 0, saltlab.Options{NoJobs: true}, func(t *testing.T, s *saltSite) {
		overTCP := saltlab.Start(t, s.Lab, saltlab.Options{Name: "tcpmaster", Transport: "tcp"})
		for _, c := range []struct {
			name, everyday string
			test           func(*testing.T, *saltSite)
		}{
			{"each fault fails its host alone and is named", s.via, func(t *testing.T, s *saltSite) { testFaults(t, s, overTCP) }},
			{"an unreachable master changes nothing", s.via, testMasterUnreachable},
			{"a rollback deletes muster's own keys, in one batch", "ssh", testRollback},
			{"a scale-down deletes muster's own keys, in one batch", "api", testScaleDown},
			{"without autoAccept a person accepts, across a crash", "ssh", testManualAccept},
			{"acceptTimeout ends a wait and leaves no key", "api", testAcceptTimeout},
			{"a rebuilt host gets both keys replaced", "api", testRebuilt},
			{"a minion is installed in the master's release and enabled", "api", testInstall},
			{"the tcp transport works", "", func(t *testing.T, s *saltSite) { testTCP(t, s, overTCP) }},
		} {
			if s.covers(c.everyday) {
				t.Run(c.name, func(t *testing.T) { c.test(t, s) })
			}
		}
	})
}

func testInstall(t *testing.T, s *saltSite) {
	h := s.bareNode(t, lab.HostOptions{Name: "bare", Systemd: true}, s.master.Address)
	release := salt.ParseVersion(s.master.Run(t, "salt-key", "--version"))
	s.reconfigure(t, s.config("", `mirror: {apt: "`+s.master.Mirror(t, s.Lab, h, "3000.1", release, "9999.0")+`"}`))
	s.Await(t, s.scaleUp(t, h), store.Succeeded)
	s.wantEnrolled(t, h, h.Name)
	site.WantText(t, h.Exec(t, `dpkg-query -W salt-minion; systemctl is-enabled salt-minion; systemctl is-active salt-minion`), "\t"+release+"\nenabled\nactive")
}

func testTCP(t *testing.T, s *saltSite, overTCP *saltlab.Master) {
	s = &saltSite{Site: s.Site, master: overTCP, via: s.via}
	s.AddHosts(t, "", overTCP.Host)
	s.reconfigure(t, s.config("transport: TCP", ""))
	h := s.node(t, "overtcp")
	s.Await(t, s.scaleUp(t, h), store.Succeeded)
	s.wantEnrolled(t, h, h.Name)
}

func testScaleDown(t *testing.T, s *saltSite) {
	one, two, ten, swapped, veteran := s.node(t, "n1"), s.node(t, "n2"), s.node(t, "n10"), s.node(t, "swapped"), s.node(t, "oldhand")
	s.master.Enrol(t, veteran, veteran.Name)
	s.Await(t, s.scaleUp(t, one, two, ten, swapped, veteran), store.Succeeded)
	s.master.PlantKey(t, "minions", swapped.Name)
	deletes := s.master.Deletes(t)

	id := s.scaleDown(t, one, two, swapped, veteran)
	s.Await(t, id, store.Succeeded)
	if got := s.master.Deletes(t) - deletes; got != 1 {
		t.Errorf("the master got %d deletes, want one", got)
	}
	s.wantEnrolled(t, ten, ten.Name)
	s.wantEnrolled(t, veteran, veteran.Name)
	for h, lists := range map[*lab.Host]string{one: "", two: "", swapped: "minions"} {
		s.wantUntouched(t, h)
		s.wantLists(t, h.Name, lists)
	}
	site.WantText(t, s.said(t, id, swapped, store.EventSucceeded), "no longer this host's")
}

func testFaults(t *testing.T, s *saltSite, overTCP *saltlab.Master) {
	stranger := saltlab.Start(t, s.Lab, saltlab.Options{Name: "stranger"})
	good, veteran := s.node(t, "good"), s.node(t, "veteran")
	good.WriteFile(t, "/etc/salt/minion_id", "golden-image", 0o644)
	veteranID := veteran.Name + ".example.org"
	s.master.Enrol(t, veteran, veteranID)
	s.master.PlantKey(t, "minions_pre", good.Name+"0") // a glob would take it

	blocked, taken, squatted := s.node(t, "blocked"), s.node(t, "taken"), s.node(t, "squatted")
	blocked.BlockOut(t, 4505)
	owner := s.master.PlantKey(t, "minions", taken.Name)
	s.master.PlantKey(t, "minions_pre", squatted.Name)
	foreign, tcpMinion := s.node(t, "foreign"), s.node(t, "tcpminion")
	foreign.WriteFile(t, "/etc/salt/minion.d/site.conf", "master: "+stranger.Address+"\r\n", 0o644)
	tcpMinion.WriteFile(t, "/etc/salt/minion", "master: "+masterName+"\ntransport: tcp\n", 0o644)
	misled := s.nodeFinding(t, "misled", stranger.Address)
	faults := map[*lab.Host][]string{
		s.nodeFinding(t, "lost", s.Lab.UnusedAddress()): {"no Salt master answers this host at " + masterName, "salt.master"},
		s.nodeFinding(t, "mismatch", overTCP.Address):   {"transports do not match", "salt.transport"},
		tcpMinion: {"speaks zeromq", "this host's minion config"},
		blocked:   {"port 4505", "firewall"},
		taken:     {"owned by another key (accepted", "muster host rebuilt"},
		squatted:  {"owned by another key (pending"},
		foreign:   {"minion of another Salt master", "salt.aliases"},
		misled:    {"a Salt master with another key", "salt.master"},
	}
	hosts := append(slices.Collect(maps.Keys(faults)), good, veteran)
	before := map[*lab.Host]string{}
	for _, h := range hosts {
		before[h] = saltFiles(t, h)
	}
	deletes := s.master.Deletes(t)

	id := s.scaleUp(t, hosts...)
	run := s.Await(t, id, store.Failed, "2 joined", "8 failed")
	for _, event := range s.Events(t, id) {
		if event.Type == store.EventFailed {
			t.Logf("%s failed after %.1f s", event.Host, event.Time.Sub(run.Created).Seconds())
		}
	}
	s.wantEnrolled(t, good, good.Name)
	s.wantEnrolled(t, veteran, veteranID)
	for h, texts := range faults {
		site.WantText(t, s.said(t, id, h, store.EventFailed), texts...)
		s.wantUntouched(t, h)
		if h != taken && h != squatted {
			s.wantLists(t, h.Name, "")
		}
	}
	for _, h := range hosts {
		if h != good && h != misled && saltFiles(t, h) != before[h] {
			t.Errorf("files under /etc/salt changed on %s", h.Name)
		}
	}
	s.wantLists(t, good.Name+"0", "minions_pre")
	s.wantLists(t, squatted.Name, "minions_pre")
	if s.master.ReadFile(t, "/etc/salt/pki/master/minions/"+taken.Name) != owner || s.master.Deletes(t) != deletes {
		t.Error("a key of someone else's was replaced or deleted")
	}

	// A clone has the same id and key, and its twin would answer the ping for it.
	clone := s.node(t, "clone")
	veteran.Exec(t, `tar -C / -cf /shared/clone.tar etc/salt`)
	clone.Exec(t, `tar -C / -xf /shared/clone.tar`)
	s.Await(t, s.scaleUp(t, clone), store.Failed, "belongs to the host "+veteran.Name)
	s.wantEnrolled(t, veteran, veteranID)
}

func testRollback(t *testing.T, s *saltSite) {
	one, two, veteran := s.node(t, "sick1"), s.node(t, "sick2"), s.node(t, "sickveteran")
	s.master.Enrol(t, veteran, veteran.Name)
	files := saltFiles(t, veteran)
	for _, h := range []*lab.Host{one, two, veteran} {
		h.Exec(t, "touch /broken")
	}
	deletes := s.master.Deletes(t)
	s.Await(t, s.scaleUp(t, one, two, veteran), store.Failed, "3 failed", "healthy")
	if got := s.master.Deletes(t) - deletes; got != 1 {
		t.Errorf("the master got %d deletes, want one", got)
	}
	s.master.WaitForPing(t, veteran.Name)
	if saltFiles(t, veteran) != files {
		t.Error("the existing minion's files changed")
	}
	for _, h := range []*lab.Host{one, two} {
		s.wantUntouched(t, h)
		s.wantLists(t, h.Name, "")
	}

	one.Exec(t, "rm /broken")
	s.Await(t, s.scaleUp(t, one), store.Succeeded)
	s.wantEnrolled(t, one, one.Name)
}

func testMasterUnreachable(t *testing.T, s *saltSite) {
	h := s.node(t, "early")
	if s.via == "api" {
		s.master.StopDaemon(t, "salt-api")
		defer s.master.StartDaemon(t, "salt-api")
	} else {
		s.master.Exec(t, `kill "$(cat /run/sshd.pid)"`)
		defer s.master.Exec(t, "/usr/sbin/sshd")
		s.master.DropSSH(t)
	}
	s.Await(t, s.scaleUp(t, h), store.Failed, "Salt master is unreachable from muster")
	s.wantUntouched(t, h)
	s.wantLists(t, h.Name, "")
}

func testManualAccept(t *testing.T, s *saltSite) {
	s.reconfigure(t, s.config("autoAccept: false", ""))
	welcome, ignored := s.node(t, "welcome"), s.node(t, "ignored")
	id := s.scaleUp(t, welcome, ignored)
	s.waitUntilSaid(t, id, ignored, store.EventWaiting, "salt-key -a "+ignored.Name)
	s.waitUntilSaid(t, id, welcome, store.EventWaiting, "salt-key -a "+welcome.Name)
	s.Crash(t)
	s.wantLists(t, welcome.Name, "minions_pre")
	s.master.Run(t, "salt-key", "-y", "-a", welcome.Name)
	s.waitUntilSaid(t, id, welcome, store.EventHostSucceeded, ":")
	s.Do(t, "POST", site.RunPath(id, "/cancel"), "{}").WantOK(t)
	s.Await(t, id, store.Cancelled)
	s.wantEnrolled(t, welcome, welcome.Name)
	s.wantUntouched(t, ignored)
	s.wantLists(t, ignored.Name, "")
}

func testAcceptTimeout(t *testing.T, s *saltSite) {
	s.reconfigure(t, s.config("autoAccept: false, acceptTimeout: 10s", ""))
	forgotten, mute := s.node(t, "forgotten"), s.node(t, "mute")
	// This minion has a key and runs, but never signs in.
	mute.WriteFile(t, saltlab.MinionKeyFile, s.master.PlantKey(t, "minions_pre", "elsewhere"), 0o644)
	mute.Exec(t, `printf '#!/bin/sh\nwhile sleep 1; do :; done &\n' | install /dev/stdin "$(command -v salt-minion)"`)
	id := s.scaleUp(t, forgotten, mute)
	s.Await(t, id, store.Failed, "2 failed")
	for h, text := range map[*lab.Host]string{forgotten: "nobody accepted", mute: "gave up after 10s"} {
		site.WantText(t, s.said(t, id, h, store.EventFailed), text, "raise salt.acceptTimeout")
		s.wantUntouched(t, h)
		s.wantLists(t, h.Name, "")
	}
	s.wantLists(t, "elsewhere", "minions_pre")
}

func testRebuilt(t *testing.T, s *saltSite) {
	h := s.node(t, "phoenix")
	s.Await(t, s.scaleUp(t, h), store.Succeeded)
	oldKey, oldHostKey := h.ReadFile(t, saltlab.MinionKeyFile), h.HostKey
	h.Rebuild(t)
	s.master.InstallMinion(t, h)
	h.Exec(t, `echo "$1 $2" >>/etc/hosts`, s.master.Address, masterName)
	h.WriteFile(t, "/etc/salt/minion", "master: "+masterName+"\nid: "+h.Name+"\nacceptance_wait_time: 1\n", 0o644)
	h.Exec(t, "salt-minion -d </dev/null &>/dev/null")
	s.master.WaitFor(t, `test -e "/etc/salt/pki/master/minions_denied/$1"`, h.Name)
	fingerprint := strings.Fields(h.Exec(t, "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub"))[1]

	for _, args := range [][]string{{h.Name}, {h.Name, "SHA256:wrong"}} {
		if result := s.CLI(t, append([]string{"host", "rebuilt"}, args...)...); result.Exit == 0 || !strings.Contains(result.Stderr, fingerprint) {
			t.Errorf("%v gave %+v, want a refusal that shows the fingerprint", args, result)
		}
	}
	// A third key under the id is somebody else's, and stops both replacements.
	s.master.PlantKey(t, "minions", h.Name)
	if result := s.CLI(t, "host", "rebuilt", h.Name, fingerprint); result.Exit == 0 || !strings.Contains(result.Stderr, "nothing was changed") {
		t.Errorf("got %+v, want a refusal", result)
	}
	if !slices.Equal(s.record(t, h).HostKeys, []string{oldHostKey}) {
		t.Error("a refused request replaced the SSH key")
	}
	s.master.WriteFile(t, "/etc/salt/pki/master/minions/"+h.Name, oldKey, 0o644)

	s.CLI(t, "host", "rebuilt", h.Name, fingerprint).Want(t, 0, "Deleted the old Salt key", "the minion answers")
	s.wantEnrolled(t, h, h.Name)
	s.wantLists(t, h.Name, "minions")
	if !slices.Equal(s.record(t, h).HostKeys, []string{h.HostKey}) {
		t.Error("the new SSH key is not pinned")
	}
}

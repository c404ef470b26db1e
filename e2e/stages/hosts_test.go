package stages_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func putHosts(t *testing.T, s *site.Site, request ops.HostsRequest) ops.HostsStored {
	t.Helper()
	return site.Decode[ops.HostsStored](t, s.Do(t, http.MethodPost, "/api/v1/hosts", request))
}

func addHosts(t *testing.T, s *site.Site, hosts ...ops.HostSpec) {
	t.Helper()
	putHosts(t, s, ops.HostsRequest{Hosts: hosts, SkipFacts: true})
}

func getHost(t *testing.T, s *site.Site, name string) store.Host {
	t.Helper()
	return site.Decode[store.Host](t, s.Do(t, http.MethodGet, "/api/v1/hosts/"+name, nil))
}

func login(user string, secrets store.LoginSecrets) ops.LoginSpec {
	return ops.LoginSpec{Username: user, LoginSecrets: secrets}
}

func TestHosts(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 2, Node: lab.HostOptions{SSHD: []string{"UsePAM yes", "KbdInteractiveAuthentication yes", "PasswordAuthentication no"}}})
	s := site.New(t, site.Options{Lab: l})
	one, two := l.Nodes[0], l.Nodes[1]
	root := login("root", store.LoginSecrets{SSHKey: l.PrivateKey})
	one.AddUser(t, lab.User{Name: "pat", Password: "pat's password", Sudo: lab.SudoWithPassword})

	t.Run("a credential gives the user and password, also to sudo", func(t *testing.T) {
		s.Do(t, http.MethodPut, "/api/v1/credentials/pat", login("pat", store.LoginSecrets{Password: "pat's password"})).WantOK(t)
		addHosts(t, s, ops.HostSpec{Hostname: "by-credential", Address: one.AddAddresses(t, 1)[0], Credential: "pat"})
		id := succeeds(t, s, site.Stage("me", "by-credential", "id -un"), site.Stage("root", "by-credential", "id -un", "sudo: true"),
			stage("by-credential", "File, type: Content", "path: /etc/by-sudo, content: x", "sudo: true"))
		equal(t, s.Output(t, id, ""), "pat\nroot\n")
		s.Do(t, http.MethodDelete, "/api/v1/credentials/pat", nil).Want(t, http.StatusConflict, "by-credential")
	})

	t.Run("a key with a passphrase logs in over IPv6 through a jump host", func(t *testing.T) {
		one.WriteFile(t, "/root/key", l.PrivateKey, 0o600)
		one.Exec(t, "ssh-keygen -qp -N 'open up' -f /root/key")
		addHosts(t, s, ops.HostSpec{Hostname: "inner", Address: two.Address6, Jump: "node1", Login: login("alice", store.LoginSecrets{SSHKey: one.ReadFile(t, "/root/key"), Passphrase: "open up"})})
		site.WantText(t, s.Output(t, succeeds(t, s, site.Stage("s", "inner", "echo $SSH_CONNECTION")), ""), one.Address6+" ", " "+two.Address6+" ")
		fails(t, s, site.Stage("s", "inner", "true", "sudo: true"), "sudo refused")
	})

	t.Run("targets take names, addresses, groups, labels, ranges and exclusions", func(t *testing.T) {
		for i, address := range two.AddAddresses(t, 4) {
			addHosts(t, s, ops.HostSpec{Hostname: fmt.Sprint("gpu0", i+1), Address: address, Login: root, Groups: []string{"gpu", fmt.Sprint("half", i/2)}, Labels: map[string]string{"rack": fmt.Sprint(i % 2)}})
		}
		for target, want := range map[string]string{"gpu[01-03],!gpu02": "gpu[01,03]", "gpu,!half0": "gpu[03-04]", "rack=1," + one.Address: "gpu[02,04],node1"} {
			equal(t, s.GetRun(t, succeeds(t, s, site.Stage("s", target, "true"))).Hosts, want)
		}
	})

	t.Run("a rebuilt host is refused until an admin trusts it", func(t *testing.T) {
		h := l.Add(t, lab.HostOptions{Name: "rebuilt"})
		addHosts(t, s, ops.HostSpec{Hostname: h.Name, Address: h.Address, Login: root})
		touch := site.Stage("s", h.Name, "touch /root/ran")
		succeeds(t, s, touch)
		h.Rebuild(t)
		fails(t, s, touch, "host key changed", "muster host trust rebuilt")
		equal(t, h.Exists(t, "/root/ran"), false)
		s.Do(t, http.MethodPost, "/api/v1/hosts/rebuilt/trust", map[string]string{"key": h.HostKey}).WantOK(t)
		succeeds(t, s, touch)
	})

	t.Run("strict mode trusts known_hosts and pins nothing", func(t *testing.T) {
		known := filepath.Join(t.TempDir(), "known_hosts")
		writeFile(t, known, one.Address+" "+one.HostKey+"\n", 0o644)
		strict := site.New(t, site.Options{Lab: l, Config: fmt.Sprintf("ssh: {strict: true, knownHosts: [%q]}", known)})
		succeeds(t, strict, site.Stage("s", "node1", "true"))
		fails(t, strict, site.Stage("s", "node2", "true"), "host key unknown")
		equal(t, len(getHost(t, strict, "node2").HostKeys), 0)
	})

	t.Run("facts and faults are saved, and a scheduled refresh holds back", func(t *testing.T) {
		addresses := one.AddAddresses(t, 4)
		closed := root
		closed.Port = 23
		added := putHosts(t, s, ops.HostsRequest{Hosts: []ops.HostSpec{
			{Hostname: "f-good", Address: addresses[0], Login: root},
			{Hostname: "f-closed", Address: addresses[1], Login: closed},
			{Hostname: "f-refused", Address: addresses[2], Login: login("pat", store.LoginSecrets{Password: "wrong"})},
		}})
		s.Await(t, added.FactsRun, store.Failed)
		good := getHost(t, s, "f-good").Facts
		if good.Status != store.FactsSuccess || fmt.Sprint(good.CPUs) != one.Exec(t, "getconf _NPROCESSORS_ONLN") || good.MemoryBytes < 1<<28 || !strings.HasPrefix(good.OS, "Debian") {
			t.Fatalf("%+v", good)
		}
		site.WantText(t, getHost(t, s, "f-closed").Facts.Error, "unreachable")
		equal(t, getHost(t, s, "f-refused").Facts.LoginRefused, true)

		addHosts(t, s, ops.HostSpec{Hostname: "f-new", Address: addresses[3], Login: root})
		id := s.Launch(t, "/api/v1/facts", map[string]any{"hosts": []string{"f-good,f-refused,f-new"}, "scheduled": true})
		s.Await(t, id, store.Succeeded)
		site.WantText(t, texts(t, s, id, store.EventSkipped), "f-refused/facts: it refused", "f-new/facts: muster has never")
		equal(t, len(getHost(t, s, "f-new").HostKeys), 0)
		equal(t, getHost(t, s, "f-good").Facts.Gathered.After(good.Gathered), true)
	})
}

func TestFactsOfManyHostsAreGatheredInTheBackground(t *testing.T) {
	t.Parallel()
	count := 30
	if lab.Long() {
		count = 5000
	}
	l := lab.New(t, lab.Options{Nodes: 1, Node: lab.HostOptions{SSHD: []string{"MaxStartups 1000"}}})
	s := site.New(t, site.Options{})
	s.Do(t, http.MethodPut, "/api/v1/credentials/root", login("root", store.LoginSecrets{SSHKey: l.PrivateKey})).WantOK(t)
	var request ops.HostsRequest
	for i, address := range l.Nodes[0].AddAddresses(t, count) {
		request.Hosts = append(request.Hosts, ops.HostSpec{Hostname: fmt.Sprint("n", i), Address: address, Credential: "root"})
	}
	// No login can finish until the request has been answered.
	l.Nodes[0].WriteFile(t, "/root/.bashrc", "until [ -e /root/go ]; do sleep 1; done", 0o644)
	id := putHosts(t, s, request).FactsRun
	l.Nodes[0].Exec(t, "touch /root/go")
	// The whole run may take longer than one wait is allowed.
	for done := 500; done < count; done += 500 {
		lab.Eventually(t, func() error {
			if run := s.GetRun(t, id); run.Counts.Succeeded < done {
				return fmt.Errorf("the run is %s with %+v", run.Status, run.Counts)
			}
			return nil
		})
	}
	equal(t, s.Await(t, id, store.Succeeded).Counts.Succeeded, count)
	equal(t, getHost(t, s, fmt.Sprint("n", count-1)).Facts.Status, store.FactsSuccess)
	t.Logf("muster's peak memory was %d MB", s.PeakMemory(t)>>20)
}

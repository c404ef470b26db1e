package door

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/store"
)

func host(t *testing.T, s *site.Site, name string) store.Host {
	t.Helper()
	return decode[store.Host](t, ok(t, s, "host show --json "+name))
}

func TestHostsOnRealMachines(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2})
	s := site.New(t, site.Options{})
	addNodes(t, s, l)
	one, two := l.Nodes[0], l.Nodes[1]

	t.Run("adding gathers facts and pins the key", func(t *testing.T) {
		if got := host(t, s, "NODE1"); got.Facts.CPUs == 0 || len(got.HostKeys) != 1 || !strings.HasPrefix(one.HostKey, got.HostKeys[0]) {
			t.Fatalf("got %+v", got)
		}
		ok(t, s, "hosts", "node2", "CPU", "Debian")
		ok(t, s, "host facts nodes", "2 succeeded")
	})

	t.Run("a replaced host keeps its login only at the same address", func(t *testing.T) {
		ok(t, s, "host add box --wait --key "+l.KeyFile+" --address "+one.Address)
		ok(t, s, "host add box --wait --group other --address "+one.Address, "Replaced:")
		ok(t, s, "host add box --address "+two.Address, "login and pinned key were dropped", "no login for box")
		if got := host(t, s, "box"); len(got.HostKeys) > 0 || got.Facts.CPUs > 0 || !cmp.Equal(got.Groups, []string{"other"}) {
			t.Fatalf("got %+v", got)
		}
		exits(t, s, 1, "exec box -- true", "no key or password")
		ok(t, s, "host edit box --credential lab")
		ok(t, s, "exec box -- hostname", two.Name)
		ok(t, s, "host add box --port 2222 --address "+two.Address, "were dropped")
		ok(t, s, "audit --host box", "host.put", "host.edit")
	})

	t.Run("flags change only what they name, and a file replaces the host", func(t *testing.T) {
		ok(t, s, "host add far --user alice --key "+l.KeyFile+" --jump node1 --group a --label rack=1 --describe note --wait --address "+two.Address)
		ok(t, s, "host add far --wait --key "+l.KeyFile)
		if got := host(t, s, "far"); !cmp.Equal(got.Groups, []string{"a"}) || got.Labels["rack"] != "1" || got.Describe != "note" {
			t.Fatalf("got %+v", got)
		}
		ok(t, s, "exec far -- echo $USER from $SSH_CLIENT", "alice from "+one.Address+" ")
		ok(t, s, "host add --wait -f "+write(t, s.Home, "far.yaml", "- {hostname: far, address: "+two.Address+"}"))
		if got := host(t, s, "far"); len(got.Groups)+len(got.Labels) > 0 || got.Jump != "" {
			t.Fatalf("got %+v", got)
		}
		ok(t, s, "host delete far")
	})

	t.Run("a slip in a group, label or password is named and not stored", func(t *testing.T) {
		exits(t, s, 2, "host add third --skip-facts --group Nodes", "Write nodes")
		exits(t, s, 2, "host edit node1 --add-group NODES", "Write nodes")
		exits(t, s, 4, "host edit node1 --remove-group Nodes", `Did you mean "nodes"`)
		exits(t, s, 4, "host edit node1 --remove-label rack", "nothing was changed")
		exits(t, s, 2, "credential add spaced --password-file "+write(t, s.Home, "spaced", "hunter2 \n"), "ends with a space")
	})

	t.Run("exec keeps a quoted word whole", func(t *testing.T) {
		s.CLI(t, "exec", "node1", "--", "printf", "[%s]", "my file", "", "&&", "echo", "$USER").Want(t, 0, "[my file][]root")
		exits(t, s, 2, "exec node1 --timeout 30 -- true", `The timeout "30" is not a duration`)
	})

	t.Run("a certificate, its key's passphrase and sudo's password come from files", func(t *testing.T) {
		h := l.Add(t, lab.HostOptions{Name: "signed", SSHD: []string{"TrustedUserCAKeys /etc/ssh/ca.pub"}})
		h.AddUser(t, lab.User{Name: "pat", Password: "pat's password", Sudo: lab.SudoWithPassword})
		h.Exec(t, `cd /etc/ssh; ssh-keygen -qt ed25519 -N '' -f ca; ssh-keygen -qt ed25519 -a 1 -N 'open up' -f pat; ssh-keygen -qs ca -I pat -n pat pat.pub`)
		write(t, s.Home, "key", h.ReadFile(t, "/etc/ssh/pat"))
		write(t, s.Home, "cert", h.ReadFile(t, "/etc/ssh/pat-cert.pub"))
		write(t, s.Home, "phrase", "\r\nopen up\r\n  \r\n")
		const add = "credential add pat --user pat --key key --certificate cert"
		exits(t, s, 2, add, "passphrase")
		typing(t, s, "pat's password\n", add+" --passphrase-file phrase --sudo-password-file -")
		ok(t, s, "host add signed --credential pat --wait --address "+h.Address)
		ok(t, s, "exec signed --sudo -- echo $SUDO_USER is $(id -un)", "pat is root")
		ok(t, s, "host delete signed")
	})

	t.Run("a jump host carries the connection and cannot be deleted", func(t *testing.T) {
		ok(t, s, "host add inner --credential lab --jump node1 --wait --address "+two.Address)
		ok(t, s, "exec inner -- echo $SSH_CLIENT", one.Address+" ")
		exits(t, s, 5, "host delete node1", "in use by inner")
		exits(t, s, 2, "host edit node1 --jump inner", "loop")
		ok(t, s, "host delete inner")
	})

	t.Run("a host in an active run stays, and its history outlives it", func(t *testing.T) {
		ok(t, s, "host add busy --credential lab --wait --address "+one.Address)
		id := ok(t, s, "exec busy --detach -- sleep 600")
		exits(t, s, 5, "host delete busy", "in use by run "+id)
		exits(t, s, 5, "host add busy --address "+two.Address, "in use by run "+id)
		ok(t, s, "cancel "+id, "cancelled")
		ok(t, s, "host delete busy")
		ok(t, s, "runs --host busy", "cancelled")
	})

	t.Run("a changed key stops the host until an admin vouches for it", func(t *testing.T) {
		old, _ := remote.Fingerprint(two.HostKey)
		two.Rebuild(t)
		fresh, _ := remote.Fingerprint(two.HostKey)
		exits(t, s, 1, "exec node2 -- true", "host key changed", fresh)
		exits(t, s, 2, "host trust node2", fresh)
		exits(t, s, 5, "host trust node2 "+old, "not trusted")
		exits(t, s, 2, "host trust node2 --key "+l.KeyFile, "A private key")
		exits(t, s, 1, "exec node2 -- true", "host key changed")
		ok(t, s, "host trust node2 "+fresh)
		ok(t, s, "exec node2 -- true")
	})
}

func TestHostRecords(t *testing.T) {
	site.EachStore(t, func(t *testing.T, engine site.Store) {
		s := site.New(t, site.Options{Store: engine, Config: "clusters: {main: {controller: ctl}}\n"})
		ok(t, s, "credential add fleet --agent")

		t.Run("one mistake stores nothing", func(t *testing.T) {
			for entry, want := range map[string]string{
				`{"hostname": "GOOD"}`:   "given twice",
				`{}`:                     "neither a hostname nor an address",
				`{"hostname": "root@b"}`: "",
				`{"hostname": "b", "address": "-oProxy"}`:            "-oProxy",
				`{"hostname": "b[1-2]", "address": "::1"}`:           "2 names and 1 addresses",
				`{"hostname": "b", "credential": "flete"}`:           `Did you mean \"fleet\"`,
				`{"hostname": "b", "jump": "nowhere"}`:               "not a stored host",
				`{"hostname": "b", "jump": "b"}`:                     "loop",
				`{"hostname": "b", "groups": ["a,b"]}`:               "name of a group",
				`{"hostname": "b", "login": {"port": 70000}}`:        "Host 2 of 2 (b): The port 70000",
				`{"hostname": "b", "login": {"sshKey": "~/.ssh/k"}}`: "private key cannot be read",
				`{"hostname": "b", "hostKeys": ["SHA256:abc"]}`:      "not an SSH public key",
			} {
				s.Do(t, http.MethodPost, "/api/v1/hosts", `{"hosts": [{"hostname": "good"}, `+entry+`]}`).Want(t, 400, want)
			}
			s.Do(t, http.MethodPost, "/api/v1/hosts", `{"hosts": [{"hostname": "n[1-99999]"}]}`).Want(t, 413, "in parts")
			s.Do(t, http.MethodGet, "/api/v1/hosts", nil).Want(t, 200, `{"items":[],"next":""}`)
		})

		t.Run("a file as people save it gives the same hosts", func(t *testing.T) {
			clean := "- hostname: rechner-ä\n  address: 127.0.0.2\n  groups: [gpu]\n  labels: {rev: \"1.10\"}\n  login: {port: 2222}\n- address: \"::1\"\n"
			saved := "\ufeff- hostname: rechner-ä  \r\n\r\n  address: 127.0.0.2\r\n  groups: gpu\r\n  labels: {rev: 1.10}\r\n  login: {port: \"2222\"}\r\n- address: \"[::1]\""
			ok(t, s, "host add -f "+write(t, s.Home, "clean.yaml", clean), "Added:")
			before := ok(t, s, "hosts --json", `"rev": "1.10"`, `"groups": []`)
			ok(t, s, "host add -f "+write(t, s.Home, "saved.yaml", saved), "Replaced:")
			if diff := cmp.Diff(before, ok(t, s, "hosts --json")); diff != "" {
				t.Fatal(diff)
			}
			exits(t, s, 2, "host add -f "+write(t, s.Home, "typo.yaml", "- hostname: a\n  adress: b\n"), "typo.yaml", "line 2", `"address"`)
			exits(t, s, 2, "host add -f clean.yaml --group ignored", "[file group]")
			ok(t, s, "host delete rechner-ä ::1")
		})

		t.Run("edits and deletions", func(t *testing.T) {
			ok(t, s, "host add ctl gpu[1-3] --group gpu,old --credential fleet --skip-facts")
			ok(t, s, "host edit gpu !ctl --remove-group old --add-group new --label rack=a1", "gpu[1-3]")
			if got := ok(t, s, "host list rack=a1 !gpu2", "gpu1", "gpu3", "gpu,new"); strings.Contains(got, "gpu2") || strings.Contains(got, "old") {
				t.Fatalf("got %s", got)
			}
			exits(t, s, 5, "credential delete fleet", "in use by ctl,gpu[1-3]")
			exits(t, s, 5, "host delete gpu1 ctl", "the cluster main")
			exits(t, s, 4, "host delete gpu", "nothing was deleted")
			exits(t, s, 4, "host delete gpu[1-4]", `"gpu4"`)
			ok(t, s, "host delete gpu[1-3]", "Deleted gpu[1-3]")
		})

		t.Run("5,000 hosts are stored before any is contacted", func(t *testing.T) {
			key, _ := lab.NewKey(t)
			var req ops.HostsRequest
			for i := range 5000 {
				req.Hosts = append(req.Hosts, ops.HostSpec{
					Hostname: fmt.Sprintf("bulk%04d", i), Address: fmt.Sprintf("127.1.%d.%d", i/250, i%250+1), Groups: []string{"bulk"},
					Login: ops.LoginSpec{Port: 1, LoginSecrets: store.LoginSecrets{SSHKey: key}},
				})
			}
			stored, err := api.PutHosts.Call(t.Context(), s.Client, req)
			must(t, err)
			if run := s.GetRun(t, stored.FactsRun); stored.Added != "bulk[0000-4999]" || run.Counts.Hosts != 5000 {
				t.Fatalf("got %+v and %+v", stored, run)
			}
			if listed := decode[[]store.Host](t, ok(t, s, "hosts --json")); len(listed) != 5001 {
				t.Fatalf("%d hosts are listed", len(listed))
			}
			if page := site.Decode[store.Page[store.Host]](t, s.Do(t, http.MethodGet, "/api/v1/hosts?group=bulk&limit=2&cursor=bulk0007", nil)); page.Next != "bulk0009" {
				t.Fatalf("got %+v", page)
			}
		})
	})
}

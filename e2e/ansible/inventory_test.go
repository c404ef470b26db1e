package ansible_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func importText(t *testing.T, s *site.Site, name, content string, flags ...string) site.Result {
	t.Helper()
	cmd := s.Command(t, append([]string{"inventory", "import", name, "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(content)
	return site.Finish(t, cmd)
}

func TestInventoryOwnsItsHostsAndNoOthers(t *testing.T) {
	site.EachStore(t, func(t *testing.T, engine site.Store) {
		s := site.New(t, site.Options{Store: engine})
		key, _ := lab.NewKey(t)
		s.Do(t, http.MethodPut, "/api/v1/credentials/fleet", map[string]any{"username": "ops", "sshKey": key}).WantOK(t)
		s.Do(t, http.MethodPost, "/api/v1/hosts", `{"hosts": [{"hostname": "manual", "address": "192.0.2.9"}], "skipFacts": true}`).WantOK(t)
		apply := func(content, added, changed, removed string) ops.InventoryChanges {
			t.Helper()
			got := site.Decode[ops.InventoryChanges](t, s.Do(t, http.MethodPost, "/api/v1/inventories", map[string]string{"name": "site", "content": content}))
			if got.Added != added || got.Changed != changed || got.Removed != removed {
				t.Fatalf("got %+v, want added %q, changed %q, removed %q", got, added, changed, removed)
			}
			return got
		}

		const first = "[gpu]\ngpu[1:4]:2222 token=hunter2\nmanual ansible_host=192.0.2.1\n[gpu:vars]\nansible_ssh_common_args=-J x\nansible_become_pass=hunter2\n"
		importText(t, s, "site", first, "--credential", "flet").Want(t, 2, `Did you mean "fleet"`)
		s.CLI(t, "inventory", "list").Want(t, 0, "no inventories")
		importText(t, s, "site", first, "--credential", "fleet").Want(t, 0, "gpu[1-4]", "Skipped", "ansible_ssh_common_args on")
		apply(first, "", "", "")
		if body := s.Do(t, http.MethodGet, "/api/v1/hosts", nil).Want(t, 200, "192.0.2.9").Body; strings.Contains(body, "hunter2") {
			t.Errorf("a secret shows: %s", body)
		}
		s.CLI(t, "inventory", "export", "site").Want(t, 0, "gpu1 ansible_port=2222 ansible_user=ops\n", "[gpu]\ngpu1\n")
		s.CLI(t, "credential", "delete", "fleet").Want(t, 5, "in use")

		s.Do(t, http.MethodPost, "/api/v1/inventories", `{"name": "site", "content": "[gpu]\n"}`).Want(t, 400, "no hosts")
		s.Do(t, http.MethodPatch, "/api/v1/hosts", `{"hosts": ["manual"], "jump": "gpu4"}`).WantOK(t)
		second := apply(strings.Replace(first, "gpu[1:4]", "gpu5\ngpu2\ngpu1", 1), "gpu5", "gpu2", "gpu3")
		site.WantText(t, strings.Join(second.Notes, "\n"), "gpu4 has left the inventory but was kept")
		s.CLI(t, "inventory", "export", "--hosts", "gpu2").Want(t, 0, "gpu2 ansible_user=ops\n")

		s.CLI(t, "inventory", "delete", "site").Want(t, 5, "gpu4 is in use")
		s.Do(t, http.MethodPatch, "/api/v1/hosts", `{"hosts": ["manual"], "jump": ""}`).WantOK(t)
		s.CLI(t, "inventory", "delete", "site").Want(t, 0, "gpu[1-2,4-5]")
		s.CLI(t, "credential", "delete", "fleet").Want(t, 0)
		apply("a,b", "a,b", "", "")
		s.CLI(t, "inventory", "delete", "site", "--keep-hosts").Want(t, 0)
		if hosts := site.Decode[store.Page[store.Host]](t, s.Do(t, http.MethodGet, "/api/v1/hosts", nil)).Items; len(hosts) != 3 || hosts[0].Source != "" {
			t.Errorf("left: %+v", hosts)
		}
		if runs := site.Decode[store.Page[store.Run]](t, s.Do(t, http.MethodGet, "/api/v1/runs", nil)).Items; len(runs) > 0 {
			t.Errorf("importing contacted hosts: %+v", runs)
		}
	})
}

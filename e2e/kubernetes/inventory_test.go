package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func TestInventoryFollowsItsSelectorAndNothingElse(t *testing.T) {
	t.Parallel()
	k, l := startCluster(t), lab.New(t, lab.Options{Nodes: 1})
	s := site.New(t, site.Options{Config: kubernetesConfig(k)})
	node := func(name, labels, addresses string) {
		k.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, status: {addresses: [%s]}}", name, labels, addresses))
	}
	internal := func(address string) string { return "{type: InternalIP, address: " + address + "}" }
	hosts := func() (all []string) {
		for _, h := range site.Decode[store.Page[store.Host]](t, s.Do(t, "GET", "/api/v1/hosts", nil)).Items {
			all = append(all, h.Hostname+"@"+h.Address)
		}
		return all
	}
	want := func(list ...string) {
		t.Helper()
		lab.Eventually(t, func() error {
			if got := hosts(); strings.Join(got, " ") != strings.Join(list, " ") {
				return fmt.Errorf("the hosts are %q, want %q", got, list)
			}
			return nil
		})
	}
	worker := "w1@" + l.Nodes[0].Address
	node("w1", "pool: gpu", "{type: ExternalIP, address: 127.0.0.11}, "+internal(l.Nodes[0].Address))
	node("w2", "pool: gpu", "{type: ExternalIP, address: 127.0.0.12}")
	node("cpu1", "pool: cpu", internal("127.0.0.13"))
	node("boss", "pool: gpu, node-role.kubernetes.io/control-plane: ''", internal("127.0.0.14"))

	s.CLI(t, "inventory", "generate", "workers", "prod", "--credential", "fleet").Want(t, 2, "fleet")
	s.CLI(t, "inventory", "generate", "workers", "prod", "-l", "pool in gpu").Want(t, 2, "not a label selector")
	s.CLI(t, "inventory", "generate", "workers", "prdo").Want(t, 4, `Did you mean "prod"`)
	want()
	s.CLI(t, "credential", "add", "fleet", "--user", "alice", "--key", l.KeyFile).Want(t, 0)
	s.CLI(t, "inventory", "generate", "workers", "prod", "-l", "pool=gpu", "--credential", "fleet").Want(t, 0, "w[1-2]")
	want(worker, "w2@127.0.0.12")
	s.CLI(t, "exec", "w1", "--", "id", "-un").Want(t, 0, "alice")
	s.CLI(t, "credential", "delete", "fleet").Want(t, 5, "fleet")

	s.Do(t, "POST", "/api/v1/inventories", `{"name": "other", "content": "w3 ansible_host=127.0.0.99"}`).WantOK(t)
	node("w3", "pool: gpu", internal("127.0.0.15"))
	node("w4", "pool: gpu", internal("127.0.0.16"))
	k.Do(t, "DELETE", "/api/v1/nodes/w2", "")
	s.CLI(t, "inventory", "refresh", "workers").Want(t, 0, "w4", "w2", "were not touched")
	want(worker, "w3@127.0.0.99", "w4@127.0.0.16")

	s.CLI(t, "inventory", "generate", "workers", "prod", "-l", "pool=gpu", "--credential", "fleet", "--refresh-every", "1s").Want(t, 0)
	k.Do(t, "DELETE", "/api/v1/nodes/w4", "")
	want(worker, "w3@127.0.0.99")

	k.Do(t, "DELETE", "/api/v1/nodes/w3", "")
	k.Do(t, "DELETE", "/api/v1/nodes/w1", "")
	s.CLI(t, "inventory", "refresh", "workers").Want(t, 5, "nothing was changed")
	k.Do(t, "DELETE", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/muster-nodes", "")
	lab.Eventually(t, func() error {
		if said := s.CLI(t, "inventory", "refresh", "workers").Stderr; !strings.Contains(said, "forbidden") {
			return fmt.Errorf("the refresh said %q", said)
		}
		return nil
	})
	want(worker, "w3@127.0.0.99")
}

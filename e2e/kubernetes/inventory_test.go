package kubernetes

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/kubelab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

// slowKubeconfig reaches the cluster with a delay.
func slowKubeconfig(t *testing.T, k *kubelab.Cluster, roundTrip time.Duration) string {
	text, err := os.ReadFile(k.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(string(text))
	slow := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(slow, []byte(strings.Replace(string(text), address, fmt.Sprint("127.0.0.1:", lab.NewProxy(t, address, roundTrip).Port), 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	return slow
}

func TestInventoryFollowsItsSelectorAndNothingElse(t *testing.T) {
	t.Parallel()
	k, l := startCluster(t), lab.New(t, lab.Options{Nodes: 1})
	s := site.New(t, site.Options{Config: fmt.Sprintf("kubernetes: {prod: {kubeconfig: %q}, far: {kubeconfig: %q}}\n", k.Kubeconfig, slowKubeconfig(t, k, time.Second))})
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

	// A refresh that is under way does not bring back what is deleted meanwhile.
	s.CLI(t, "inventory", "generate", "gone", "far", "-l", "pool=cpu").Want(t, 0, "cpu1")
	refresh := s.Command(t, "inventory", "refresh", "gone")
	if err := refresh.Start(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(500 * time.Millisecond) // any order must give the same end
	s.CLI(t, "inventory", "delete", "gone").Want(t, 0)
	_ = refresh.Wait() // it succeeds only if it came first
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

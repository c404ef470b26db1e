// Package kubernetes tests the built binary against a real Kubernetes API
// server, with the rights of deploy/kubernetes/rbac.yaml. The tests play the
// Slinky operator's part.
package kubernetes

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/kubelab"
	"github.com/muster-ops/muster/internal/lab/site"
)

func TestMain(m *testing.M) { lab.Main(m) }

var kinds = []string{"Controller", "NodeSet", "LoginSet", "Accounting", "RestApi", "Token"}

// slinky is a cluster that serves one version of the operator's API.
type slinky struct {
	*kubelab.Cluster
	apiVersion string
}

func startCluster(t *testing.T) *kubelab.Cluster {
	t.Helper()
	k := kubelab.Start(t)
	rbac, err := os.ReadFile("../../deploy/kubernetes/rbac.yaml")
	if err != nil {
		t.Fatal(err)
	}
	k.Apply(t, strings.Replace(string(rbac), `# - {apiGroups: [""], resources: [secrets]`, `- {apiGroups: [""], resources: [secrets]`, 1))
	return k
}

// install defines the six kinds. MUSTER_SLINKY_CRDS may name a folder with the operator's own v1beta1 definitions.
func install(t *testing.T, k *kubelab.Cluster, version string) slinky {
	t.Helper()
	s := slinky{k, "slinky.slurm.net/" + version}
	upstream, _ := filepath.Glob(filepath.Join(cmp.Or(os.Getenv("MUSTER_SLINKY_CRDS"), t.TempDir()), "*.yaml"))
	if version != "v1beta1" {
		upstream = nil
	}
	for _, file := range upstream {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		k.Apply(t, string(text))
	}
	for _, kind := range kinds {
		if len(upstream) == 0 {
			k.Define(t, s.apiVersion, kind)
		}
		k.AwaitKind(t, s.apiVersion, kind)
	}
	return s
}

// put applies one of the operator's resources. rest is its spec, and any status.
func (s slinky) put(t *testing.T, kind, name, rest string) {
	t.Helper()
	s.Apply(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: slurm}, %s}", s.apiVersion, kind, name, rest))
}

func kubernetesConfig(k *kubelab.Cluster) string {
	return fmt.Sprintf("kubernetes: {prod: {kubeconfig: %q}}\n", k.Kubeconfig)
}

func awaitSaid(t *testing.T, s *site.Site, id int64, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		var said []string
		for _, event := range s.Events(t, id) {
			if said = append(said, event.Text); strings.Contains(event.Text, text) {
				return nil
			}
		}
		return fmt.Errorf("run %d has said %q, and not %q", id, said, text)
	})
}

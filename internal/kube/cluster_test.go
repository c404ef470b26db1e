package kube

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/refusal"
)

func TestAKubeconfigMustChooseACluster(t *testing.T) {
	const unchosen = `{clusters: [{name: a, cluster: {server: "https://kube.example.org"}}], contexts: [{name: a, context: {cluster: a}}]}`
	file := filepath.Join(t.TempDir(), "kubeconfig")
	for _, text := range []string{"", unchosen} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Connect("prod", file, ""); !refusal.Is(err, refusal.Invalid) || !strings.Contains(err.Error(), "kubernetes.prod.context") {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, err := Connect("prod", file, "a"); err != nil {
		t.Errorf("with a context: %v", err)
	}
}

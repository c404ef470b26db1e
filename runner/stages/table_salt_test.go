package stages

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/config"
)

func TestTheCAFileIsReadHoweverItWasSaved(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	clean := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	file := filepath.Join(t.TempDir(), "ca.pem")
	for _, saved := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r")} {
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		site := Site{Config: &config.Config{Salt: &config.Salt{API: &config.SaltAPI{URL: server.URL, CAFile: file}}}}
		if err := site.connectSalt(); err != nil {
			t.Fatalf("%.30q: %v", saved, err)
		}
		if _, err := site.Salt.Key(t.Context()); err == nil || !strings.Contains(err.Error(), "404") {
			t.Errorf("%.30q: got %v, want the server's own answer", saved, err)
		}
	}
}

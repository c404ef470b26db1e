package bot

import (
	"os"
	"strings"
	"testing"
)

func TestShippedManifestIsCurrent(t *testing.T) {
	want, err := Manifest("")
	check(t, err)
	if got, err := os.ReadFile("../deploy/slack-manifest.json"); err != nil || string(got) != string(want) {
		t.Errorf("deploy/slack-manifest.json is stale (%v); write `muster slack manifest` to it", err)
	}
}

func TestManifestForHTTPNamesBothRoutes(t *testing.T) {
	text, err := Manifest("https://example.org/muster/")
	check(t, err)
	for _, want := range []string{"https://example.org/muster/slack/commands", "https://example.org/muster/slack/interactions", `"socket_mode_enabled": false`} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %s in %s", want, text)
		}
	}
}

package ansible

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/lab"
)

func TestAnsibleReadsVariablesAsTheyWereGiven(t *testing.T) {
	given := json.RawMessage(`{
		"words": ["yes", "No", "on", "OFF", "true", "null", "~", "", "<<", "=", "yes\n"],
		"digits": ["0644", "1.10", "1234e56", "-0", "1_000", "12:30", ".inf", "2027-01-02", "2027-01-02 03:04:05 +01:00", "7\n"],
		"others": ["{{ 6 * 7 }}", "1 {{ 6 * 7 }}", " a: b #c\t\"\\\u0085\u2028é😀\n"],
		"values": [true, null, 7, -1.5, 1e-07, 1E21, 1.5e3],
		"no": {"0644": "on"}
	}`)
	variables, err := yaml.Marshal(&data(map[string]json.RawMessage{"given": given}).Node)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	const playbook = `[{hosts: localhost, gather_facts: false, tasks: [{copy: {dest: "{{ playbook_dir }}/read", content: "{{ given | to_json }}"}}]}]`
	for name, content := range map[string][]byte{variablesFile: variables, mainFile: []byte(playbook)} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), lab.Tool(t, "ansible-playbook"), "--extra-vars=@"+variablesFile, mainFile)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "LC_ALL=C.UTF-8")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	read, err := os.ReadFile(filepath.Join(dir, "read"))
	var want, got any
	if err != nil || json.Unmarshal(given, &want) != nil || json.Unmarshal(read, &got) != nil {
		t.Fatalf("read %s (%v)", read, err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-given +read):\n%s", diff)
	}
}

package inventory

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/muster-ops/muster/internal/lab"
)

// reported is a host in terms that both programs can be read in.
type reported struct {
	Groups              []string
	Address, Port, User string
	Variables           map[string]any
}

// askAnsible returns the real program's output and, without this package's
// help, the hosts in it.
func askAnsible(t *testing.T, name, content string) (string, map[string]reported) {
	t.Helper()
	dir := t.TempDir()
	file := filepath.Join(dir, name)
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), lab.Tool(t, "ansible-inventory"), "-i", file, "--list")
	var complaints strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "HOME="+dir, "LC_ALL=C.UTF-8", "ANSIBLE_INVENTORY_UNPARSED_FAILED=1"), &complaints
	out, err := cmd.Output()
	var groups map[string]struct {
		Hosts, Children []string
		HostVars        map[string]map[string]any
	}
	if err != nil || json.Unmarshal(out, &groups) != nil {
		t.Fatalf("ansible-inventory: %v\n%s", err, &complaints)
	}
	hosts := map[string]reported{}
	var walk func(name string, path []string)
	walk = func(name string, path []string) {
		if name != "all" && name != "ungrouped" {
			path = append(slices.Clone(path), name)
		}
		for _, child := range groups[name].Children {
			walk(child, path)
		}
		for _, host := range groups[name].Hosts {
			h := reported{Groups: slices.Compact(slices.Sorted(slices.Values(slices.Concat(hosts[host].Groups, path)))), Variables: map[string]any{}}
			vars := groups["_meta"].HostVars[host]
			for suffix, field := range map[string]*string{"host": &h.Address, "port": &h.Port, "user": &h.User} {
				for _, prefix := range []string{"ansible_", "ansible_ssh_"} {
					if v := vars[prefix+suffix]; v != nil {
						*field = fmt.Sprint(v)
					}
				}
			}
			for variable, v := range vars {
				if !strings.HasPrefix(variable, "ansible_") {
					h.Variables[variable] = v
				}
			}
			hosts[host] = h
		}
	}
	walk("all", nil)
	return string(out), hosts
}

func wantReported(t *testing.T, what string, got []Host, want map[string]reported) {
	t.Helper()
	ours := map[string]reported{}
	for _, h := range got {
		r := reported{Groups: h.Groups, Address: h.Address, User: h.User}
		if h.Port != 0 {
			r.Port = fmt.Sprint(h.Port)
		}
		if raw, err := json.Marshal(h.Variables); err != nil || json.Unmarshal(raw, &r.Variables) != nil {
			t.Fatalf("variables of %s: %v", h.Name, err)
		}
		ours[h.Name] = r
	}
	if diff := cmp.Diff(want, ours, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-ansible +muster):\n%s", what, diff)
	}
}

func TestHostsEqualWhatAnsibleReports(t *testing.T) {
	generatedINI, generatedYAML := generate(rand.New(rand.NewPCG(1, 2)), 150)
	for name, content := range map[string]string{
		"site.ini": sample(t, "site.ini"), "site.yaml": sample(t, "site.yaml"),
		"generated.ini": generatedINI, "generated.yaml": generatedYAML,
	} {
		t.Run(name, func(t *testing.T) {
			listed, want := askAnsible(t, name, content)
			wantReported(t, "the file", parse(t, content).Hosts, want)
			wantReported(t, "its --list", parse(t, listed).Hosts, want)
		})
	}
}

func TestAnsibleReadsTheExportAsItWas(t *testing.T) {
	hosts := parse(t, sample(t, "site.ini")).Hosts
	for i := range hosts {
		hosts[i].Variables = nil
	}
	for i, user := range []string{`CORP\it's"#x`, "1e3", "None", "a=b"} {
		hosts[i].User = user
	}
	_, want := askAnsible(t, "export.ini", INI(hosts))
	wantReported(t, "the hosts exported", hosts, want)
	wantReported(t, "the export read back", parse(t, INI(hosts)).Hosts, want)
}

// generate writes many small, tangled inventories into one file of each form,
// since starting Ansible is what takes the time.
func generate(random *rand.Rand, sites int) (ini, yaml string) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	variable := func(separator string) string {
		return strings.Replace(pick(
			"ansible_user="+pick("ann", "'bob'", `"cy"`), "ansible_ssh_user=dee", "ansible_port="+pick("22", "2200", `"2201"`),
			"ansible_host="+pick("192.0.2.1", "a.example.org", "2001:db8::5"), "x="+pick("1", "-2.5", "True", "no", "007", "[1,2]", "'a b'", "1.2.3"),
		), "=", separator, 1)
	}
	for site := range sites {
		name := func(g int) string { return fmt.Sprintf("%c%d", "cadbe"[g], site) }
		for _, g := range random.Perm(5) {
			ini += fmt.Sprintf("[%s]\n", name(g))
			yaml += fmt.Sprintf("%s:\n  hosts:\n", name(g))
			for _, p := range random.Perm(6)[:random.IntN(4)] {
				pattern := fmt.Sprintf("s%d-%s%s", site, []string{"n1", "n2", "n[1:3]", "n[0:4:2]", "[m:o][1:2]", "n[08:10]"}[p], pick("", "", ":2022"))
				ini += pattern + pick("", " "+variable("="), "\t"+variable("=")+" "+variable("=")+" # note") + "\n"
				yaml += "    " + pattern + ":\n" + pick("", "      "+variable(": ")+"\n")
			}
			ini += fmt.Sprintf("[%s:vars]\n%s\n%s\n[%[1]s:children]\n", name(g), variable(pick("=", " = ")), pick("", "ansible_group_priority=3"))
			yaml += fmt.Sprintf("  vars:\n    %s\n    %s\n  children:\n", variable(": "), pick("", "ansible_group_priority: 3"))
			for child := g + 1; child < 5; child++ {
				if random.IntN(3) == 0 {
					ini += name(child) + "\n"
					yaml += "    " + name(child) + ":\n"
				}
			}
		}
	}
	return ini, yaml
}

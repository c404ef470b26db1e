package inventory

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/refusal"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func parse(t *testing.T, content string) Inventory {
	t.Helper()
	parsed, err := Parse(content)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestPlainListTakesUsersPortsAndBothKindsOfRange(t *testing.T) {
	got := parse(t, "# spares\ngpu[1-2], ops@login:2222\nn[a:b] # rack=4\n\n[2001:db8::1]:22\n2001:db8::2\n")
	want := Inventory{Format: "list", Hosts: []Host{
		{Name: "2001:db8::1", Port: 22}, {Name: "2001:db8::2"}, {Name: "gpu1"}, {Name: "gpu2"},
		{Name: "login", Port: 2222, User: "ops"}, {Name: "na"}, {Name: "nb"},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFileSavedOnWindowsReadsTheSame(t *testing.T) {
	for _, name := range []string{"site.ini", "site.yaml"} {
		clean := sample(t, name)
		if diff := cmp.Diff(parse(t, clean), parse(t, "\ufeff"+strings.ReplaceAll(clean, "\n", " \r\n"))); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestVariablesOffTheAllowListAreReportedWithoutValues(t *testing.T) {
	got := parse(t, `all:
  hosts:
    n[1:2]:
      ansible_password: hunter2
      ansible_connection: ssh
      ansible_ssh_common_args: -o ProxyCommand=private
      ansible_become_pass: "{{ private }}"
      ansible_usr: private
      token: !vault private
      url: "{{ private }}"
`)
	var names []string
	for _, note := range got.Notes {
		names = append(names, note.Variable+" on "+note.Hosts)
	}
	want := []string{"ansible_become_pass on n[1-2]", "ansible_ssh_common_args on n[1-2]", "ansible_usr on n[1-2]", "token on n[1-2]", "url on n[1-2]"}
	if diff := cmp.Diff(want, names); diff != "" || strings.Contains(fmt.Sprint(got.Notes), "private") {
		t.Error(diff, got.Notes)
	}
	if diff := cmp.Diff(Host{Name: "n1", Password: "hunter2", Variables: map[string]json.RawMessage{"url": []byte(`"{{ private }}"`)}}, got.Hosts[0]); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesAreRefusedWithTheirCause(t *testing.T) {
	bomb := "all:\n  vars:\n    a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("    a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for content, want := range map[string]string{
		"":                          "names no hosts",
		"[web]\n":                   "names no hosts",
		"[web]\na\n[web:Vars]":      "line 3: [web:Vars] is not a kind",
		"[my web]\na":               "line 1: \"[my web]\" is not a section",
		"[web\na":                   "line 1: \"[web\" has a [ without",
		"[web]\na\n[wbe:vars]\nx=1": "line 3: there is no group wbe",
		"[a:children]\nb\n[b:children]\na\n[b]\nh":   "its own children",
		"[a:children]\nall\n[a]\nh":                  "can have no parent",
		"[g]\nn[1-4]":                                "line 2: [1-4] is not a range",
		"[g]\nn[4:1]":                                "not a range",
		"[g]\nn[1:4:0]":                              "not a range",
		"[g]\nn[01:100]":                             "not a range",
		"[g]\nn[0:999][0:999]":                       "more than 100000 hosts",
		"[g]\na b":                                   "word 2 is not name=value",
		"a x='open":                                  "quote is not closed",
		"a ansible_port=70000":                       "1 to 65535",
		"a ansible_host=-oProxyCommand":              "not an address",
		"a ansible_host='{{ ip }}'":                  "cannot tell where",
		"a\n[all:vars]\nansible_user=root # us":      "line 3: ansible_user",
		"web1\nWeb1":                                 "line 2: hosts web1 and Web1",
		"a;reboot":                                   "not a host name",
		"192.0.2.1 web1":                             "host and its address",
		"all:\n  hosts:\n    - a":                    "line 3: hosts of group all must be a mapping",
		"all:\n  host:\n    a:":                      `Did you mean "hosts"`,
		"all:\n  hosts:\n    a:\n  hosts:\n    b:":   "here and on line 2",
		"all:\n  hosts: a\n---\nall:\n  hosts: b":    "one document",
		"all:\n  hosts:\n\ta:":                       "Indent with spaces",
		"all:\n  vars:\n    ansible_password: &x7!q": "line 3: the YAML or JSON is malformed (a value starts with &",
		"all: " + strings.Repeat("[", 100_000):       "nested more than",
		"plugin: aws_ec2":                            "inventory plugin",
		"$ANSIBLE_VAULT;1.1;AES256\n3031":            "Ansible Vault",
		`{"all": {"hosts": ["a"`:                     "malformed",
		"a: &a\n  children:\n    b: *a\n  hosts: h1": "refers to itself",
		bomb: "expands to more than",
	} {
		if _, err := Parse(content); refusal.As(err) == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", content, err, want)
		}
	}
}

// FuzzParse checks that any text is refused, or gives hosts that survive an export.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{sample(f, "site.ini"), sample(f, "site.yaml"), "a,u@b:22 n[1-3]", `{"g":["a"],"_meta":{"hostvars":{"a":{"x":[1]}}}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		parsed, err := Parse(content)
		if err != nil {
			if refusal.As(err) == nil {
				t.Fatalf("not a refusal: %v", err)
			}
			return
		}
		again := parse(t, INI(parsed.Hosts)).Hosts
		for i, h := range parsed.Hosts {
			if _, err := json.Marshal(h.Variables); err != nil || again[i].Name != h.Name || again[i].Port != h.Port || again[i].Address != h.Address || again[i].User != h.User {
				t.Fatalf("%+v came back as %+v (%v)", h, again[i], err)
			}
		}
	})
}

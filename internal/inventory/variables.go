package inventory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/suggest"
)

// value is a variable's value.
type value struct {
	line int
	json json.RawMessage
	// text is a string, number or boolean as text, and empty for anything else.
	text string
	// vaulted is set if any part is encrypted with Ansible Vault.
	vaulted bool
}

func textValue(line int, text string) value {
	return value{line: line, json: jsonString(text), text: text}
}

func jsonString(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

func (v value) templated() bool {
	return bytes.Contains(v.json, []byte("{{")) || bytes.Contains(v.json, []byte("{%"))
}

// The allow-list of connection variables. In each row the first one set wins,
// as in Ansible's ssh and sudo plugins.
var (
	addressVariables  = []string{"ansible_ssh_host", "ansible_host"}
	portVariables     = []string{"ansible_ssh_port", "ansible_port"}
	userVariables     = []string{"ansible_ssh_user", "ansible_user"}
	passwordVariables = []string{"ansible_ssh_password", "ansible_ssh_pass", "ansible_password"}
	sudoVariables     = []string{"ansible_sudo_pass", "ansible_become_pass", "ansible_become_password"}

	allowedVariables = slices.Concat(addressVariables, portVariables, userVariables, passwordVariables, sudoVariables)
)

// take fills in h from its variables, and notes those it cannot honour.
func (h *Host) take(vars map[string]value, notes notebook) error {
	for name, v := range vars {
		connection := slices.Contains(allowedVariables, name)
		switch {
		case (v.vaulted || v.templated()) && (slices.Contains(addressVariables, name) || slices.Contains(portVariables, name)):
			return mistake(v.line, "%s of %s is a template or is encrypted, so muster cannot tell where the host is. Write the value itself.", name, h.Name)
		case v.vaulted:
			notes.add(name, "ignored: it is encrypted with Ansible Vault; store it as a muster credential or secret", h.Name)
		case connection && v.templated():
			notes.add(name, "ignored: it is a template; store the login as a muster credential", h.Name)
		case connection, name == "ansible_connection" && slices.Contains([]string{"ssh", "smart", "paramiko"}, v.text):
		case strings.HasPrefix(strings.ToLower(name), "ansible_") && !namesPython(name, v):
			notes.add(name, "", h.Name)
		default:
			if v.templated() {
				notes.add(name, "kept as text: templates in an inventory are not evaluated", h.Name)
			}
			if h.Variables == nil {
				h.Variables = map[string]json.RawMessage{}
			}
			h.Variables[name] = v.json
		}
	}
	first := func(names []string) (string, value) {
		for _, name := range names {
			if v := vars[name]; v.text != "" && !v.vaulted && !v.templated() {
				return name, v
			}
		}
		return "", value{}
	}
	if name, v := first(addressVariables); name != "" {
		if h.Address = v.text; !validHost(h.Address) {
			return mistake(v.line, "%s of %s is %.60q, which is not an address. Give a host name or an IP address alone; a port goes in ansible_port.", name, h.Name, v.text)
		}
	}
	if name, v := first(portVariables); name != "" {
		if h.Port, _ = strconv.Atoi(strings.TrimSpace(v.text)); h.Port < 1 || h.Port > 65535 {
			return mistake(v.line, "the port of %s is %.60q. Write a number from 1 to 65535.", h.Name, v.text)
		}
	}
	if name, v := first(userVariables); name != "" {
		if h.User = v.text; strings.ContainsFunc(h.User, unicode.IsSpace) {
			return mistake(v.line, "%s of %s is %.60q, which is not a user name. In a :vars section, a comment needs a line of its own.", name, h.Name, v.text)
		}
	}
	_, password := first(passwordVariables)
	_, sudo := first(sudoVariables)
	h.Password, h.SudoPassword = password.text, sudo.text
	return nil
}

var pythonPath = regexp.MustCompile(`^[\w/][\w/.+-]*$`)

// namesPython reports whether a variable is a plain path to the host's Python,
// the one ansible_* variable that is kept for playbooks.
func namesPython(name string, v value) bool {
	return name == "ansible_python_interpreter" && pythonPath.MatchString(v.text)
}

// whyIgnored explains an ansible_* variable that is not on the allow-list.
func whyIgnored(name string) string {
	switch name {
	case "ansible_private_key_file", "ansible_ssh_private_key_file":
		return "ignored: muster reads no key files; store the key as a credential and name it when importing"
	case "ansible_ssh_common_args", "ansible_ssh_extra_args", "ansible_ssh_args":
		return "ignored: ssh options can run commands; for a bastion, name a jump host when importing"
	case "ansible_connection":
		return "ignored: muster reaches every host over SSH"
	case "ansible_become", "ansible_become_user", "ansible_become_method":
		return "ignored: set sudo on the stage, or become in the playbook"
	}
	return "ignored: it is not a connection variable that muster takes." + suggest.Hint(name, allowedVariables)
}

// notebook gathers the hosts of each note. A note without text gets whyIgnored's.
type notebook map[Note][]string

func (n notebook) add(variable, text, host string) {
	key := Note{Variable: variable, Text: text}
	n[key] = append(n[key], host)
}

func (n notebook) list() (notes []Note) {
	for note, hosts := range n {
		note.Hosts = hostlist.Fold(hosts)
		if note.Text == "" {
			note.Text = whyIgnored(note.Variable)
		}
		notes = append(notes, note)
	}
	slices.SortFunc(notes, func(a, b Note) int { return cmp.Or(cmp.Compare(a.Variable, b.Variable), cmp.Compare(a.Text, b.Text)) })
	return notes
}

// Package inventory reads Ansible inventories and plain host lists, and writes
// Ansible's INI form. It opens no file and no connection.
//
// Hosts, groups and variables come out as ansible-inventory reports them.
// Where Ansible would skip part of a file with a warning, this package refuses
// the file, since a skipped host would be taken for a removed one.
package inventory

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
)

// Host is one host of an inventory, with its groups' variables applied.
// A zero field means that the inventory does not say.
type Host struct {
	Name    string
	Address string
	Port    int
	User    string
	// Groups includes the parents of the host's groups, but not "all" or "ungrouped".
	Groups []string
	// Labels are set by generated inventories only.
	Labels map[string]string

	Password, SudoPassword string
	// Variables are for playbooks, and none concerns the connection. They may be secrets.
	Variables map[string]json.RawMessage
}

// Note reports a variable that will not work as it does under Ansible. It
// never holds the value.
type Note struct {
	Variable string `json:"variable"`
	// Hosts is the hosts concerned, as a host list.
	Hosts string `json:"hosts"`
	Text  string `json:"text"`
}

// Inventory is what a file holds.
type Inventory struct {
	// Format is "ini", "yaml", "json" or "list".
	Format string
	// Hosts is in natural order, and never empty.
	Hosts []Host
	Notes []Note
}

var (
	firstLine = regexp.MustCompile(`(?m)^[ \t]*([^\s#;].*)$`)
	yamlStart = regexp.MustCompile(`^(---|%YAML|\{|- |[^\s=\[]*[^\s=\[:]\s*:(\s|$))`)
	iniSyntax = regexp.MustCompile(`(?m)^[^#;\n]*=|^\s*\[[^\]\n]*(\]\s*([#;].*)?)?$`)
)

// Parse reads an inventory in Ansible's INI or YAML form, the JSON of
// `ansible-inventory --list`, or a plain list of hosts. Mistakes are refusals
// that give the line.
func Parse(content string) (Inventory, error) {
	text := plain.Text(content)
	first := firstLine.FindStringSubmatch(text)

	t := newTree()
	var format string
	var err error
	switch listing, isListing := decodeListing(text); {
	case first == nil:
	case strings.HasPrefix(text, "$ANSIBLE_VAULT"):
		err = refusal.Invalid.Errorf("The inventory is encrypted with Ansible Vault. Import the output of ansible-inventory --list instead.")
	case isListing:
		format, err = "json", t.readListing(listing)
	case yamlStart.MatchString(first[1]):
		format, err = "yaml", t.readYAML(text)
	case iniSyntax.MatchString(text):
		format, err = "ini", t.readINI(text)
	default:
		format, err = "list", t.readList(text)
	}
	if err != nil {
		return Inventory{}, err
	}
	if len(t.hosts) == 0 {
		return Inventory{}, refusal.Invalid.Errorf("The inventory names no hosts, so nothing was changed. Give it at least one.")
	}
	hosts, notes, err := t.resolve()
	return Inventory{Format: format, Hosts: hosts, Notes: notes}, err
}

// mistake is a refusal about a line, or about the whole file if line is 0.
func mistake(line int, format string, args ...any) error {
	if line == 0 {
		return refusal.Invalid.Errorf("In the inventory, "+format, args...)
	}
	return refusal.Invalid.Errorf("Inventory line %d: "+format, append([]any{line}, args...)...)
}

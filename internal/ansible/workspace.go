package ansible

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/inventory"
)

// Ansible finds these beside the playbook that it is given.
//
//go:embed plugins/*/*.py
var plugins embed.FS

const (
	mainFile      = "main.yaml"
	inventoryFile = "inventory.yaml"
	variablesFile = "variables.yaml"
	limitFile     = "limit"

	// lastTask tells success from the absence of failure. Ansible's own recap
	// shows nothing wrong with a host whose later plays never ran.
	lastTask = "muster: end of playbook"

	mainPlaybook = `- import_playbook: %q
- hosts: all
  gather_facts: false
  tasks:
    - {name: %q, ansible.builtin.debug: {msg: done}, tags: [always]}
`
)

// path is where the author's playbook is.
func (p *Playbook) path(dir string) string {
	return cmp.Or(p.Path, filepath.Join(dir, "playbook.yaml"))
}

// writeWorkspace fills the private folder that lasts for one run.
func (p *Playbook) writeWorkspace(dir string, bridge *bridge) error {
	hosts, hostsErr := yaml.Marshal(p.inventory(bridge))
	variables, variablesErr := yaml.Marshal(&data(p.ExtraVars).Node)
	folders, foldersErr := fs.Sub(plugins, "plugins")
	if err := errors.Join(hostsErr, variablesErr, foldersErr); err != nil {
		return fmt.Errorf("encode Ansible's input: %w", err)
	}
	err := os.CopyFS(dir, folders)
	files := map[string][]byte{
		mainFile: fmt.Appendf(nil, mainPlaybook, p.path(dir), lastTask), limitFile: []byte(strings.Join(p.limit(), "\n")),
		inventoryFile: hosts, variablesFile: variables,
	}
	if p.Path == "" {
		files[filepath.Base(p.path(dir))] = []byte(p.Content)
	} else if collections := filepath.Join(filepath.Dir(p.Path), "collections"); isFolder(collections) {
		// Unlike roles and group_vars, these are looked for beside the main playbook only.
		err = errors.Join(err, os.Symlink(collections, filepath.Join(dir, "collections")))
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	if err != nil {
		return fmt.Errorf("write Ansible's input: %w", err)
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// limit lists the hosts to play, and Ansible's implicit localhost unless a real
// host has that name.
func (p *Playbook) limit() (names []string) {
	for _, h := range p.Hosts {
		if h.Output != nil {
			names = append(names, h.Name)
		}
	}
	if !slices.ContainsFunc(p.Hosts, func(h Host) bool { return h.Name == "localhost" }) {
		names = append(names, "localhost")
	}
	return names
}

// document is a YAML mapping that keeps its order, which is the order of play.
type document struct{ yaml.Node }

func (d *document) add(key string, value *yaml.Node) {
	d.Content = append(d.Content, &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: key}, value)
}

func newDocument() *document { return &document{yaml.Node{Kind: yaml.MappingNode}} }

func (p *Playbook) inventory(bridge *bridge) *yaml.Node {
	all, members := newDocument(), map[string]*document{}
	for _, h := range p.Hosts {
		own := data(h.Variables)
		for name, text := range map[string]string{
			"muster_host": h.Name, "ansible_host": h.Address, "ansible_user": h.User, "ansible_remote_tmp": bridge.hosts[h.Name].folder,
		} {
			own.add(name, node(text))
		}
		own.add("ansible_port", node(h.Port))
		all.add(h.Name, &own.Node)
		for _, group := range h.Groups {
			if group = inventory.GroupName(group); members[group] == nil {
				members[group] = newDocument()
			}
			members[group].add(h.Name, node(nil))
		}
	}
	groups := newDocument()
	addGroup := func(name string, hosts *document) {
		group := newDocument()
		group.add("hosts", &hosts.Node)
		groups.add(name, &group.Node)
	}
	// The hosts come first: Ansible would give their variables to a group of the same name.
	addGroup("all", all)
	delete(members, "all")
	for _, name := range slices.Sorted(maps.Keys(members)) {
		addGroup(name, members[name])
	}
	return &groups.Node
}

// data returns variables as YAML in which no string can be taken for a template.
func data(variables map[string]json.RawMessage) *document {
	mapping := newDocument()
	for name, raw := range variables {
		var value any
		decoder := json.NewDecoder(strings.NewReader(string(raw)))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // a RawMessage is valid JSON
		mapping.add(name, node(value))
	}
	return mapping
}

// likeAnotherType covers the text that YAML 1.1 reads as a null, boolean, number
// or date unless it is quoted. Under !unsafe, newer Ansible does so in spite of
// the quotes. Such text holds no template, so it goes without the tag.
var likeAnotherType = regexp.MustCompile(`^(?i:|~|null|true|false|yes|no|on|off|<<|=|[-+.\d][-+.:\w \t]*)\n?$`)

// node converts a decoded JSON value.
func node(value any) *yaml.Node {
	switch value := value.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	case string:
		text := &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}
		if !likeAnotherType.MatchString(value) {
			text.Tag = "!unsafe"
		}
		return text
	case json.Number:
		if strings.ContainsAny(value.String(), "eE") { // YAML 1.1 takes 1e-07 for text
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!float", Style: yaml.TaggedStyle, Value: value.String()}
		}
	case []any:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			list.Content = append(list.Content, node(item))
		}
		return list
	case map[string]any:
		mapping := newDocument()
		for _, key := range slices.Sorted(maps.Keys(value)) {
			mapping.add(key, node(value[key]))
		}
		return &mapping.Node
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

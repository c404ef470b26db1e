package inventory

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/internal/suggest"
)

// Ansible reads YAML 1.1, where these words are booleans too.
var oldBooleans = map[string]string{
	"yes": "true", "Yes": "true", "YES": "true", "on": "true", "On": "true", "ON": "true",
	"no": "false", "No": "false", "NO": "false", "off": "false", "Off": "false", "OFF": "false",
}

// oldNumber is a number of YAML 1.1, where 1234e56, 1.5e3, 089 and 0o17 are text.
var oldNumber = regexp.MustCompile(`^([-+]?(0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*)|([-+]?\d[\d_]*\.|\.\d)[\d_]*([eE][-+]\d+)?)$`)

// maxIndents is where the parser gives up. A group within a group takes two.
const maxIndents = 3 * maxDepth

// entry is a key and value of a mapping.
type entry struct {
	key  string
	line int
	node *yaml.Node
}

// readYAML walks the nodes itself, since the order of keys decides which
// variable wins. The walk is bounded, as aliases may loop or multiply.
func (t *tree) readYAML(text string) error {
	documents, bad := strictyaml.Documents(text, maxIndents)
	switch {
	case bad != nil:
		return mistake(bad.Line, "the YAML or JSON is malformed (%s). %s", bad.Cause, bad.Fix)
	case len(documents) == 0:
		return nil
	case len(documents) > 1:
		return mistake(documents[1].Line, "there is more after the first YAML document. Import one document at a time.")
	}
	groups, err := t.entries(documents[0].Content[0], "the inventory", 0)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if g.key == "_meta" {
			return mistake(0, "the text looks like the output of ansible-inventory --list, but is not valid JSON of that shape. Export it again.")
		}
		if g.key == "plugin" && g.node.Kind == yaml.ScalarNode {
			return mistake(g.line, "this configures an inventory plugin. Import the output of ansible-inventory --list instead.")
		}
		if err := t.readGroup(g, 0); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) readGroup(named entry, depth int) error {
	g := t.group(named.key)
	sections, err := t.entries(named.node, "group "+g.name, depth)
	if err != nil {
		return err
	}
	for _, section := range sections {
		if valid := []string{"hosts", "vars", "children"}; !slices.Contains(valid, section.key) {
			return mistake(section.line, "group %s has the key %.60q, and a group takes only hosts, vars and children.%s", g.name, section.key, suggest.Hint(section.key, valid))
		}
		// One name may stand for a mapping of that name alone.
		items := []entry{{key: section.node.Value, line: section.line, node: &yaml.Node{}}}
		if section.node.ShortTag() != "!!str" {
			if items, err = t.entries(section.node, section.key+" of group "+g.name, depth); err != nil {
				return err
			}
		}
		for _, item := range items {
			if err := t.readItem(g, section.key, item, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tree) readItem(g *group, section string, item entry, depth int) error {
	switch section {
	case "children":
		t.group(item.key).parents[g] = true
		return t.readGroup(item, depth+1)
	case "vars":
		v, err := t.yamlValue(item.node, depth)
		if err != nil {
			return err
		}
		return g.set(item.key, v)
	}
	given, err := t.entries(item.node, "host "+item.key, depth)
	if err != nil {
		return err
	}
	vars := make(map[string]value, len(given))
	for _, variable := range given {
		if vars[variable.key], err = t.yamlValue(variable.node, depth); err != nil {
			return err
		}
	}
	return t.addPattern(item.line, g, item.key, vars)
}

// enter follows an alias and accounts for visiting the node.
func (t *tree) enter(node *yaml.Node, depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, mistake(node.Line, "an alias refers to itself, or the YAML nests more than %d deep.", maxDepth)
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	// A node costs several times what a membership does.
	return node, t.spend(4 + len(node.Value)/bytesPerWork)
}

// entries returns a mapping's entries with any merged ones (<<) first, and
// none for null. As in Ansible, a later entry replaces an earlier one.
func (t *tree) entries(node *yaml.Node, what string, depth int) ([]entry, error) {
	node, err := t.enter(node, depth)
	if err != nil || node.ShortTag() == "!!null" {
		return nil, err
	}
	if node.Kind != yaml.MappingNode {
		return nil, mistake(node.Line, "%s must be a mapping, with each name followed by a colon and no leading dash.", what)
	}
	var merged, own []entry
	written := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		child, err := t.enter(pair[1], depth)
		switch {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode || key.Value == "":
			return nil, mistake(key.Line, "a key of %s is not a name. Quote a host that starts with a bracket.", what)
		case key.ShortTag() == "!!merge":
			sources := []*yaml.Node{child}
			if child.Kind == yaml.SequenceNode {
				sources = child.Content
			}
			for _, source := range slices.Backward(sources) {
				more, err := t.entries(source, "what << merges", depth+1)
				if err != nil {
					return nil, err
				}
				merged = append(merged, more...)
			}
		case written[key.Value] != 0:
			return nil, mistake(key.Line, "%s has %.60q here and on line %d, and Ansible would drop the first. Join the two.", what, key.Value, written[key.Value])
		default:
			written[key.Value] = key.Line
			own = append(own, entry{key: key.Value, line: key.Line, node: child})
		}
	}
	var unique []entry
	place := map[string]int{}
	for _, e := range append(merged, own...) {
		if at, seen := place[e.key]; seen {
			unique[at] = e
		} else {
			place[e.key], unique = len(unique), append(unique, e)
		}
	}
	return unique, t.spend(len(merged))
}

func (t *tree) yamlValue(node *yaml.Node, depth int) (value, error) {
	node, err := t.enter(node, depth)
	if err != nil {
		return value{}, err
	}
	var items []entry
	brackets := "[]"
	switch node.Kind {
	case yaml.SequenceNode:
		for _, item := range node.Content {
			items = append(items, entry{node: item})
		}
	case yaml.MappingNode:
		brackets = "{}"
		if items, err = t.entries(node, "a value", depth); err != nil {
			return value{}, err
		}
	default:
		return yamlScalar(node), nil
	}
	whole := value{line: node.Line, json: []byte{brackets[0]}}
	for i, item := range items {
		part, err := t.yamlValue(item.node, depth+1)
		if err != nil {
			return value{}, err
		}
		if i > 0 {
			whole.json = append(whole.json, ',')
		}
		if node.Kind == yaml.MappingNode {
			whole.json = append(append(whole.json, jsonString(item.key)...), ':')
		}
		whole.json, whole.vaulted = append(whole.json, part.json...), whole.vaulted || part.vaulted
	}
	whole.json = append(whole.json, brackets[1])
	return whole, nil
}

func yamlScalar(node *yaml.Node) value {
	v := textValue(node.Line, node.Value)
	var number float64
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		v.json, v.text = []byte("null"), ""
	case tag == "!vault":
		v.vaulted = true
	case node.Style != 0:
	case tag == "!!bool":
		v.json = []byte(strings.ToLower(node.Value))
	case oldBooleans[node.Value] != "":
		v.json = []byte(oldBooleans[node.Value])
	case !oldNumber.MatchString(node.Value):
	case json.Valid([]byte(node.Value)):
		v.json = []byte(node.Value)
	case node.Decode(&number) == nil: // such as 0644 or 1_000
		if decimal, err := json.Marshal(number); err == nil {
			v.json, v.text = decimal, string(decimal)
		}
	}
	return v
}

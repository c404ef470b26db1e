package inventory

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// listing is the output of `ansible-inventory --list`, or of an inventory script.
type listing map[string]listedGroup

type listedGroup struct {
	Hosts    []listedText               `json:"hosts"`
	Children []listedText               `json:"children"`
	Vars     map[string]json.RawMessage `json:"vars"`
	// HostVars is set under the name "_meta", which is no group.
	HostVars map[string]map[string]json.RawMessage `json:"hostvars"`
}

// UnmarshalJSON also takes a script's short form, a bare list of hosts.
func (g *listedGroup) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &g.Hosts)
	}
	type fields listedGroup
	return json.Unmarshal(data, (*fields)(g))
}

// listedText is a string, which Ansible wraps if it came from a dynamic source.
type listedText string

// UnmarshalJSON takes off the wrapping.
func (t *listedText) UnmarshalJSON(data []byte) error {
	var wrapped struct {
		Text json.RawMessage `json:"__ansible_unsafe"`
	}
	if json.Unmarshal(data, &wrapped) == nil && wrapped.Text != nil {
		data = wrapped.Text
	}
	return json.Unmarshal(data, (*string)(t))
}

// decodeListing fails for other JSON, which may yet be a YAML inventory.
func decodeListing(text string) (groups listing, ok bool) {
	err := json.Unmarshal([]byte(text), &groups)
	return groups, err == nil
}

func (t *tree) readListing(groups listing) error {
	hostVars := groups["_meta"].HostVars
	delete(groups, "_meta")
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		g := t.group(name)
		for _, child := range groups[name].Children {
			t.group(string(child)).parents[g] = true
		}
		for variable, raw := range groups[name].Vars {
			if err := g.set(variable, jsonValue(raw)); err != nil {
				return err
			}
		}
		for _, host := range groups[name].Hosts {
			if err := t.addHosts(0, g, []string{string(host)}, "", nil); err != nil {
				return err
			}
		}
	}
	for _, h := range t.hosts {
		for variable, raw := range hostVars[h.name] {
			h.vars[variable] = jsonValue(raw)
		}
	}
	return nil
}

func jsonValue(raw json.RawMessage) value {
	var text listedText
	switch {
	case string(raw) == "null":
		return value{json: raw}
	case text.UnmarshalJSON(raw) == nil:
		return textValue(0, string(text))
	case raw[0] == '{' || raw[0] == '[':
		var compact bytes.Buffer
		_ = json.Compact(&compact, raw) // it was parsed once already
		return value{json: compact.Bytes(), vaulted: bytes.Contains(raw, []byte(`"__ansible_vault"`))}
	}
	return value{json: raw, text: string(raw)}
}

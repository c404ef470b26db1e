package store

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Inventory is a named source of hosts. Its hosts have its name as [Host.Source].
type Inventory struct {
	Name string `json:"name"`
	// Format is the form of the imported text: ini, yaml, json or list. For a
	// generated inventory it names the generator.
	Format string `json:"format"`
	// Credential, Jump and Group are given to each of the inventory's hosts.
	Credential string `json:"credential,omitempty"`
	Jump       string `json:"jump,omitempty"`
	Group      string `json:"group,omitempty"`
	// Generator is set for an inventory made from a Kubernetes cluster's nodes.
	Generator Generator `json:"generator,omitzero"`
	// Hosts counts the hosts that the inventory held when it was last applied.
	Hosts   int       `json:"hosts"`
	Updated time.Time `json:"updated"`
}

// Generated reports whether the inventory's hosts come from a generator, and not from imported text.
func (i Inventory) Generated() bool {
	return !slices.Contains([]string{"", "ini", "yaml", "json", "list"}, i.Format)
}

// InventoriesWithCredential selects the inventories that give their hosts a credential.
func InventoriesWithCredential(name string) Query { return Query{Tag: "credential/" + name} }

// Inventories is the inventories, by name.
func (s *Store) Inventories() Collection[Inventory] {
	return s.collection("inventories", "inventory", func(i *Inventory) index {
		at := index{ID: i.Name}
		at.tag(InventoriesWithCredential, i.Credential)
		return at
	})
}

// UnsealVariables returns a host's inventory variables. The map is never nil.
func (s *Store) UnsealVariables(host Host) (map[string]json.RawMessage, error) {
	variables := map[string]json.RawMessage{}
	if len(host.Variables) == 0 {
		return variables, nil
	}
	text, err := s.Unseal(host.Variables)
	if err == nil {
		err = json.Unmarshal([]byte(text), &variables)
	}
	if err != nil {
		return nil, fmt.Errorf("read the variables of %s: %w", host.Hostname, err)
	}
	return variables, nil
}

// SealVariables encrypts inventory variables for [Host.Variables].
func (s *Store) SealVariables(variables map[string]json.RawMessage) ([]byte, error) {
	if len(variables) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(variables)
	if err != nil {
		return nil, fmt.Errorf("encode inventory variables: %w", err)
	}
	return s.Seal(string(text)), nil
}

// Generator is how an inventory is made from a Kubernetes cluster's nodes.
type Generator struct {
	// Kubernetes names an entry of the config's kubernetes section.
	Kubernetes string `json:"kubernetes"`
	// Selector is a label selector. Empty selects every node.
	Selector     string `json:"selector,omitempty"`
	ControlPlane bool   `json:"controlPlane,omitempty"`
	// RefreshEvery is a duration such as 1h. Without it, the inventory is refreshed only on request.
	RefreshEvery string `json:"refreshEvery,omitempty"`
}

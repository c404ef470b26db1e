package store

import "time"

// Inventory is a named source of hosts. Its hosts have its name as [Host.Source].
type Inventory struct {
	Name string `json:"name"`
	// Format is the form of the imported text: ini, yaml, json or list. For a
	// generated inventory it names the generator.
	Format string `json:"format"`
	// Credential and Jump are given to each of the inventory's hosts.
	Credential string `json:"credential,omitempty"`
	Jump       string `json:"jump,omitempty"`
	// Hosts counts the hosts that the inventory held when it was last applied.
	Hosts   int       `json:"hosts"`
	Updated time.Time `json:"updated"`
}

// InventoriesWithCredential selects the inventories that give their hosts a credential.
func InventoriesWithCredential(name string) Query { return Query{Tag: "credential/" + name} }

// Inventories is the inventories, by name.
func (s *Store) Inventories() Collection[Inventory] {
	return collection(s, "inventories", "inventory", func(i *Inventory) index {
		at := index{ID: i.Name}
		at.tag(InventoriesWithCredential, i.Credential)
		return at
	})
}

package store

import (
	"cmp"
	"strings"
	"time"
)

// Host is a machine that muster reaches over SSH.
type Host struct {
	Hostname string            `json:"hostname"`
	Address  string            `json:"address"`
	Groups   []string          `json:"groups"`
	Labels   map[string]string `json:"labels,omitempty"`
	Describe string            `json:"describe,omitempty"`
	Login    Login             `json:"login"`
	// Credential names the stored credential that fills in what Login leaves out.
	Credential string `json:"credential,omitempty"`
	// Jump names the stored host through which this one is reached.
	Jump string `json:"jump,omitempty"`
	// HostKeys are the pinned SSH host keys, in authorized_keys form.
	HostKeys []string `json:"hostKeys,omitempty"`
	// Variables is the sealed JSON of the host's inventory variables, for playbooks.
	Variables []byte `json:"-"`
	// Source names the inventory that the host came from, if any.
	Source   string    `json:"source,omitempty"`
	MinionID string    `json:"minionId,omitempty"`
	Salt     HostSalt  `json:"-"`
	Facts    Facts     `json:"facts,omitzero"`
	Node     Node      `json:"node,omitzero"`
	Added    time.Time `json:"added"`
}

// DialAddress is the address if there is one, else the name.
func (h *Host) DialAddress() string { return cmp.Or(h.Address, h.Hostname) }

// HostID is a host's id in [Store.Hosts]. Host names ignore letter case.
func HostID(hostname string) string { return strings.ToLower(hostname) }

// HostIDs is [HostID] for each name.
func HostIDs(hostnames []string) []string {
	ids := make([]string, len(hostnames))
	for i, name := range hostnames {
		ids[i] = HostID(name)
	}
	return ids
}

// HostsInGroup selects a group's hosts.
func HostsInGroup(group string) Query { return Query{Tag: "group/" + group} }

// HostsAtAddress selects the hosts with an address. Several may share one on different ports.
func HostsAtAddress(address string) Query { return Query{Tag: "address/" + strings.ToLower(address)} }

// HostsWithLabel selects the hosts that have a label with this value.
func HostsWithLabel(name, value string) Query { return Query{Tag: "label/" + name + "=" + value} }

// HostsWithCredential selects the hosts that log in with a credential.
func HostsWithCredential(name string) Query { return Query{Tag: "credential/" + name} }

// HostsBehind selects the hosts reached through a jump host.
func HostsBehind(jump string) Query { return Query{Tag: "jump/" + HostID(jump)} }

// HostsFromSource selects the hosts that came from an inventory.
func HostsFromSource(source string) Query { return Query{Tag: "source/" + source} }

// HostsInPool selects the hosts that are nodes of a pool.
func HostsInPool(pool string) Query { return Query{Tag: "pool/" + pool} }

// Hosts is the hosts, by [HostID].
func (s *Store) Hosts() Collection[Host] {
	return s.collection("hosts", "host", func(h *Host) index {
		at := index{ID: HostID(h.Hostname)}
		for _, group := range h.Groups {
			at.tag(HostsInGroup, group)
		}
		for name, value := range h.Labels {
			at.Tags = append(at.Tags, HostsWithLabel(name, value).Tag)
		}
		at.tag(HostsAtAddress, h.Address)
		at.tag(HostsWithCredential, h.Credential)
		at.tag(HostsBehind, h.Jump)
		at.tag(HostsFromSource, h.Source)
		at.tag(HostsInPool, h.Node.Pool)
		at.tag(HostsWithMinion, h.Salt.ID)
		if key := h.Node.key(); key != "" {
			at.Unique = append(at.Unique, key)
		}
		return at
	})
}

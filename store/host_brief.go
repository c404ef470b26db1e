package store

import (
	"cmp"

	"github.com/muster-ops/muster/store/docdb"
)

// HostBrief is what a table shows of a [Host]. It is several times quicker to
// read than the whole.
type HostBrief struct {
	Hostname string   `json:"hostname"`
	Address  string   `json:"address,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	// Login is the name of the credential or, without one, of the user.
	Login string `json:"login,omitempty"`
	Jump  string `json:"jump,omitempty"`
	Pool  string `json:"pool,omitempty"`
	// Error is why the last attempt to read the facts failed, if it did.
	Error       string `json:"error,omitempty"`
	OS          string `json:"os,omitempty"`
	CPUs        int    `json:"cpus,omitempty"`
	MemoryBytes int64  `json:"memoryBytes,omitempty"`
	GPUs        int    `json:"gpus,omitempty"`
}

// HostBriefs reads [Store.Hosts] in brief, by the same ids and queries.
func (s *Store) HostBriefs() View[HostBrief] {
	hosts := s.Hosts()
	return View[HostBrief]{
		db: s.db, name: hosts.name, noun: hosts.noun, fields: briefFields,
		index: func(h *HostBrief) index { return index{ID: HostID(h.Hostname)} },
	}
}

// briefFields is what UnmarshalBSON reads.
var briefFields = []string{
	"hostname", "address", "groups", "credential", "login.username", "jump", "node.pool",
	"facts.error", "facts.os", "facts.cpus", "facts.memorybytes", "facts.gpus",
}

// UnmarshalBSON reads a stored Host.
func (h *HostBrief) UnmarshalBSON(stored []byte) error {
	var credential, user string
	err := docdb.EachField(stored, func(name []byte, value docdb.Value) {
		switch string(name) {
		case "hostname":
			h.Hostname = value.Text()
		case "address":
			h.Address = value.Text()
		case "groups":
			h.Groups = value.Texts()
		case "credential":
			credential = value.Text()
		case "login":
			user = value.Field("username").Text()
		case "jump":
			h.Jump = value.Text()
		case "node":
			h.Pool = value.Field("pool").Text()
		case "facts":
			value.Each(h.takeFact)
		}
	})
	h.Login = cmp.Or(credential, user)
	return err
}

func (h *HostBrief) takeFact(name []byte, value docdb.Value) {
	switch string(name) {
	case "error":
		h.Error = value.Text()
	case "os":
		h.OS = value.Text()
	case "cpus":
		h.CPUs = int(value.Int())
	case "memorybytes":
		h.MemoryBytes = value.Int()
	case "gpus":
		h.GPUs = value.Len()
	}
}

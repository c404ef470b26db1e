package store

// HostSalt is what muster knows of a host's Salt key. It is zero for a host
// whose minion muster has never handled.
type HostSalt struct {
	// ID is the minion id that Key belongs to. It is set before the minion has
	// answered, which [Host.MinionID] is not.
	ID string `json:"id"`
	// Key is the minion's public key in PEM form, as read from the host.
	Key string `json:"key"`
	// Accepted is set, just beforehand, if muster accepted the key. Only then
	// may muster delete it.
	Accepted bool `json:"accepted"`
}

// HostsWithMinion selects the hosts whose minion has this id.
func HostsWithMinion(id string) Query { return Query{Tag: "minion/" + id} }

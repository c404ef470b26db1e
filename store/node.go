package store

import (
	"time"

	"github.com/muster-ops/muster/internal/node"
)

// NodeState is how far a host belongs to a pool.
type NodeState string

// The states of a host that is not simply spare.
const (
	// NodeJoining is a host that a run is working on. Users cannot reach it yet.
	NodeJoining NodeState = "joining"
	NodeJoined  NodeState = "joined"
	// NodeStuck is a host whose rollback could not be finished. Naming it in a scale-up finishes it.
	NodeStuck NodeState = "stuck"
)

// Node is a host's membership of a pool. For a spare, all but Failures is zero.
type Node struct {
	Pool    string `json:"pool,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Name is what Slurm calls the node.
	Name  string    `json:"name,omitempty"`
	State NodeState `json:"state,omitempty"`
	// Run is the run that joined the host, and Since is when State last changed.
	Run   int64     `json:"run,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Adopted marks a node that was running before muster took it on.
	Adopted bool `json:"adopted,omitempty"`
	// Until is when a node that was added for a limited time is given back.
	Until time.Time `json:"until,omitzero"`
	// Changes is what muster changed on the host, by part, such as "salt". Each
	// is stored before it is made, and removed once it has been reverted.
	Changes map[string]node.Changes `json:"-"`
	// Failures counts the joins that failed since the last that did not.
	Failures int `json:"failures,omitempty"`
}

// key is unique among hosts, so that two can never take one node name.
func (n Node) key() string {
	if n.Name == "" {
		return ""
	}
	return "node/" + n.Cluster + "/" + n.Name
}

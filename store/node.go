package store

// Node is a host's membership of a pool. It is zero for any other host.
type Node struct {
	Pool string `json:"pool"`
}

package slurm

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Node is the controller's record of one node.
type Node struct {
	Name    string
	Address string
	// Port is set only where it is not the cluster's SlurmdPort.
	Port  int
	State State
	Shape Shape
	// AllocatedCPUs is how many of its CPUs jobs hold.
	AllocatedCPUs int
	Features      []string
	Gres          string
	Partitions    []string
	// Reason says why the node is down or drained, ReasonBy who said so and ReasonAt when.
	Reason   string
	ReasonBy string
	ReasonAt time.Time
	// SlurmdStarted is zero until a slurmd has registered.
	SlurmdStarted time.Time
	// LastBusy is when the node last ran a job, or was registered.
	LastBusy time.Time
}

// Placeholder reports whether the record stands for a machine that has not joined.
func (n Node) Placeholder() bool { return n.State.Has(Future) }

// Static reports whether the node is written in slurm.conf.
func (n Node) Static() bool { return !n.State.Has(Dynamic) }

// Vacant reports whether no machine stands behind the record, so that a spare
// may take it: it is a placeholder, or a static node that is out of service
// only because no slurmd answers or because muster retired it.
func (n Node) Vacant() bool {
	if !n.State.Understood() || n.State.Has(Allocated, Mixed, Completing) {
		return false
	}
	if n.Placeholder() {
		return true
	}
	if !n.Static() || n.foreignHold() {
		return false
	}
	return n.State.Has(Down, Unknown) || n.SlurmdStarted.IsZero()
}

// Held reports whether someone, muster included, took the node out of service.
// A node that Slurm marked down by itself is not held, and may come back by itself.
func (n Node) Held() bool {
	_, ours := ReasonOwner(n.Reason)
	return ours || n.foreignHold()
}

// isLeftOver reports whether a reason of muster's has outlived its drain. Slurm
// 24.11 keeps the reason of a node that is resumed while it runs a job.
func isLeftOver(reason string, state State) bool {
	_, ours := ReasonOwner(reason)
	return ours && state.Understood() && state.Has(Idle, Mixed, Allocated) && !state.Has(Drain, Down, Fail, Future)
}

const notResponding = "Not responding"

// foreignHold reports whether someone other than muster took the node out of service.
func (n Node) foreignHold() bool {
	if _, ours := ReasonOwner(n.Reason); ours {
		return false
	}
	// Slurm gives these reasons by itself to a node that it cannot reach or that came back.
	automatic := n.Reason == "" || n.Reason == notResponding || n.Reason == "NO NETWORK ADDRESS FOUND" ||
		n.Reason == "Node unexpectedly rebooted"
	return n.State.Has(Drain, Fail) || n.State.Has(Down) && !automatic
}

// Shape is a node's size, as "slurmd -C" reports it.
type Shape struct {
	CPUs, Boards, Sockets, CoresPerSocket, ThreadsPerCore int
	MemoryMB                                              int
}

// ParseShape reads the node line that "slurmd -C" prints.
func ParseShape(line string) (Shape, error) {
	values := pairs(line)
	shape := Shape{
		CPUs: number(values["CPUs"]), Boards: max(1, number(values["Boards"])),
		CoresPerSocket: number(values["CoresPerSocket"]), ThreadsPerCore: number(values["ThreadsPerCore"]),
		MemoryMB: number(values["RealMemory"]),
	}
	shape.Sockets = shape.Boards * number(values["SocketsPerBoard"])
	if shape.CPUs == 0 || shape.MemoryMB == 0 {
		return Shape{}, fmt.Errorf(`"slurmd -C" gave no CPUs and memory: %q`, line)
	}
	return shape, nil
}

// Words gives the shape in slurm.conf's terms, leaving out what is not known.
func (s Shape) Words() []string {
	var words []string
	add := func(key string, value int) {
		if value > 0 {
			words = append(words, fmt.Sprintf("%s=%d", key, value))
		}
	}
	add("CPUs", s.CPUs)
	add("Boards", s.Boards)
	add("SocketsPerBoard", s.Sockets/max(1, s.Boards))
	add("CoresPerSocket", s.CoresPerSocket)
	add("ThreadsPerCore", s.ThreadsPerCore)
	add("RealMemory", s.MemoryMB)
	return words
}

// In the long form of "show node", each piece of free text has lines of its own.
func showNode(name string) string { return "ask " + scontrol("--future", "-a", "show", "node", name) }

const showNodes = "scontrol --future -a show node"

// Nodes returns every node, placeholders included.
func (c *Cluster) Nodes(ctx context.Context) ([]Node, error) {
	out, err := c.call(ctx, "list Slurm's nodes", showNodes)
	if err != nil {
		return nil, err
	}
	return parseNodes(out[0]), nil
}

// Node returns the record of that name, or nil if the controller says there is none.
func (c *Cluster) Node(ctx context.Context, name string) (*Node, error) {
	now, err := c.about(ctx, request{node: name, record: true})
	return now.node, err
}

func findNode(text, name string) *Node {
	for _, node := range parseNodes(text) {
		if node.Name == name {
			return &node
		}
	}
	return nil
}

var reasonPattern = regexp.MustCompile(`(?m)(?:^ +|\S  ?)Reason=(.*?)(?: \[([^\s@\]]*)@([^\s\]]*)\])? *$`)

// parseNodes reads "scontrol show node", in its long or its one-line form.
func parseNodes(text string) []Node {
	var nodes []Node
	for _, record := range strings.Split("\n"+text, "\nNodeName=")[1:] {
		values := pairs("NodeName=" + record)
		name, _, _ := strings.Cut(record, " ") // as it is, for a node may be called "none"
		node := Node{
			Name: name, Address: values["NodeAddr"], Port: number(values["Port"]), State: ParseState(values["State"]),
			Shape: Shape{
				CPUs: number(values["CPUTot"]), Boards: number(values["Boards"]), Sockets: number(values["Sockets"]),
				CoresPerSocket: number(values["CoresPerSocket"]), ThreadsPerCore: number(values["ThreadsPerCore"]),
				MemoryMB: number(values["RealMemory"]),
			},
			AllocatedCPUs: number(values["CPUAlloc"]), Features: list(values["AvailableFeatures"]), Gres: values["Gres"],
			Partitions:    list(values["Partitions"]),
			SlurmdStarted: moment(values["SlurmdStartTime"]), LastBusy: moment(values["LastBusyTime"]),
		}
		if match := reasonPattern.FindStringSubmatch(record); match != nil && !isLeftOver(match[1], node.State) {
			node.Reason, node.ReasonBy, node.ReasonAt = match[1], match[2], moment(match[3])
		}
		nodes = append(nodes, node)
	}
	return nodes
}

package slurm

import (
	"context"
	"slices"
)

// request is one node's part of a call that it shares with other nodes.
type request struct {
	node string
	// change is a script of attempts, or empty.
	change string
	// record and gate say what is read, after every change of the call.
	record, gate bool
}

// view is the answer to a shared call.
type view struct {
	nodes        []Node
	reservations []Reservation
	complaints   map[*request]string
}

// answer is one node's part of a view.
type answer struct {
	// node and gate are nil if they do not exist, and mean nothing unless they were asked for.
	node      *Node
	gate      *Reservation
	complaint string
}

// closed reports whether the gate keeps users off the node.
func (a answer) closed(node string) bool {
	return a.gate != nil && a.gate.Active && a.gate.Nodes == node
}

// about answers r from a call that began after it was made.
func (c *Cluster) about(ctx context.Context, r request) (answer, error) {
	if err := CheckName(r.node); err != nil {
		return answer{}, err
	}
	v, err := c.share(ctx, &r)
	if err != nil {
		return answer{}, err
	}
	a := answer{complaint: v.complaints[&r]}
	if i := slices.IndexFunc(v.nodes, func(n Node) bool { return n.Name == r.node }); i >= 0 {
		a.node = new(v.nodes[i])
	}
	if i := slices.IndexFunc(v.reservations, func(g Reservation) bool { return g.Name == GateName(r.node) }); i >= 0 {
		a.gate = new(v.reservations[i])
	}
	return a, nil
}

// share adds requests, which all change something or all only read, to the next call of their kind.
func (c *Cluster) share(ctx context.Context, requests ...*request) (view, error) {
	if ctx.Err() != nil {
		return view{}, context.Cause(ctx)
	}
	if requests[0].change == "" {
		return c.reads.Do(ctx, requests...)
	}
	// A change is seen through, so that an undo cannot overtake it, and
	// one host's cancel does not leave the others' changes half made.
	return c.changes.Do(context.WithoutCancel(ctx), requests...)
}

// send makes the changes in order, and then reads once for all.
func (c *Cluster) send(ctx context.Context, requests []*request) (view, error) {
	showRecords, showGates := ":", ":"
	var changes []*request
	for _, r := range requests {
		if r.record && showRecords == ":" {
			showRecords = showNode(r.node)
		} else if r.record {
			showRecords = showNodes
		}
		if r.gate {
			showGates = showReservations
		}
		if r.change != "" {
			changes = append(changes, r)
		}
	}
	action := "read Slurm's nodes"
	if len(changes) > 0 {
		action = "change Slurm's records and reservations"
	}
	v := view{complaints: map[*request]string{}}
	for {
		batch := changes[:min(len(changes), changesPerScript)]
		changes = changes[len(batch):]
		var parts []string
		for _, r := range batch {
			parts = append(parts, r.change)
		}
		if len(changes) == 0 {
			parts = append(parts, showRecords, showGates)
		}
		out, err := c.call(ctx, action, parts...)
		if err != nil {
			return view{}, err
		}
		for i, r := range batch {
			v.complaints[r] = oneLine(out[i])
		}
		if len(changes) == 0 {
			v.nodes, v.reservations = parseNodes(out[len(batch)]), parseReservations(out[len(batch)+1])
			return v, nil
		}
	}
}

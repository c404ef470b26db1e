package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

// Spec is the record that a dynamic node should have.
type Spec struct {
	Name     string
	Address  string
	Shape    Shape
	Features []string
	Gres     string
}

// Traits gives the features and GRES in slurm.conf's terms.
func (s Spec) Traits() []string {
	var words []string
	if len(s.Features) > 0 {
		words = append(words, "Feature="+strings.Join(s.Features, ","))
	}
	if s.Gres != "" {
		words = append(words, "Gres="+s.Gres)
	}
	return words
}

// Line is the node's line for slurm.conf.
func (s Spec) Line() string { return strings.Join(s.words(), " ") }

func (s Spec) words() []string {
	words := []string{"NodeName=" + s.Name}
	if s.Address != "" {
		words = append(words, "NodeAddr="+s.Address)
	}
	return slices.Concat(words, s.Shape.Words(), s.Traits())
}

// Lacks says which of the features and GRES the node does not have, or "".
func (s Spec) Lacks(node Node) string {
	for _, feature := range s.Features {
		if !slices.Contains(node.Features, feature) {
			return "the feature " + feature
		}
	}
	for kind, count := range gresCounts(s.Gres) {
		if gresCounts(node.Gres)[kind] < count {
			return "the GRES " + s.Gres
		}
	}
	return ""
}

func (s Spec) matches(node Node) bool {
	return node.Shape == s.Shape && node.Address == s.Address && s.Lacks(node) == "" &&
		len(node.Features) == len(s.Features) && GPUs(node.Gres) == GPUs(s.Gres)
}

var socketNote = regexp.MustCompile(`\([^)]*\)`)

// gresCounts reads "gpu:a100:4(S:0-1),nic" into a count for each name, and for each name with its type.
func gresCounts(gres string) map[string]int {
	counts := map[string]int{}
	for _, item := range list(socketNote.ReplaceAllString(gres, "")) {
		parts, count := strings.Split(item, ":"), 1
		if last := parts[len(parts)-1]; len(parts) > 1 && strings.Trim(last, "0123456789KMGT") == "" {
			parts, count = parts[:len(parts)-1], number(last)
		}
		counts[parts[0]] += count
		if len(parts) > 1 {
			counts[parts[0]+":"+parts[1]] += count
		}
	}
	return counts
}

// GPUs counts the GPUs in a GRES list such as "gpu:a100:4".
func GPUs(gres string) int { return gresCounts(gres)["gpu"] }

// ErrNodeTableFull says that the cluster has as many records as MaxNodeCount allows.
var ErrNodeTableFull = errors.New("the cluster has reached MaxNodeCount. Raise it in slurm.conf and restart slurmctld, or remove nodes that are gone")

// createPlaceholder makes a record unless there is one, for release 24.11 answers
// a second creation by deleting the first record and its reservations. A script
// reads the records once, and again after forgetRecords.
func createPlaceholder(s Spec) string {
	line := shell.Quote("\nNodeName=" + s.Name + " ")
	return `records=${records-$(echo; ` + showNodes + `)}
case $records in *` + line + `*) ;; *) records=$records` + line + "; attempt " + scontrol(slices.Concat([]string{"create"}, s.words(), []string{"State=FUTURE"})...) + " ;; esac"
}

const forgetRecords = "unset records"

// whyNotCreated explains a record that is missing after it was created.
// Release 22.05 reports success when its table is full.
func whyNotCreated(name, complaint string) error {
	if complaint == "" || strings.Contains(complaint, "table is full") {
		return ErrNodeTableFull
	}
	return fmt.Errorf("the controller did not create a record for %s: %s", name, oneLine(complaint))
}

// changesPerScript keeps a script well inside the limit on one argument's length.
const changesPerScript = 100

// AddPlaceholders gives each spec that has no record a hidden one, so that jobs
// can queue for it. It returns the names it added, also along with an error.
func (c *Cluster) AddPlaceholders(ctx context.Context, specs []Spec) ([]string, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	var added []string
	missing := slices.DeleteFunc(slices.Clone(specs), func(s Spec) bool { return CheckName(s.Name) != nil || hasNode(nodes, s.Name) })
	for batch := range slices.Chunk(missing, changesPerScript) {
		var requests []*request
		for _, spec := range batch {
			requests = append(requests, &request{node: spec.Name, change: createPlaceholder(spec), record: true})
		}
		now, err := c.share(ctx, requests...)
		if err != nil {
			return added, err
		}
		for i, spec := range batch {
			if !hasNode(now.nodes, spec.Name) {
				return added, whyNotCreated(spec.Name, now.complaints[requests[i]])
			}
			added = append(added, spec.Name)
		}
	}
	return added, nil
}

func hasNode(nodes []Node, name string) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool { return n.Name == name })
}

// Retire takes a node out of the cluster once its slurmd is stopped: a dynamic
// one becomes a placeholder, and a static one stays down under owner's tag. It
// opens the node's gate, if closed. A node with jobs is a *BusyError.
func (c *Cluster) Retire(ctx context.Context, name, owner, why string) error {
	node, err := c.Evict(ctx, name, owner, why)
	if err != nil {
		return err
	}
	if err := c.OpenGate(ctx, name); err != nil || node == nil || node.Static() {
		return err
	}
	if node.Placeholder() && len(node.State) == 2 {
		return nil
	}
	// A fresh record sheds the drain flags and reasons that the old one has gathered.
	if err := c.Delete(ctx, name); err != nil {
		if reservation, _ := c.ReservedIn(ctx, name); reservation == "" || errors.As(err, new(*BusyError)) {
			return err
		}
		// Slurm deletes no reserved node, but it does hide one.
		return c.update(ctx, node, (*Node).Placeholder, "State=FUTURE")
	}
	_, err = c.AddPlaceholders(ctx, []Spec{{Name: name, Address: node.Address, Shape: node.Shape, Features: node.Features, Gres: socketNote.ReplaceAllString(node.Gres, "")}})
	if errors.Is(err, ErrNodeTableFull) {
		return nil // a joining node took the place
	}
	return err
}

// Evict marks a node down if nothing but muster's test jobs is on it, and
// returns its record, or nil if it has none. With other jobs there, it drains
// the node and returns a *BusyError.
func (c *Cluster) Evict(ctx context.Context, name, owner, why string) (*Node, error) {
	now, err := c.Occupancy(ctx, name)
	if err != nil || now.Node == nil || now.Node.Placeholder() {
		return now.Node, err
	}
	if !now.Node.State.Has(Drain, Down) {
		// Without the drain, a job could start between the look at the queue and the change.
		if err := c.Drain(ctx, name, owner, why); err != nil {
			return nil, err
		}
		if now, err = c.Occupancy(ctx, name); err != nil || now.Node == nil {
			return nil, err
		}
	}
	others := slices.DeleteFunc(slices.Clone(now.Jobs), func(j Job) bool { return j.Reservation == GateName(name) && j.Name == GateName(name) })
	if len(others) > 0 || len(now.Jobs) == 0 && !now.Empty() {
		return nil, &BusyError{Node: name, Jobs: others}
	}
	if len(now.Jobs) > 0 {
		if _, err := c.call(ctx, "cancel the test job", cancelTestJobs(name)); err != nil {
			return nil, err
		}
	}
	return now.Node, c.markDown(ctx, now.Node, Reason(owner, why))
}

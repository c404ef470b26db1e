package kube

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-ops/muster/internal/refusal"
)

// Node is a machine of the cluster.
type Node struct {
	Name string
	// Address is the internal IP, else the external one, else empty.
	Address string
}

// CheckSelector refuses what is not a label selector. An empty one selects everything.
func CheckSelector(selector string) error {
	if _, err := labels.Parse(selector); err != nil {
		return refusal.Invalid.Errorf("%q is not a label selector such as pool=gpu,zone!=b: %w.", selector, err)
	}
	return nil
}

// Nodes returns the nodes that match a label selector, and control-plane nodes only if asked.
func (c *Cluster) Nodes(ctx context.Context, selector string, controlPlane bool) ([]Node, error) {
	if err := CheckSelector(selector); err != nil {
		return nil, err
	}
	type address struct{ Type, Address string }
	objects, err := c.list[struct {
		Metadata metadata
		Status   struct{ Addresses []address }
	}](ctx, core("nodes"), "", selector)
	var nodes []Node
	for _, object := range objects {
		_, current := object.Metadata.Labels["node-role.kubernetes.io/control-plane"]
		_, older := object.Metadata.Labels["node-role.kubernetes.io/master"]
		if (current || older) && !controlPlane {
			continue
		}
		node := Node{Name: object.Metadata.Name}
		for _, kind := range []string{"ExternalIP", "InternalIP"} {
			if i := slices.IndexFunc(object.Status.Addresses, func(a address) bool { return a.Type == kind }); i >= 0 {
				node.Address = object.Status.Addresses[i].Address
			}
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}

package cluster

import (
	"context"
	"slices"

	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/share"
)

// ports tries the nodes' ports from the controller. A shared call lasts as long
// as its slowest port, so those that do not open at once have calls of their own.
type ports struct {
	quick, patient *share.Sharer[node.Endpoint, []node.Reach]
}

func newPorts(controller node.Host) ports {
	return ports{
		quick: share.New(0, func(ctx context.Context, endpoints []node.Endpoint) ([]node.Reach, error) {
			return controller.Glance(ctx, endpoints...)
		}),
		patient: share.New(0, func(ctx context.Context, endpoints []node.Endpoint) ([]node.Reach, error) {
			return controller.Dial(ctx, endpoints...)
		}),
	}
}

func (p ports) try(ctx context.Context, endpoint node.Endpoint) (node.Reach, error) {
	ask := func(calls *share.Sharer[node.Endpoint, []node.Reach]) (node.Reach, error) {
		reaches, err := calls.Do(ctx, endpoint)
		if err != nil {
			return node.Reach{}, err
		}
		return reaches[slices.IndexFunc(reaches, func(r node.Reach) bool { return r.Endpoint == endpoint })], nil
	}
	if reach, err := ask(p.quick); err != nil || !reach.Blocked() {
		return reach, err
	}
	return ask(p.patient)
}

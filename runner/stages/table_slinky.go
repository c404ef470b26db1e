package stages

import (
	"context"
	"maps"
	"slices"

	"github.com/muster-ops/muster/internal/kube"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/internal/task"
)

func slinkyKinds(site *Site) []task.Kind {
	return []task.Kind{
		{Mode: "Slinky", Type: "Scale", New: func() task.Action { return &scaleSet{site: site} }},
	}
}

func (s *Site) connectKubernetes() (err error) {
	s.kubernetes = map[string]*kube.Cluster{}
	for name, settings := range s.Config.Kubernetes {
		if s.kubernetes[name], err = kube.Connect(name, settings.Kubeconfig, settings.Context); err != nil {
			return err
		}
	}
	return nil
}

// Kubernetes returns a configured Kubernetes cluster.
func (s *Site) Kubernetes(name string) (*kube.Cluster, error) {
	if found := s.kubernetes[name]; found != nil {
		return found, nil
	}
	return nil, refusal.NotFound.Errorf("The config's kubernetes section has no entry %.80q.%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(s.kubernetes))))
}

// Slinky returns the operator's resources in a configured Kubernetes cluster.
func (s *Site) Slinky(ctx context.Context, name string) (*kube.Slinky, error) {
	cluster, err := s.Kubernetes(name)
	if err != nil {
		return nil, err
	}
	return cluster.Slinky(ctx, s.Config.Kubernetes[name].SlinkyNamespace())
}

// Set returns the NodeSet or LoginSet that a pool is.
func (s *Site) Set(ctx context.Context, pool string) (*kube.Set, error) {
	settings := s.Config.Pools[pool].Slinky
	if settings == nil {
		return nil, refusal.NotFound.Errorf("The pool %s is not a Slinky set.", pool)
	}
	slinky, err := s.Slinky(ctx, settings.Kubernetes)
	switch {
	case err != nil:
		return nil, err
	case settings.LoginSet != "":
		return slinky.Set(kube.LoginSet, settings.LoginSet), nil
	}
	return slinky.Set(kube.NodeSet, settings.NodeSet), nil
}

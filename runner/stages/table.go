// Package stages holds the kinds of stage that a task can use.
package stages

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/kube"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

// Site is what kinds work with. Checking a task needs none of it, so a zero Site
// serves for that.
type Site struct {
	Config *config.Config
	Store  *store.Store
	Fleet  *fleet.Fleet
	Log    *slog.Logger
	// Salt is nil without a salt section.
	Salt       *salt.Master
	kubernetes map[string]*kube.Cluster
	clusters   cluster.Known
}

// Table returns every kind.
func Table(site *Site) []task.Kind {
	return slices.Concat(
		hostKinds(site),
		clusterKinds(site),
		saltKinds(site),
		ansibleKinds(site),
		lifecycleKinds(site),
		slinkyKinds(site),
	)
}

// Connect sets up the site's clients of other systems. It calls none of them.
func (s *Site) Connect() error {
	return errors.Join(s.connectSalt(), s.connectKubernetes())
}

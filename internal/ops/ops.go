// Package ops is the one door to muster. Every action is a method here that
// authorises the caller, plans the work and writes the audit trail, so that
// Slack, the API, the command line and the console cannot differ.
package ops

import (
	"context"
	"log/slog"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner/stages"
	"github.com/muster-ops/muster/store"
)

// Ops is safe for concurrent use.
type Ops struct {
	site   *stages.Site
	config *config.Config
	store  *store.Store
	fleet  *fleet.Fleet
	log    *slog.Logger
	kinds  []task.Kind
	// adminToken is the hash of the token that this server keeps in its data folder.
	adminToken string
	// checkups are those added from outside this package.
	checkups []Checkup
	outlines outlines
}

// New returns the actions on a site. adminToken may be empty.
func New(site *stages.Site, kinds []task.Kind, adminToken string) *Ops {
	o := &Ops{site: site, config: site.Config, store: site.Store, fleet: site.Fleet, log: site.Log, kinds: kinds}
	if adminToken != "" {
		o.adminToken = store.HashToken(adminToken)
	}
	return o
}

// None is the request or response of an action that has none.
type None struct{}

// Ready reports whether requests can be stored.
func (o *Ops) Ready(ctx context.Context) error { return o.store.Ping(ctx) }

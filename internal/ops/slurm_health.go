package ops

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// ClusterHealth checks a cluster's controller, slurmrestd, accounting and login hosts.
func (o *Ops) ClusterHealth(ctx context.Context, c Caller, r OnCluster) (Diagnosis, error) {
	on, err := o.cluster(ctx, c, store.Viewer, "slurm.health", r)
	if err != nil {
		return Diagnosis{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkupWithin)
	defer cancel()
	findings := clusterFindings(ctx, on)
	return Diagnosis{Healthy: !slices.ContainsFunc(findings, func(f Finding) bool { return f.Health == Broken }), Findings: findings}, nil
}

func clusterFindings(ctx context.Context, on *cluster.Cluster) []Finding {
	var findings []Finding
	for _, part := range on.Health(ctx) {
		findings = append(findings, FindingOf(on.Name+" "+part.Name, part.Found, part.Err))
	}
	return findings
}

// checkEach checks the configured things side by side, and keeps the findings in the order of their names.
func checkEach[T any](configured map[string]T, check func(name string) []Finding) []Finding {
	names := slices.Sorted(maps.Keys(configured))
	found := make([][]Finding, len(names))
	var checking sync.WaitGroup
	for i, name := range names {
		checking.Go(func() { found[i] = check(name) })
	}
	checking.Wait()
	return slices.Concat(found...)
}

func (o *Ops) checkupClusters(ctx context.Context) []Finding {
	return checkEach(o.config.Clusters, func(name string) []Finding {
		on, err := o.site.Clusters().Cluster(name)
		if err != nil {
			return []Finding{FindingOf("cluster "+name, "", err)}
		}
		return clusterFindings(ctx, on)
	})
}

func (o *Ops) checkupPools(ctx context.Context) []Finding {
	return checkEach(o.config.Pools, func(name string) []Finding {
		if o.isSet(name) {
			return nil
		}
		check := "pool " + name
		roster, err := o.checkPool(ctx, name)
		findings := []Finding{FindingOf(check, fmt.Sprintf("The controller is set up for it. Nodes: %d. Spares: %d.",
			len(roster.Names(cluster.InService)), len(roster.Names(cluster.Spare))), err)}
		if err != nil {
			return findings
		}
		if len(roster.Entries) == 0 && roster.Pool.Provision == "" {
			findings = append(findings, Finding{check, Warning, "No host is in its group, " + roster.Pool.Group + ". Add some with `muster host add`."})
		}
		if names := roster.Names(cluster.Unsettled, cluster.SetAside); len(names) > 0 {
			findings = append(findings, Finding{check, Warning, hostlist.Fold(names) + " will be joined only when named, after earlier trouble. `muster node NAME` shows each one's history."})
		}
		if lines := roster.MissingNodeLines(); len(lines) > 0 {
			findings = append(findings, Finding{check, Broken, "The pool is static, and slurm.conf lacks these lines:\n" + strings.Join(lines, "\n")})
		}
		return findings
	})
}

// checkPool tries all that a scale-up needs of the controller and the store.
func (o *Ops) checkPool(ctx context.Context, name string) (cluster.Roster, error) {
	var none cluster.Roster
	pool, err := o.site.Clusters().Pool(name)
	if err != nil {
		return none, err
	}
	if _, err := o.scaleUpText(ctx, pool); err != nil {
		return none, err
	}
	for _, name := range []string{pool.Tasks.ScaleDown, pool.Tasks.Maintain, pool.Provision, pool.Release} {
		if name == "" {
			continue
		}
		if _, err := o.storedSource(ctx, name); err != nil {
			return none, err
		}
	}
	setup, err := pool.Setup(ctx)
	if err != nil {
		return none, err
	}
	if _, err := pool.Key(ctx, setup); err != nil {
		return none, err
	}
	if user := pool.TestJob.User; user != "" {
		if _, err := pool.Slurm.User(ctx, user); err != nil {
			return none, fmt.Errorf("testJob.user: %w", err)
		}
	}
	census, err := pool.Slurm.Census(ctx)
	if err != nil {
		return none, err
	}
	roster, err := pool.Roster(ctx, census)
	live := slices.DeleteFunc(slices.Clone(census.Nodes), slurm.Node.Placeholder)
	if err == nil && !pool.Static && len(live) >= setup.MaxNodes && len(roster.Names(cluster.Spare)) > 0 {
		err = slurm.ErrNodeTableFull
	}
	return roster, err
}

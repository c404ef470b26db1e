package server

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/store"
)

const (
	inventoryTick = 5 * time.Second
	scrapeWithin  = 3 * time.Second
)

func (p *parts) addPools() error {
	if len(p.Config.Kubernetes) > 0 {
		p.onOneReplica("refresh inventories", inventoryTick, p.ops.NewInventoryRefresher().Tick)
	}
	if len(p.Config.Pools) > 0 {
		keeper := p.ops.NewKeeper()
		p.onOneReplica("look after the pools", keeper.Interval(), keeper.Tick)
		p.collectors = append(p.collectors, poolFigures{p.site.Store, p.Config.Pools})
	}
	return nil
}

// onOneReplica is every for a pass that one replica makes for all.
func (p *parts) onOneReplica(what string, interval time.Duration, pass func(context.Context, time.Time) error) {
	holder := rand.Text()
	p.every(what, interval, func(ctx context.Context) error {
		if held, err := p.site.Store.Hold(ctx, what, holder, interval+15*time.Second); !held {
			return err
		}
		return pass(ctx, time.Now())
	})
}

// poolFigures serves what the keeper last stored, so that every replica reports the same.
type poolFigures struct {
	store *store.Store
	pools map[string]config.Pool
}

var (
	poolNodes   = prometheus.NewDesc("muster_pool_nodes", "A pool's hosts: nodes in all, those of them busy or unavailable, and spares.", []string{"pool", "state"}, nil)
	poolPaused  = prometheus.NewDesc("muster_pool_paused", "1 if muster no longer scales the pool by itself.", []string{"pool"}, nil)
	poolDrift   = prometheus.NewDesc("muster_pool_drift", "Disagreements between the store, Slurm and Salt.", []string{"pool"}, nil)
	pendingJobs = prometheus.NewDesc("muster_partition_pending_jobs", "Jobs that wait in a partition that a pool serves.", []string{"cluster", "partition"}, nil)
)

func (poolFigures) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{poolNodes, poolPaused, poolDrift, pendingJobs} {
		out <- desc
	}
}

func (f poolFigures) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWithin)
	defer cancel()
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	states, _ := f.store.PoolStates().List(ctx, store.Query{}) // a store that is down shows in its own figure
	told := map[[2]string]bool{}
	for _, state := range states {
		pool, configured := f.pools[state.Name]
		if !configured {
			continue
		}
		gauge(poolPaused, min(1, len(state.Paused)), state.Name)
		gauge(poolDrift, len(state.Drift), state.Name)
		// An autoscaler that reads these must not act on a frozen figure.
		if state.Latest.Time.IsZero() || !state.Silent.IsZero() {
			continue
		}
		load := state.Latest
		for name, n := range map[string]int{"all": load.Nodes, "busy": load.Busy, "unavailable": load.Unavailable, "spare": load.Spares} {
			gauge(poolNodes, n, state.Name, name)
		}
		if partition := [2]string{pool.Cluster, pool.Partition}; !told[partition] {
			told[partition] = true
			gauge(pendingJobs, load.Pending, partition[:]...)
		}
	}
}

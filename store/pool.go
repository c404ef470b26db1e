package store

import (
	"context"
	"fmt"
	"time"
)

// PoolState is what muster remembers of a pool between ticks and runs.
type PoolState struct {
	Name string `json:"name"`
	// Paused says why muster no longer scales the pool by itself. It is empty if it does.
	Paused string `json:"paused,omitempty"`
	// Forgiven is the pool's last run when it was resumed. Failures up to it no longer count.
	Forgiven int64 `json:"-"`
	// Out is the nodes that maintenance has out of service, over all runs.
	Out []Outage `json:"out,omitempty"`
	// Drift is the disagreements between the store, Slurm and Salt that have been reported and still stand.
	Drift  []string   `json:"drift,omitempty"`
	Latest PoolSample `json:"latest,omitzero"`
	// Silent is since when the controller has given no snapshot. Latest is out of date meanwhile.
	Silent time.Time `json:"silent,omitzero"`
}

// Outage is one node's place among those that maintenance may have out at once.
type Outage struct {
	Host string `json:"host"`
	Run  int64  `json:"run"`
}

// PoolStates is the pools' states, by name.
func (s *Store) PoolStates() Collection[PoolState] {
	return s.collection("pools", "pool", func(p *PoolState) index { return index{ID: p.Name} })
}

// PoolState returns a pool's state, which is blank until something is stored.
func (s *Store) PoolState(ctx context.Context, name string) (PoolState, error) {
	state, _, err := s.PoolStates().read(ctx, name)
	state.Name = name
	return state, err
}

// UpdatePoolState changes a pool's state as [Collection.Upsert] does.
func (s *Store) UpdatePoolState(ctx context.Context, name string, change func(*PoolState) error) (PoolState, error) {
	return s.PoolStates().Upsert(ctx, name, func(state *PoolState, _ bool) error {
		state.Name = name
		return change(state)
	})
}

// PoolLoad is a pool's size and the jobs that wait in its partition.
type PoolLoad struct {
	Nodes int `json:"nodes"`
	// Busy nodes run a job, and Unavailable ones take none.
	Busy        int `json:"busy"`
	Unavailable int `json:"unavailable"`
	Spares      int `json:"spares"`
	Pending     int `json:"pending"`
}

// PoolSample is a pool's load from Time until the next sample.
type PoolSample struct {
	Pool     string    `json:"-"`
	Time     time.Time `json:"time"`
	PoolLoad `bson:",inline"`
}

// sampleKey keeps the last sample of each minute.
func sampleKey(pool string, at time.Time) string { return fmt.Sprintf("%s/%010d", pool, at.Unix()/60) }

// SamplesBefore selects a pool's samples from before the minute of a time, oldest first.
func SamplesBefore(pool string, at time.Time) Query {
	return Query{Prefix: pool + "/", Before: sampleKey(pool, at)}
}

// PoolSamples is the pools' histories.
func (s *Store) PoolSamples() Collection[PoolSample] {
	return s.collection("samples", "sample", func(p *PoolSample) index { return index{ID: sampleKey(p.Pool, p.Time)} })
}

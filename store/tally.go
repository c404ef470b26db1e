package store

import (
	"cmp"
	"context"
	"maps"
)

// tallyEvery is how many finished runs are counted afresh before they are added to the tally.
const tallyEvery = 1000

// tally counts by status the runs up to Through, which are all over, so that
// they need not be counted again. It can be dropped at any time.
type tally struct {
	Through int64
	Runs    map[Status]int
}

const tallyID = "runs"

func (s *Store) tallies() Collection[tally] {
	return s.collection("tallies", "tally", func(*tally) index { return index{ID: tallyID} })
}

// CountFinished returns how many stored runs have each final status. Its cost
// follows the runs since the oldest active one, not the whole history.
func (s *Store) CountFinished(ctx context.Context) (map[Status]int, error) {
	settled, err := s.settledThrough(ctx)
	if err != nil {
		return nil, err
	}
	old, err := s.tallies().Upsert(ctx, tallyID, func(t *tally, _ bool) (err error) {
		if settled < t.Through+tallyEvery {
			return ErrUnchanged
		}
		t.Runs, err = s.countOn(ctx, *t, RunKey(settled+1))
		t.Through = settled
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.countOn(ctx, old, "")
}

// settledThrough returns a number up to which every run is stored and over.
func (s *Store) settledThrough(ctx context.Context) (int64, error) {
	newest, err := s.Runs().List(ctx, Query{Descending: true, Limit: 1})
	if err != nil || len(newest) == 0 {
		return 0, err
	}
	q := ActiveRuns()
	q.Limit = 1
	oldest, err := s.Runs().List(ctx, q)
	if len(oldest) > 0 {
		return min(newest[0].ID, oldest[0].ID-1), err
	}
	return newest[0].ID, err
}

// countOn adds to a tally's counts the later runs, up to the key before if that is set.
func (s *Store) countOn(ctx context.Context, from tally, before string) (map[Status]int, error) {
	counts := map[Status]int{}
	maps.Copy(counts, from.Runs)
	for _, status := range []Status{Succeeded, Failed, Cancelled} {
		q := RunsWithStatus(status)
		q.After, q.Before = RunKey(from.Through), before
		n, err := s.Runs().Count(ctx, q)
		if err != nil {
			return nil, err
		}
		counts[status] += n
	}
	return counts, nil
}

// RewriteHistory makes a change to which runs are stored as finished. It drops
// the tally before, in case of a crash, and after, in case of a count in between.
func (s *Store) RewriteHistory(ctx context.Context, change func() error) error {
	if err := s.tallies().Put(ctx, tally{}); err != nil {
		return err
	}
	return cmp.Or(change(), s.tallies().Put(context.WithoutCancel(ctx), tally{}))
}

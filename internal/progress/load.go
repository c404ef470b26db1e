package progress

import (
	"context"

	"github.com/muster-ops/muster/store"
)

// Load returns a run's board as its log stands, and the position from which to
// go on reading. Without withOutput, the tails of long output are missing.
func Load(ctx context.Context, s *store.Store, run int64, plan store.Plan, withOutput bool) (*Board, *store.Log, error) {
	board := New(plan.Stages)
	for _, event := range plan.Seed {
		board.Apply(event)
	}
	log := s.Log(run, 0)
	err := log.Read(ctx, withOutput, func(event store.Event) error {
		board.Apply(event)
		return nil
	})
	return board, log, err
}

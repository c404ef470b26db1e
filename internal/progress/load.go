package progress

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-ops/muster/store"
)

// Load returns a run's board as its log stands, and the position from which to
// go on reading. Without withOutput, the tails of long output are missing.
func Load(ctx context.Context, s *store.Store, run int64, plan store.Plan, withOutput bool) (*Board, *store.Log, error) {
	board := New(plan.Stages)
	for _, event := range plan.Seed {
		board.Apply(event)
	}
	log, ends := s.Log(run, 0), stepEnds{}
	err := log.Read(ctx, false, func(event store.Event) error {
		if withOutput {
			ends.note(board, event)
		}
		board.Apply(event)
		return nil
	})
	if err == nil {
		err = ends.fillTails(ctx, s)
	}
	return board, log, err
}

// stepEnds holds the ends of the steps that printed long output. A run's tails
// are a small part of all that it printed, so only they are loaded.
type stepEnds map[*Step]*stepEnd

// stepEnd is what makes up a tail: text, and then the output of events.
type stepEnd struct {
	text   store.Output
	events []*store.Event
}

// note comes before the board takes the event.
func (ends stepEnds) note(board *Board, e store.Event) {
	if len(ends) == 0 && e.Apart.Spill == nil || e.Type != store.EventStarted && e.Type != store.EventOutput {
		return
	}
	step := board.StepOf(e)
	switch {
	case e.Type == store.EventStarted:
		delete(ends, step)
		return
	case step == nil, ends[step] == nil && e.Apart.Spill == nil:
		return
	case ends[step] == nil:
		ends[step] = &stepEnd{text: step.Tail}
	}
	events := append(ends[step].events, new(e))
	first := len(events) - 1
	for size := e.Size; first > 0 && size < TailSize; size += events[first].Size {
		first--
	}
	ends[step].events = events[first:]
}

func (ends stepEnds) fillTails(ctx context.Context, s *store.Store) error {
	var events []*store.Event
	stepOf := map[int64]*Step{}
	for step, end := range ends {
		step.Tail, events = end.text, append(events, end.events...)
		for _, e := range end.events {
			stepOf[e.Seq] = step
		}
	}
	slices.SortFunc(events, func(a, b *store.Event) int { return cmp.Compare(a.Seq, b.Seq) })
	return s.WithOutput(ctx, events, func(e store.Event) error {
		stepOf[e.Seq].extendTail(e.Output)
		return nil
	})
}

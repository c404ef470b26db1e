package store

import (
	"context"
	"slices"

	"github.com/muster-ops/muster/store/docdb"
)

// spillBytes is the size at which a spill takes no more. It is small, so that
// reading one host's output, or the end of a step's, loads little else.
const spillBytes = 32 << 10

// spill is some of an entry's long outputs, in the order of their events.
type spill struct {
	ID      string
	Outputs [][]byte
}

func (s *Store) spills() Collection[spill] {
	return s.collection("output", "output chunk", func(o *spill) index { return index{ID: o.ID} })
}

// Place is where an event's long output is stored. The zero value is nowhere.
type Place struct {
	Spill *SpillHead
	Index int
}

// SpillHead describes a record of long outputs.
type SpillHead struct {
	ID             string
	Outputs, Bytes int
}

// setApart adds an output to long, which is the entry's spills so far.
func (e *entry) setApart(long []spill, output []byte) []spill {
	if len(long) == 0 || e.Spills[len(long)-1].Bytes >= spillBytes {
		id := logOf(e.Run).Prefix + NewID()
		long, e.Spills = append(long, spill{ID: id}), append(e.Spills, SpillHead{ID: id})
	}
	last, head := &long[len(long)-1], &e.Spills[len(long)-1]
	last.Outputs, head.Outputs, head.Bytes = append(last.Outputs, output), head.Outputs+1, head.Bytes+len(output)
	return long
}

// number gives a stored entry's events their Seq and Apart.
func (e *entry) number() {
	heads, index := e.Spills, 0
	for i := range e.Events {
		event := &e.Events[i]
		if event.Seq = e.First + int64(i); len(heads) > 0 && event.Size > inlineOutput {
			event.Apart = Place{Spill: &heads[0], Index: index}
			if index++; index == heads[0].Outputs {
				heads, index = heads[1:], 0
			}
		}
	}
}

// WithOutput calls each with events that were read without their long output,
// now with it, unless retention has removed it. They must be in the order of
// their log. It holds about a megabyte at a time.
func (s *Store) WithOutput(ctx context.Context, events []*Event, each func(Event) error) error {
	for len(events) > 0 {
		ids, served := nextSpills(events)
		outputs := make(map[string][][]byte, len(ids))
		if len(ids) > 0 {
			found, err := s.spills().Find(ctx, ids...)
			if err != nil {
				return err
			}
			for _, long := range found {
				outputs[long.ID] = long.Outputs
			}
		}
		for _, stored := range events[:served] {
			event := *stored
			if at := event.Apart; at.Spill != nil && at.Index < len(outputs[at.Spill.ID]) {
				event.Output = outputs[at.Spill.ID][at.Index]
			}
			if err := each(event); err != nil {
				return err
			}
		}
		events = events[served:]
	}
	return nil
}

// nextSpills returns the spills to read at once, and how many of the events they serve.
func nextSpills(events []*Event) (ids []string, served int) {
	const enough = 1 << 20
	size := 0
	for i, event := range events {
		head := event.Apart.Spill
		if head == nil || len(ids) > 0 && ids[len(ids)-1] == head.ID {
			continue
		}
		if size >= enough {
			return ids, i
		}
		ids, size = append(ids, head.ID), size+head.Bytes
	}
	return ids, len(events)
}

// DropOutput removes a finished run's output and keeps the rest of its history.
func (s *Store) DropOutput(ctx context.Context, run int64) error {
	if err := s.spills().DeleteAll(ctx, logOf(run)); err != nil {
		return err
	}
	err := s.entries().inChunks(ctx, logOf(run), func(docs []docdb.Doc) error {
		chunk, err := s.entries().decodeAll(docs, nil)
		if err != nil {
			return err
		}
		var ids []string
		for _, e := range chunk {
			if slices.ContainsFunc(e.Events, func(event Event) bool { return len(event.Output) > 0 }) {
				ids = append(ids, entryKey(run, e.First))
			}
		}
		return s.entries().UpdateEach(ctx, ids, func(e *entry) error {
			for i := range e.Events {
				e.Events[i].Output = nil
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	_, err = s.UpdateRun(ctx, run, func(r *Run) error {
		r.OutputDropped = true
		return nil
	})
	return err
}

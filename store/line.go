package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster-ops/muster/store/docdb"
)

// lineReading is what a call of [Store.Line] found. It is never changed.
type lineReading struct {
	// runs is by id. A run's record is never removed, so its revision names its content.
	runs map[string]*revision
	// top is a ticket that had been given out, as had all below it.
	top int64
}

type revision struct {
	key string
	rev int64
	run Run
}

// Line returns the active runs by ticket, those without one first. Every active
// run with a lower ticket than one in the list is in the list too. Calls share
// the runs that have not changed, so the caller must not write to them.
func (s *Store) Line(ctx context.Context) ([]*Run, error) {
	// A list is no snapshot: it can miss a ticket given out while it is read and
	// still see a later one. So it is trusted only up to the ticket after one
	// known beforehand. An idle server does not ask, and makes one query.
	last := *cmp.Or(s.lastLine.Load(), &lineReading{})
	idle := len(last.runs) == 0
	if !idle {
		next, err := s.nextTicket(ctx)
		if err != nil {
			return nil, err
		}
		last.top = next - 1
	}
	active, err := s.readActive(ctx, last.runs)
	if err != nil {
		return nil, err
	}
	reading := lineReading{runs: make(map[string]*revision, len(active)), top: last.top}
	line := make([]*Run, 0, len(active))
	for _, found := range active {
		reading.runs[found.key], reading.top = found, max(reading.top, found.run.Ticket)
		if found.run.Ticket <= last.top+1 {
			line = append(line, &found.run)
		}
	}
	if s.lastLine.Store(&reading); idle && len(line) < len(active) {
		return s.Line(ctx)
	}
	slices.SortStableFunc(line, func(a, b *Run) int { return cmp.Compare(a.Ticket, b.Ticket) })
	return line, nil
}

// announceArrival says that the line has a new run. Looking at the line costs as
// much as it is long, so the longer it is, the more arrivals share one look.
func (s *Store) announceArrival() {
	const (
		short       = 50
		delayPerRun = 50 * time.Microsecond
	)
	switch last := s.lastLine.Load(); {
	case last == nil || len(last.runs) <= short:
		s.Announce(TopicLine)
	case s.arriving.CompareAndSwap(false, true):
		time.AfterFunc(time.Duration(len(last.runs))*delayPerRun, func() {
			s.arriving.Store(false)
			s.Announce(TopicLine)
		})
	}
}

// readActive returns the active runs, oldest first. It fetches only those that differ from known.
func (s *Store) readActive(ctx context.Context, known map[string]*revision) ([]*revision, error) {
	runs, q := s.Runs(), ActiveRuns()
	if len(known) > 0 {
		q.Parts = docdb.NeitherPart
	}
	docs, err := s.db.List(ctx, runs.name, q)
	if err != nil {
		return nil, markOutage(err)
	}
	var active []*revision
	if len(known) > 0 {
		var changed []string
		for _, doc := range docs {
			if same := known[doc.ID]; same != nil && same.rev == doc.Rev {
				active = append(active, same)
			} else {
				changed = append(changed, doc.ID)
			}
		}
		if docs, err = s.db.Get(ctx, runs.name, changed...); err != nil {
			return nil, markOutage(err)
		}
	}
	for _, doc := range docs {
		fresh := &revision{key: doc.ID, rev: doc.Rev}
		if err := runs.decode(doc, &fresh.run); err != nil {
			return nil, err
		}
		if !fresh.run.Status.Final() {
			active = append(active, fresh)
		}
	}
	slices.SortFunc(active, func(a, b *revision) int { return cmp.Compare(a.run.ID, b.run.ID) })
	return active, nil
}

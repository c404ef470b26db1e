package store

import (
	"context"
	"errors"
	"fmt"
)

const (
	// inlineOutput is the longest output kept beside its event. Longer output is
	// stored apart, so that reading a run's progress does not load it.
	inlineOutput = 256
	// entryBytes keeps an entry well below MongoDB's 16 MB.
	entryBytes    = 4 << 20
	eventOverhead = 200
	entriesAPage  = 500
)

// ErrFenced means that a later owner has written to the run's log.
var ErrFenced = errors.New("another replica has taken over the run")

// entry is the events of one write. Its id is the place of the first of them,
// so of two writers who have read the same log only one can append. That is the
// store's fence, and it makes each write atomic without a transaction.
type entry struct {
	Run, First int64
	// Epoch is the writer's, or 0 for a note from anyone but the owner.
	Epoch  int64
	Events eventList
	// Spills hold the events' long output, in order.
	Spills []SpillHead
}

func logOf(run int64) Query { return Query{Prefix: RunKey(run) + "/"} }

func entryKey(run, first int64) string { return fmt.Sprintf("%s/%010d", RunKey(run), first) }

func (s *Store) entries() Collection[entry] {
	return s.collection("events", "log entry", func(e *entry) index { return index{ID: entryKey(e.Run, e.First)} })
}

func (e *entry) end() int64 { return e.First + int64(len(e.Events)) - 1 }

// Log is a position in a run's log, from which one goroutine reads or appends.
type Log struct {
	store *Store
	run   int64
	last  int64
	// aligned is set once last is known to end an entry.
	aligned bool
}

// Log returns a position just after event number after.
func (s *Store) Log(run, after int64) *Log {
	return &Log{store: s, run: run, last: after, aligned: after == 0}
}

// Last is the number of the last event read or appended.
func (l *Log) Last() int64 { return l.last }

// Read calls each for every event up to the present end of the log. Unless
// withOutput is set, long output is left out.
func (l *Log) Read(ctx context.Context, withOutput bool, each func(Event) error) error {
	return l.ReadSome(ctx, withOutput, func(*Event) bool { return true }, each)
}

// ReadSome is Read for the events that keep accepts. It loads no other's output.
func (l *Log) ReadSome(ctx context.Context, withOutput bool, keep func(*Event) bool, each func(Event) error) error {
	deliver := func(event Event) error {
		err := each(event)
		if err == nil {
			l.last = event.Seq
		}
		return err
	}
	return l.readPages(ctx, func(page []entry) error {
		var events []*Event
		for i := range page {
			page[i].number()
			for j := range page[i].Events {
				if event := &page[i].Events[j]; event.Seq > l.last && keep(event) {
					events = append(events, event)
				}
			}
		}
		if withOutput {
			return l.store.WithOutput(ctx, events, deliver)
		}
		for _, event := range events {
			if err := deliver(*event); err != nil {
				return err
			}
		}
		return nil
	})
}

// readPages visits the entries that may hold events after the last, and moves past each page.
func (l *Log) readPages(ctx context.Context, each func([]entry) error) error {
	for {
		q := logOf(l.run)
		if l.aligned {
			q.After, q.Limit = entryKey(l.run, l.last), entriesAPage
		} else {
			q.Before, q.Descending, q.Limit = entryKey(l.run, l.last+1), true, 1
		}
		page, err := l.store.entries().List(ctx, q)
		if err != nil {
			return err
		}
		if err := each(page); err != nil {
			l.aligned = false
			return err
		}
		if len(page) > 0 {
			l.last = max(l.last, page[len(page)-1].end())
		}
		if l.aligned && len(page) < entriesAPage {
			return nil
		}
		l.aligned = true
	}
}

// ErrBehind means that an earlier owner wrote to the log after it was read.
var ErrBehind = errors.New("the run's log has grown since it was read")

// Append stores a first part of events as the owner with the given epoch, sets
// their Seq, and returns how many that was. It also reports whether it passed
// over notes from [Store.Ask], after which the owner must read the run again.
//
// After an outage, call it again with the same events: it recognises a write
// that went through.
func (l *Log) Append(ctx context.Context, epoch int64, events []Event) (stored int, asked bool, err error) {
	e, long := pack(l.run, epoch, events)
	if err := l.store.spills().Insert(ctx, long...); err != nil {
		return 0, false, err
	}
	for stored == 0 {
		e.First = l.last + 1
		switch err := l.store.entries().Insert(ctx, e); {
		case err == nil:
			stored, l.last = len(e.Events), e.end()
			continue
		case !errors.Is(err, ErrDuplicate):
			return 0, asked, err
		}
		other, err := l.store.entries().Get(ctx, entryKey(l.run, e.First))
		switch {
		case err != nil:
			return 0, asked, err
		case epoch == 0 || other.Epoch == 0:
			asked = true
		case other.Epoch == epoch:
			stored = len(other.Events)
		case other.Epoch > epoch:
			return 0, asked, ErrFenced
		default:
			return 0, asked, ErrBehind
		}
		l.last = other.end()
	}
	for i := range stored {
		events[i].Seq = e.First + int64(i)
	}
	l.store.Announce(TopicRun(l.run), TopicRuns)
	return stored, asked, nil
}

// pack makes an entry of as many of the events as fit in one.
func pack(run, epoch int64, events []Event) (e entry, long []spill) {
	e, size := entry{Run: run, Epoch: epoch}, 0
	for _, event := range events {
		size += eventOverhead + len(event.Text) + len(event.Output) + len(event.Data)
		if size > entryBytes && len(e.Events) > 0 {
			break
		}
		if event.Size = len(event.Output); event.Size > inlineOutput {
			long, event.Output = e.setApart(long, event.Output), nil
		}
		e.Events = append(e.Events, event)
	}
	return e, long
}

// AppendEvents adds events to the end of a run's log, for anyone but its owner.
func (s *Store) AppendEvents(ctx context.Context, run int64, events ...Event) error {
	q := logOf(run)
	q.Descending, q.Limit = true, 1
	newest, err := s.entries().List(ctx, q)
	if err != nil {
		return err
	}
	log := s.Log(run, 0)
	if len(newest) > 0 {
		log.last = newest[0].end()
	}
	for len(events) > 0 {
		stored, _, err := log.Append(ctx, 0, events)
		if err != nil {
			return err
		}
		events = events[stored:]
	}
	return nil
}

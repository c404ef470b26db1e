package store

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/muster-ops/muster/store/docdb"
)

const (
	// inlineOutput is the longest output kept beside its event. Longer output is
	// stored apart, so that reading a run's progress does not load it.
	inlineOutput = 256
	// entryBytes keeps an entry well below MongoDB's 16 MB.
	entryBytes    = 4 << 20
	eventOverhead = 200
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

// UnmarshalBSON keeps the events from the bson package, which would copy them
// before they are read, and reads them into the memory of those it had.
func (e *entry) UnmarshalBSON(stored []byte) error {
	var rest struct {
		Run, First, Epoch int64
		Spills            []SpillHead
	}
	if err := bson.Unmarshal(stored, &rest); err != nil {
		return err
	}
	*e = entry{Run: rest.Run, First: rest.First, Epoch: rest.Epoch, Spills: rest.Spills, Events: e.Events[:0]}
	if events := bson.Raw(stored).Lookup("events"); events.Type == bson.TypeArray {
		return e.Events.read(events.Value)
	}
	return nil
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
// keep must not hold on to its argument.
func (l *Log) ReadSome(ctx context.Context, withOutput bool, keep func(*Event) bool, each func(Event) error) error {
	deliver := func(event Event) error {
		err := each(event)
		if err == nil {
			l.last = event.Seq
		}
		return err
	}
	// One entry's memory serves for all, since a large run has millions of events.
	var e entry
	entries := l.store.entries()
	return l.readChunks(ctx, func(docs []docdb.Doc) error {
		// held is the events from the first long output on, which are loaded together.
		var held []*Event
		for _, doc := range docs {
			if err := entries.decode(doc, &e); err != nil {
				return err
			}
			e.number()
			for i := range e.Events {
				switch event := &e.Events[i]; {
				case event.Seq <= l.last || !keep(event):
				case len(held) > 0 || withOutput && event.Apart.Spill != nil:
					held = append(held, new(*event))
				default:
					if err := deliver(*event); err != nil {
						return err
					}
				}
			}
		}
		err := l.store.WithOutput(ctx, held, deliver)
		if err == nil {
			l.last = max(l.last, e.end())
		}
		return err
	})
}

// readChunks visits the entries that may hold events after the last. read moves past them.
func (l *Log) readChunks(ctx context.Context, read func([]docdb.Doc) error) error {
	if !l.aligned {
		around := logOf(l.run)
		around.Before, around.Descending, around.Limit = entryKey(l.run, l.last+1), true, 1
		if err := l.store.entries().inChunks(ctx, around, read); err != nil {
			return err
		}
	}
	err := l.store.entries().inChunks(ctx, past(logOf(l.run), entryKey(l.run, l.last)), read)
	l.aligned = err == nil
	return err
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

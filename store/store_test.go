package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/store/docdb"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

// eachPair runs a test with two stores on one database, as two replicas have.
func eachPair(t *testing.T, test func(t *testing.T, a, b *Store)) {
	t.Helper()
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		key := secret.GenerateKey()
		a, err := Open(t.Context(), db, key)
		noError(t, err)
		b, err := Open(t.Context(), db, key)
		noError(t, err)
		test(t, a, b)
	})
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func emptyRun() (Run, Plan, error) { return Run{Task: "t"}, Plan{}, nil }

func TestWrongKeyAndNewerFormatAreRefused(t *testing.T) {
	eachPair(t, func(t *testing.T, s, _ *Store) {
		if _, err := Open(t.Context(), s.db, secret.GenerateKey()); !errors.Is(err, secret.ErrWrongKey) {
			t.Errorf("another key: %v", err)
		}
		noError(t, s.identities().Put(t.Context(), identity{Format: Format + 1}))
		if _, err := Open(t.Context(), s.db, secret.GenerateKey()); err == nil || !strings.Contains(err.Error(), "newer muster") {
			t.Errorf("a newer format: %v", err)
		}
	})
}

func TestEachNewRunSeesAllEarlierOnes(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *Store) {
		const runs = 40
		var creating sync.WaitGroup
		for i := range runs {
			s := []*Store{a, b}[i%2]
			creating.Go(func() {
				_, _, err := s.CreateRun(t.Context(), "", func() (Run, Plan, error) {
					before, err := s.Runs().Count(t.Context(), ActiveRuns())
					return Run{Task: fmt.Sprint(before + 1)}, Plan{}, err
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		creating.Wait()
		line, err := a.Line(t.Context())
		noError(t, err)
		plans, err := a.Plans().Count(t.Context(), Query{})
		noError(t, err)
		if len(line) != runs || plans != runs {
			t.Fatalf("%d runs and %d plans, want %d", len(line), plans, runs)
		}
		for i, run := range line {
			if run.ID != int64(i+1) || run.Task != fmt.Sprint(run.ID) {
				t.Errorf("place %d has run %d, which took itself for number %s", i+1, run.ID, run.Task)
			}
		}
	})
}

func TestDeletedRunLeavesNothingButItsNumber(t *testing.T) {
	eachPair(t, func(t *testing.T, s, _ *Store) {
		run, _, err := s.CreateRun(t.Context(), "", emptyRun)
		noError(t, err)
		noError(t, s.AppendEvents(t.Context(), run.ID, Event{Type: EventOutput, Output: make(Output, 5000)}))
		if err := s.DeleteRun(t.Context(), run.ID); !refusal.Is(err, refusal.Conflict) {
			t.Fatalf("deleting an active run: %v", err)
		}
		_, err = s.CancelRun(t.Context(), run.ID, Decision{}, nil)
		noError(t, err)
		noError(t, s.DeleteRun(t.Context(), run.ID))
		for _, name := range []string{s.entries().name, s.spills().name, s.Plans().name} {
			if n, err := s.db.Count(t.Context(), name, Query{}); n != 0 || err != nil {
				t.Errorf("%d left in %s (%v)", n, name, err)
			}
		}
		if next, _, err := s.CreateRun(t.Context(), "", emptyRun); err != nil || next.ID != 2 || next.Ticket != 2 {
			t.Errorf("the next run has number %d and ticket %d (%v)", next.ID, next.Ticket, err)
		}
	})
}

func TestLogShutsOutAnOldOwner(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *Store) {
		write := func(log *Log, epoch int64, text string) (bool, error) {
			_, asked, err := log.Append(t.Context(), epoch, []Event{{Type: EventNote, Text: text}})
			return asked, err
		}
		old := a.Log(1, 0)
		_, err := write(old, 1, "first")
		noError(t, err)
		noError(t, b.AppendEvents(t.Context(), 1, Event{Type: EventNote, Text: "cancel"}))
		if asked, err := write(old, 1, "second"); !asked || err != nil {
			t.Fatalf("the owner missed the request (%v)", err)
		}
		if _, err := write(a.Log(1, 2), 1, "second"); err != nil {
			t.Fatalf("repeating a write that went through: %v", err)
		}
		if _, err := write(b.Log(1, 2), 2, "blind"); !errors.Is(err, ErrBehind) {
			t.Fatalf("a new owner wrote without having read the log: %v", err)
		}
		_, err = write(b.Log(1, 3), 2, "taken")
		noError(t, err)
		if _, err := write(old, 1, "late"); !errors.Is(err, ErrFenced) {
			t.Fatalf("the old owner wrote: %v", err)
		}
		var texts []string
		noError(t, a.Log(1, 0).Read(t.Context(), false, func(e Event) error { texts = append(texts, e.Text); return nil }))
		if want := []string{"first", "cancel", "second", "taken"}; !slices.Equal(texts, want) {
			t.Errorf("the log is %q, want %q", texts, want)
		}
	})
}

func TestLogTakesMoreAtOnceThanADocumentHolds(t *testing.T) {
	s, err := Open(t.Context(), docdbtest.SQLite(t), secret.GenerateKey())
	noError(t, err)
	chunk := make([]byte, 64<<10) // as from many hosts that print and capture it
	events := slices.Repeat([]Event{{Type: EventOutput, Output: chunk}, {Type: EventVar, Data: chunk}}, docdb.MaxDocSize/len(chunk)+1)
	noError(t, s.AppendEvents(t.Context(), 1, events...))
	if got := len(eventsOf(t, s, 1)); got != len(events) {
		t.Errorf("the log has %d of %d events", got, len(events))
	}
}

func TestLogReadsBackFromAnyEvent(t *testing.T) {
	eachPair(t, func(t *testing.T, s, _ *Store) {
		run, _, err := s.CreateRun(t.Context(), "", emptyRun)
		noError(t, err)
		var events []Event
		for i, size := range []int{0, inlineOutput, inlineOutput + 1, 3 << 20, 1, 3 << 20, 700} {
			events = append(events, Event{Type: EventOutput, Output: bytes.Repeat([]byte{0xf8 + byte(i)}, size)})
		}
		noError(t, s.AppendEvents(t.Context(), run.ID, events...))
		for after := range len(events) + 1 {
			next := after
			noError(t, s.Log(run.ID, int64(after)).Read(t.Context(), true, func(e Event) error {
				if next++; e.Seq != int64(next) || !bytes.Equal(e.Output, events[next-1].Output) {
					t.Errorf("after %d: got event %d with %d bytes in place %d", after, e.Seq, len(e.Output), next)
				}
				return nil
			}))
			if next != len(events) {
				t.Errorf("after %d: the log ended at %d", after, next)
			}
		}
		noError(t, s.DropOutput(t.Context(), run.ID))
		log := s.Log(run.ID, 0)
		noError(t, log.Read(t.Context(), true, func(e Event) error {
			if len(e.Output) > 0 {
				t.Errorf("event %d kept its output", e.Seq)
			}
			return nil
		}))
		if log.Last() != int64(len(events)) {
			t.Errorf("%d events are left", log.Last())
		}
	})
}

func TestContestedUpdatesAllCount(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *Store) {
		const writers = 20
		var writing sync.WaitGroup
		for i := range writers {
			writing.Go(func() {
				_, err := []*Store{a, b}[i%2].Tasks().Upsert(t.Context(), "t", func(task *Task, _ bool) error {
					task.Name, task.Values = "t", task.Values+"x"
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		writing.Wait()
		if task, err := a.Tasks().Get(t.Context(), "t"); err != nil || len(task.Values) != writers {
			t.Errorf("%d of %d updates count (%v)", len(task.Values), writers, err)
		}
	})
}

func TestLeaseHasOneHolderUntilItExpiresOrIsReleased(t *testing.T) {
	eachPair(t, func(t *testing.T, s, _ *Store) {
		hold := func(holder string, ttl time.Duration, want bool) {
			t.Helper()
			if held, err := s.Hold(t.Context(), "l", holder, ttl); err != nil || held != (want || !s.Shared()) {
				t.Fatalf("%s holds it: %v (%v)", holder, held, err)
			}
		}
		hold("a", time.Hour, true)
		hold("b", time.Hour, false)
		noError(t, s.Release(t.Context(), "l", "b"))
		hold("b", time.Hour, false)
		hold("a", -time.Second, true)
		hold("b", time.Hour, true)
		noError(t, s.Release(t.Context(), "l", "b"))
		hold("a", time.Hour, true)
	})
}

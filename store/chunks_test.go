package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

func TestPagesAreWholeWhereverChunksEnd(t *testing.T) {
	eachPair(t, func(t *testing.T, s, _ *Store) {
		const stored = firstChunk + 1000 // two full chunks, and then an empty one
		storeRuns(t, s, 1, stored, Succeeded)
		for _, q := range []Query{{}, AllRuns(), RunsWithStatus(Succeeded)} {
			want, err := s.Runs().List(t.Context(), q)
			noError(t, err)
			for _, limit := range []int{firstChunk - 1, firstChunk, firstChunk + 1, stored - 1, stored, MaxPageSize} {
				paging := Paging{Limit: limit}
				for part := range slices.Chunk(want, limit) {
					page, err := s.Runs().Page(t.Context(), q, paging)
					last := part[len(part)-1].ID == want[stored-1].ID
					if err != nil || !slices.EqualFunc(page.Items, part, func(a, b Run) bool { return a.ID == b.ID }) || last != (page.Next == "") {
						t.Fatalf("%+v, %+v: got %d of %d runs and next %q (%v)", q, paging, len(page.Items), len(part), page.Next, err)
					}
					paging.Cursor = page.Next
				}
			}
		}
		if page, err := s.Runs().Page(t.Context(), RunsWithStatus(Failed), Paging{}); err != nil || page.Items == nil {
			t.Errorf("an empty page would be served as null (%v)", err)
		}
	})
}

// breaksOff lists only from the start of a range.
type breaksOff struct{ docdb.DB }

func (db breaksOff) List(ctx context.Context, collection string, q Query) ([]docdb.Doc, error) {
	if q.After != "" {
		return nil, refusal.Unavailable.Errorf("The database is gone.")
	}
	return db.DB.List(ctx, collection, q)
}

func TestAnOutageBetweenChunksIsNotAShortPage(t *testing.T) {
	s, err := Open(t.Context(), breaksOff{docdbtest.SQLite(t)}, fixtureKey)
	noError(t, err)
	storeRuns(t, s, 1, 2*firstChunk, Succeeded)
	if page, err := s.Runs().Page(t.Context(), Query{}, Paging{Limit: MaxPageSize}); !refusal.Is(err, refusal.Unavailable) {
		t.Errorf("got %d runs and %v", len(page.Items), err)
	}
}

func TestALongLogGoesOnWhereItsReaderStopped(t *testing.T) {
	eachPair(t, func(t *testing.T, s, _ *Store) {
		var want []Event
		for n := range 2 * firstChunk {
			// Entries differ in length and in their fields, so that one's leftovers would show in the next.
			events := []Event{
				{Type: EventNote, Host: fmt.Sprint("n", n%2), Text: fmt.Sprint(n)},
				{Type: EventOutput, Output: bytes.Repeat([]byte{byte(n)}, 1+n%7*inlineOutput/4)},
				{Type: EventOutput, Stage: "s", Output: []byte{byte(n)}},
			}[n%3:]
			noError(t, s.AppendEvents(t.Context(), 1, events...))
			want = append(want, events...)
		}
		pause := errors.New("pause")
		for _, every := range []int{50, 301, len(want) + 1} {
			var got []Event
			log, calls := s.Log(1, 0), 0
			for err := pause; err != nil; {
				err = log.Read(t.Context(), true, func(e Event) error {
					if calls++; calls%every == 0 {
						return pause
					}
					got = append(got, e)
					return nil
				})
				if !errors.Is(err, pause) {
					noError(t, err)
				}
			}
			if !slices.EqualFunc(got, want, func(a, b Event) bool {
				return a.Seq == b.Seq && a.Type == b.Type && a.Host == b.Host && a.Stage == b.Stage && a.Text == b.Text && bytes.Equal(a.Output, b.Output)
			}) {
				t.Errorf("with a pause every %d events, the %d read differ from the %d written", every, len(got), len(want))
			}
		}
	})
}

package docdb_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

// TestEnginesKeepTheSamePromises gives each promise a collection of its own.
func TestEnginesKeepTheSamePromises(t *testing.T) {
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		for name, promise := range map[string]func(*testing.T, docdb.DB, string){
			"documents come back as stored":      documentsComeBackAsStored,
			"a refused write changes nothing":    refusedWriteChangesNothing,
			"a batch spares what has changed":    batchSparesWhatHasChanged,
			"a contested key has one winner":     contestedKeyHasOneWinner,
			"contested updates are never lost":   contestedUpdatesAreNeverLost,
			"queries agree with a plain model":   queriesAgreeWithModel,
			"a document may have 10000 tags":     documentMayHaveManyTags,
			"deleting spans pages":               deletingSpansPages,
			"what cannot be stored is refused":   unstorableIsRefused,
			"a cancelled call is not an outage":  cancelledCallIsNotAnOutage,
			"only filled collections are listed": onlyFilledCollectionsAreListed,
		} {
			t.Run(name, func(t *testing.T) { promise(t, db, strings.ReplaceAll(name, " ", "_")) })
		}
	})
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func wantErr(t fataler, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantDocs(t fataler, db docdb.Reader, collection string, q docdb.Query, want ...docdb.Doc) {
	t.Helper()
	q.Parts = docdb.BodyAndKeys
	got, err := db.List(context.Background(), collection, q)
	wantErr(t, err, nil)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("List(%+v) (-want +got):\n%s", q, diff)
	}
	if count, err := db.Count(context.Background(), collection, q); err != nil || count != len(want) {
		t.Fatalf("Count(%+v) = %d, %v; want %d", q, count, err, len(want))
	}
}

func body(t fataler, fields bson.M) []byte {
	t.Helper()
	raw, err := bson.Marshal(fields)
	wantErr(t, err, nil)
	return raw
}

func numbered(n int, tags ...string) (docs []docdb.Doc) {
	for i := range n {
		docs = append(docs, docdb.Doc{ID: fmt.Sprintf("%06d", i), Rev: 1, Tags: tags})
	}
	return docs
}

func documentsComeBackAsStored(t *testing.T, db docdb.DB, c string) {
	odd := docdb.Doc{ID: "$a.b\x00'\"é", Rev: 1, Rank: 7, Tags: []string{"z", "a", "z"}, Unique: []string{"u", "u"},
		Body: body(t, bson.M{"_id": 1, "web1.example": bson.M{"$set": []byte{0, 255}}, "text": "\xff"})}
	bare := docdb.Doc{ID: "1", Rev: 1}
	wantErr(t, db.Insert(t.Context(), c, odd, bare), nil)
	wantErr(t, db.Replace(t.Context(), c, odd), nil)
	odd.Rev++
	wantDocs(t, db, c, docdb.Query{}, odd, bare)
	got, err := db.Get(t.Context(), c, "1", "missing", "\xff", "01", odd.ID)
	if diff := cmp.Diff([]docdb.Doc{bare, {ID: odd.ID, Rev: 2, Body: odd.Body}}, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	got, err = db.List(t.Context(), c, docdb.Query{Parts: docdb.NeitherPart})
	if diff := cmp.Diff([]docdb.Doc{{ID: odd.ID, Rev: 2}, bare}, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	wantDocs(t, db, c+"_other", docdb.Query{Tag: "z"})
	for collection, want := range map[string]int64{c: 7, c + "_other": 0} {
		if rank, err := db.TopRank(t.Context(), collection); err != nil || rank != want {
			t.Errorf("TopRank(%s) = %d, %v", collection, rank, err)
		}
	}
}

func refusedWriteChangesNothing(t *testing.T, db docdb.DB, c string) {
	ctx := t.Context()
	a := docdb.Doc{ID: "a", Rev: 1, Rank: 1, Unique: []string{"ua"}}
	b := docdb.Doc{ID: "b", Rev: 1, Tags: []string{"old"}, Unique: []string{"ub"}}
	wantErr(t, db.Insert(ctx, c, a, b), nil)
	wantErr(t, db.Insert(ctx, c, docdb.Doc{ID: "a", Tags: []string{"new"}}), docdb.ErrDuplicate)
	wantErr(t, db.Insert(ctx, c, docdb.Doc{ID: "c", Rank: 1}), docdb.ErrDuplicate)
	wantErr(t, db.Insert(ctx, c, docdb.Doc{ID: "c", Unique: []string{"free", "ua"}}), docdb.ErrDuplicate)
	wantErr(t, db.Replace(ctx, c, docdb.Doc{ID: "b", Rev: 1, Tags: []string{"new"}, Unique: []string{"ua"}}), docdb.ErrDuplicate)
	wantErr(t, db.Replace(ctx, c, docdb.Doc{ID: "b", Rev: 1, Rank: 1}), docdb.ErrDuplicate)
	wantErr(t, db.Replace(ctx, c, docdb.Doc{ID: "b", Rev: 2}), docdb.ErrStale)
	wantErr(t, db.Replace(ctx, c, docdb.Doc{ID: "c", Rev: 1}), docdb.ErrStale)
	wantErr(t, db.Delete(ctx, c, docdb.Doc{ID: "b", Rev: 2}), docdb.ErrStale)
	wantErr(t, db.Delete(ctx, c, docdb.Doc{ID: "c", Rev: 1}), docdb.ErrStale)
	wantDocs(t, db, c, docdb.Query{}, a, b)
	wantDocs(t, db, c, docdb.Query{Tag: "old"}, b)
	wantDocs(t, db, c, docdb.Query{Tag: "new"})

	// Keys are free again once their holder is gone or has dropped them.
	wantErr(t, db.Delete(ctx, c, docdb.Doc{ID: "a", Rev: 1}), nil)
	wantErr(t, db.Replace(ctx, c, docdb.Doc{ID: "b", Rev: 1}), nil)
	wantErr(t, db.Insert(ctx, c, docdb.Doc{ID: "c", Rank: 1, Unique: []string{"free", "ua", "ub"}}), nil)
}

func batchSparesWhatHasChanged(t *testing.T, db docdb.DB, c string) {
	ctx, docs := t.Context(), numbered(3, "new")
	wantErr(t, db.Insert(ctx, c, numbered(3, "old")...), nil)
	wantErr(t, db.Replace(ctx, c, docs...), nil)
	for i := range docs {
		docs[i].Rev++
	}
	wantDocs(t, db, c, docdb.Query{Tag: "new"}, docs...)
	wantDocs(t, db, c, docdb.Query{Tag: "old"})
	stale := docdb.Doc{ID: docs[1].ID, Rev: 1}
	wantErr(t, db.Replace(ctx, c, docs[0], stale), docdb.ErrStale)
	wantErr(t, db.Delete(ctx, c, docs[2], stale), docdb.ErrStale)
	wantDocs(t, db, c, docdb.Query{Prefix: stale.ID}, docs[1])
	left, err := db.List(ctx, c, docdb.Query{})
	wantErr(t, err, nil)
	wantErr(t, db.Delete(ctx, c, left...), nil)
	wantDocs(t, db, c, docdb.Query{Tag: "new"})
}

func contestedKeyHasOneWinner(t *testing.T, db docdb.DB, c string) {
	const keys, rivals = 10, 8
	var wins atomic.Int32
	var group errgroup.Group
	for i := range keys * rivals {
		group.Go(func() error {
			doc := docdb.Doc{ID: fmt.Sprint(i)}
			switch key := i % keys; key % 3 {
			case 0:
				doc.ID = fmt.Sprint("id", key)
			case 1:
				doc.Rank = int64(key)
			default:
				doc.Unique = []string{fmt.Sprint(key)}
			}
			err := db.Insert(t.Context(), c, doc)
			if err == nil {
				wins.Add(1)
			} else if !errors.Is(err, docdb.ErrDuplicate) {
				return err
			}
			return nil
		})
	}
	wantErr(t, group.Wait(), nil)
	if stored, err := db.Count(t.Context(), c, docdb.Query{}); err != nil || stored != keys || wins.Load() != keys {
		t.Fatalf("%d winners and %d documents (%v), want %d", wins.Load(), stored, err, keys)
	}
}

func contestedUpdatesAreNeverLost(t *testing.T, db docdb.DB, c string) {
	const writers = 20
	wantErr(t, db.Insert(t.Context(), c, docdb.Doc{ID: "x"}), nil)
	var group errgroup.Group
	for i := range writers {
		group.Go(func() error {
			for {
				docs, err := db.List(t.Context(), c, docdb.Query{Parts: docdb.BodyAndKeys})
				if err != nil {
					return err
				}
				docs[0].Tags = append(docs[0].Tags, fmt.Sprint(i))
				if err := db.Replace(t.Context(), c, docs[0]); !errors.Is(err, docdb.ErrStale) {
					return err
				}
			}
		})
	}
	wantErr(t, group.Wait(), nil)
	docs, err := db.List(t.Context(), c, docdb.Query{Parts: docdb.BodyAndKeys})
	if err != nil || len(docs[0].Tags) != writers || docs[0].Rev != writers+1 {
		t.Fatalf("got %+v, %v", docs, err)
	}
}

func queriesAgreeWithModel(t *testing.T, db docdb.DB, c string) {
	ctx := t.Context()
	key := func(least int) *rapid.Generator[string] {
		return rapid.StringOfN(rapid.RuneFrom([]rune("aB\x00\U0010FFFF")), least, 2, -1)
	}
	tags := rapid.SliceOfN(rapid.SampledFrom([]string{"x", "y", "xy"}), 0, 3)
	var model []docdb.Doc // in ID order; it carries over from case to case, as the database does
	property.Check(t, func(t *rapid.T) {
		for range 3 {
			doc := docdb.Doc{ID: key(1).Draw(t, "id"), Tags: tags.Draw(t, "tags")}
			at, found := slices.BinarySearchFunc(model, doc.ID, func(d docdb.Doc, id string) int { return strings.Compare(d.ID, id) })
			if found {
				doc.Rev = model[at].Rev
				wantErr(t, db.Replace(ctx, c, doc), nil)
			} else {
				wantErr(t, db.Insert(ctx, c, doc), nil)
				model = slices.Insert(model, at, doc)
			}
			doc.Rev++
			model[at] = doc
		}
		bound := rapid.OneOf(rapid.Just(""), key(0))
		q := docdb.Query{Tag: rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, "tag"),
			Prefix: bound.Draw(t, "prefix"), After: bound.Draw(t, "after"), Before: bound.Draw(t, "before"),
			Descending: rapid.Bool().Draw(t, "descending"), Limit: rapid.IntRange(0, 3).Draw(t, "limit")}
		want := slices.DeleteFunc(slices.Clone(model), func(d docdb.Doc) bool {
			return (q.Tag != "" && !slices.Contains(d.Tags, q.Tag)) || !strings.HasPrefix(d.ID, q.Prefix) ||
				d.ID <= q.After || (q.Before != "" && d.ID >= q.Before)
		})
		if q.Descending {
			slices.Reverse(want)
		}
		if q.Limit > 0 {
			want = want[:min(q.Limit, len(want))]
		}
		wantDocs(t, db, c, q, want...)
		if rapid.Bool().Draw(t, "delete") {
			wantErr(t, db.DeleteAll(ctx, c, q), nil)
			model = slices.DeleteFunc(model, func(d docdb.Doc) bool {
				return slices.ContainsFunc(want, func(w docdb.Doc) bool { return w.ID == d.ID })
			})
		}
		wantDocs(t, db, c, docdb.Query{}, model...)
	})
}

func documentMayHaveManyTags(t *testing.T, db docdb.DB, c string) {
	run := docdb.Doc{ID: "run", Rev: 1}
	for i := range 10_000 {
		run.Tags = append(run.Tags, fmt.Sprint("host:", i))
	}
	wantErr(t, db.Insert(t.Context(), c, run), nil)
	run.Tags[0] = "done"
	wantErr(t, db.Replace(t.Context(), c, run), nil)
	run.Rev++
	wantDocs(t, db, c, docdb.Query{Tag: "host:9999"}, run)
	wantDocs(t, db, c, docdb.Query{Tag: "done"}, run)
	wantDocs(t, db, c, docdb.Query{Tag: "host:0"})
}

func deletingSpansPages(t *testing.T, db docdb.DB, c string) {
	docs := numbered(1300, "t")
	wantErr(t, db.Insert(t.Context(), c, docs...), nil)
	wantErr(t, db.DeleteAll(t.Context(), c, docdb.Query{Limit: 600}), nil)
	wantDocs(t, db, c, docdb.Query{Limit: 1}, docs[600])
	wantErr(t, db.DeleteAll(t.Context(), c, docdb.Query{Tag: "t", After: docs[600].ID}), nil)
	wantDocs(t, db, c, docdb.Query{Tag: "t"}, docs[600])
}

func unstorableIsRefused(t *testing.T, db docdb.DB, c string) {
	large := docdb.Doc{ID: "large", Body: body(t, bson.M{"b": make([]byte, docdb.MaxDocSize)})}
	if err := db.Insert(t.Context(), c, large); !refusal.Is(err, refusal.TooLarge) {
		t.Errorf("large body: %v", err)
	}
	for _, doc := range []docdb.Doc{{}, {ID: "\xff"}, {ID: "a", Tags: []string{""}}, {ID: "a", Body: []byte("{}")}} {
		if err := db.Insert(t.Context(), c, doc); err == nil {
			t.Errorf("stored %+v", doc)
		}
	}
	wantDocs(t, db, c, docdb.Query{})
}

func cancelledCallIsNotAnOutage(t *testing.T, db docdb.DB, c string) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := db.Insert(ctx, c, docdb.Doc{ID: "a"})
	if !errors.Is(err, context.Canceled) || refusal.As(err) != nil {
		t.Errorf("got %v", err)
	}
	wantErr(t, db.Ping(t.Context()), nil)
	wantDocs(t, db, c, docdb.Query{})
}

func onlyFilledCollectionsAreListed(t *testing.T, db docdb.DB, c string) {
	wantErr(t, db.Insert(t.Context(), c, docdb.Doc{ID: "a"}), nil)
	wantErr(t, db.Insert(t.Context(), c+"_emptied", docdb.Doc{ID: "a"}), nil)
	wantErr(t, db.Delete(t.Context(), c+"_emptied", docdb.Doc{ID: "a", Rev: 1}), nil)
	names, err := db.Collections(t.Context())
	if err != nil || !slices.IsSorted(names) || !slices.Contains(names, c) || slices.Contains(names, c+"_emptied") {
		t.Fatalf("got %v, %v", names, err)
	}
}

// wantFrozenSnapshot changes db while a snapshot of view is open.
func wantFrozenSnapshot(t *testing.T, db, view docdb.DB) {
	docs := numbered(2, "t")
	wantErr(t, db.Insert(t.Context(), "frozen", docs...), nil)
	wantErr(t, view.Snapshot(t.Context(), func(frozen docdb.Reader) error {
		wantErr(t, db.DeleteAll(t.Context(), "frozen", docdb.Query{}), nil)
		wantErr(t, db.Insert(t.Context(), "later", docs...), nil)
		wantDocs(t, frozen, "frozen", docdb.Query{}, docs...)
		names, err := frozen.Collections(t.Context())
		if !slices.Contains(names, "frozen") || slices.Contains(names, "later") {
			t.Errorf("the snapshot holds %v", names)
		}
		return err
	}), nil)
	wantDocs(t, view, "frozen", docdb.Query{})
}

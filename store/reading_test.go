package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

func TestEveryFieldOfAnEventReadsBack(t *testing.T) {
	eachPair(t, func(t *testing.T, s, _ *Store) {
		var full Event
		fill(reflect.ValueOf(&full).Elem(), 0)
		full.Seq, full.Size, full.Apart = 1, len(full.Output), Place{}
		want := []Event{full, {Seq: 2, Exit: new(0)}, {Seq: 3}}
		noError(t, s.AppendEvents(t.Context(), 1, slices.Clone(want)...))
		if diff := cmp.Diff(want, eventsOf(t, s, 1)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestBriefSaysWhatTheHostDoes(t *testing.T) {
	eachPair(t, func(t *testing.T, s, _ *Store) {
		noError(t, s.Hosts().Insert(t.Context(), Host{Hostname: "Bare"}, Host{Hostname: "c", Credential: "fleet", Login: Login{Username: "ops"}}, Host{
			Hostname: "gpu1", Address: "192.0.2.1", Groups: []string{"a", "b"}, Login: Login{Username: "ops"}, Jump: "gate", Node: Node{Pool: "gpu"},
			Facts: Facts{Error: "timed out", OS: "Debian", CPUs: 8, MemoryBytes: 1 << 40, GPUs: make([]GPU, 2)},
		}))
		got, err := s.HostBriefs().List(t.Context(), Query{})
		want := []HostBrief{{Hostname: "Bare"}, {Hostname: "c", Login: "fleet"}, {
			Hostname: "gpu1", Address: "192.0.2.1", Groups: []string{"a", "b"}, Login: "ops", Jump: "gate", Pool: "gpu",
			Error: "timed out", OS: "Debian", CPUs: 8, MemoryBytes: 1 << 40, GPUs: 2,
		}}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	})
}

func TestBatchesSeeAWriteThatCameBetween(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *Store) {
		ctx, ids := t.Context(), Names("n[000-599]")
		hosts := make([]Host, len(ids))
		for i, id := range ids {
			hosts[i].Hostname = id
		}
		noError(t, a.Hosts().Insert(ctx, hosts...))
		meddleOnce := func(h *Host, change func(*Host)) {
			if h.Hostname == "n250" {
				_, err := b.Hosts().Update(ctx, "n100", func(other *Host) error {
					before := fmt.Sprint(other)
					if change(other); before == fmt.Sprint(other) {
						return ErrUnchanged
					}
					return nil
				})
				noError(t, err)
			}
		}
		noError(t, a.Hosts().UpdateEach(ctx, append(ids, "missing"), func(h *Host) error {
			meddleOnce(h, func(other *Host) { other.Describe = "kept" })
			h.Groups = []string{"all"}
			return nil
		}))
		grouped, err := a.Hosts().List(ctx, HostsInGroup("all"))
		if len(grouped) != len(ids) || grouped[100].Describe != "kept" {
			t.Fatalf("%d of %d hosts changed (%v), or the other write was lost", len(grouped), len(ids), err)
		}

		inPool := errors.New("in a pool")
		err = a.Hosts().DeleteEach(ctx, ids, func(h *Host) error {
			meddleOnce(h, func(other *Host) { other.Node.Pool = "gpu" })
			if h.Node.Pool != "" {
				return inPool
			}
			return nil
		})
		if _, gone := a.Hosts().Get(ctx, "n100"); !errors.Is(err, inPool) || gone != nil {
			t.Errorf("deleting: %v; the host that joined a pool: %v", err, gone)
		}
	})
}

func storeRuns(t *testing.T, s *Store, from, to int64, status Status) {
	var runs []Run
	for id := from; id <= to; id++ {
		runs = append(runs, Run{ID: id, Ticket: id, Status: status})
	}
	noError(t, s.Runs().Insert(t.Context(), runs...))
}

func TestFinishedRunsAreCountedExactly(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *Store) {
		ctx := t.Context()
		want := func(succeeded, failed int, through int64) {
			t.Helper()
			got, err := a.CountFinished(ctx)
			kept, _, _ := a.tallies().read(ctx, tallyID)
			if !maps.Equal(got, map[Status]int{Succeeded: succeeded, Failed: failed, Cancelled: 0}) || kept.Through != through {
				t.Fatalf("got %v (%v), with a tally through run %d", got, err, kept.Through)
			}
		}
		want(0, 0, 0)
		storeRuns(t, b, 2, 1100, Succeeded)
		storeRuns(t, b, 1101, 1101, Running)
		storeRuns(t, b, 1102, 2200, Failed)
		want(1099, 1099, 1100)
		finishRun(t, b, 1101, time.Now())
		want(1100, 1099, 2200)
		noError(t, b.DeleteRun(ctx, 2))
		want(1099, 1099, 2200)
		noError(t, b.RewriteHistory(ctx, func() error {
			want(1099, 1099, 2200)
			_, err := b.ImportRun(ctx, Run{ID: 1, Key: "old", Status: Failed}, Plan{}, nil)
			return err
		}))
		want(1099, 1100, 2200)
	})
}

func TestTheLineHoldsItsLimitAcrossReplicas(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *Store) {
		create := func(s *Store) error {
			_, _, err := s.CreateRun(t.Context(), "", emptyRun)
			return err
		}
		noError(t, create(a))
		storeRuns(t, b, 2, MaxActiveRuns-1, Queued)
		noError(t, create(b))
		for _, s := range []*Store{a, b} {
			if err := create(s); !refusal.Is(err, refusal.TooMany) {
				t.Fatalf("one run too many: %v", err)
			}
		}
		finishRun(t, b, 7, time.Now())
		noError(t, create(a))
	})
}

func TestArrivalsAtALongLineAreAnnounced(t *testing.T) {
	s, err := Open(t.Context(), docdbtest.SQLite(t), fixtureKey)
	noError(t, err)
	storeRuns(t, s, 1, 100, Queued)
	_, err = s.Line(t.Context())
	noError(t, err)
	watch := s.Watch(TopicLine)
	defer watch.Stop()
	for range 2 {
		_, _, err = s.CreateRun(t.Context(), "", emptyRun)
		noError(t, err)
		select {
		case <-watch.C:
		case <-time.After(time.Minute):
			t.Fatal("nobody was told")
		}
	}
}

func TestTheLineFollowsAnotherReplica(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *Store) {
		want := func(text string) {
			t.Helper()
			line, err := a.Line(t.Context())
			got := ""
			for _, run := range line {
				got += fmt.Sprint(run.ID, run.Summary, ";")
			}
			if err != nil || got != text {
				t.Fatalf("the line is %q (%v), want %q", got, err, text)
			}
		}
		want("")
		storeRuns(t, b, 1, 3, Queued)
		want("1;2;3;")
		finishRun(t, b, 1, time.Now())
		_, err := b.UpdateRun(t.Context(), 2, func(r *Run) error {
			r.Summary = "changed"
			return nil
		})
		noError(t, err)
		storeRuns(t, b, 4, 5, Queued)
		want("2changed;3;4;5;")
	})
}

func TestBriefsLeaveTheRestOfAHostInMongoDB(t *testing.T) {
	s, err := Open(t.Context(), docdbtest.Mongo(t), fixtureKey)
	noError(t, err)
	noError(t, s.Hosts().Insert(t.Context(), Host{Hostname: "gpu1", Facts: Facts{OS: "Debian", Kernel: "unread"}}))
	docs, err := s.HostBriefs().list(t.Context(), Query{})
	if err != nil || len(docs) != 1 || !bytes.Contains(docs[0].Body, []byte("Debian")) || bytes.Contains(docs[0].Body, []byte("unread")) {
		t.Errorf("got %+v (%v)", docs, err)
	}
}

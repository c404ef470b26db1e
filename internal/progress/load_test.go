package progress_test

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

// Load reads only the ends of long output, and must lose nothing by that.
func TestLoadedBoardIsTheFoldOfEveryEvent(t *testing.T) {
	ctx := t.Context()
	s, err := store.Open(ctx, docdbtest.SQLite(t), "a key for these tests")
	if err != nil {
		t.Fatal(err)
	}
	plan := store.Plan{Stages: []store.PlanStage{{Name: "s", Hosts: "a,b"}}}
	event := rapid.Custom(func(t *rapid.T) store.Event {
		e := store.Event{Type: store.EventStarted, Stage: "s", Host: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "host"), Undo: rapid.IntRange(0, 4).Draw(t, "undo") == 4}
		if size := rapid.SampledFrom([]int{0, 1, 200, 300, 1500, 3000, 100_000}).Draw(t, "size"); size > 0 {
			e.Type, e.Output = store.EventOutput, bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, size)
		}
		return e
	})
	var run int64
	property.Check(t, func(t *rapid.T) {
		run++
		want := progress.New(plan.Stages)
		for _, events := range rapid.SliceOfN(rapid.SliceOfN(event, 1, 5), 1, 5).Draw(t, "writes") {
			if err := s.AppendEvents(ctx, run, events...); err != nil {
				t.Fatal(err)
			}
			for _, e := range events {
				want.Apply(e)
			}
		}
		got, _, err := progress.Load(ctx, s, run, plan, true)
		if diff := cmp.Diff(want.Hosts, got.Hosts, cmp.Comparer(func(a, b store.Output) bool { return bytes.Equal(a, b) })); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

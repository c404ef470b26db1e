package ops_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

func TestYearOfSchedulesOnTwoReplicasFiresEachDueTimeOnce(t *testing.T) {
	clocks := map[string]string{"America/New_York": "30 1", "Europe/Berlin": "30 2", "Australia/Lord_Howe": "15 2"}
	settings := "facts: {refresh: 0s}\nschedules:\n"
	for zone, clock := range clocks {
		settings += fmt.Sprintf("  - {name: %s, cron: %s * * *, timezone: %s, task: deploy, maxLate: 8h}\n", filepath.Base(zone), clock, zone)
	}
	db := docdbtest.SQLite(t)
	replicas := []triggerRig{newTriggerRig(t, db, settings), newTriggerRig(t, db, settings)}
	start := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	for now := start; !now.After(start.AddDate(1, 0, 0)); now = now.Add(6 * time.Hour) {
		var both errgroup.Group
		if now.Day() == 1 { // a restart
			replicas[0].must(replicas[0].SyncSchedules(t.Context(), now))
		}
		for _, r := range replicas {
			both.Go(func() error { return r.StartDueSchedules(t.Context(), now) })
		}
		replicas[0].must(both.Wait())
		active, err := replicas[0].store.Runs().List(t.Context(), store.ActiveRuns())
		replicas[0].must(err)
		for _, run := range active { // in place of an engine
			_, err := replicas[0].store.CancelRun(t.Context(), run.ID, store.Decision{}, nil)
			replicas[0].must(err)
		}
	}
	days := map[string]int{}
	for _, run := range replicas[0].runs() {
		for name := range clocks {
			var due int64
			if _, err := fmt.Sscanf(run.Key, "schedule/"+filepath.Base(name)+"/%d", &due); err == nil {
				zone, _ := time.LoadLocation(name)
				days[name+time.Unix(due, 0).In(zone).Format(time.DateOnly)]++
			}
		}
	}
	if runs := len(replicas[0].runs()); len(days) != 3*365 || runs != 3*365 {
		t.Errorf("%d runs on %d days, want %d of each", runs, len(days), 3*365)
	}
	replicas[0].wantNotices()
}

func TestScheduleSkipsAndSaysWhy(t *testing.T) {
	r := newTriggerRig(t, docdbtest.SQLite(t), "schedules: [{name: night, cron: 0 2 * * *, task: deploy}]")
	ctx := t.Context()
	at := func(day, hour, wantRuns int) {
		t.Helper()
		if r.must(r.StartDueSchedules(ctx, time.Date(2020, 1, day, hour, 0, 0, 0, time.UTC))); len(r.runs()) != wantRuns {
			t.Fatalf("day %d: %d runs, want %d", day, len(r.runs()), wantRuns)
		}
	}
	set := func(id int64, status store.Status) {
		_, err := r.store.UpdateRun(ctx, id, func(run *store.Run) error {
			run.Status, run.Epoch = status, 1
			return nil
		})
		r.must(err)
	}
	r.must(r.SyncSchedules(ctx, time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)))
	at(1, 9, 0) // down all night
	at(2, 3, 1)
	set(1, store.Running)
	at(3, 2, 1)
	at(4, 2, 1) // the same cause is not reported again
	set(1, store.Succeeded)
	at(7, 2, 2)
	if by := r.runs()[1].StartBy; !by.Equal(time.Date(2020, 1, 7, 3, 0, 0, 0, time.UTC)) {
		t.Errorf("the run may begin until %s", by)
	}
	r.must(r.store.SetPause(ctx, store.Pause{Paused: true}))
	at(8, 2, 2)
	r.must(r.store.SetPause(ctx, store.Pause{}))
	_, err := r.PauseSchedule(ctx, triggerAdmin, ops.Named{Name: "night"})
	r.must(err)
	r.must(r.SyncSchedules(ctx, time.Now()))
	at(9, 2, 2)
	r.wantNotices("7h0m0s late", "last run, 1, is not over", "missed its times from 2020-01-05", "muster is paused")
}

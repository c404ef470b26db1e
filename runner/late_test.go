package runner_test

import (
	"testing"
	"time"

	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

func TestRunQueuedBeforeAnOutageDoesNotBeginAfterItsLatestStart(t *testing.T) {
	s := newSite(t, docdbtest.SQLite(t), "n1")
	s.stop()
	late, next := s.start(taskOf("", "a"), "n1"), s.start(taskOf("", "b"), "n1")
	for id, left := range map[int64]time.Duration{late: -time.Hour, next: time.Hour} {
		must(t, errOf(s.store.UpdateRun(t.Context(), id, func(r *store.Run) error {
			r.StartBy = time.Now().Add(left)
			return nil
		})))
	}
	s.stop = s.startEngine()
	s.wantEnd(late, store.Cancelled, "Cancelled by muster: it could not begin within its schedule's maxLate")
	s.ended(next)
	s.wantCalls("b@n1")
}

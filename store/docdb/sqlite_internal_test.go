package docdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/muster-ops/muster/internal/refusal"
)

func openInternals(t *testing.T) *sqliteDB {
	t.Helper()
	db, err := OpenSQLite(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db.(*sqliteDB)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func askWriter(t *testing.T, db *sqliteDB, query string) (answer int) {
	t.Helper()
	must(t, db.writer.conn.QueryRowContext(t.Context(), query).Scan(&answer))
	return answer
}

func TestEveryQueryIsAnIndexRangeScan(t *testing.T) {
	db := openInternals(t)
	wantPlan := func(want, query string, args ...any) {
		t.Helper()
		var plan string
		must(t, db.each(t.Context(), func(rows *sql.Rows) error {
			var id, parent, unused int
			var step string
			err := rows.Scan(&id, &parent, &unused, &step)
			plan += step + "\n"
			return err
		}, "EXPLAIN QUERY PLAN "+query, args...))
		if !strings.Contains(plan, want) || strings.Contains(plan, "TEMP B-TREE") || strings.Contains(plan, "SCAN d") {
			t.Errorf("%s\nhas the plan\n%swant %q and no sort", query, plan, want)
		}
	}
	for tag, want := range map[string]string{"": "docs_by_id (collection=? AND id>? AND id<?)", "t": "PRIMARY KEY (collection=? AND key=? AND id>? AND id<?)"} {
		for _, columns := range []string{partColumns[BodyOnly], ""} {
			for _, descending := range []bool{false, true} {
				query, args := rangeSQL(columns, "c", Query{Tag: tag, Descending: descending})
				wantPlan(want, query, args...)
			}
		}
	}
	wantPlan("docs_by_rank (collection=? AND rank>?)", topRankSQL, "c")
	wantPlan("docs_by_id (collection=? AND id=?)", "SELECT "+partColumns[BodyOnly]+fromIDList, "c", `["a"]`)
}

func TestReplaceTouchesOnlyChangedTags(t *testing.T) {
	db, doc := openInternals(t), Doc{ID: "a", Rev: 1, Tags: strings.Fields("a b c d e f")}
	must(t, db.Insert(t.Context(), "c", doc))
	before := askWriter(t, db, "SELECT total_changes()")
	doc.Tags[2] = "z"
	must(t, db.Replace(t.Context(), "c", doc))
	if rows := askWriter(t, db, "SELECT total_changes()") - before; rows != 3 {
		t.Errorf("%d rows changed, want the document and two tags", rows)
	}
}

func TestWaitingWritesShareOneSyncedCommit(t *testing.T) {
	db := openInternals(t)
	if level := askWriter(t, db, "PRAGMA synchronous"); level != 2 {
		t.Fatalf("synchronous = %d, want FULL", level)
	}
	db.writer.turn <- struct{}{} // as if a commit were under way
	results := make(chan error)
	impatient, giveUp := context.WithCancel(t.Context())
	for i, ctx := range []context.Context{t.Context(), t.Context(), t.Context(), impatient} {
		go func() {
			results <- db.Insert(ctx, "c", Doc{ID: fmt.Sprint(i), Unique: []string{fmt.Sprint(max(i, 1))}})
		}()
	}
	for queued := 0; queued < 4; time.Sleep(time.Millisecond) {
		db.writer.mu.Lock()
		queued = len(db.writer.queue)
		db.writer.mu.Unlock()
	}
	giveUp()
	if err := <-results; !errors.Is(err, context.Canceled) {
		t.Errorf("the withdrawn write: %v", err)
	}
	db.writer.commitQueue(t.Context())
	outcomes := map[error]int{}
	for range 3 {
		outcomes[<-results]++
	}
	<-db.writer.turn
	if stored, err := db.Count(t.Context(), "c", Query{}); stored != 2 || outcomes[nil] != 2 || outcomes[ErrDuplicate] != 1 {
		t.Errorf("%d stored (%v), outcomes %v", stored, err, outcomes)
	}
}

func TestFullDiskIsRefusedAndWorkResumes(t *testing.T) {
	db := openInternals(t)
	large, err := bson.Marshal(bson.M{"b": make([]byte, 1<<20)})
	must(t, err)
	askWriter(t, db, "PRAGMA max_page_count = 20")
	err = db.Insert(t.Context(), "c", Doc{ID: "a", Body: large})
	if !refusal.Is(err, refusal.Unavailable) || !strings.Contains(err.Error(), "is full") {
		t.Fatalf("got %v", err)
	}
	askWriter(t, db, "PRAGMA max_page_count = 100000")
	must(t, db.Insert(t.Context(), "c", Doc{ID: "a", Body: large}))
}

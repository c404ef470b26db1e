// Package docdbtest gives tests fresh databases of each engine.
package docdbtest

import (
	"testing"

	"github.com/muster-ops/muster/store/docdb"
)

// Each runs test as a subtest on a fresh database of each engine.
func Each(t *testing.T, test func(t *testing.T, db docdb.DB)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
}

// SQLite returns an empty embedded database that is closed when the test ends.
func SQLite(t testing.TB) docdb.DB {
	t.Helper()
	db, err := docdb.OpenSQLite(t.Context(), t.TempDir())
	return closeLater(t, db, err)
}

func closeLater(t testing.TB, db docdb.DB, openErr error) docdb.DB {
	t.Helper()
	if openErr != nil {
		t.Fatalf("open database: %v", openErr)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Errorf("close database: %v", err)
		}
	})
	return db
}

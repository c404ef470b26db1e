// Package docdbtest gives tests fresh databases of each engine.
package docdbtest

import (
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/store/docdb"
)

// Each runs test as a subtest on a fresh database of each engine.
func Each(t *testing.T, test func(t *testing.T, db docdb.DB)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("mongodb", func(t *testing.T) { test(t, Mongo(t)) })
}

// SQLite returns an empty embedded database that is closed when the test ends.
func SQLite(t testing.TB) docdb.DB {
	t.Helper()
	db, err := docdb.OpenSQLite(t.Context(), t.TempDir())
	return closeLater(t, db, err)
}

// Mongo returns an empty database on a real mongod. It is closed when the test ends.
func Mongo(t testing.TB) docdb.DB {
	t.Helper()
	server := lab.Mongo(t)
	db, err := docdb.OpenMongo(t.Context(), docdb.MongoOptions{URI: server.URI, Database: server.Database, Timeout: lab.Patience})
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

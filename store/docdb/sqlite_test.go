package docdb_test

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
)

func openSQLite(t *testing.T, dir string) docdb.DB {
	t.Helper()
	db, err := docdb.OpenSQLite(t.Context(), dir)
	wantErr(t, err, nil)
	t.Cleanup(func() { wantErr(t, db.Close(), nil) })
	return db
}

func TestSecondServerIsRefusedUntilTheFirstCloses(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?name#%20")
	first, docs := openSQLite(t, dir), numbered(3)
	wantErr(t, first.Insert(t.Context(), "c", docs...), nil)
	_, err := docdb.OpenSQLite(t.Context(), dir)
	wantErr(t, err, docdb.ErrLocked)
	wantErr(t, first.Close(), nil)
	if first.Insert(t.Context(), "c", docdb.Doc{ID: "late"}) == nil {
		t.Error("a closed database took a write")
	}
	if left, _ := os.ReadDir(dir); len(left) != 2 {
		t.Errorf("closing left %v, want only the database and its lock", left)
	}
	wantDocs(t, openSQLite(t, dir), "c", docdb.Query{}, docs...)
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	wantErr(t, openSQLite(t, dir).Insert(t.Context(), "c", docdb.Doc{ID: "a"}), nil)
	files, _ := filepath.Glob(dir + "/*")
	for _, file := range append(files, dir) {
		if info, err := os.Stat(file); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", file, info.Mode(), err)
		}
	}
}

func TestSnapshotBesideTheServerIsFrozen(t *testing.T) {
	dir := t.TempDir()
	if _, err := docdb.OpenSQLiteReadOnly(t.Context(), dir); !refusal.Is(err, refusal.NotFound) {
		t.Errorf("empty folder: %v", err)
	}
	db := openSQLite(t, dir)
	view, err := docdb.OpenSQLiteReadOnly(t.Context(), dir)
	wantErr(t, err, nil)
	wantFrozenSnapshot(t, db, view)
	if view.Insert(t.Context(), "c", docdb.Doc{ID: "a"}) == nil {
		t.Error("a read-only database took a write")
	}
	wantErr(t, view.Close(), nil)
}

func TestFileThatIsNotOursIsLeftUntouched(t *testing.T) {
	for want, prepare := range map[string]func(path string){
		"not a muster store": func(path string) {
			wantErr(t, os.WriteFile(path, bytes.Repeat([]byte("text"), 500), 0o600), nil)
		},
		"newer muster": func(path string) {
			raw, err := sql.Open("sqlite", path)
			wantErr(t, err, nil)
			_, err = raw.ExecContext(t.Context(), "PRAGMA user_version = 2")
			wantErr(t, err, nil)
			wantErr(t, raw.Close(), nil)
		},
	} {
		path := filepath.Join(t.TempDir(), docdb.SQLiteFile)
		prepare(path)
		before, _ := os.ReadFile(path)
		if _, err := docdb.OpenSQLite(t.Context(), filepath.Dir(path)); refusal.As(err) == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s: the file changed", want)
		}
	}
}

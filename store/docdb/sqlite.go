package docdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/muster-ops/muster/internal/refusal"
)

// SQLiteFile is the name of the embedded database inside the data folder.
const SQLiteFile = "muster.db"

// ErrLocked is in the chain of OpenSQLite's error when another process has the
// data folder open.
var ErrLocked = errors.New("in use by another muster process")

// layoutVersion is the version of the tables below, kept in user_version. The
// version of the records inside them is package store's business.
const layoutVersion = 1

// A document carries its own keys, so that reading it is one lookup. The tags
// and uniques tables are only indexes.
const schema = `
CREATE TABLE docs (
	collection TEXT NOT NULL, id TEXT NOT NULL, rev INTEGER NOT NULL, rank INTEGER NOT NULL,
	uniques BLOB, tags BLOB, body BLOB
) STRICT;
CREATE UNIQUE INDEX docs_by_id ON docs (collection, id);
CREATE UNIQUE INDEX docs_by_rank ON docs (collection, rank) WHERE rank != 0;
CREATE TABLE tags (
	collection TEXT NOT NULL, key TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (collection, key, id)
) STRICT, WITHOUT ROWID;
CREATE TABLE uniques (
	collection TEXT NOT NULL, key TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (collection, key)
) STRICT, WITHOUT ROWID;`

// sqliteDB reads through a pool of connections and writes through one.
type sqliteDB struct {
	sqliteReader
	readers *sql.DB
	writer  *sqliteWriter // nil when opened to read only
	lock    *flock.Flock  // nil when opened to read only
}

// OpenSQLite opens the embedded database in dataDir, creating both if needed,
// readable by the owner only. It holds the folder until Close or the end of
// the process; a second opener is refused with ErrLocked.
func OpenSQLite(ctx context.Context, dataDir string) (DB, error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, unusableFolder(dataDir, err)
	}
	lock := flock.New(filepath.Join(dataDir, "muster.lock"), flock.SetPermissions(0o600))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, unusableFolder(dataDir, err)
	case !locked:
		return nil, refusal.Conflict.Errorf("The data folder %s is %w. Stop that one, or give this one another dataDir. Several servers can share MongoDB, but not the embedded store.", dataDir, ErrLocked)
	}
	// SQLite gives its side files the mode of the main one. An existing file is
	// not opened here: closing it would drop this process's SQLite locks.
	file, err := os.OpenFile(filepath.Join(dataDir, SQLiteFile), os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, errors.Join(unusableFolder(dataDir, err), lock.Unlock())
	}
	db, version, err := openReaders(ctx, dataDir)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	db.lock = lock
	if db.writer, err = openWriter(ctx, db.path, version == 0); err != nil {
		return nil, errors.Join(db.explain(err), db.Close())
	}
	return db, nil
}

// OpenSQLiteReadOnly opens an existing embedded database beside the server
// that may be using it. Writes fail.
func OpenSQLiteReadOnly(ctx context.Context, dataDir string) (DB, error) {
	if _, err := os.Stat(filepath.Join(dataDir, SQLiteFile)); err != nil {
		return nil, refusal.NotFound.Errorf("No muster store can be read in %s: %w. Check dataDir, and run this as the user that runs the server.", dataDir, err)
	}
	db, _, err := openReaders(ctx, dataDir)
	if err != nil {
		return nil, err
	}
	return db, nil
}

func unusableFolder(dataDir string, err error) error {
	return refusal.Unavailable.Errorf("The data folder %s cannot be used: %w. Set dataDir to a folder that this user can write to.", dataDir, err)
}

// openReaders changes nothing in the database, and refuses a newer layout.
func openReaders(ctx context.Context, dataDir string) (db *sqliteDB, version int, err error) {
	path, err := filepath.Abs(filepath.Join(dataDir, SQLiteFile))
	if err != nil {
		return nil, 0, unusableFolder(dataDir, err)
	}
	readers, err := openPool(path, max(4, runtime.GOMAXPROCS(0)), "query_only(1)")
	if err != nil {
		return nil, 0, err
	}
	db = &sqliteDB{readers: readers, path: path, statements: &statements{on: readers}}
	err = db.explain(readers.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version))
	if err == nil && version > layoutVersion {
		err = refusal.Conflict.Errorf("%s was written by a newer muster (table layout %d; this one knows %d). Nothing was changed. Upgrade muster.", path, version, layoutVersion)
	}
	if err != nil {
		return nil, 0, errors.Join(err, readers.Close())
	}
	return db, version, nil
}

func openPool(path string, size int, pragmas ...string) (*sql.DB, error) {
	settings := url.Values{"_pragma": append(pragmas, "busy_timeout(2000)", "temp_store(MEMORY)")}
	connector, err := sqlite.NewConnector((&url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}).String())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	return pool, nil
}

func (db *sqliteDB) Snapshot(ctx context.Context, read func(Reader) error) error {
	tx, err := db.readers.BeginTx(ctx, nil)
	if err != nil {
		return db.explain(err)
	}
	defer func() { _ = tx.Rollback() }() // it wrote nothing
	view := sqliteReader{path: db.path, statements: &statements{on: tx}}
	// A transaction's instant is that of its first read.
	if _, err := view.TopRank(ctx, ""); err != nil {
		return err
	}
	return read(view)
}

func (db *sqliteDB) Shared() bool { return false }

func (db *sqliteDB) Ping(ctx context.Context) error {
	_, err := db.TopRank(ctx, "")
	return err
}

func (db *sqliteDB) Close() error {
	// The writer closes last, and so folds the log into the main file.
	err := db.readers.Close()
	if db.writer != nil {
		err = errors.Join(err, db.writer.close())
	}
	if db.lock != nil {
		err = errors.Join(err, db.lock.Unlock())
	}
	return err
}

// explain turns SQLite's errors into this package's.
func (r sqliteReader) explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	switch code := failure.Code(); {
	case code == sqlite3.SQLITE_CONSTRAINT_UNIQUE, code == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY:
		return ErrDuplicate
	case code&0xff == sqlite3.SQLITE_FULL:
		return refusal.Unavailable.Errorf("The disk that holds %s is full. Free some space and try again.", r.path)
	case code&0xff == sqlite3.SQLITE_CORRUPT, code&0xff == sqlite3.SQLITE_NOTADB:
		return refusal.Unavailable.Errorf("%s is damaged or is not a muster store: %w. Move it away and run muster restore.", r.path, err)
	}
	return refusal.Unavailable.Errorf("The store %s cannot be used: %w. Check the disk, its free space and the file's owner.", r.path, err)
}

// statements prepares each SQL text once. They are closed with their owner.
type statements struct {
	on interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	prepared sync.Map // SQL text to *sql.Stmt
}

func (s *statements) get(ctx context.Context, query string) (*sql.Stmt, error) {
	if known, ok := s.prepared.Load(query); ok {
		return known.(*sql.Stmt), nil
	}
	stmt, err := s.on.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if known, raced := s.prepared.LoadOrStore(query, stmt); raced {
		return known.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (s *statements) exec(ctx context.Context, query string, args ...any) error {
	stmt, err := s.get(ctx, query)
	if err != nil {
		return err
	}
	_, err = stmt.ExecContext(ctx, args...)
	return err
}

// each calls scan for every row of a query.
func (s *statements) each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Watching a context costs two goroutines a query, which is more than most
	// of these index scans cost.
	ctx = context.WithoutCancel(ctx)
	stmt, err := s.get(ctx, query)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // rows.Err reports
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

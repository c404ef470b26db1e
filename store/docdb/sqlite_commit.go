package docdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// sqliteWriter commits, with one sync of the disk, all the writes that arrived
// during the previous commit. It has no goroutine: whichever waiting caller
// gets the turn commits for everyone.
type sqliteWriter struct {
	pool *sql.DB
	conn *sql.Conn
	tx   *statements   // on conn
	turn chan struct{} // holds a token while conn is in use

	mu    sync.Mutex // guards queue
	queue []*queuedWrite
}

type queuedWrite struct {
	apply func(context.Context, *statements) error
	done  chan error
}

func openWriter(ctx context.Context, path string, create bool) (*sqliteWriter, error) {
	pool, err := openPool(path, 1, "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)", "journal_size_limit(67108864)", "cache_size(-8192)")
	if err != nil {
		return nil, err
	}
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	w := &sqliteWriter{pool: pool, conn: conn, tx: &statements{on: conn}, turn: make(chan struct{}, 1)}
	if create {
		if _, err := conn.ExecContext(ctx, fmt.Sprintf("BEGIN; %s PRAGMA user_version = %d; COMMIT", schema, layoutVersion)); err != nil {
			return nil, errors.Join(err, w.close())
		}
	}
	return w, nil
}

// close waits for the commit in progress. Later writes fail.
func (w *sqliteWriter) close() error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	// Unlike a pool, a connection does not close its statements, and SQLite
	// keeps the file open for as long as one is left.
	var err error
	for _, stmt := range w.tx.prepared.Range {
		err = errors.Join(err, stmt.(*sql.Stmt).Close())
	}
	w.tx.prepared.Clear()
	if closeErr := w.conn.Close(); !errors.Is(closeErr, sql.ErrConnDone) {
		err = errors.Join(err, closeErr)
	}
	return errors.Join(err, w.pool.Close())
}

// write runs apply atomically and returns once its outcome is on disk. If it
// returns ctx's error, nothing was written.
func (db *sqliteDB) write(ctx context.Context, apply func(context.Context, *statements) error) error {
	w := db.writer
	if w == nil {
		return fmt.Errorf("%s is open for reading only", db.path)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	mine := &queuedWrite{apply: apply, done: make(chan error, 1)}
	w.mu.Lock()
	w.queue = append(w.queue, mine)
	w.mu.Unlock()

	select {
	case err := <-mine.done:
		return db.explain(err)
	case w.turn <- struct{}{}:
		if len(mine.done) == 0 {
			// The batch holds other callers' writes, so this caller may not cancel it.
			w.commitQueue(context.WithoutCancel(ctx))
		}
		<-w.turn
	case <-ctx.Done():
		if w.withdraw(mine) {
			return ctx.Err()
		}
	}
	return db.explain(<-mine.done)
}

// withdraw takes a write back unless a commit has already picked it up.
func (w *sqliteWriter) withdraw(write *queuedWrite) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.Index(w.queue, write)
	if at >= 0 {
		w.queue = slices.Delete(w.queue, at, at+1)
	}
	return at >= 0
}

func (w *sqliteWriter) commitQueue(ctx context.Context) {
	w.mu.Lock()
	batch := w.queue
	w.queue = nil
	w.mu.Unlock()

	outcomes, err := w.commit(ctx, batch)
	if err != nil {
		// After some errors SQLite has rolled back already, and this one fails.
		_ = w.tx.exec(ctx, "ROLLBACK")
	}
	for i, write := range batch {
		if err != nil {
			// Even a "duplicate" is void: it may have met a write that is now undone.
			write.done <- err
		} else {
			write.done <- outcomes[i]
		}
	}
}

// commit returns each write's own outcome, or an error that sinks them all.
func (w *sqliteWriter) commit(ctx context.Context, batch []*queuedWrite) ([]error, error) {
	if err := w.tx.exec(ctx, "BEGIN IMMEDIATE"); err != nil {
		return nil, err
	}
	outcomes := make([]error, len(batch))
	for i, write := range batch {
		if err := w.tx.exec(ctx, "SAVEPOINT one"); err != nil {
			return nil, err
		}
		if outcomes[i] = write.apply(ctx, w.tx); outcomes[i] != nil {
			if w.tx.exec(ctx, "ROLLBACK TO one") != nil {
				// The write's failure, such as a full disk, ended the transaction.
				return nil, outcomes[i]
			}
		}
		if err := w.tx.exec(ctx, "RELEASE one"); err != nil {
			return nil, err
		}
	}
	return outcomes, w.tx.exec(ctx, "COMMIT")
}

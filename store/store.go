// Package store holds muster's records and their rules, written once over the
// document operations of package docdb.
//
// A record's stored form is its Go struct as BSON, with field names in lower
// case. Renaming a field therefore changes the format. The json tags describe
// the API, not the store.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/store/docdb"
)

// Format is the version of the stored form that this build writes.
const Format = 1

// Store is an open store. It is safe for concurrent use.
type Store struct {
	db       docdb.DB
	box      *secret.Box
	id       string
	watchers watchers

	// line serialises this process's claims on the next run number and ticket.
	// Unique indexes settle races with other processes.
	line *semaphore.Weighted
	// roomUntil is the last run number that is sure to fit in the line. line guards it.
	roomUntil int64
	lastLine  atomic.Pointer[lineReading]
	// arriving is set while the announcement of a new run is held back.
	arriving atomic.Bool
}

// identity is the one record that says what a store is.
type identity struct {
	Format   int
	StoreID  string
	KeyCheck []byte
	// Restoring is set until a restore has written everything.
	Restoring bool
}

const identityID = "store"

// Open checks db's format and that key is the one its secrets are sealed with.
// It sets up an empty database. The store takes over closing db.
func Open(ctx context.Context, db docdb.DB, key string) (*Store, error) {
	box, err := secret.NewBox(key)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, box: box, line: semaphore.NewWeighted(1)}
	found, err := s.identities().Upsert(ctx, identityID, func(i *identity, exists bool) error {
		if exists {
			return ErrUnchanged
		}
		*i = identity{Format: Format, StoreID: rand.Text()[:12], KeyCheck: box.Seal([]byte(identityID))}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	if err := found.check(box); err != nil {
		return nil, err
	}
	s.id = found.StoreID
	return s, nil
}

func (s *Store) identities() Collection[identity] {
	return s.collection("meta", "store", func(*identity) index { return index{ID: identityID} })
}

// check refuses a store that this build must not use. With no box it leaves the key unchecked.
func (i identity) check(box *secret.Box) error {
	if i.Restoring {
		return refusal.Conflict.Errorf("A restore into this store did not finish. Run muster restore again.")
	}
	if i.Format > Format {
		return refusal.Conflict.Errorf("The store has format %d and this muster reads up to %d. Nothing was changed. Run the newer muster that wrote it.", i.Format, Format)
	}
	if box == nil {
		return nil
	}
	if _, err := box.Open(i.KeyCheck); err != nil {
		return refusal.Conflict.Errorf("The store was created with another encryption key. Set encryptionKey to that key; every replica needs the same one. (%w)", err)
	}
	return nil
}

// ID tells this store from any other that manages the same hosts.
func (s *Store) ID() string { return s.id }

// Shared reports whether other processes may be writing to the store.
func (s *Store) Shared() bool { return s.db.Shared() }

// Ping checks that the store answers.
func (s *Store) Ping(ctx context.Context) error { return s.db.Ping(ctx) }

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// OutageError marks a failure of the store itself, as opposed to a missing
// record or a lost race. The write it interrupted may have happened.
type OutageError struct{ err error }

func (e *OutageError) Error() string { return e.err.Error() }
func (e *OutageError) Unwrap() error { return e.err }

// IsOutage reports whether err comes from the store being down or full.
func IsOutage(err error) bool {
	_, found := errors.AsType[*OutageError](err)
	return found
}

func markOutage(err error) error {
	if refusal.Is(err, refusal.Unavailable) {
		return &OutageError{err}
	}
	return err
}

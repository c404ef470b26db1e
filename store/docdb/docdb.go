// Package docdb offers the handful of document operations that muster's store
// is written over, on embedded SQLite and on MongoDB.
//
// Both engines keep the same promises. A write is durable when it returns. A
// race is settled by a unique index or a conditional update, never by a read.
// An outage or a full disk is a quick refusal.Unavailable, after which the
// write may or may not have happened.
package docdb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/muster-ops/muster/internal/refusal"
)

// MaxDocSize is the most that a document's body and keys may weigh together.
// It leaves room under MongoDB's 16 MiB, and binds SQLite too so that any
// store can move to either engine.
const MaxDocSize = 15 << 20

var (
	// ErrDuplicate means that another document has this ID, Rank or one of these Unique keys.
	ErrDuplicate = errors.New("duplicate key")
	// ErrStale means that the document was changed or deleted since it was read.
	ErrStale = errors.New("document changed since it was read")
)

// Doc is a stored document with the keys it can be found by. Keys are UTF-8.
type Doc struct {
	ID string
	// Rev counts the writes to this document, from 1.
	Rev int64
	// Tags are what Query.Tag finds the document by.
	Tags []string
	// Unique keys are each held by at most one document of the collection.
	Unique []string
	// Rank is unique in the collection unless it is 0.
	Rank int64
	// Body is a BSON document, or empty.
	Body []byte
}

// Query selects documents. The zero value selects them all.
type Query struct {
	Tag string
	// Prefix, After and Before apply to the ID, bytewise. After and Before are
	// exclusive and keep their meaning when Descending is set.
	Prefix, After, Before string
	Descending            bool
	// Limit is the most documents to list, count or delete; 0 means no limit.
	Limit int
	// Parts is what List returns of each document.
	Parts Parts
	// Fields, if set, is all that the reader needs of a body, as paths such as
	// "facts.os". An engine across a network leaves out the rest.
	Fields []string
}

// Parts chooses what to read of a document besides its ID and Rev.
type Parts int

// The choices. A document's keys can outweigh its body, and only a copy needs them.
const (
	BodyOnly Parts = iota
	BodyAndKeys
	NeitherPart
)

// Reader is the reading half of DB.
type Reader interface {
	// Get returns the documents, without their keys, in the order of ids. It
	// leaves out missing ones.
	Get(ctx context.Context, collection string, ids ...string) ([]Doc, error)
	// List returns documents in ID order. It always scans one range of an index.
	List(ctx context.Context, collection string, q Query) ([]Doc, error)
	// Count returns how many documents List would.
	Count(ctx context.Context, collection string, q Query) (int, error)
	// TopRank returns the highest Rank in the collection, or 0 if none is positive.
	TopRank(ctx context.Context, collection string) (int64, error)
	// Collections returns the sorted names of the collections that hold documents.
	Collections(ctx context.Context) ([]string, error)
}

// DB is a database of named collections, which exist from their first write.
// It is safe for concurrent use.
type DB interface {
	Reader
	// Insert stores new documents with Rev 1, or returns ErrDuplicate. One
	// document is atomic; of several, those before the duplicate may be stored.
	Insert(ctx context.Context, collection string, docs ...Doc) error
	// Replace stores each document with Rev+1 if the stored Rev is its own.
	// Otherwise, or if there is no such document, it returns ErrStale. It may
	// return ErrDuplicate. One document is atomic; of several, any may be stored.
	Replace(ctx context.Context, collection string, docs ...Doc) error
	// Delete is Replace with nothing. It looks only at each ID and Rev.
	Delete(ctx context.Context, collection string, docs ...Doc) error
	// DeleteAll removes what List would return. It is not atomic.
	DeleteAll(ctx context.Context, collection string, q Query) error
	// Snapshot calls read with a view of the database frozen at one instant,
	// while writes go on. The view is for one goroutine. An engine that has no
	// such view, a standalone MongoDB, returns ErrNoSnapshot.
	Snapshot(ctx context.Context, read func(Reader) error) error
	// Shared reports whether other processes may be writing.
	Shared() bool
	// Ping checks that the database answers.
	Ping(ctx context.Context) error
	Close() error
}

// ErrNoSnapshot is how DB.Snapshot says that the engine cannot freeze a view.
var ErrNoSnapshot = errors.New("this database offers no snapshots")

// idRange returns the IDs that q admits: from low, and up to but without high.
func (q Query) idRange() (low, high string) {
	// No UTF-8 text holds the byte 0xff, so this follows every ID with the prefix.
	low, high = q.Prefix, q.Prefix+"\xff"
	if q.After != "" {
		low = max(low, q.After+"\x00")
	}
	if q.Before != "" {
		high = min(high, q.Before)
	}
	return low, high
}

// check refuses what one engine would take and the other would not.
func check(collection string, docs ...Doc) error {
	// An array element costs a type, an index and a length in BSON.
	const keyOverhead = 16
	for _, doc := range docs {
		size := len(doc.Body)
		for _, key := range slices.Concat([]string{doc.ID}, doc.Tags, doc.Unique) {
			if key == "" || !utf8.ValidString(key) {
				return refusal.Invalid.Errorf("%q cannot be a key in %s: it must be UTF-8 text and not empty.", key, collection)
			}
			size += len(key) + keyOverhead
		}
		if size > MaxDocSize {
			return refusal.TooLarge.Errorf("Record %s in %s is larger than the %d MiB that the store takes. Split it.", doc.ID, collection, MaxDocSize>>20)
		}
		if len(doc.Body) == 0 {
			continue
		}
		if err := bson.Raw(doc.Body).Validate(); err != nil {
			return fmt.Errorf("body of %s in %s is not BSON: %w", doc.ID, collection, err)
		}
	}
	return nil
}

func idsOf(docs []Doc) []string {
	ids := make([]string, len(docs))
	for i, doc := range docs {
		ids[i] = doc.ID
	}
	return ids
}

// inOrder arranges found in the order of ids.
func inOrder(ids []string, found []Doc) []Doc {
	if slices.EqualFunc(ids, found, func(id string, doc Doc) bool { return id == doc.ID }) {
		return found
	}
	byID := make(map[string]int, len(found))
	for i, doc := range found {
		byID[doc.ID] = i
	}
	ordered := make([]Doc, 0, len(found))
	for _, id := range ids {
		if i, ok := byID[id]; ok {
			ordered = append(ordered, found[i])
		}
	}
	return ordered
}

// deleteInPages has deletePage remove q's documents a few at a time, so that
// other writes get their turn and no single call nears a timeout.
func deleteInPages(q Query, deletePage func(Query) (deleted int, err error)) error {
	const pageSize = 500
	for total := 0; q.Limit <= 0 || total < q.Limit; {
		page := q
		page.Limit = pageSize
		if q.Limit > 0 {
			page.Limit = min(pageSize, q.Limit-total)
		}
		deleted, err := deletePage(page)
		if err != nil || deleted < page.Limit {
			return err
		}
		total += deleted
	}
	return nil
}

package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
)

var (
	// ErrUnchanged skips the write when the function given to Update or Upsert
	// returns it. The call then succeeds with the record as it was read.
	ErrUnchanged = errors.New("unchanged")
	// ErrDuplicate means that another record has the same id or unique key.
	ErrDuplicate = docdb.ErrDuplicate
)

// Query selects records by tag and by a range of ids.
type Query = docdb.Query

// index is how a record is found. See [docdb.Doc].
type index struct {
	ID           string
	Tags, Unique []string
	Rank         int64
}

// View reads the records of one type, or a part of each.
type View[T any] struct {
	db    docdb.DB
	name  string
	noun  string
	index func(*T) index
	// fields is the part, as in [docdb.Query].
	fields []string
}

// Collection is the records of one type.
type Collection[T any] struct{ View[T] }

func (s *Store) collection[T any](name, noun string, indexOf func(*T) index) Collection[T] {
	return Collection[T]{View[T]{db: s.db, name: name, noun: noun, index: indexOf}}
}

// Get returns one record, or a refusal of kind NotFound.
func (c View[T]) Get(ctx context.Context, id string) (T, error) {
	record, rev, err := c.read(ctx, id)
	if err == nil && rev == 0 {
		err = c.missing(id)
	}
	return record, err
}

// Find returns those of the records that exist, in the order of ids.
func (c View[T]) Find(ctx context.Context, ids ...string) ([]T, error) {
	return c.decodeAll(c.db.Get(ctx, c.name, ids...))
}

// List returns the matching records in the order of their ids.
func (c View[T]) List(ctx context.Context, q Query) ([]T, error) {
	return c.decodeAll(c.list(ctx, q))
}

func (c View[T]) list(ctx context.Context, q Query) ([]docdb.Doc, error) {
	q.Fields = c.fields
	return c.db.List(ctx, c.name, q)
}

// Count returns the number of matching records.
func (c View[T]) Count(ctx context.Context, q Query) (int, error) {
	n, err := c.db.Count(ctx, c.name, q)
	return n, markOutage(err)
}

// Insert stores new records, or fails with [ErrDuplicate]. Of several, those
// before the duplicate may have been stored.
func (c Collection[T]) Insert(ctx context.Context, records ...T) error {
	docs := make([]docdb.Doc, len(records))
	for i := range records {
		var err error
		if docs[i], err = c.encode(&records[i], 0); err != nil {
			return err
		}
	}
	return markOutage(c.db.Insert(ctx, c.name, docs...))
}

// Put stores a record in place of any with the same id.
func (c Collection[T]) Put(ctx context.Context, record T) error {
	_, err := c.Upsert(ctx, c.index(&record).ID, func(stored *T, _ bool) error {
		*stored = record
		return nil
	})
	return err
}

// Update applies change to an existing record and stores the result, provided
// that nobody else wrote the record in between. Otherwise it reads again, so
// change may be called several times.
func (c Collection[T]) Update(ctx context.Context, id string, change func(*T) error) (T, error) {
	return c.Upsert(ctx, id, func(record *T, exists bool) error {
		if !exists {
			return c.missing(id)
		}
		return change(record)
	})
}

// Upsert is Update for a record that may not exist yet. change then gets a
// zero record and must fill in the fields that make its id.
func (c Collection[T]) Upsert(ctx context.Context, id string, change func(record *T, exists bool) error) (T, error) {
	for wasTaken := false; ; {
		record, rev, err := c.read(ctx, id)
		if err != nil {
			return record, err
		}
		if rev == 0 && wasTaken {
			return record, ErrDuplicate // on a unique key, since the id is still free
		}
		if err := change(&record, rev != 0); errors.Is(err, ErrUnchanged) {
			return record, nil
		} else if err != nil {
			return record, err
		}
		doc, err := c.encode(&record, rev)
		if err != nil {
			return record, err
		}
		if rev == 0 {
			err = c.db.Insert(ctx, c.name, doc)
		} else {
			err = c.db.Replace(ctx, c.name, doc)
		}
		wasTaken = rev == 0 && errors.Is(err, ErrDuplicate) && len(doc.Unique) > 0
		if errors.Is(err, docdb.ErrStale) || rev == 0 && errors.Is(err, ErrDuplicate) {
			continue
		}
		return record, markOutage(err)
	}
}

// Delete removes a record if allow, which may be nil, accepts it as it is at
// that moment. A missing record is a refusal of kind NotFound.
func (c Collection[T]) Delete(ctx context.Context, id string, allow func(*T) error) error {
	for {
		record, rev, err := c.read(ctx, id)
		if err != nil {
			return err
		}
		if rev == 0 {
			return c.missing(id)
		}
		if allow != nil {
			if err := allow(&record); err != nil {
				return err
			}
		}
		if err := c.db.Delete(ctx, c.name, docdb.Doc{ID: id, Rev: rev}); !errors.Is(err, docdb.ErrStale) {
			return markOutage(err)
		}
	}
}

// DeleteAll removes the matching records.
func (c Collection[T]) DeleteAll(ctx context.Context, q Query) error {
	return markOutage(c.db.DeleteAll(ctx, c.name, q))
}

// read returns revision 0 for a missing record.
func (c View[T]) read(ctx context.Context, id string) (record T, rev int64, err error) {
	docs, err := c.db.Get(ctx, c.name, id)
	if err != nil || len(docs) == 0 {
		return record, 0, markOutage(err)
	}
	err = c.decode(docs[0], &record)
	return record, docs[0].Rev, err
}

func (c View[T]) missing(id string) error {
	return refusal.NotFound.Errorf("There is no %s %q.", c.noun, id)
}

func (c Collection[T]) encode(record *T, rev int64) (docdb.Doc, error) {
	at := c.index(record)
	var body bytes.Buffer
	encoder := bson.NewEncoder(bson.NewDocumentWriter(&body))
	encoder.OmitEmpty()
	if err := encoder.Encode(record); err != nil {
		return docdb.Doc{}, fmt.Errorf("encode %s %s: %w", c.noun, at.ID, err)
	}
	return docdb.Doc{ID: at.ID, Rev: rev, Tags: at.Tags, Unique: at.Unique, Rank: at.Rank, Body: body.Bytes()}, nil
}

func (c View[T]) decode(doc docdb.Doc, record *T) error {
	var err error
	if own, is := any(record).(bson.Unmarshaler); is {
		err = own.UnmarshalBSON(doc.Body) // bson.Unmarshal would copy the body first
	} else {
		err = bson.Unmarshal(doc.Body, record)
	}
	if err != nil {
		return fmt.Errorf("decode %s %s: %w", c.noun, doc.ID, err)
	}
	return nil
}

func (c View[T]) decodeAll(docs []docdb.Doc, err error) ([]T, error) {
	if err != nil {
		return nil, markOutage(err)
	}
	records := make([]T, len(docs))
	for i, doc := range docs {
		if err := c.decode(doc, &records[i]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// tag makes the record match query(value), unless value is empty.
func (i *index) tag(query func(string) Query, value string) {
	if value != "" {
		i.Tags = append(i.Tags, query(value).Tag)
	}
}

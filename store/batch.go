package store

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/muster-ops/muster/store/docdb"
)

// batchSize is how many records share a write. Other writers get their turn in between.
const batchSize = 500

// UpdateEach is [Collection.Update] for distinct ids, and passes over missing
// records. After an error some may be changed. change may be given a record
// that it has changed already, and must then leave it as it is.
func (c Collection[T]) UpdateEach(ctx context.Context, ids []string, change func(*T) error) error {
	return c.inBatches(ctx, ids, c.db.Replace, func(stored docdb.Doc, record *T) (docdb.Doc, error) {
		if err := change(record); err != nil {
			return stored, err
		}
		doc, err := c.encode(record, stored.Rev)
		if err == nil && bytes.Equal(doc.Body, stored.Body) {
			err = ErrUnchanged
		}
		return doc, err
	})
}

// DeleteEach is [Collection.Delete] for distinct ids, and passes over missing
// records. After an error some may be gone.
func (c Collection[T]) DeleteEach(ctx context.Context, ids []string, allow func(*T) error) error {
	return c.inBatches(ctx, ids, c.db.Delete, func(stored docdb.Doc, record *T) (docdb.Doc, error) { return stored, allow(record) })
}

// inBatches writes what decide makes of each record. A batch in which somebody
// else wrote first is done again in halves, so that one busy record cannot
// hold up the rest for ever.
func (c Collection[T]) inBatches(ctx context.Context, ids []string,
	write func(context.Context, string, ...docdb.Doc) error, decide func(docdb.Doc, *T) (docdb.Doc, error),
) error {
	for batches := slices.Collect(slices.Chunk(ids, batchSize)); len(batches) > 0; batches = batches[1:] {
		docs, err := c.db.Get(ctx, c.name, batches[0]...)
		records, err := c.decodeAll(docs, err)
		if err != nil {
			return err
		}
		var writes []docdb.Doc
		for i := range records {
			switch doc, err := decide(docs[i], &records[i]); {
			case err == nil:
				writes = append(writes, doc)
			case !errors.Is(err, ErrUnchanged):
				return err
			}
		}
		if err := write(ctx, c.name, writes...); errors.Is(err, docdb.ErrStale) {
			batches = slices.AppendSeq(batches, slices.Chunk(batches[0], (len(batches[0])+1)/2))
		} else if err != nil {
			return markOutage(err)
		}
	}
	return nil
}

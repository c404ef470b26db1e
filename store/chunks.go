package store

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/store/docdb"
)

// A long list is read in chunks. The first holds a usual page, and shows how
// many documents make chunkBytes: enough to be worth a round trip.
const (
	firstChunk = DefaultPageSize + 1
	chunkBytes = 1 << 20
)

// inChunks calls use with the documents that match q, in order, and reads the
// next chunk while use works on the last. Unlike one List, it may see a write
// that lands between two chunks.
func (c View[T]) inChunks(ctx context.Context, q Query, use func([]docdb.Doc) error) error {
	left := q.Limit
	read := func(size int) ([]docdb.Doc, error) {
		if q.Limit = size; left > 0 {
			q.Limit = min(size, left)
		}
		docs, err := c.list(ctx, q)
		return docs, markOutage(err)
	}
	docs, err := read(firstChunk)
	for err == nil && len(docs) == q.Limit && len(docs) != left {
		chunk := docs
		q, left = past(q, chunk[len(chunk)-1].ID), max(0, left-len(chunk))
		var ahead errgroup.Group
		ahead.Go(func() (err error) {
			docs, err = read(nextChunk(chunk))
			return err
		})
		err = cmp.Or(use(chunk), ahead.Wait())
	}
	if err != nil {
		return err
	}
	return use(docs)
}

// nextChunk is how many documents like these make chunkBytes. The bounds hold
// when the next ones turn out far larger, or the last ones were.
func nextChunk(last []docdb.Doc) int {
	const fewest, most = 16, 1000
	size := 1
	for _, doc := range last {
		size += len(doc.Body)
	}
	return min(max(len(last)*chunkBytes/size, fewest), most)
}

// past narrows q to what it lists after the given id.
func past(q Query, id string) Query {
	if q.Descending {
		q.Before = id
	} else {
		q.After = id
	}
	return q
}

package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
)

// The number of records on a page.
const (
	DefaultPageSize = 100
	MaxPageSize     = 10000
)

// Paging asks for one page of a list.
type Paging struct {
	// Cursor is the Next of the page before, or empty for the first page.
	Cursor string `json:"-" query:"cursor"`
	Limit  int    `json:"-" query:"limit"`
}

// Page is part of a list. Next is empty on the last page.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
}

// Size returns the most records that the page may hold.
func (p Paging) Size() (int, error) {
	if p.Limit < 0 || p.Limit > MaxPageSize {
		return 0, refusal.Invalid.Errorf("The limit %d is out of range. Ask for 1 to %d, and follow next for more.", p.Limit, MaxPageSize)
	}
	return cmp.Or(p.Limit, DefaultPageSize), nil
}

// Page returns one page of the records that match q.
func (c View[T]) Page(ctx context.Context, q Query, p Paging) (_ Page[T], err error) {
	if p.Limit, err = p.Size(); err != nil {
		return Page[T]{}, err
	}
	if p.Cursor != "" {
		q = past(q, p.Cursor)
	}
	q.Limit = p.Limit + 1
	var chunks [][]T
	err = c.inChunks(ctx, q, func(docs []docdb.Doc) error {
		records, err := c.decodeAll(docs, nil)
		chunks = append(chunks, records)
		return err
	})
	if err != nil {
		return Page[T]{}, err
	}
	items := slices.Concat(chunks...)
	if items == nil {
		items = []T{} // served as an empty list, not a null
	}
	if len(items) <= p.Limit {
		return Page[T]{Items: items}, nil
	}
	return Page[T]{Items: items[:p.Limit], Next: c.index(&items[p.Limit-1]).ID}, nil
}

package api

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// undecodedPage is a [store.Page] read just far enough to ask for the next.
type undecodedPage struct {
	Items jsontext.Value `json:"items"`
	Next  string         `json:"next"`
}

// EachPage calls use with the items of a whole list, in pages of the given size.
// The server works on the next page while this one is decoded and used.
func EachPage[Req, Item any](ctx context.Context, c *Client, list Endpoint[Req, store.Page[Item]], size int, request func(store.Paging) Req, use func([]Item)) error {
	ask := func(cursor string) (undecodedPage, error) {
		return Endpoint[Req, undecodedPage](list).Call(ctx, c, request(store.Paging{Cursor: cursor, Limit: size}))
	}
	var items []Item
	take := func(page undecodedPage) error {
		if err := json.Unmarshal(page.Items, &items, inOnePass); err != nil {
			return refusal.Unavailable.Errorf("The answer from %s cannot be read: %w.", c.url, err)
		}
		use(items)
		items = make([]Item, 0, len(items))
		return nil
	}
	page, err := ask("")
	for err == nil && page.Next != "" {
		last := page
		var ahead errgroup.Group
		ahead.Go(func() (err error) {
			page, err = ask(last.Next)
			return err
		})
		err = cmp.Or(take(last), ahead.Wait())
	}
	if err != nil {
		return err
	}
	return take(page)
}

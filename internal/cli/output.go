package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/store"
)

// call sends one request to the server.
func (a *app) call[Req, Resp any](ctx context.Context, endpoint api.Endpoint[Req, Resp], req Req) (Resp, error) {
	client, err := a.connect(ctx)
	if err != nil {
		var none Resp
		return none, err
	}
	return endpoint.Call(ctx, client, req)
}

// show sends one request and prints the answer: as JSON under --json, else through human.
func (a *app) show[Req, Resp any](ctx context.Context, endpoint api.Endpoint[Req, Resp], req Req, human func(Resp)) error {
	resp, err := a.call(ctx, endpoint, req)
	if err != nil {
		return err
	}
	return a.print(resp, func() { human(resp) })
}

// fetch gathers up to limit items of a paged list, or all of them if limit is 0.
func (a *app) fetch[Req, Item any](ctx context.Context, endpoint api.Endpoint[Req, store.Page[Item]], limit int, request func(store.Paging) Req) ([]Item, error) {
	const pageSize = store.MaxPageSize
	items := []Item{}
	for paging := (store.Paging{Limit: pageSize}); ; {
		if limit != 0 {
			paging.Limit = min(pageSize, limit-len(items))
		}
		page, err := a.call(ctx, endpoint, request(paging))
		if items = append(items, page.Items...); err != nil || page.Next == "" || limit != 0 && len(items) >= limit {
			return items, err
		}
		paging.Cursor = page.Next
	}
}

// everything is the request of a list that takes no filter.
func everything(paging store.Paging) store.Paging { return paging }

// print prints value as JSON under --json, and otherwise calls human.
func (a *app) print(value any, human func()) error {
	if a.json {
		return writeJSON(a.out, value)
	}
	human()
	return nil
}

// say prints one line of a result.
func (a *app) say(format string, args ...any) { fmt.Fprintf(a.out, format+"\n", args...) }

// remark prints one line that is not part of the result, unless --json is set.
func (a *app) remark(format string, args ...any) {
	if !a.json {
		fmt.Fprintf(a.errs, format+"\n", args...)
	}
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printList prints items as JSON or as a table. The words of header name the
// columns; empty is what to say when there are no items.
func (a *app) printList[Item any](items []Item, empty, header string, row func(Item) []string) error {
	return a.print(items, func() {
		if len(items) == 0 {
			a.remark("%s", empty)
			return
		}
		rows := append(make([][]string, 0, 1+len(items)), strings.Fields(header))
		for _, item := range items {
			rows = append(rows, row(item))
		}
		a.table(rows)
	})
}

// fields prints a record from alternating labels and values, leaving out empty values.
func (a *app) fields(pairs ...string) {
	var rows [][]string
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			rows = append(rows, []string{pairs[i] + ":", pairs[i+1]})
		}
	}
	a.table(rows)
}

// clock formats a time for a table, in the local zone. The zero time is empty.
func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// joinPairs formats a map as sorted name=value words.
func joinPairs(values map[string]string) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		words = append(words, name+"="+values[name])
	}
	return strings.Join(words, " ")
}

// number formats n for a table. Zero is empty.
func number[N int | int64](n N) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

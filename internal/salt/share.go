package salt

import (
	"context"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/share"
)

// newSharer sends each minion id once, in order.
func newSharer[V any](gap time.Duration, send func(context.Context, []string) (V, error)) *share.Sharer[string, V] {
	return share.New(gap, func(ctx context.Context, ids []string) (V, error) {
		return send(ctx, slices.Compact(slices.Sorted(slices.Values(ids))))
	})
}

// recent remembers an answer that rarely changes. Errors are not remembered.
type recent[V any] struct{ shared *share.Sharer[string, V] }

func newRecent[V any](life time.Duration, fetch func(context.Context) (V, error)) *recent[V] {
	var (
		value V
		err   error
		until time.Time
	)
	return &recent[V]{newSharer(0, func(ctx context.Context, _ []string) (V, error) {
		if time.Now().After(until) {
			if value, err = fetch(ctx); err == nil {
				until = time.Now().Add(life)
			}
		}
		return value, err
	})}
}

func (r *recent[V]) get(ctx context.Context) (V, error) { return r.shared.Do(ctx) }

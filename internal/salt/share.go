package salt

import (
	"context"
	"slices"
	"sync"
	"time"
)

// sharer joins the callers that wait at the same time into one request for
// all their ids. A caller never gets the answer to a request that was sent
// before it asked. One of the callers makes the request, so there is no
// goroutine to stop.
type sharer[V any] struct {
	send func(ctx context.Context, ids []string) (V, error)
	gap  time.Duration // the least time between two requests
	turn chan struct{} // held while sending; guards sent
	sent time.Time

	mu   sync.Mutex
	next *round[V] // still open to more ids
}

type round[V any] struct {
	ids       []string
	done      chan struct{} // closed once the fields below are set
	value     V
	err       error
	abandoned bool // its sender was cancelled; the others must ask again
}

func newSharer[V any](gap time.Duration, send func(context.Context, []string) (V, error)) *sharer[V] {
	return &sharer[V]{send: send, gap: gap, turn: make(chan struct{}, 1)}
}

func (s *sharer[V]) do(ctx context.Context, ids ...string) (V, error) {
	for ctx.Err() == nil {
		s.mu.Lock()
		if s.next == nil {
			s.next = &round[V]{done: make(chan struct{})}
		}
		r := s.next
		r.ids = append(r.ids, ids...)
		s.mu.Unlock()

		select {
		case <-ctx.Done():
			continue
		case s.turn <- struct{}{}:
			s.lead(ctx, r)
			<-s.turn
		case <-r.done:
		}
		if !r.abandoned {
			return r.value, r.err
		}
	}
	var none V
	return none, context.Cause(ctx)
}

// lead sends r, unless an earlier holder of the turn has.
func (s *sharer[V]) lead(ctx context.Context, r *round[V]) {
	select {
	case <-r.done:
		return
	case <-time.After(time.Until(s.sent.Add(s.gap))):
	}
	s.mu.Lock()
	open := s.next == r
	if open {
		s.next = nil
	}
	s.mu.Unlock()
	if !open {
		return
	}
	s.sent = time.Now()
	slices.Sort(r.ids)
	r.value, r.err = s.send(ctx, slices.Compact(r.ids))
	r.abandoned = r.err != nil && ctx.Err() != nil
	close(r.done)
}

// recent remembers an answer that rarely changes. Errors are not remembered.
type recent[V any] struct{ shared *sharer[V] }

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

func (r *recent[V]) get(ctx context.Context) (V, error) { return r.shared.do(ctx) }

// Package share lets many hosts of a run ask a controller or master with one request.
package share

import (
	"context"
	"sync"
	"time"
)

// Sharer joins the callers that wait at the same time into one request for
// all their items. A caller never gets the answer to a request that was sent
// before it asked. One of the callers makes the request, so there is no
// goroutine to stop.
type Sharer[K, V any] struct {
	send func(ctx context.Context, items []K) (V, error)
	gap  time.Duration // the least time between two requests
	turn chan struct{} // held while sending; guards sent
	sent time.Time

	mu   sync.Mutex
	next *round[K, V] // still open to more items
}

type round[K, V any] struct {
	items     []K
	done      chan struct{} // closed once the fields below are set
	value     V
	err       error
	abandoned bool // its sender was cancelled; the others must ask again
}

// New returns a sharer that leaves at least gap between two calls of send, which never overlap.
func New[K, V any](gap time.Duration, send func(context.Context, []K) (V, error)) *Sharer[K, V] {
	return &Sharer[K, V]{send: send, gap: gap, turn: make(chan struct{}, 1)}
}

// Do adds items to the next request and returns its answer, which all its callers
// get and so none may change. The items may be sent even if ctx ends first.
func (s *Sharer[K, V]) Do(ctx context.Context, items ...K) (V, error) {
	for ctx.Err() == nil {
		s.mu.Lock()
		if s.next == nil {
			s.next = &round[K, V]{done: make(chan struct{})}
		}
		r := s.next
		r.items = append(r.items, items...)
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
func (s *Sharer[K, V]) lead(ctx context.Context, r *round[K, V]) {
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
	r.value, r.err = s.send(ctx, r.items)
	r.abandoned = r.err != nil && ctx.Err() != nil
	close(r.done)
}

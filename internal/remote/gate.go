package remote

import (
	"context"
	"sync"
	"time"
)

// gates are semaphores by name, which exist only while someone uses them.
type gates struct {
	mu   sync.Mutex
	open map[string]*gate
}

type gate struct {
	places chan struct{}
	users  int // inside or waiting; guarded by gates.mu

	// A failure of someone inside a gate with one place, for those who waited meanwhile.
	failure  error
	failedAt time.Time
}

// enter waits for one of size places. leave may be called more than once.
func (g *gates) enter(ctx context.Context, name string, size int) (_ *gate, leave func(), err error) {
	g.mu.Lock()
	one := g.open[name]
	if one == nil {
		one = &gate{places: make(chan struct{}, size)}
		g.open[name] = one
	}
	one.users++
	g.mu.Unlock()
	forget := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if one.users--; one.users == 0 {
			delete(g.open, name)
		}
	}
	select {
	case one.places <- struct{}{}:
		return one, sync.OnceFunc(func() { <-one.places; forget() }), nil
	case <-ctx.Done():
		forget()
		return nil, nil, ctx.Err()
	}
}

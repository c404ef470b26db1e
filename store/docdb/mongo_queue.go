package docdb

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// operationsAtOnce is for each collection, and well below the driver's pool of 100.
const operationsAtOnce = 32

var errNoAnswer = errors.New("it has stopped answering")

// mongoQueue makes a crowd of operations, such as one for each host of a large
// run, wait outside the driver. In there, a long wait would pass for an outage,
// and would hold up the leases and logs of other collections.
type mongoQueue struct {
	places   sync.Map // by collection, a channel with an entry for each operation under way
	answered atomic.Int64
}

// run calls operation when there is room. It waits for as long as others get
// answers, and gives up once none has for the length of patience.
func (q *mongoQueue) run(ctx context.Context, collection string, patience time.Duration, operation func() error) error {
	stored, found := q.places.Load(collection)
	if !found {
		stored, _ = q.places.LoadOrStore(collection, make(chan struct{}, operationsAtOnce))
	}
	places := stored.(chan struct{})
	for {
		before := q.answered.Load()
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
			err := operation()
			if err == nil || errors.Is(err, ErrStale) || errors.Is(err, ErrDuplicate) {
				q.answered.Add(1)
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(patience):
			if q.answered.Load() == before {
				return explainMongo(ctx, errNoAnswer)
			}
		}
	}
}

package salt

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// AwaitPing returns nil once a test.ping that the master sent after this call
// began has come back from id as the boolean true. It keeps trying until ctx
// ends or the master fails.
//
// A true ping says nothing about whose key holds the id: Compare does.
func (m *Master) AwaitPing(ctx context.Context, id string) error {
	if err := CheckID(id); err != nil {
		return err
	}
	return m.pings.await(ctx, id)
}

// Answers sends one ping, and reports whether id answered true within a few seconds.
func (m *Master) Answers(ctx context.Context, id string) (bool, error) {
	if err := CheckID(id); err != nil {
		return false, err
	}
	replies, err := m.via.ask(ctx, []string{id}, 2*time.Second, "test.ping")
	return string(replies[id]) == "true", err
}

// pinger pings all waiting ids together. Salt does not queue jobs, so a ping
// sent a moment before the minion connects is lost and takes seconds to time
// out. The next one therefore goes out without waiting for it.
type pinger struct {
	via     transport
	gap     time.Duration // between pings while some waiter is new
	overlap int           // the most pings under way at once

	mu      sync.Mutex
	waiters map[*waiter]struct{}
	stop    func() // ends the loop and waits for it; set while there are waiters
}

type waiter struct {
	id     string
	since  time.Time
	answer chan error
}

func newPinger(via transport, gap time.Duration, overlap int) *pinger {
	return &pinger{via: via, gap: gap, overlap: overlap, waiters: map[*waiter]struct{}{}}
}

func (p *pinger) await(ctx context.Context, id string) error {
	w := &waiter{id: id, since: time.Now(), answer: make(chan error, 1)}
	p.join(w)
	defer p.leave(w)
	select {
	case err := <-w.answer:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *pinger) join(w *waiter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters[w] = struct{}{}
	if p.stop == nil {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { p.loop(ctx, &running) })
		p.stop = func() { cancel(); running.Wait() }
	}
}

func (p *pinger) leave(w *waiter) {
	stop := func() {}
	p.mu.Lock()
	delete(p.waiters, w)
	if len(p.waiters) == 0 {
		stop, p.stop = p.stop, nil
	}
	p.mu.Unlock()
	stop()
}

func (p *pinger) loop(ctx context.Context, running *sync.WaitGroup) {
	slots := make(chan struct{}, p.overlap)
	ticker := time.NewTicker(p.gap)
	defer ticker.Stop()
	var sent time.Time
	for {
		if due := p.due(sent); len(due) > 0 && len(slots) < cap(slots) {
			sent = time.Now()
			slots <- struct{}{}
			running.Go(func() {
				p.ping(ctx, due)
				<-slots
			})
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// due returns everyone if it is time for a ping. The longer even the newest
// has waited, the less likely an answer is, and the less the master is asked.
func (p *pinger) due(sent time.Time) []*waiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.waiters {
		if time.Since(sent) >= min(time.Since(w.since)/8, 5*time.Second) {
			return slices.Collect(maps.Keys(p.waiters))
		}
	}
	return nil
}

func (p *pinger) ping(ctx context.Context, waiters []*waiter) {
	var ids []string
	for _, w := range waiters {
		ids = append(ids, w.id)
	}
	slices.Sort(ids)
	replies, err := p.via.ask(ctx, slices.Compact(ids), time.Second, "test.ping")
	if ctx.Err() != nil {
		return
	}
	for _, w := range waiters {
		// A silent minion is false or a sentence, and an unknown one is left out.
		if err != nil || string(replies[w.id]) == "true" {
			select {
			case w.answer <- err:
			default:
			}
		}
	}
}

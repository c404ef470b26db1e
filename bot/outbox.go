package bot

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/sleep"
	"github.com/muster-ops/muster/store"
)

const (
	// passEvery is the least time between passes, however busy the runs are.
	passEvery = 100 * time.Millisecond
	// idleEvery is how often a pass looks for room under the limits when no run moves.
	idleEvery = 500 * time.Millisecond
	// storeTimeout bounds a write that records what Slack was just sent.
	storeTimeout = 5 * time.Second
	// keepFor is how long a message waits while Slack refuses it.
	keepFor = 24 * time.Hour
)

// outbox tells Slack what the store holds and Slack has not yet heard. It only
// reads runs, so no run ever waits for Slack.
type outbox struct {
	*sender
	defaultChannel string
	publicURL      string
	threads        map[int64]*thread
	// delivered holds notices that were posted but are not yet stored as sent.
	delivered map[string]bool
}

// deliver sends until ctx ends, whenever this replica holds the lease.
func (b *Bot) deliver(ctx context.Context) {
	runs, notices := b.store.Watch(store.TopicRuns), b.store.Watch(store.TopicNotices)
	defer runs.Stop()
	defer notices.Stop()
	var box *outbox
	for failing := false; ctx.Err() == nil; {
		began := time.Now()
		var err error
		if box == nil {
			box, err = b.newOutbox(ctx)
		}
		if err == nil {
			err = box.pass(ctx)
		}
		// The longer a pass takes, the longer the rest: runs come first.
		rest := min(max(passEvery, 2*time.Since(began)), time.Second)
		switch {
		case errors.Is(err, errNotSender):
			box, rest = nil, time.Second
		case err != nil && !failing && ctx.Err() == nil:
			b.log.Warn("Slack messages are held up", "error", err)
		}
		failing = err != nil
		_ = sleep.For(ctx, rest) // the loop sees the end
		if box != nil {
			select {
			case <-runs.C:
			case <-notices.C:
			case <-time.After(box.scaled(idleEvery)):
			case <-ctx.Done():
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = b.store.Release(ctx, leaseName, b.replica) // otherwise it expires
}

func (b *Bot) newOutbox(ctx context.Context) (*outbox, error) {
	s, err := b.newSender(ctx)
	if err != nil {
		return nil, err
	}
	return &outbox{
		sender: s, defaultChannel: b.config.Slack.Channel, publicURL: b.config.PublicURL,
		threads: map[int64]*thread{}, delivered: map[string]bool{},
	}, nil
}

// pass spends what the rate limits allow at this moment, on what matters most.
func (o *outbox) pass(ctx context.Context) error {
	if err := o.holdLease(ctx); err != nil {
		return err
	}
	threads, err := o.load(ctx)
	if err != nil {
		return err
	}
	// One run's trouble must not hold up the others; the store's holds up all.
	var errs []error
	each := func(step func(context.Context, *thread) error) {
		for _, t := range threads {
			if ctx.Err() != nil || len(errs) > 0 && stopsAll(errs[len(errs)-1]) {
				return
			}
			if t.givenUp() || time.Now().Before(t.restUntil) {
				continue
			}
			if err := errors.Join(step(ctx, t), o.save(ctx, t)); err != nil {
				errs = append(errs, err)
			}
		}
	}
	each(o.postRoot)
	if err := o.postNotices(ctx); err != nil {
		errs = append(errs, err)
	}
	each(o.askApproval)
	each(func(ctx context.Context, t *thread) error { return o.postNews(ctx, t, true) })
	each(func(ctx context.Context, t *thread) error { return o.editRoot(ctx, t, true) })
	each(o.attachFile)
	slices.SortStableFunc(threads, func(a, b *thread) int { return a.edited.Compare(b.edited) })
	each(func(ctx context.Context, t *thread) error { return o.editRoot(ctx, t, false) })
	each(func(ctx context.Context, t *thread) error { return o.postNews(ctx, t, false) })
	for _, t := range threads {
		if t.finished() || t.givenUp() {
			errs = append(errs, o.forget(ctx, t))
		}
	}
	return errors.Join(errs...)
}

func stopsAll(err error) bool { return store.IsOutage(err) || errors.Is(err, errNotSender) }

// load returns the threads of the runs that Slack is yet to hear the end of,
// oldest first.
func (o *outbox) load(ctx context.Context) ([]*thread, error) {
	runs, err := o.store.Runs().List(ctx, store.RunsUnreportedTo(ops.ReporterSlack))
	if err != nil {
		return nil, err
	}
	threads := make([]*thread, len(runs))
	current := make(map[int64]*thread, len(runs))
	for i, run := range runs {
		// A thread in memory may be ahead of its stored record; never behind.
		t := o.threads[run.ID]
		if t == nil {
			stored, err := o.store.Threads().Get(ctx, store.RunKey(run.ID))
			if refusal.Is(err, refusal.NotFound) {
				stored = store.Thread{Run: run.ID, Channel: cmp.Or(run.Channel, o.defaultChannel)}
			} else if err != nil {
				return nil, err
			}
			t = &thread{Thread: stored}
		}
		t.observe(run)
		threads[i], current[run.ID] = t, t
	}
	o.threads = current
	return threads, nil
}

// save records what Slack has been sent, even during shutdown.
func (o *outbox) save(ctx context.Context, t *thread) error {
	if !t.unsaved {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	err := o.store.Threads().Put(ctx, t.Thread)
	t.unsaved = err != nil
	return err
}

// forget takes a run out of the queue.
func (o *outbox) forget(ctx context.Context, t *thread) error {
	err := o.store.MarkReported(ctx, t.Run, ops.ReporterSlack)
	if err == nil {
		err = o.store.Threads().Delete(ctx, store.RunKey(t.Run), nil)
	}
	if refusal.Is(err, refusal.NotFound) {
		return nil
	}
	return err
}

// postNotices sends the waiting notices in order, several to a message if they
// have piled up.
func (o *outbox) postNotices(ctx context.Context) error {
	if !o.can(methodPost) {
		return nil
	}
	query := store.UnsentNotices()
	query.Limit = 500
	notices, err := o.store.Notices().List(ctx, query)
	if err != nil {
		return err
	}
	byChannel := map[string][]store.Notice{}
	for _, n := range notices {
		channel := cmp.Or(n.Channel, o.defaultChannel)
		if channel == "" || time.Since(n.Time) > keepFor {
			o.delivered[n.ID] = true
		} else if !o.delivered[n.ID] {
			byChannel[channel] = append(byChannel[channel], n)
		}
	}
	for channel, waiting := range byChannel {
		if !o.canPost(channel) {
			continue
		}
		m, included := noticeMessage(waiting)
		switch _, _, err := o.post(ctx, channel, "", m); {
		case err == nil:
			for _, n := range waiting[:included] {
				o.delivered[n.ID] = true
			}
		case stopsAll(err):
			return err
		case faultOf(err) != faultPassing:
			o.shun(channel, err)
		}
	}
	return o.markDelivered(ctx)
}

func (o *outbox) markDelivered(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	for id := range o.delivered {
		_, err := o.store.Notices().Update(ctx, id, func(n *store.Notice) error {
			n.Sent = true
			return nil
		})
		if err != nil && !refusal.Is(err, refusal.NotFound) {
			return err
		}
		delete(o.delivered, id)
	}
	return nil
}

// noticeMessage takes the first notice, and as many more as fit uncut.
func noticeMessage(notices []store.Notice) (m message, included int) {
	for _, n := range notices {
		text := sentence(n.Text)
		if time.Since(n.Time) > time.Minute {
			text += markupf(" (%s)", localTime(n.Time))
		}
		if included > 0 && (included == maxSections || len(lines(m.sections...))+len(text) > maxSection) {
			break
		}
		m.sections = append(m.sections, text)
		included++
	}
	return m, included
}

package bot

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slack-go/slack"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/sleep"
	"github.com/muster-ops/muster/store"
)

const (
	// doubtFor is how long after "not confirmed" a repeated command asks first.
	doubtFor = time.Minute
	// keepRequests outlasts the ten minutes in which one signature can be valid.
	keepRequests = 30 * time.Minute
	// againMark starts the command of the button that repeats an unconfirmed one.
	againMark = "again:"
)

// doubts remembers which commands this process answered with "not confirmed",
// for when the store that would say so is still silent.
type doubts struct {
	mu    sync.Mutex
	until map[string]time.Time // by digest
}

func (d *doubts) add(digest string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.until == nil {
		d.until = map[string]time.Time{}
	}
	maps.DeleteFunc(d.until, func(_ string, until time.Time) bool { return time.Now().After(until) })
	d.until[digest] = time.Now().Add(doubtFor)
}

// covers reports whether a doubt stood when a request arrived.
func (d *doubts) covers(r *request) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	left := d.until[r.digest()].Sub(r.arrived)
	return left > 0 && left <= doubtFor
}

// digest is the same for the same user's same command, whatever its letter case.
func (r *request) digest() string {
	return store.HashToken(r.user + strings.ToLower(encode(r.words)))
}

// id makes the request count once. The button that repeats a command carries
// its own, so that a double click is one request.
func (r *request) id() string {
	if r.again != "" {
		return againMark + r.again
	}
	return r.trigger
}

func (r *request) takeAgain() {
	if len(r.words) > 0 && strings.HasPrefix(r.words[0], againMark) {
		r.again, r.words = strings.TrimPrefix(r.words[0], againMark), r.words[1:]
	}
}

func (b *Bot) notConfirmed(r *request, why markup) message {
	b.doubted.add(r.digest())
	return say(markupf("⚠️ %s is *not confirmed*. %s It may or may not take effect, so check `/muster %s` before you repeat it.",
		code(joinWords(r.words)), why, cmp.Or(b.verbOf(r).listedBy, "runs")))
}

// admit stores a request before it is acted on. It refuses a replay, and reports
// whether the request repeats a start that its caller may believe lost.
func (b *Bot) admit(ctx context.Context, r *request, v *verb) (repeats bool, err error) {
	mayRepeat := v.effect == startsRun && r.again == ""
	if mayRepeat && b.doubted.covers(r) {
		return true, nil
	}
	record := store.SlackRequest{Trigger: r.id(), Arrived: r.arrived, Command: r.digest()}
	if err := b.store.SlackRequests().Insert(ctx, record); errors.Is(err, store.ErrDuplicate) {
		return false, refusal.Conflict.Errorf("That request has been handled already, so nothing more was done.")
	} else if err != nil {
		return false, err
	}
	if r.record = &record; !mayRepeat {
		return false, nil
	}
	// Both ways in time: after a hang, the store may hear the second one first.
	// Requests closer than answerWithin were not typed in answer to each other.
	others, err := b.store.SlackRequests().List(ctx, store.SlackRequestsUnconfirmed(record.Command))
	return slices.ContainsFunc(others, func(other store.SlackRequest) bool {
		apart := other.Arrived.Sub(r.arrived).Abs()
		return apart >= answerWithin && apart <= answerWithin+doubtFor
	}), err
}

// confirm records that the caller had a definite answer in time. If that fails,
// the worst that follows is a needless question.
func (b *Bot) confirm(ctx context.Context, r *request) {
	if r.record != nil {
		r.record.Command = ""
		_ = b.store.SlackRequests().Put(ctx, *r.record)
	}
}

func askBeforeRepeating(r *request, v *verb) message {
	list := cmp.Or(v.listedBy, "runs")
	m := say(markupf("Your earlier %s was not confirmed, and may have taken effect. This one has started nothing. Start a second run?", code(joinWords(r.words))))
	m.buttons = []button{
		{label: "Show " + list, command: []string{list}},
		{label: "Start it again", command: append([]string{againMark + r.trigger}, r.words...), style: slack.StyleDanger},
	}
	return m
}

func (b *Bot) forgetRequests(ctx context.Context) {
	for sleep.For(ctx, keepRequests) == nil {
		// What a failure leaves goes the next time.
		_ = b.store.SlackRequests().DeleteAll(ctx, store.SlackRequestsBefore(time.Now().Add(-keepRequests)))
	}
}

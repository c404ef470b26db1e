package bot

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const (
	// answerWithin leaves the network a second of Slack's three.
	answerWithin = 2 * time.Second
	// workWithin is how long a request may go on after that.
	workWithin = time.Minute
)

// request is a command, a click or a submitted form, reduced to words.
type request struct {
	user, channel        string
	trigger, responseURL string
	words                []string
	// unreadable is why the text could not be split into words.
	unreadable error
	// inForm is set for a submission, whose answer may replace the form.
	inForm  bool
	arrived time.Time
	// again, if the caller has chosen to repeat an unconfirmed command, is the
	// trigger of the request at which they were asked.
	again string
	// record is what admit stored, if anything.
	record *store.SlackRequest
}

// answer acts on a request and returns the reply, within answerWithin. If the
// work takes longer, the reply says so and the result follows by itself.
func (b *Bot) answer(r *request) message {
	r.arrived = time.Now()
	r.takeAgain()
	// Unbuffered, so exactly one side delivers the result.
	result, late := make(chan message), make(chan struct{})
	started := b.spawn(func() {
		ctx, cancel := context.WithTimeout(b.life, workWithin)
		defer cancel()
		reply, definite := b.work(ctx, r)
		select {
		case result <- reply:
			if definite {
				b.confirm(ctx, r)
			}
		case <-late:
			b.tell(r, reply)
		}
	})
	if !started {
		return say("muster is shutting down, and did nothing. Try again in a moment.")
	}
	select {
	case reply := <-result:
		return reply
	case <-time.After(answerWithin):
		close(late)
	}
	if !b.changes(r) {
		return say("⏳ That is taking a while. The answer will follow here.")
	}
	return b.notConfirmed(r, "The store or a host has not answered yet. The outcome will follow here.")
}

// work reports whether its reply says for certain what became of the request.
func (b *Bot) work(ctx context.Context, r *request) (reply message, definite bool) {
	defer func() {
		if cause := recover(); cause != nil {
			b.log.Error("a Slack command panicked", "cause", cause, "stack", string(debug.Stack()))
			reply, definite = say(internalError), false
		}
	}()
	var lookUpErr error
	caller := b.ops.SlackCaller(r.user, r.channel, func(group string) bool {
		member, err := b.groups.has(ctx, group, r.user)
		lookUpErr = errors.Join(lookUpErr, err)
		return member
	})
	reply, err := b.dispatch(ctx, r, caller)
	switch refused := refusal.As(err); {
	case err == nil:
		return b.openForm(ctx, r, reply), true
	case b.changes(r) && (store.IsOutage(err) || ctx.Err() != nil):
		b.log.Warn("a Slack command was not confirmed", "user", r.user, "error", err)
		return b.notConfirmed(r, "The store is not answering."), false
	case store.IsOutage(err) || ctx.Err() != nil:
		b.log.Warn("a Slack command got no answer", "user", r.user, "error", err)
		return say("⚠️ There was no answer from the store or the cluster. Try again shortly."), false
	case refused == nil:
		b.log.Error("a Slack command failed", "user", r.user, "error", err)
		return say(internalError), false
	case refused.Kind == refusal.Forbidden && lookUpErr != nil:
		return say(markupf("%s\nSlack did not say who is in a user group, so any rights you have through it did not count. Try again shortly.", refused)), true
	default:
		return b.mistake(r, refused), true
	}
}

const internalError markup = "⚠️ muster hit an internal error. Its log has the cause."

// mistake explains a refusal, with how the command was read and how it should look.
func (b *Bot) mistake(r *request, refused *refusal.Error) message {
	m := say(sentence(refused.Error()))
	if v := b.verbOf(r); v != nil && slices.Contains([]refusal.Kind{refusal.Invalid, refusal.NotFound}, refused.Kind) {
		m.mistake = refused.Error()
		m.footer = markupf("I read: %s\nUsage: %s\nExample: %s", code(joinWords(r.words)), code(v.line(v.usage)), code(v.line(v.example)))
	}
	return m
}

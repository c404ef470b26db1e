package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// echoWindow is how long a push with another delivery id is taken for the same
// push through a second webhook, unless a rewind has been seen. Later, the same
// push may have been made again, and the branch's head decides.
const echoWindow = 5 * time.Minute

// The origins of a delivery.
const (
	originWebhook = "webhook"
	originCatchUp = "catch-up"
	originReplay  = "replay"
)

// Receipt is the answer to a webhook, which the provider shows in its own log.
type Receipt struct {
	// Status is "accepted", "ignored" or "duplicate".
	Status   string `json:"status"`
	Reason   string `json:"reason,omitempty"`
	Delivery string `json:"delivery"`
}

// ReceiveGitLab verifies and stores one of GitLab's webhooks. The work comes later.
func (o *Ops) ReceiveGitLab(ctx context.Context, header githook.Header, body []byte) (Receipt, error) {
	if err := githook.VerifyGitLab(o.config.GitLab, header, body, time.Now()); err != nil {
		return Receipt{}, err
	}
	event, ignored := githook.ParseGitLab(body)
	return o.receive(ctx, event, ignored, cmp.Or(header("Idempotency-Key"), header("webhook-id")))
}

// ReceiveGitHub verifies and stores one of GitHub's webhooks. The work comes later.
func (o *Ops) ReceiveGitHub(ctx context.Context, header githook.Header, body []byte) (Receipt, error) {
	if err := githook.VerifyGitHub(o.config.GitHub, header, body); err != nil {
		return Receipt{}, err
	}
	event, ignored := githook.ParseGitHub(header("X-GitHub-Event"), body)
	return o.receive(ctx, event, ignored, header("X-GitHub-Delivery"))
}

func (o *Ops) newDelivery(event githook.Event, ignored, origin string) store.Delivery {
	d := store.Delivery{ID: store.NewID(), Received: time.Now(), Event: event, Origin: origin, Ignored: ignored, Replayable: ignored == ""}
	if d.Replayable && !slices.ContainsFunc(o.config.Hooks, event.Matches) {
		d.Ignored = "no rule under hooks is for this project, kind of event and ref"
	}
	d.Pending = d.Ignored == ""
	return d
}

// receive stores an event. sentAs is the provider's id for the delivery, which a resend keeps.
func (o *Ops) receive(ctx context.Context, event githook.Event, ignored, sentAs string) (Receipt, error) {
	d := o.newDelivery(event, ignored, originWebhook)
	if !d.Pending {
		return Receipt{Status: "ignored", Reason: d.Ignored, Delivery: d.ID}, o.store.Deliveries().Insert(ctx, d)
	}
	d.Keys = []string{store.HashToken(event.Identity())}
	if sentAs != "" {
		d.Keys = append(d.Keys, store.HashToken(event.Provider+"/"+sentAs))
	}
	for {
		err := o.store.Deliveries().Insert(ctx, d)
		switch {
		case errors.Is(err, store.ErrDuplicate):
			err = o.markRepeat(ctx, &d)
		case err == nil && d.Pending:
			return Receipt{Status: "accepted", Delivery: d.ID}, nil
		case err == nil:
			return Receipt{Status: "duplicate", Reason: d.Ignored, Delivery: d.ID}, nil
		}
		if err != nil {
			return Receipt{}, err
		}
	}
}

// markRepeat takes from d the keys that earlier deliveries hold, and marks it as
// ignored unless it may be a new push of the same commits.
func (o *Ops) markRepeat(ctx context.Context, d *store.Delivery) error {
	var free []string
	var first store.Delivery
	for _, key := range d.Keys {
		holders, err := o.store.Deliveries().List(ctx, store.DeliveriesWithKey(key))
		if err != nil {
			return err
		}
		if len(holders) == 0 {
			free = append(free, key)
		} else {
			first = holders[0]
		}
	}
	ownID := len(free) > 0 && free[len(free)-1] != store.HashToken(d.Event.Identity())
	pushedAgain := ownID && d.Event.Kind == githook.Push && d.Event.Branch() != ""
	if pushedAgain && time.Since(first.Received) <= echoWindow {
		var err error
		if pushedAgain, err = o.rewoundFrom(ctx, d.Event); err != nil {
			return err
		}
	}
	if d.Keys = free; first.ID != "" && !pushedAgain {
		d.Pending, d.Ignored = false, "it repeats delivery "+first.ID
	}
	return nil
}

// rewoundFrom reports whether a rule has seen the branch go back from the event's commit to the one before.
func (o *Ops) rewoundFrom(ctx context.Context, e githook.Event) (bool, error) {
	var lanes []string
	for _, rule := range o.config.Hooks {
		if e.Matches(rule) {
			lanes = append(lanes, laneOf(rule, e))
		}
	}
	heads, err := o.store.Heads().Find(ctx, lanes...)
	return slices.ContainsFunc(heads, func(head store.Head) bool { return head.SHA == e.Before && slices.Contains(head.Past, e.SHA) }), err
}

// ListDeliveries lists git events and what became of each, newest first.
func (o *Ops) ListDeliveries(ctx context.Context, c Caller, p store.Paging) (store.Page[store.Delivery], error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "delivery.list"}); err != nil {
		return store.Page[store.Delivery]{}, err
	}
	return o.store.Deliveries().Page(ctx, store.Query{Descending: true}, p)
}

// DeliveryID names a delivery.
type DeliveryID struct {
	ID string `json:"-" params:"id"`
}

// GetDelivery returns one delivery.
func (o *Ops) GetDelivery(ctx context.Context, c Caller, r DeliveryID) (store.Delivery, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "delivery.get", object: r.ID}); err != nil {
		return store.Delivery{}, err
	}
	return o.store.Deliveries().Get(ctx, strings.TrimSpace(r.ID))
}

// ReplayDelivery puts a delivery's event to today's rules, as a new delivery.
// It runs a commit again, but still never one that its branch has left behind.
func (o *Ops) ReplayDelivery(ctx context.Context, c Caller, r DeliveryID) (store.Delivery, error) {
	return o.asAdmin(ctx, c, act{verb: "delivery.replay", object: r.ID}, func(*act) (store.Delivery, error) {
		old, err := o.store.Deliveries().Get(ctx, strings.TrimSpace(r.ID))
		if err != nil {
			return old, err
		}
		d := o.newDelivery(old.Event, "", originReplay)
		if !old.Replayable {
			d.Ignored = old.Ignored
		}
		if d.Ignored != "" {
			return d, refusal.Conflict.Errorf("That delivery would start nothing: %s.", d.Ignored)
		}
		return d, o.store.Deliveries().Insert(ctx, d)
	})
}

// DeliverySummary says in a line what became of a delivery.
func DeliverySummary(d store.Delivery) string {
	switch {
	case d.Ignored != "":
		return "ignored: " + d.Ignored
	case d.Pending:
		return strings.TrimSpace("pending. " + d.Delayed)
	}
	var parts []string
	for _, outcome := range d.Outcomes {
		parts = append(parts, outcome.Hook+": "+outcome.Text)
	}
	return strings.Join(parts, "; ")
}

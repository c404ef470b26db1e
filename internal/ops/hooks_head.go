package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const (
	pastCommits = 200
	// guessAfter is how long a question to GitLab is repeated when it can be done without.
	guessAfter = 30 * time.Second
)

// advance moves the head of a rule's branch or tag to the delivery's commit,
// unless that is an older one, and says why no run is due if none is.
func (h *Hooks) advance(ctx context.Context, d store.Delivery, rules []config.Hook) (skipped string, err error) {
	e := d.Event
	if e.Branch() == "" {
		return h.advanceTag(ctx, d, rules[0])
	}
	return h.moveHead(ctx, d, headOf(rules[0], e), func(head *store.Head) (string, error) {
		if why, err := h.behind(ctx, d, *head); why != "" || err != nil {
			return why, err
		}
		touched, err := h.touches(ctx, d, *head, rules)
		past := slices.DeleteFunc(slices.Concat(head.Past, []string{head.SHA, e.Before}, e.Commits), func(sha string) bool { return sha == "" || sha == e.SHA })
		*head = store.Head{SHA: e.SHA, Committed: e.Committed, Pipeline: e.Pipeline, Past: past[max(0, len(past)-pastCommits):]}
		if !touched {
			head.Skipped = "none of its paths changed"
		}
		return "", err
	})
}

// moveHead lets move change a head for a delivery, or say why it stays. The
// verdict is stored with the head, so that it stands if the work is repeated.
func (h *Hooks) moveHead(ctx context.Context, d store.Delivery, name string, move func(*store.Head) (stays string, err error)) (skipped string, err error) {
	_, err = h.store.Heads().Upsert(ctx, name, func(head *store.Head, _ bool) error {
		if head.Delivery == d.ID {
			skipped = head.Skipped
			return store.ErrUnchanged
		}
		// Another replica may have finished with it, and moved the head on since.
		if now, err := h.store.Deliveries().Get(ctx, d.ID); err != nil || !now.Pending {
			skipped = "another replica dealt with it"
			return cmp.Or(err, store.ErrUnchanged)
		}
		if skipped, err = move(head); skipped != "" || err != nil {
			return cmp.Or(err, store.ErrUnchanged)
		}
		head.Lane, head.Delivery, skipped = name, d.ID, head.Skipped
		return nil
	})
	return skipped, err
}

// headOf names the head of the event's branch or tag. No branch's name has a colon.
func headOf(rule config.Hook, e githook.Event) string {
	if e.Tag() != "" {
		return laneOf(rule, e) + ":" + e.Tag()
	}
	return laneOf(rule, e)
}

// advanceTag notes a tag for catching up. A tag that a webhook brings runs
// whatever its commit's age, since somebody has just chosen it. When a missed one
// was pushed is not known, so it runs only if it builds on the rule's last tag.
func (h *Hooks) advanceTag(ctx context.Context, d store.Delivery, rule config.Hook) (skipped string, err error) {
	e, api := d.Event, h.apiFor(d.Event)
	if api == nil || e.Kind != githook.Push {
		return "", nil
	}
	lane := laneOf(rule, e)
	skipped, err = h.moveHead(ctx, d, headOf(rule, e), func(head *store.Head) (string, error) {
		if e.SHA == head.SHA && head.Delivery != "" && d.Origin != originReplay && (head.Skipped == "" || d.Origin == originCatchUp) {
			return "this tag came already, in delivery " + head.Delivery, nil
		}
		*head = store.Head{SHA: e.SHA}
		last, err := h.store.Heads().Find(ctx, lane)
		if err != nil || d.Origin != originCatchUp || len(last) == 0 {
			return "", err
		}
		builds, err := api.IsAncestor(ctx, e.ProjectKey(), last[0].SHA, e.SHA)
		if !builds {
			head.Skipped = fmt.Sprintf("its webhook was missed, and it does not build on the last tag's commit %.8s. Replay it if it should run", last[0].SHA)
		}
		if refusal.Is(err, refusal.NotFound) { // they share no history
			err = nil
		}
		return "", err
	})
	if skipped != "" || err != nil {
		return skipped, err
	}
	return h.moveHead(ctx, d, lane, func(last *store.Head) (string, error) {
		last.SHA = e.SHA
		return "", nil
	})
}

// optional drops the error of a question that can be done without, unless asking again soon may help.
func optional(d store.Delivery, err error) error {
	if mustWait(err) && time.Since(d.Received) < guessAfter {
		return err
	}
	return nil
}

// behind says why an event is no newer than the head, if it is not. Deliveries
// can be lost, repeated and out of order.
func (h *Hooks) behind(ctx context.Context, d store.Delivery, head store.Head) (why string, err error) {
	e := d.Event
	older := fmt.Sprintf("the branch has moved on to %.8s", head.SHA)
	switch {
	case e.Pipeline < head.Pipeline:
		return older, nil
	case e.Kind == githook.Pipeline:
		return "", nil
	case e.SHA == head.SHA && head.Delivery != "" && d.Origin != originReplay:
		return "this commit came already, in delivery " + head.Delivery, nil
	}
	follows := head.SHA == "" && d.Origin != originCatchUp || e.SHA == head.SHA || e.Before == head.SHA && d.Origin == originWebhook
	// GitLab knows best which side of a gap the event is on, and whether a commit
	// that was left behind is wanted again. If it is down, the delivery waits.
	if api := h.apiFor(e); api != nil && (!follows || d.Origin == originReplay || slices.Contains(head.Past, e.SHA)) {
		live, err := api.Branch(ctx, e.ProjectKey(), e.Branch())
		switch {
		case err == nil && live.SHA == e.SHA:
			return "", nil
		case err == nil:
			return fmt.Sprintf("the branch has moved on to %.8s", live.SHA), nil
		case refusal.Is(err, refusal.NotFound) && d.Origin == originCatchUp:
			return "the branch has been deleted", nil
		case mustWait(err) || d.Origin == originCatchUp:
			return "", err
		}
	}
	if follows {
		return "", nil
	}
	dated := !e.Committed.IsZero() && !head.Committed.IsZero() && !e.Committed.Equal(head.Committed)
	if slices.Contains(head.Past, e.SHA) || dated && e.Committed.Before(head.Committed) || !dated && slices.Contains(head.Past, e.Before) {
		return older, nil
	}
	return "", nil
}

// touches reports whether a path of the rules has changed since the head. If
// that cannot be found out, it has.
func (h *Hooks) touches(ctx context.Context, d store.Delivery, head store.Head, rules []config.Hook) (bool, error) {
	var patterns []string
	for _, rule := range rules {
		if len(rule.Paths) == 0 {
			return true, nil
		}
		patterns = append(patterns, rule.Paths...)
	}
	e, from := d.Event, head.SHA
	if from == "" || from == e.SHA {
		from = e.Before
	}
	if d.Origin == originReplay && head.Skipped == "" && head.SHA == e.SHA || githook.Touches(patterns, e.Paths...) {
		return true, nil
	}
	// GitLab does not mark a force push, whose commits leave out what it took
	// away, so the payload's list is trusted only if GitLab cannot be asked.
	listed := e.AllPaths && from == e.Before
	api := h.apiFor(e)
	if from = cmp.Or(from, e.DefaultBranch); api == nil || from == "" || from == e.Branch() {
		return !listed, nil
	}
	paths, all, err := api.ChangedPaths(ctx, e.ProjectKey(), from, e.SHA)
	return !all && !listed || githook.Touches(patterns, paths...), optional(d, err)
}

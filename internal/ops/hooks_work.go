package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/gitlab"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const (
	reporterGitLab = "gitlab"
	hookVariable   = "MUSTER_HOOK="
	// gitLabPatience is how long a delivery waits for GitLab's API to come back.
	gitLabPatience = time.Hour
)

// Hooks does the work that stored deliveries call for. Its passes are safe to
// repeat, and to run on two replicas at once.
type Hooks struct {
	*Ops
	gitlab *gitlab.Client // nil without a token

	mu     sync.Mutex       // guards posted
	posted map[int64]string // the state last sent for each active run
}

// Hooks returns the worker for the configured rules.
func (o *Ops) Hooks() (h *Hooks, err error) {
	h = &Hooks{Ops: o, posted: map[int64]string{}}
	if o.config.GitLab.Token != "" {
		h.gitlab, err = gitlab.New(o.config.GitLab.URL, o.config.GitLab.Token)
	}
	return h, err
}

// apiFor returns nil if the event's provider cannot be asked anything.
func (h *Hooks) apiFor(e githook.Event) *gitlab.Client {
	if e.Provider != githook.GitLab {
		return nil
	}
	return h.gitlab
}

// Work deals with the pending deliveries, oldest first. One that has to wait
// holds up the later ones for its branch, or its project's later tags, and no others.
func (h *Hooks) Work(ctx context.Context, now time.Time) error {
	waiting := map[string]bool{}
	q := store.PendingDeliveries()
	for q.Limit = 100; ; {
		page, err := h.store.Deliveries().List(ctx, q)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, d := range page {
			ref := d.Event.Provider + d.Event.ProjectKey() + "/" + d.Event.Branch()
			if q.After = d.ID; !waiting[ref] && !d.RetryAt.After(now) {
				if d, err = h.workOn(ctx, d, now); err != nil {
					return err
				}
			}
			waiting[ref] = waiting[ref] || d.Pending
		}
	}
}

// mustWait reports whether err is no verdict on a delivery.
func mustWait(err error) bool {
	return refusal.Is(err, refusal.Unavailable) || refusal.Is(err, refusal.TooMany)
}

func (h *Hooks) workOn(ctx context.Context, d store.Delivery, now time.Time) (store.Delivery, error) {
	var outcomes []store.HookOutcome
	var delay error
	for _, rules := range h.rulesFor(d.Event) {
		outcome := store.HookOutcome{Hook: rules[0].Name}
		run, skipped, err := h.apply(ctx, d, rules)
		switch {
		case ctx.Err() != nil || store.IsOutage(err):
			return d, cmp.Or(ctx.Err(), err)
		case mustWait(err) && now.Sub(d.Received) < gitLabPatience:
			delay = err
		case err != nil:
			outcome.Text = "could not start: " + clip(err.Error())
			text := fmt.Sprintf("The hook %s %s\nIt was for %.8s on %s of %s. To try again: muster hook replay %s", outcome.Hook, outcome.Text, d.Event.SHA, d.Event.Ref, d.Event.Project, d.ID)
			if err := h.announce(ctx, store.Notice{Key: "hook/" + d.ID + "/" + outcome.Hook, Channel: rules[0].Channel, Text: text}); err != nil {
				return d, err
			}
			h.postFailure(ctx, d, outcome.Hook)
		default:
			outcome.Run, outcome.Text = run, cmp.Or(skipped, fmt.Sprint("run ", run))
		}
		outcomes = append(outcomes, outcome)
	}
	return h.store.Deliveries().Update(ctx, d.ID, func(d *store.Delivery) error {
		switch {
		case !d.Pending:
			return store.ErrUnchanged
		case delay != nil:
			d.Delayed, d.RetryAt = clip(delay.Error()), now.Add(min(now.Sub(d.Received)/2, time.Minute)+time.Second)
		case len(outcomes) == 0:
			d.Pending, d.Ignored = false, "the rule for it has left the config"
		default:
			d.Pending, d.Outcomes, d.Delayed = false, outcomes, ""
		}
		return nil
	})
}

// rulesFor returns the rules that match an event, those of one name together.
func (h *Hooks) rulesFor(e githook.Event) (named [][]config.Hook) {
	for _, rule := range h.config.Hooks {
		if !e.Matches(rule) {
			continue
		}
		if i := slices.IndexFunc(named, func(rules []config.Hook) bool { return rules[0].Name == rule.Name }); i >= 0 {
			named[i] = append(named[i], rule)
		} else {
			named = append(named, []config.Hook{rule})
		}
	}
	return named
}

// laneOf names what must run in order: one rule's pushes to one branch, or all its tags.
func laneOf(rule config.Hook, e githook.Event) string {
	return fmt.Sprintf("hook/%s/%s/%s/%s/%s", e.Provider, e.ProjectKey(), e.Kind, rule.Name, e.Branch())
}

var errOvertaken = refusal.Conflict.Errorf("A newer push came first.")

// apply starts the rules' task for a delivery, or says why not.
func (h *Hooks) apply(ctx context.Context, d store.Delivery, rules []config.Hook) (run int64, skipped string, err error) {
	rule, e := rules[0], d.Event
	lane := laneOf(rule, e)
	if skipped, err = h.advance(ctx, d, rules); skipped != "" || err != nil {
		return 0, skipped, err
	}
	ord := order{name: cmp.Or(rule.Task, rule.Name), inputs: rule.Inputs, lane: lane, plan: store.Plan{Env: append(e.Env(), hookVariable+rule.Name)}}
	if h.apiFor(e) != nil {
		ord.reporters = []string{reporterGitLab}
	}
	var unusable error
	if ord.fromRepository = rule.TaskFile != ""; ord.fromRepository {
		ord.source, unusable = h.repositoryTask(ctx, rule, e)
	} else {
		ord.source, unusable = h.storedSource(ctx, rule.Task)
	}
	caller := Automation("hook", rule.Name, rule.Groups...)
	caller.Channel, caller.From = rule.Channel, fmt.Sprintf("%s %s@%.8s by %s", e.Project, cmp.Or(e.Branch(), e.Tag()), e.SHA, e.User)
	// The key is looked at first, so a run that a crash left unrecorded is found again.
	started, err := h.launchChoosing(ctx, caller, once{key: "hook/" + d.ID + "/" + rule.Name}, act{verb: "run.start", object: ord.name}, func() (order, error) {
		if e.Branch() == "" || unusable != nil {
			return ord, unusable
		}
		head, err := h.store.Heads().Get(ctx, lane)
		if err == nil && head.Delivery != d.ID {
			err = errOvertaken
		}
		return ord, err
	})
	switch {
	case errors.Is(err, errOvertaken):
		return 0, "a newer push came first", nil
	case err != nil || e.Branch() == "":
		return started.ID, "", err
	}
	return started.ID, "", h.replaceWaiting(ctx, started)
}

// replaceWaiting cancels the earlier runs of a lane that have not begun.
func (h *Hooks) replaceWaiting(ctx context.Context, newest store.Run) error {
	q := store.RunsInLane(newest.Lane)
	q.Before, q.Limit = store.RunKey(newest.ID), 10
	earlier, err := h.store.Runs().List(ctx, q)
	for _, run := range earlier {
		if err == nil && !run.Status.Final() {
			err = h.cancelUnbegun(ctx, run.ID, newest.Requester, fmt.Sprintf("replaced by run %d, for a newer push", newest.ID))
		}
	}
	return err
}

// cancelUnbegun cancels a run only if it has not begun.
func (o *Ops) cancelUnbegun(ctx context.Context, id int64, by store.Actor, why string) error {
	_, err := o.store.CancelRun(ctx, id, store.Decision{By: by, Reason: why}, func(r *store.Run) error {
		if r.Epoch > 0 {
			return refusal.Conflict.Errorf("Run %d has begun.", id)
		}
		return nil
	})
	if refusal.Is(err, refusal.Conflict) || refusal.Is(err, refusal.NotFound) {
		return nil
	}
	return o.audited(ctx, Caller{Actor: by}, act{verb: "run.cancel", object: why, run: id}, err)
}

// announce logs something that a trigger could not do or has noticed, and tells Slack.
func (o *Ops) announce(ctx context.Context, n store.Notice) error {
	o.log.Warn(n.Text)
	if !o.config.Slack.Enabled() {
		return nil
	}
	return o.store.PostNotice(ctx, n)
}

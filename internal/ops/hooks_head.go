package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/gitlab"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const (
	pastCommits = 200
	// guessAfter is how long a question to GitLab is repeated when it can be done without.
	guessAfter = 30 * time.Second
)

// advance moves a lane's head to the delivery's commit, unless that is an older
// one, and says why no run is due if none is. The verdict is stored with the
// head, so that it stands if the work is repeated.
func (h *Hooks) advance(ctx context.Context, d store.Delivery, lane string, rules []config.Hook) (skipped string, err error) {
	e := d.Event
	_, err = h.store.Heads().Upsert(ctx, lane, func(head *store.Head, _ bool) error {
		if head.Delivery == d.ID {
			skipped = head.Skipped
			return store.ErrUnchanged
		}
		// Another replica may have finished with it, and moved the head on since.
		if now, err := h.store.Deliveries().Get(ctx, d.ID); err != nil || !now.Pending {
			skipped = "another replica dealt with it"
			return cmp.Or(err, store.ErrUnchanged)
		}
		if skipped, err = h.behind(ctx, d, *head); skipped != "" || err != nil {
			return cmp.Or(err, store.ErrUnchanged)
		}
		if touched, err := h.touches(ctx, d, *head, rules); err != nil {
			return err
		} else if !touched {
			skipped = "none of its paths changed"
		}
		past := slices.DeleteFunc(slices.Concat(head.Past, []string{head.SHA, e.Before}, e.Commits), func(sha string) bool { return sha == "" || sha == e.SHA })
		*head = store.Head{
			Lane: lane, SHA: e.SHA, Committed: e.Committed, Pipeline: e.Pipeline, Past: past[max(0, len(past)-pastCommits):], Delivery: d.ID, Skipped: skipped,
		}
		return nil
	})
	return skipped, err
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

// CatchUp stores a delivery for each watched GitLab branch that has moved with
// no webhook to say so. The branches that a new rule finds are only noted.
func (h *Hooks) CatchUp(ctx context.Context) (err error) {
	for _, rule := range h.config.Hooks {
		if h.gitlab != nil && rule.Provider == githook.GitLab && rule.Event == githook.Push {
			err = errors.Join(err, h.catchUp(ctx, rule))
		}
	}
	return err
}

func (h *Hooks) catchUp(ctx context.Context, rule config.Hook) error {
	project, err := h.gitlab.Project(ctx, rule.Project)
	if err != nil {
		return err
	}
	branches, err := h.watchedBranches(ctx, rule, project)
	if err != nil {
		return err
	}
	// The record says that these patterns have had their first look, so a branch
	// with no head has been made since.
	watch := fmt.Sprintf("watch/%d/%s/%s", project.ID, rule.Name, store.HashToken(fmt.Sprint(rule.Branches, len(rule.Tags) > 0, project.DefaultBranch)))
	watches, err := h.store.Heads().Find(ctx, watch)
	if err != nil {
		return err
	}
	watched, complete := len(watches) > 0, true
	for _, branch := range branches {
		e := githook.Event{
			Provider: githook.GitLab, Kind: githook.Push, ProjectID: project.ID, Project: project.Path, DefaultBranch: project.DefaultBranch,
			Ref: githook.BranchRef(branch.Name), SHA: branch.SHA,
		}
		if !e.Matches(rule) {
			continue
		}
		// A webhook that is waiting its turn must not find its own commit noted as the past.
		if pending, err := h.store.Deliveries().Count(ctx, store.PendingDeliveries()); err != nil {
			return err
		} else if _, unseen := h.store.Heads().Get(ctx, laneOf(rule, e)); unseen != nil && pending > 0 {
			complete = false
			continue
		}
		if err := h.noteOrDeliver(ctx, laneOf(rule, e), e, watched); err != nil {
			return err
		}
	}
	if watched || !complete {
		return nil
	}
	return h.store.Heads().Put(ctx, store.Head{Lane: watch})
}

// noteOrDeliver stores a delivery if a branch's head differs from the one noted.
// Until its rule is watched, a branch with none noted is only noted.
func (h *Hooks) noteOrDeliver(ctx context.Context, lane string, e githook.Event, watched bool) error {
	head, err := h.store.Heads().Upsert(ctx, lane, func(head *store.Head, exists bool) error {
		if exists || watched {
			return store.ErrUnchanged
		}
		*head = store.Head{Lane: lane, SHA: e.SHA}
		return nil
	})
	if err != nil || head.SHA == e.SHA {
		return err
	}
	// With no Before, the delivery is checked against the branch again when its turn comes.
	d := h.newDelivery(e, "", originCatchUp)
	d.Keys = []string{store.HashToken(originCatchUp + lane + head.Delivery + e.Identity())}
	if err := h.store.Deliveries().Insert(ctx, d); !errors.Is(err, store.ErrDuplicate) {
		return err
	}
	return nil
}

func (h *Hooks) watchedBranches(ctx context.Context, rule config.Hook, project gitlab.Project) (branches []gitlab.Ref, err error) {
	names := rule.Branches
	if len(names)+len(rule.Tags) == 0 && project.DefaultBranch != "" {
		names = []string{project.DefaultBranch}
	}
	if strings.ContainsAny(strings.Join(names, ""), `*?[{\`) {
		return h.gitlab.Branches(ctx, rule.Project)
	}
	for _, name := range names {
		if branch, err := h.gitlab.Branch(ctx, rule.Project, name); err == nil {
			branches = append(branches, branch)
		} else if !refusal.Is(err, refusal.NotFound) {
			return nil, err
		}
	}
	return branches, nil
}

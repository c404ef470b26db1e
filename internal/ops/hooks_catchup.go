package ops

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/gitlab"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// CatchUp stores a delivery for each watched GitLab branch or tag that has moved
// with no webhook to say so. The refs that a new rule finds are only noted.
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
	events, err := h.watchedRefs(ctx, rule, project)
	if err != nil {
		return err
	}
	// The record says that these patterns have had their first look, so a ref
	// with no head has been made since.
	watch := fmt.Sprintf("watch/%d/%s/%s", project.ID, rule.Name, store.HashToken(fmt.Sprint(rule.Branches, rule.Tags, project.DefaultBranch)))
	watches, err := h.store.Heads().Find(ctx, watch)
	if err != nil {
		return err
	}
	// A webhook that is waiting its turn must not find its own commit noted as the past.
	pending, err := h.store.Deliveries().Count(ctx, store.PendingDeliveries())
	if err != nil {
		return err
	}
	watched, complete := len(watches) > 0, true
	for _, e := range events {
		heads, err := h.store.Heads().Find(ctx, headOf(rule, e))
		switch {
		case err != nil:
			return err
		case len(heads) > 0 && heads[0].SHA == e.SHA:
		case len(heads) == 0 && pending > 0:
			complete = false
		default:
			if err := h.noteOrDeliver(ctx, headOf(rule, e), e, watched); err != nil {
				return err
			}
		}
	}
	if watched || !complete {
		return nil
	}
	// Until the rule runs a tag, the newest counts as its last.
	if n := len(events); n > 0 && events[n-1].Tag() != "" {
		if err := h.store.Heads().Insert(ctx, store.Head{Lane: laneOf(rule, events[n-1]), SHA: events[n-1].SHA}); err != nil && !errors.Is(err, store.ErrDuplicate) {
			return err
		}
	}
	return h.store.Heads().Put(ctx, store.Head{Lane: watch})
}

// watchedRefs returns a push for each of the rule's refs as it is now: the branches, then the tags, oldest first.
func (h *Hooks) watchedRefs(ctx context.Context, rule config.Hook, project gitlab.Project) (events []githook.Event, err error) {
	add := func(fullName func(string) string, refs []gitlab.Ref) {
		for _, ref := range refs {
			e := githook.Event{
				Provider: githook.GitLab, Kind: githook.Push, ProjectID: project.ID, Project: project.Path, DefaultBranch: project.DefaultBranch,
				Ref: fullName(ref.Name), SHA: ref.SHA,
			}
			if e.Matches(rule) {
				events = append(events, e)
			}
		}
	}
	branches, err := h.watchedBranches(ctx, rule, project)
	if add(githook.BranchRef, branches); err != nil || len(rule.Tags) == 0 {
		return events, err
	}
	tags, err := h.gitlab.Tags(ctx, rule.Project)
	add(githook.TagRef, tags)
	return events, err
}

// noteOrDeliver stores a delivery if a ref's head differs from the one noted.
// Until its rule is watched, a ref with none noted is only noted.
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

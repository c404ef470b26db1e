package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/githook"
	"github.com/muster-ops/muster/internal/gitlab"
	"github.com/muster-ops/muster/store"
)

const statusPrefix = "muster/"

// statusPatience is how long after a run's end its status is still worth sending.
const statusPatience = 24 * time.Hour

// ReportStatuses sends GitLab the commit status of each run that has changed.
// Runs go in order, so that a retry's status is never hidden by the first run's.
func (h *Hooks) ReportStatuses(ctx context.Context, now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	runs, err := h.store.Runs().List(ctx, store.RunsUnreportedTo(reporterGitLab))
	if err != nil {
		return err
	}
	var delays error
	held := map[string]bool{}
	for _, run := range runs {
		if held[run.Lane] || h.posted[run.ID] == commitState(run) {
			continue
		}
		err := h.postStatus(ctx, run)
		if ctx.Err() != nil || store.IsOutage(err) {
			return err
		}
		if mustWait(err) && (!run.Status.Final() || now.Sub(run.Finished) < statusPatience) {
			held[run.Lane], delays = true, errors.Join(delays, err)
			continue
		}
		if err := h.settleStatus(ctx, run, err); err != nil {
			return err
		}
	}
	return delays
}

// settleStatus records that a state was sent, or refused for good. The run is not affected.
func (h *Hooks) settleStatus(ctx context.Context, run store.Run, refused error) error {
	if refused != nil {
		text := fmt.Sprintf("The commit status of run %d was not set. %v", run.ID, refused)
		if err := h.announce(ctx, store.Notice{Key: fmt.Sprint("status/", run.ID), Channel: run.Channel, Text: text}); err != nil {
			return err
		}
	}
	if !run.Status.Final() {
		h.posted[run.ID] = commitState(run)
		return nil
	}
	delete(h.posted, run.ID)
	return h.store.MarkReported(ctx, run.ID, reporterGitLab)
}

func commitState(run store.Run) string {
	switch {
	case run.Status == store.Succeeded:
		return gitlab.Success
	case run.Status == store.Cancelled:
		return gitlab.Canceled
	case run.Status.Final():
		return gitlab.Failed
	case run.Epoch > 0:
		return gitlab.Running
	}
	return gitlab.Pending
}

func (h *Hooks) postStatus(ctx context.Context, run store.Run) error {
	plan, err := h.store.PlanOf(ctx, run)
	if err != nil || h.gitlab == nil {
		return err
	}
	// Whoever can see the commit can see this, so it holds nothing that a host said.
	status := gitlab.Status{State: commitState(run), Description: fmt.Sprintf("Run %d: %s", run.ID, run.Status)}
	status.Project, status.Ref, status.SHA = githook.CommitOf(plan.Env)
	// The name is the rule's: two rules may run one task, and neither may hide the other's failure.
	for _, pair := range plan.Env {
		if name, found := strings.CutPrefix(pair, hookVariable); found {
			status.Name = statusPrefix + name
		}
	}
	if h.config.PublicURL != "" {
		status.TargetURL = fmt.Sprintf("%s/runs/%d", h.config.PublicURL, run.ID)
	}
	return h.gitlab.SetStatus(ctx, status)
}

// postFailure marks a commit whose rule could not start, which would otherwise
// look as if all was well. It is tried once: the delivery and Slack say it too.
func (h *Hooks) postFailure(ctx context.Context, d store.Delivery, hook string) {
	e := d.Event
	if h.apiFor(e) == nil {
		return
	}
	err := h.gitlab.SetStatus(ctx, gitlab.Status{
		Project: e.ProjectKey(), Ref: cmp.Or(e.Branch(), e.Tag()), SHA: e.SHA,
		Name: statusPrefix + hook, State: gitlab.Failed, Description: "No run could start. See delivery " + d.ID,
	})
	if err != nil {
		h.log.Warn("commit status not set", "delivery", d.ID, "error", err)
	}
}

// Check asks GitLab for each project that a rule names, and looks for each rule's task.
func (h *Hooks) Check(ctx context.Context) (findings []Finding) {
	for _, rule := range h.config.Hooks {
		var err error
		if rule.Task != "" {
			_, err = h.storedSource(ctx, rule.Task)
		}
		if err == nil && h.gitlab != nil && rule.Provider == githook.GitLab {
			_, err = h.gitlab.Project(ctx, rule.Project)
		}
		finding := FindingOf("hook "+rule.Name, "It has what it needs.", err)
		secrets := map[string]string{githook.GitLab: h.config.GitLab.Secret + h.config.GitLab.SigningToken, githook.GitHub: h.config.GitHub.Secret}
		if err == nil && secrets[rule.Provider] == "" {
			finding = Finding{"hook " + rule.Name, Broken, "No webhook is accepted until " + rule.Provider + ".secret is set."}
		}
		findings = append(findings, finding)
	}
	return findings
}

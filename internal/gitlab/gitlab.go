// Package gitlab makes the few calls to GitLab's API that webhooks need.
//
// An error that may pass by itself is a refusal.Unavailable. Any other will
// come again. Nothing is retried here. A project is its id or its path.
package gitlab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	api "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/muster-ops/muster/internal/refusal"
)

const (
	// timeout outlasts the ten seconds that GitLab waits for a commit's lock.
	timeout   = 20 * time.Second
	maxAnswer = 64 << 20
	maxText   = 255
)

// The states of a commit status.
const (
	Pending  = "pending"
	Running  = "running"
	Success  = "success"
	Failed   = "failed"
	Canceled = "canceled"
)

// Client is safe for concurrent use.
type Client struct{ api *api.Client }

// New returns a client. It makes no call.
func New(url, token string) (*Client, error) {
	// A redirect is not followed, since the token would go with it.
	web := &http.Client{Timeout: timeout, Transport: bounded{}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	client, err := api.NewClient(token, api.WithBaseURL(url), api.WithHTTPClient(web), api.WithoutRetries(), api.WithUserAgent("muster"))
	if err != nil {
		return nil, refusal.Invalid.Errorf("gitlab.url cannot be used: %w.", err)
	}
	return &Client{api: client}, nil
}

// bounded limits the size of an answer.
type bounded struct{}

func (bounded) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		answer.Body = http.MaxBytesReader(nil, answer.Body, maxAnswer)
	}
	return answer, err
}

func explain(what string, err error) error {
	answer, answered := errors.AsType[*api.ErrorResponse](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, api.ErrNotFound):
		return refusal.NotFound.Errorf("GitLab does not have %s, or gitlab.token may not see it.", what)
	case tooLarge:
		return refusal.TooLarge.Errorf("GitLab's answer about %s is larger than %d MiB.", what, maxAnswer>>20)
	case !answered:
		return refusal.Unavailable.Errorf("GitLab did not answer about %s: %w.", what, err)
	}
	switch code := answer.Response.StatusCode; {
	case code >= http.StatusInternalServerError, code == http.StatusConflict, code == http.StatusTooManyRequests:
		return refusal.Unavailable.Errorf("GitLab answered %d about %s.", code, what)
	default:
		return refusal.Forbidden.Errorf("GitLab answered %d about %s: %.200s. Check gitlab.url, and that gitlab.token has the api scope and a role that may push there.", code, what, answer.Message)
	}
}

// Project is a repository.
type Project struct {
	ID                  int64
	Path, DefaultBranch string
}

// Project looks a project up.
func (c *Client) Project(ctx context.Context, project string) (Project, error) {
	found, _, err := c.api.Projects.GetProject(project, nil, api.WithContext(ctx))
	if err != nil {
		return Project{}, explain("the project "+project, err)
	}
	return Project{ID: found.ID, Path: found.PathWithNamespace, DefaultBranch: found.DefaultBranch}, nil
}

// Ref is a branch or a tag as it is now.
type Ref struct {
	Name, SHA string
	Protected bool
	// Committed is the time of a tag's commit.
	Committed time.Time
}

func branchOf(b *api.Branch) Ref {
	if b == nil || b.Commit == nil {
		return Ref{}
	}
	return Ref{Name: b.Name, SHA: b.Commit.ID, Protected: b.Protected}
}

// Branch returns one branch.
func (c *Client) Branch(ctx context.Context, project, name string) (Ref, error) {
	found, _, err := c.api.Branches.GetBranch(project, name, api.WithContext(ctx))
	return branchOf(found), explain(fmt.Sprintf("the branch %q", name), err)
}

// Branches returns all of a project's branches.
func (c *Client) Branches(ctx context.Context, project string) ([]Ref, error) {
	all, err := allRefs(branchOf, func(page api.ListOptions) ([]*api.Branch, *api.Response, error) {
		return c.api.Branches.ListBranches(project, &api.ListBranchesOptions{ListOptions: page}, api.WithContext(ctx))
	})
	return all, explain("the branches of "+project, err)
}

func allRefs[T any](refOf func(T) Ref, list func(api.ListOptions) ([]T, *api.Response, error)) (all []Ref, err error) {
	for page := int64(1); page != 0; {
		found, answer, err := list(api.ListOptions{PerPage: 100, Page: page})
		if err != nil {
			return nil, err
		}
		for _, item := range found {
			all = append(all, refOf(item))
		}
		page = answer.NextPage
	}
	return all, nil
}

func tagOf(t *api.Tag) Ref {
	if t == nil || t.Commit == nil {
		return Ref{}
	}
	tag := Ref{Name: t.Name, SHA: t.Commit.ID, Protected: t.Protected}
	if t.Commit.CommittedDate != nil {
		tag.Committed = *t.Commit.CommittedDate
	}
	return tag
}

// Tag returns one tag, with the commit that it points at.
func (c *Client) Tag(ctx context.Context, project, name string) (Ref, error) {
	found, _, err := c.api.Tags.GetTag(project, name, api.WithContext(ctx))
	return tagOf(found), explain(fmt.Sprintf("the tag %q", name), err)
}

// Tags returns all of a project's tags, those of the oldest commits first.
func (c *Client) Tags(ctx context.Context, project string) ([]Ref, error) {
	all, err := allRefs(tagOf, func(page api.ListOptions) ([]*api.Tag, *api.Response, error) {
		return c.api.Tags.ListTags(project, &api.ListTagsOptions{ListOptions: page}, api.WithContext(ctx))
	})
	slices.Reverse(all) // GitLab lists the newest first, which settles ties
	slices.SortStableFunc(all, func(a, b Ref) int { return a.Committed.Compare(b.Committed) })
	return all, explain("the tags of "+project, err)
}

// IsAncestor reports whether a commit is in the history of tip.
func (c *Client) IsAncestor(ctx context.Context, project, sha, tip string) (bool, error) {
	base, _, err := c.api.Repositories.MergeBase(project, &api.MergeBaseOptions{Ref: &[]string{sha, tip}}, api.WithContext(ctx))
	return err == nil && base != nil && base.ID == sha, explain(fmt.Sprintf("the history of commit %.8s", sha), err)
}

// ChangedPaths returns the paths that differ between two commits, whether or
// not one descends from the other, and whether that is all of them.
func (c *Client) ChangedPaths(ctx context.Context, project, from, to string) (paths []string, all bool, err error) {
	found, _, err := c.api.Repositories.Compare(project, &api.CompareOptions{From: &from, To: &to, Straight: new(true)}, api.WithContext(ctx))
	if err != nil || found == nil {
		return nil, false, explain("the changes up to "+to, err)
	}
	for _, diff := range found.Diffs {
		if diff != nil {
			paths = append(paths, diff.OldPath, diff.NewPath)
		}
	}
	return paths, !found.CompareTimeout, nil
}

// File returns a file as it is at a commit.
func (c *Client) File(ctx context.Context, project, path, sha string) (string, error) {
	content, _, err := c.api.RepositoryFiles.GetRawFile(project, path, &api.GetRawFileOptions{Ref: &sha}, api.WithContext(ctx))
	return string(content), explain(fmt.Sprintf("the file %s at %.8s", path, sha), err)
}

// Status is a commit status.
type Status struct {
	Project, SHA string
	// Ref is the branch's or tag's short name.
	Ref                    string
	Name, State            string
	Description, TargetURL string
}

// SetStatus posts a status. Posting the present state again is no error.
func (c *Client) SetStatus(ctx context.Context, s Status) error {
	clipped := func(text string) *string { return new(fmt.Sprintf("%.*s", maxText, text)) }
	options := &api.SetCommitStatusOptions{State: api.BuildStateValue(s.State), Ref: &s.Ref, Name: clipped(s.Name), Description: clipped(s.Description)}
	if s.TargetURL != "" {
		options.TargetURL = &s.TargetURL
	}
	_, _, err := c.api.Commits.SetCommitStatus(s.Project, s.SHA, options, api.WithContext(ctx))
	if answer, ok := errors.AsType[*api.ErrorResponse](err); ok && strings.Contains(answer.Message, "Cannot transition status") {
		return nil
	}
	return explain(fmt.Sprintf("the status of commit %.8s", s.SHA), err)
}

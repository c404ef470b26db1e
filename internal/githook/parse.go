package githook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	maxText    = 1024
	maxPaths   = 2000
	maxCommits = 20
	// gitHubCommits is the most commits that GitHub lists.
	gitHubCommits = 2048
)

// payload has the fields that matter of both providers' events.
type payload struct {
	ObjectKind   string `json:"object_kind"`
	EventName    string `json:"event_name"`
	Ref          string `json:"ref"`
	Before       string `json:"before"`
	After        string `json:"after"`
	CheckoutSHA  string `json:"checkout_sha"`
	UserUsername string `json:"user_username"`
	ProjectID    int64  `json:"project_id"`
	TotalCommits int    `json:"total_commits_count"`
	Commits      []struct {
		ID, Timestamp            string
		Added, Modified, Removed []string
	} `json:"commits"`
	Project    project                   `json:"project"`
	User       struct{ Username string } `json:"user"`
	Attributes struct {
		ID                       int64
		Status, SHA, Source, Ref string
		Tag                      bool
	} `json:"object_attributes"`

	Repository project                `json:"repository"`
	Forced     bool                   `json:"forced"`
	HeadCommit struct{ ID string }    `json:"head_commit"`
	Sender     struct{ Login string } `json:"sender"`
}

type project struct {
	ID            int64  `json:"id"`
	Path          string `json:"path_with_namespace"`
	FullName      string `json:"full_name"`
	DefaultBranch string `json:"default_branch"`
}

// ParseGitLab reads a delivery. If ignored is not empty, it says why the event
// can start nothing. The kind comes from the body, since a system hook's header
// does not give it.
func ParseGitLab(body []byte) (e Event, ignored string) {
	var p payload
	err := json.Unmarshal(body, &p)
	e = Event{
		Provider: GitLab, Kind: cmp.Or(p.ObjectKind, p.EventName), ProjectID: cmp.Or(p.Project.ID, p.ProjectID),
		Project: p.Project.Path, DefaultBranch: p.Project.DefaultBranch,
	}
	switch {
	case e.Kind != "" && !slices.Contains([]string{Push, "tag_push", Pipeline}, e.Kind):
		ignored = fmt.Sprintf("muster acts on push, tag and pipeline events, not on %.40q", e.Kind)
	case err != nil || e.Kind == "":
		ignored = "the body is not one of GitLab's events; remove any custom webhook template"
	case e.Kind == Pipeline:
		ignored = e.readPipeline(p)
	default:
		e.User, e.SHA = p.UserUsername, p.CheckoutSHA
		if !strings.HasPrefix(p.Ref, tagPrefix) {
			e.SHA = p.After // of an annotated tag, after is the tag object
		}
		ignored = e.readPush(p, p.TotalCommits <= len(p.Commits))
	}
	return e.checked(ignored)
}

// ParseGitHub is ParseGitLab for a delivery with this X-GitHub-Event header.
func ParseGitHub(kind string, body []byte) (e Event, ignored string) {
	// GitHub's default content type is a form.
	if form, isForm := bytes.CutPrefix(body, []byte("payload=")); isForm {
		text, _ := url.QueryUnescape(string(form)) // if it fails, so does the JSON
		body = []byte(text)
	}
	var p payload
	err := json.Unmarshal(body, &p)
	e = Event{Provider: GitHub, Kind: kind, ProjectID: p.Repository.ID, Project: p.Repository.FullName, DefaultBranch: p.Repository.DefaultBranch, User: p.Sender.Login}
	switch {
	case kind != Push:
		ignored = fmt.Sprintf("muster acts on push events, not on %.40q", kind)
	case err != nil:
		ignored = "the body is not one of GitHub's push events"
	default:
		e.SHA = cmp.Or(p.HeadCommit.ID, p.After)
		ignored = e.readPush(p, len(p.Commits) < gitHubCommits && !p.Forced)
	}
	return e.checked(ignored)
}

func isNothing(sha string) bool { return strings.Trim(sha, "0") == "" }

func (e *Event) readPush(p payload, allCommits bool) (ignored string) {
	e.Kind, e.Ref = Push, p.Ref
	if !isNothing(p.Before) {
		e.Before = p.Before
	}
	if isNothing(p.After) || isNothing(e.SHA) {
		e.SHA = ""
		return "the branch or tag was deleted"
	}
	for _, commit := range p.Commits {
		e.Paths = append(append(append(e.Paths, commit.Added...), commit.Modified...), commit.Removed...)
		if commitID.MatchString(commit.ID) {
			e.Commits = append(e.Commits, commit.ID)
		}
		if commit.ID == e.SHA {
			e.Committed, _ = time.Parse(time.RFC3339, commit.Timestamp) // it only breaks ties
		}
	}
	slices.Sort(e.Paths)
	e.Paths, e.Commits = slices.Compact(e.Paths), e.Commits[max(0, len(e.Commits)-maxCommits):]
	listed := len(e.Paths)
	e.Paths = slices.DeleteFunc(e.Paths[:min(listed, maxPaths)], func(path string) bool { return len(path) > maxText })
	// A rewind and a system hook list no commits, although files have changed.
	e.AllPaths = allCommits && len(p.Commits) > 0 && len(e.Paths) == listed
	return ""
}

func (e *Event) readPipeline(p payload) (ignored string) {
	pipeline := p.Attributes
	e.Pipeline, e.SHA, e.User, e.Ref = pipeline.ID, pipeline.SHA, p.User.Username, branchPrefix+pipeline.Ref
	if pipeline.Tag {
		e.Ref = tagPrefix + pipeline.Ref
	}
	switch {
	case pipeline.Source == "external":
		return "the pipeline was made by a commit status, such as muster's own"
	case strings.HasSuffix(pipeline.Source, "_request_event"):
		return "the pipeline is a merge request's"
	case pipeline.Source == "parent_pipeline":
		return "the pipeline is part of another"
	case pipeline.Status != "success":
		return fmt.Sprintf("the pipeline is %.20q, and only one that succeeded starts a run", pipeline.Status)
	}
	return ""
}

// checked ignores an event with values that git or the provider would never send, and drops them.
func (e Event) checked(ignored string) (Event, string) {
	for _, text := range []*string{&e.Kind, &e.Project, &e.Ref, &e.Before, &e.SHA, &e.User, &e.DefaultBranch} {
		if len(*text) > maxText || strings.ContainsFunc(*text, unicode.IsControl) {
			*text, ignored = "", cmp.Or(ignored, "a name in the event is too long, or holds a control character")
		}
	}
	switch {
	case ignored != "":
	case e.Branch() == "" && e.Tag() == "":
		ignored = "the ref is neither a branch nor a tag"
	case !commitID.MatchString(e.SHA) || e.Before != "" && !commitID.MatchString(e.Before):
		ignored = "the event's commit id is not one"
	}
	return e, ignored
}

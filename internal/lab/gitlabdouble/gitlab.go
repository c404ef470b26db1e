// Package gitlabdouble stands in for one GitLab project: it sends its webhooks
// and serves its API, as GitLab's documentation describes them. It fails the
// test on any call that GitLab would not understand.
package gitlabdouble

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The project, and the secrets that muster needs for it.
const (
	ProjectID = 42
	Project   = "infra/site"
	Secret    = "hook-secret-7d1"
	Token     = "double-api-token"

	listedCommits = 20
)

var nothing = strings.Repeat("0", 40)

// GitLab is safe for concurrent use. The branch main is its only protected ref.
type GitLab struct {
	URL string

	t        testing.TB
	mu       sync.Mutex
	commits  map[string]commit
	branches map[string]string
	tags     []tag
	statuses []Status
	failing  int
}

type tag struct{ name, sha string }

type commit struct {
	id     string
	parent string
	at     time.Time
	files  map[string]string
}

// New starts a project whose main has one commit.
func New(t testing.TB) *GitLab {
	g := &GitLab{t: t, commits: map[string]commit{}, branches: map[string]string{}}
	server := httptest.NewServer(g.routes())
	t.Cleanup(server.Close)
	g.URL = server.URL
	g.Push("main", Files{"README": "site"})
	return g
}

// Config returns muster's gitlab section for this server.
func (g *GitLab) Config() string {
	return fmt.Sprintf("gitlab: {secret: %s, url: %q, token: %s}\n", Secret, g.URL, Token)
}

// Files is what one commit writes.
type Files map[string]string

// Hook is one event as one webhook sends it.
type Hook struct {
	SHA  string
	Body map[string]any
	// Key is its Idempotency-Key.
	Key string
}

// Headers returns the delivery's headers as pairs of name and value.
func (h Hook) Headers() []string {
	return []string{"Authorization", "", "X-Gitlab-Token", Secret, "X-Gitlab-Event", "Push Hook", "Idempotency-Key", h.Key, "X-Gitlab-Webhook-UUID", rand.Text()}
}

// ViaGroup returns the same event as a second webhook sends it.
func (h Hook) ViaGroup() Hook {
	h.Key += "-group"
	return h
}

// Push adds commits to a branch, which starts from main if it is new.
func (g *GitLab) Push(branch string, commits ...Files) Hook {
	g.mu.Lock()
	defer g.mu.Unlock()
	before, exists := g.branches[branch]
	tip := g.commits[before]
	if !exists {
		tip = g.commits[g.branches["main"]]
	}
	var listed []map[string]any
	for _, written := range commits {
		files := map[string]string{}
		maps.Copy(files, tip.files)
		maps.Copy(files, written)
		id := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, len(g.commits))))[:40]
		tip = commit{id: id, parent: tip.id, at: time.Date(2026, 1, 1, 0, len(g.commits), 0, 0, time.UTC), files: files}
		g.commits[id] = tip
		listed = append(listed, map[string]any{
			"id": id, "timestamp": tip.at.Format(time.RFC3339), "message": "$(reboot) <!channel>\n- stage: {}",
			"added": []string{}, "modified": slices.Sorted(maps.Keys(written)), "removed": []string{},
		})
	}
	return g.move(branch, tip.id, listed)
}

// Rewind force-pushes a branch to an earlier commit, or deletes it if sha is empty.
func (g *GitLab) Rewind(branch, sha string) Hook {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.move(branch, sha, nil)
}

func (g *GitLab) move(branch, to string, commits []map[string]any) Hook {
	body := event("push")
	maps.Copy(body, map[string]any{
		"ref": "refs/heads/" + branch, "ref_protected": branch == "main", "before": nothing, "after": nothing, "checkout_sha": nil,
		"user_username": "ann", "total_commits_count": len(commits), "commits": commits[max(0, len(commits)-listedCommits):],
	})
	if before, exists := g.branches[branch]; exists {
		body["before"] = before
	}
	if delete(g.branches, branch); to != "" {
		g.branches[branch], body["after"], body["checkout_sha"] = to, to, to
	}
	return Hook{SHA: to, Body: body, Key: rand.Text()}
}

func event(kind string) map[string]any {
	return map[string]any{"object_kind": kind, "project": project()}
}

func project() map[string]any {
	return map[string]any{"id": ProjectID, "path_with_namespace": Project, "default_branch": "main"}
}

// PushTag is Tag for a tag that the API lists too.
func (g *GitLab) PushTag(name, sha string) Hook {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tags = append(g.tags, tag{name, sha})
	return Tag(name, sha)
}

// Tag returns the push of an annotated tag on a commit.
func Tag(name, sha string) Hook {
	body := event("tag_push")
	maps.Copy(body, map[string]any{"ref": "refs/tags/" + name, "before": nothing, "after": strings.Repeat("f", 40), "checkout_sha": sha, "user_username": "ann"})
	return Hook{SHA: sha, Body: body, Key: rand.Text()}
}

// Pipeline returns the event of a pipeline on main.
func Pipeline(id int, sha, status, source string) Hook {
	body := event("pipeline")
	body["user"] = map[string]any{"username": "ann"}
	body["object_attributes"] = map[string]any{
		"id": id, "sha": sha, "ref": "main", "tag": false, "status": status, "source": source, "created_at": "2016-08-12 15:23:28 UTC", "duration": 1.5,
		"variables": []map[string]string{{"key": "PASSWORD", "value": "pipeline-secret"}},
	}
	return Hook{SHA: sha, Body: body, Key: rand.Text()}
}

// Fail makes every API call answer with this status, until it is called with 0.
func (g *GitLab) Fail(status int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failing = status
}

// Status is a commit status that was accepted.
type Status struct {
	SHA         string `json:"-"`
	State       string `json:"state"`
	Ref         string `json:"ref"`
	Name        string `json:"name"`
	TargetURL   string `json:"target_url"`
	Description string `json:"description"`
}

// Statuses returns those of a commit, oldest first.
func (g *GitLab) Statuses(sha string) []Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.statuses), func(s Status) bool { return s.SHA != sha })
}

func (g *GitLab) wrong(r *http.Request, what string) (int, any) {
	g.t.Errorf("GitLab double: %s %s: %s", r.Method, r.URL, what)
	return http.StatusBadRequest, what
}

// Package githook verifies and reads the webhooks of GitLab and GitHub, and
// matches them to rules. Every text in an Event is the pusher's own.
package githook

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/muster-ops/muster/internal/config"
)

// The providers, and the kinds of event that can start a run.
const (
	GitLab = "gitlab"
	GitHub = "github"

	Push     = "push"
	Pipeline = "pipeline"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

var commitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// Event is what muster keeps of a webhook. It leaves out commit messages and
// pipeline variables.
type Event struct {
	Provider  string `json:"provider"`
	Kind      string `json:"kind"`
	ProjectID int64  `json:"projectId,omitempty"`
	Project   string `json:"project,omitempty"`
	// Ref is in full, as in refs/heads/main.
	Ref string `json:"ref,omitempty"`
	// Before is empty for a new ref and for a pipeline.
	Before   string `json:"before,omitempty"`
	SHA      string `json:"sha,omitempty"`
	User     string `json:"user,omitempty"`
	Pipeline int64  `json:"pipeline,omitempty"`

	DefaultBranch string `json:"-"`
	// Committed is the time of commit SHA, and Commits the ids of those pushed, as far as the payload says.
	Committed time.Time `json:"-"`
	Commits   []string  `json:"-"`
	// Paths are those changed since Before. Unless AllPaths is set, there may be more.
	Paths    []string `json:"-"`
	AllPaths bool     `json:"-"`
}

// BranchRef returns a branch's full ref.
func BranchRef(name string) string { return branchPrefix + name }

// TagRef returns a tag's full ref.
func TagRef(name string) string { return tagPrefix + name }

// Branch returns the branch's name, or "" for a tag.
func (e Event) Branch() string { return after(e.Ref, branchPrefix) }

// Tag returns the tag's name, or "" for a branch.
func (e Event) Tag() string { return after(e.Ref, tagPrefix) }

func after(text, prefix string) string {
	if rest, found := strings.CutPrefix(text, prefix); found {
		return rest
	}
	return ""
}

// ProjectKey names the project in a way that a rename does not change, if the payload allows.
func (e Event) ProjectKey() string {
	if e.ProjectID == 0 {
		return e.Project
	}
	return strconv.FormatInt(e.ProjectID, 10)
}

// Identity is the same for one push or pipeline however it is delivered.
func (e Event) Identity() string {
	return fmt.Sprintf("%s/%s/%s/%s..%s/%d", e.Provider, e.ProjectKey(), e.Ref, e.Before, e.SHA, e.Pipeline)
}

// Env returns the event as NAME=value pairs for a task's commands.
func (e Event) Env() []string {
	return []string{
		"MUSTER_GIT_PROJECT=" + e.Project, "MUSTER_GIT_PROJECT_ID=" + e.ProjectKey(), "MUSTER_GIT_REF=" + e.Ref,
		"MUSTER_GIT_BRANCH=" + e.Branch(), "MUSTER_GIT_TAG=" + e.Tag(), "MUSTER_GIT_SHA=" + e.SHA, "MUSTER_GIT_USER=" + e.User,
	}
}

// CommitOf returns the project, short ref and commit in what Env returned.
func CommitOf(env []string) (project, ref, sha string) {
	value := func(name string) string {
		for _, pair := range env {
			if text := after(pair, "MUSTER_GIT_"+name+"="); text != "" {
				return text
			}
		}
		return ""
	}
	return value("PROJECT_ID"), cmp.Or(value("BRANCH"), value("TAG")), value("SHA")
}

// Matches reports whether the rule is for this project, kind of event and ref.
// Paths are a matter for Touches.
func (e Event) Matches(rule config.Hook) bool {
	switch {
	case rule.Provider != e.Provider || rule.Event != e.Kind:
		return false
	case !strings.EqualFold(rule.Project, e.Project) && rule.Project != e.ProjectKey():
		return false
	case e.Tag() != "":
		return Touches(rule.Tags, e.Tag())
	case len(rule.Branches)+len(rule.Tags) == 0:
		return e.Branch() == e.DefaultBranch
	}
	return Touches(rule.Branches, e.Branch())
}

// Touches reports whether a pattern matches one of the names. A * stops at a
// slash, and ** does not.
func Touches(patterns []string, names ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return doublestar.MatchUnvalidated(pattern, name) })
	})
}

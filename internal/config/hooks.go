package config

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// GitLab is the gitlab section. With neither Secret nor SigningToken, its
// webhook route accepts nothing.
type GitLab struct {
	Secret string `yaml:"secret"`
	// SigningToken, once set, is demanded of every delivery.
	SigningToken string `yaml:"signingToken"`
	// URL and Token reach the API, for statuses, files and catching up.
	URL   string `yaml:"url"`
	Token string `yaml:"token"`
}

// SigningKey returns the bytes that SigningToken stands for, or nil.
func (g GitLab) SigningKey() []byte {
	text, prefixed := strings.CutPrefix(g.SigningToken, "whsec_")
	key, err := base64.StdEncoding.DecodeString(text)
	if !prefixed || err != nil || len(key) == 0 {
		return nil
	}
	return key
}

// GitHub is the github section. Without a Secret, its webhook route accepts nothing.
type GitHub struct {
	Secret string `yaml:"secret"`
}

// What a rule can let a task from a repository use besides its hosts.
const (
	AllowDownloads = "downloads" // the server's network
	AllowFiles     = "files"     // the server's files folder
	AllowFetch     = "fetch"     // the server's disk
	AllowSalt      = "salt"      // the Salt master
	AllowSlurm     = "slurm"     // the Slurm controller, to drain and resume
)

// Hook is a rule that starts a task for some git events.
type Hook struct {
	// Name tells the rule from others for its project. Load sets its default, the task's name.
	Name     string `yaml:"name"`
	Provider string `yaml:"provider"`
	// Project is a path such as infra/site, or a numeric id.
	Project string `yaml:"project"`
	// Event is "push", which takes in tags, or "pipeline".
	Event string `yaml:"event"`
	// Branches, Tags and Paths hold patterns. With no branches and no tags, the
	// rule is for the project's default branch.
	Branches []string `yaml:"branches"`
	Tags     []string `yaml:"tags"`
	Paths    []string `yaml:"paths"`

	// Task names a stored task. TaskFile and ValuesFile are read from the
	// repository instead, at the event's commit.
	Task       string            `yaml:"task"`
	TaskFile   string            `yaml:"taskFile"`
	ValuesFile string            `yaml:"valuesFile"`
	Inputs     map[string]string `yaml:"inputs"`
	// Groups holds the host groups that the task may act on.
	Groups []string `yaml:"groups"`
	// Secrets holds those that a TaskFile may ask for.
	Secrets []string `yaml:"secrets"`
	// Allow holds what else a TaskFile may use, such as [AllowFiles].
	Allow   []string `yaml:"allow"`
	Channel string   `yaml:"channel"`
}

func (c *Config) hookProblems() []string {
	var found complaints
	lab := &c.GitLab
	for _, value := range []*string{&lab.Secret, &lab.SigningToken, &lab.URL, &lab.Token, &c.GitHub.Secret} {
		*value = strings.TrimSpace(*value)
	}
	found.url("gitlab.url", lab.URL, "https", "http")
	found.unless(lab.Token == "" || lab.URL != "", "gitlab.token: needs gitlab.url, so that it goes to no other server")
	found.unless(lab.SigningToken == "" || lab.SigningKey() != nil, "gitlab.signingToken: must be as GitLab shows it, starting with whsec_")
	for i := range c.Hooks {
		hook, key := &c.Hooks[i], fmt.Sprintf("hooks[%d].", i)
		found.under(key, hook.problems(c))
		found.unless(!slices.ContainsFunc(c.Hooks[:i], hook.clashes), "%sname: an earlier rule for this project is also called %s, but starts something else. Give each a name", key, hook.Name)
	}
	return found
}

// clashes allows two rules of one name if they differ only in when they apply.
func (h *Hook) clashes(other Hook) bool {
	return other.Name == h.Name && other.Provider == h.Provider && strings.EqualFold(other.Project, h.Project) &&
		(other.Task != h.Task || other.TaskFile != h.TaskFile || other.ValuesFile != h.ValuesFile || !maps.Equal(other.Inputs, h.Inputs))
}

func (h *Hook) problems(c *Config) []string {
	var found complaints
	h.Project, h.Task, h.Event = strings.Trim(h.Project, "/ "), strings.TrimSpace(h.Task), cmp.Or(h.Event, "push")
	h.Name = cmp.Or(strings.TrimSpace(h.Name), h.Task, strings.TrimSuffix(path.Base(h.TaskFile), path.Ext(h.TaskFile)))
	found.oneOf("provider", &h.Provider, "gitlab", "github")
	found.oneOf("event", &h.Event, "push", "pipeline")
	found.unless(h.Project != "" && !strings.ContainsAny(h.Project, ": "), "project: give the project's path, such as infra/site, or its id")
	found.unless(h.Provider != "github" || h.Event != "pipeline", "event: pipeline is for GitLab only")
	found.unless(h.Event != "pipeline" || len(h.Paths) == 0, "paths: a pipeline's event names no paths; filter in the pipeline, or use push")
	for key, patterns := range map[string][]string{"branches": h.Branches, "tags": h.Tags, "paths": h.Paths} {
		for _, pattern := range patterns {
			found.unless(pattern != "" && doublestar.ValidatePattern(pattern) && !strings.HasPrefix(pattern, "refs/") && !strings.HasPrefix(pattern, "/") && !strings.HasPrefix(pattern, "./"),
				"%s: %q is not a pattern such as main, v* or slurm/**", key, pattern)
		}
	}
	found.unless((h.Task == "") != (h.TaskFile == ""), "task: give either task, for a stored task, or taskFile, for one in the repository")
	found.unless(h.TaskFile != "" || h.ValuesFile == "" && len(h.Secrets)+len(h.Allow) == 0, "taskFile: valuesFile, secrets and allow go only with a taskFile")
	for i := range h.Allow {
		found.oneOf("allow", &h.Allow[i], AllowDownloads, AllowFiles, AllowFetch, AllowSalt, AllowSlurm)
	}
	if h.TaskFile != "" {
		found.unless(h.Provider == "gitlab" && c.GitLab.Token != "", "taskFile: is read through GitLab's API, so it needs provider gitlab, gitlab.url and gitlab.token")
		found.unless(fs.ValidPath(h.TaskFile) && fs.ValidPath(cmp.Or(h.ValuesFile, ".")), "taskFile: paths start from the repository's top, as in deploy/task.yaml")
		found.unless(len(h.Groups) > 0, "groups: list the host groups that a task from the repository may act on")
	}
	found.channel(h.Channel)
	return found
}

package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/suggest"
)

// entryName suits a name that is typed in Slack and sent in a URL.
var entryName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$`)

const wantEntryName = "a name of up to 63 letters, digits, dots, dashes and underscores"

// settle tidies the values, and returns what is wrong with them.
func (c *Config) settle() []string {
	found := complaints(c.serverProblems())
	found.under("database.", c.Database.problems())
	found.under("proxy.", c.Proxy.problems())
	found.under("login.", c.Login.problems(c.exposure()))
	for i := range c.Access {
		found.under(fmt.Sprintf("access[%d].", i), c.Access[i].problems())
	}
	found.from(c.Slack.Validate())
	if c.Salt != nil {
		found.from(c.Salt.Validate())
	}
	for name, cluster := range c.Clusters {
		found.match("clusters."+name, entryName, wantEntryName, name)
		found.under("clusters."+name+".", cluster.problems())
		if cluster.Slinky != nil {
			found.names("clusters."+name+".slinky.kubernetes", cluster.Slinky.Kubernetes, c.Kubernetes)
		}
	}
	for name, pool := range c.Pools {
		found.match("pools."+name, entryName, wantEntryName, name)
		found.under("pools."+name+".", pool.problems(c.Clusters, c.Salt != nil))
		if pool.Slinky != nil && pool.Slinky.Kubernetes != "" {
			found.names("pools."+name+".slinky.kubernetes", pool.Slinky.Kubernetes, c.Kubernetes)
		}
	}
	for name, cluster := range c.Kubernetes {
		found.match("kubernetes."+name+".namespace", objectName, "the name of a namespace", cluster.Namespace)
	}
	found = slices.Concat(found, c.hookProblems(), c.scheduleProblems())
	slices.Sort(found) // maps have no order
	return found
}

// under adds a section's complaints, with the section's key before theirs.
func (c *complaints) under(prefix string, problems []string) {
	for _, problem := range problems {
		*c = append(*c, prefix+problem)
	}
}

// from adds each line of err, which may be nil.
func (c *complaints) from(err error) {
	if err != nil {
		c.under("", strings.Split(err.Error(), "\n"))
	}
}

// oneOf lets a word be written in any letter case, and leaves it in lower case.
func (c *complaints) oneOf(key string, word *string, valid ...string) {
	*word = strings.ToLower(strings.TrimSpace(*word))
	c.unless(slices.Contains(valid, *word), "%s: %q must be one of %s", key, *word, strings.Join(slices.DeleteFunc(valid, func(v string) bool { return v == "" }), ", "))
}

func (c *complaints) names(key, name string, section map[string]Kubernetes) {
	_, listed := section[name]
	c.unless(listed, "%s: %q is not listed under kubernetes.%s", key, name, suggest.Hint(name, slices.Sorted(maps.Keys(section))))
}

func (c *complaints) channel(id string) {
	if id != "" {
		err := CheckSlackChannel(id)
		c.unless(err == nil, "channel: %v", err)
	}
}

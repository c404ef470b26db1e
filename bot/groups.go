package bot

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/slack-go/slack"

	"github.com/muster-ops/muster/internal/config"
)

const (
	// groupsFor is how long someone taken out of a user group keeps its rights.
	groupsFor = time.Minute
	// groupWithin bounds a look-up, which holds up even those who need no group.
	groupWithin = 4 * time.Second
	// groupFailureFor keeps a failing look-up from being repeated for every command.
	groupFailureFor = 5 * time.Second
)

// groups caches the members of the user groups that access names.
type groups struct {
	client *slack.Client
	log    *slog.Logger
	byID   map[string]*group // fixed once made
}

type group struct {
	mu      sync.Mutex // held during a look-up, so that callers share one
	members []string
	err     error
	expires time.Time
}

func newGroups(client *slack.Client, access []config.Access, log *slog.Logger) *groups {
	g := &groups{client: client, log: log, byID: map[string]*group{}}
	for _, entry := range access {
		for _, id := range entry.SlackGroups {
			g.byID[id] = &group{}
		}
	}
	return g
}

// has reports whether a user is in a group. If Slack cannot say, the answer is
// no, with the error: an old list is never used.
func (g *groups) has(ctx context.Context, id, user string) (bool, error) {
	cached := g.byID[id]
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if time.Now().After(cached.expires) {
		ctx, cancel := context.WithTimeout(ctx, groupWithin)
		defer cancel()
		cached.members, cached.err = g.client.GetUserGroupMembersContext(ctx, id)
		keep := groupsFor
		if cached.err != nil {
			g.log.Warn("cannot look up a Slack user group, so it grants nothing", "group", id, "error", cached.err)
			keep = groupFailureFor
		}
		if limited, ok := errors.AsType[*slack.RateLimitedError](cached.err); ok {
			keep = max(keep, limited.RetryAfter)
		}
		cached.expires = time.Now().Add(keep)
	}
	return slices.Contains(cached.members, user), cached.err
}

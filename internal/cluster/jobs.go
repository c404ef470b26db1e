package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
)

// DefaultTokenLifetime is that of a user's token, unless the config sets another.
const DefaultTokenLifetime = 30 * time.Minute

// callTokenLifetime is that of the token minted for each of muster's own calls,
// which therefore never meets an expired one. It allows for some clock skew.
const callTokenLifetime = 5 * time.Minute

// ClusterOrOnly is [Site.Cluster], except that the name may be empty if the config has one cluster.
func (s Site) ClusterOrOnly(name string) (*Cluster, error) {
	switch names := slices.Sorted(maps.Keys(s.Config.Clusters)); {
	case name != "":
		return s.Cluster(name)
	case len(names) == 0:
		return nil, refusal.NotFound.Errorf("No Slurm cluster is configured. An admin can add one under clusters in muster's config.")
	case len(names) > 1:
		return nil, refusal.Invalid.Errorf("Say which cluster: %s.", strings.Join(names, ", "))
	default:
		return s.Cluster(names[0])
	}
}

// Person is an ordinary account on a cluster, for whom muster may act.
type Person struct {
	slurm.User
	cluster *Cluster
	release slurm.Release
}

// Person looks up a caller's unixUser. It refuses root and SlurmUser, under any
// name, since a job or token of theirs commands the whole cluster.
func (c *Cluster) Person(ctx context.Context, unixUser string) (*Person, error) {
	if unixUser == "" {
		return nil, refusal.Forbidden.Errorf("Jobs and tokens belong to a Unix account, and you have none in muster. Ask an admin to set your unixUser.")
	}
	conf, err := c.Config(ctx)
	if err != nil {
		return nil, err
	}
	user, err := c.User(ctx, unixUser)
	if err != nil {
		return nil, err
	}
	if user.ID == 0 || user.ID == conf.UserID {
		return nil, refusal.Forbidden.Errorf("Your unixUser, %s, is root or Slurm's own user, and muster acts for neither. Ask an admin to set an ordinary account.", unixUser)
	}
	return &Person{User: user, cluster: c, release: conf.Release}, nil
}

// Submit queues a job and returns its id and what it went through: slurmrestd
// where that is configured, unless the script has #SBATCH lines, which only sbatch reads.
func (p *Person) Submit(ctx context.Context, job slurm.Submission) (id, via string, err error) {
	if p.cluster.Settings.Slurmrestd == nil || job.HasDirectives() {
		id, err = p.cluster.Submit(ctx, p.User, job)
		return id, "sbatch", err
	}
	rest, err := p.cluster.REST(ctx, p.release, p.Name)
	if err != nil {
		return "", "", &slurm.RejectedError{Why: err.Error()}
	}
	id, err = rest.Submit(ctx, p.User, job)
	return id, "slurmrestd", err
}

// Token returns a short-lived JWT for the person, and when it expires.
func (p *Person) Token(ctx context.Context) (string, time.Time, error) {
	lifetime := DefaultTokenLifetime
	if rest := p.cluster.Settings.Slurmrestd; rest != nil {
		lifetime = cmp.Or(rest.TokenLifetime, lifetime)
	}
	expires := time.Now().Add(lifetime).Truncate(time.Second)
	token, err := p.cluster.mint(ctx, p.Name, lifetime)
	return token, expires, err
}

// REST returns the cluster's slurmrestd, which must be configured, with a fresh
// token for user. With no user, the call is for nobody in particular.
func (c *Cluster) REST(ctx context.Context, release slurm.Release, user string) (slurm.REST, error) {
	settings := c.Settings.Slurmrestd
	rest := slurm.REST{URL: settings.URL, Version: cmp.Or(settings.APIVersion, release.APIVersion()), User: cmp.Or(user, settings.User)}
	operated := c.Settings.Slinky
	if operated == nil || operated.Token == "" {
		var err error
		rest.User = cmp.Or(rest.User, "nobody")
		rest.Token, err = c.mint(ctx, rest.User, callTokenLifetime)
		return rest, err
	}
	slinky, err := c.site.Slinky(ctx, operated.Kubernetes)
	if err != nil {
		return rest, err
	}
	// The operator's token acts for others only if it is root's or SlurmUser's, and is never shown to anyone.
	owner, token, err := slinky.JWT(ctx, operated.Token)
	rest.User, rest.Token = cmp.Or(rest.User, owner), token
	return rest, err
}

// mint makes a JWT. The key file is read each time, so it can be rotated.
func (c *Cluster) mint(ctx context.Context, user string, lifetime time.Duration) (string, error) {
	settings := c.Settings.Slurmrestd
	if settings == nil || settings.JWTKeyFile == "" {
		return c.Token(ctx, user, lifetime)
	}
	key, err := os.ReadFile(settings.JWTKeyFile)
	if err != nil {
		return "", fmt.Errorf("read slurmrestd.jwtKeyFile: %w", err)
	}
	return slurm.MintToken(key, user, time.Now(), lifetime)
}

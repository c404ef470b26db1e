package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/store"
)

// Caller is somebody whose identity a front end has established. The zero
// value may do nothing.
type Caller struct {
	store.Actor
	Grants []store.Grant
	// UnixUser is the caller's account on the clusters, if one is configured.
	UnixUser string
	// Channel is where the threads of the caller's runs go. Empty means the default.
	Channel string
}

// Proof is what an HTTP caller presents: a token, or a username and password.
type Proof struct {
	Username, Password string
	Token              string
	// From is the caller's address.
	From string
}

// Authenticate returns the caller whom the proof identifies.
func (o *Ops) Authenticate(ctx context.Context, p Proof) (Caller, error) {
	caller := Caller{Via: "api", From: p.From, Grants: []store.Grant{{Role: store.Admin}}}
	hash, login := store.HashToken(p.Token), o.config.Login
	switch {
	case p.Token == "" && p.Username == "":
		return Caller{}, refusal.Unauthenticated.Errorf("Credentials are missing. Send an API token as \"Authorization: Bearer TOKEN\", or the configured login as HTTP Basic.")
	case p.Token == "":
		if login.Password == "" || !secret.Equal(p.Username+"\x00"+p.Password, login.Username+"\x00"+login.Password) {
			return Caller{}, refusal.Unauthenticated.Errorf("The username or password is wrong. Use the login from the server's config, or an API token.")
		}
		caller.ID, caller.UnixUser = "login:"+login.Username, login.UnixUser
	case secret.Equal(hash, o.adminToken):
		caller.ID = "local:admin"
	default:
		tokens, err := o.store.Tokens().List(ctx, store.TokensWithHash(hash))
		if err != nil {
			return Caller{}, err
		}
		if len(tokens) == 0 {
			return Caller{}, refusal.Unauthenticated.Errorf("The API token is unknown or has been revoked. Ask an admin for a new one.")
		}
		token := tokens[0]
		caller.ID, caller.Person = "token:"+token.Name, token.SlackUser
		caller.Grants, caller.UnixUser = []store.Grant{token.Grant}, token.UnixUser
	}
	return caller, nil
}

// SlackCaller returns the Slack user who wrote in a channel, with what access
// grants to them. inGroup says whether they belong to a Slack user group; a
// look-up that fails must answer false.
func (o *Ops) SlackCaller(user, channel string, inGroup func(group string) bool) Caller {
	caller := Caller{ID: user, Via: "slack", From: channel, Channel: channel}
	for _, access := range o.config.Access {
		listed := slices.Contains(access.SlackUsers, user)
		if listed || slices.ContainsFunc(access.SlackGroups, inGroup) {
			caller.Grants = append(caller.Grants, store.Grant{Role: store.Role(access.Role), Groups: access.Groups, Tasks: access.Tasks})
			caller.UnixUser = cmp.Or(caller.UnixUser, access.UnixUser)
		}
	}
	return caller
}

// Automation returns the caller for something that muster does by itself, such
// as Automation("schedule", "nightly"). It is an operator, on the given host
// groups or on all, and needs approvals as a person does.
func Automation(via, name string, groups ...string) Caller {
	return Caller{ID: via + ":" + name, Via: via, Grants: []store.Grant{{Role: store.Operator, Groups: groups}}}
}

var roleRank = map[store.Role]int{store.Viewer: 1, store.Operator: 2, store.Admin: 3}

// Is reports whether the caller has at least this role. An admin can rewrite
// groups and tasks, so an admin grant that is limited to some counts as an operator's.
func (c Caller) Is(role store.Role) bool {
	return slices.ContainsFunc(c.Grants, func(g store.Grant) bool {
		return roleRank[g.Role] >= roleRank[role] && (role != store.Admin || len(g.Groups)+len(g.Tasks) == 0)
	})
}

func (c Caller) need(role store.Role) error {
	switch {
	case c.Is(role):
		return nil
	case len(c.Grants) == 0:
		return refusal.Forbidden.Errorf("You have no access to muster. Ask an admin to add %s to the access section of its config.", c.ID)
	}
	return refusal.Forbidden.Errorf("That takes the %s role, which you do not have. Ask an admin.", role)
}

// mayRun checks that one of the caller's grants lets them run the task on each
// of the hosts. A name that is no stored host is in no group.
func (o *Ops) mayRun(ctx context.Context, c Caller, task string, hosts []string) error {
	if err := c.need(store.Operator); err != nil {
		return err
	}
	var groups []string
	for _, grant := range c.Grants {
		if roleRank[grant.Role] < roleRank[store.Operator] || len(grant.Tasks) > 0 && !slices.Contains(grant.Tasks, task) {
			continue
		}
		if len(grant.Groups) == 0 {
			return nil
		}
		groups = append(groups, grant.Groups...)
	}
	if len(groups) == 0 {
		return refusal.Forbidden.Errorf("The task %q is not among those that you may run. Ask an admin.", task)
	}
	allowed := map[string]bool{}
	for _, group := range groups {
		members, err := o.store.Hosts().List(ctx, store.HostsInGroup(group))
		if err != nil {
			return err
		}
		for _, host := range members {
			allowed[host.Hostname] = true
		}
		for name, pool := range o.config.Pools {
			allowed[PoolTarget(name)] = allowed[PoolTarget(name)] || pool.Group == group
		}
	}
	if outside := slices.DeleteFunc(slices.Clone(hosts), func(name string) bool { return allowed[name] }); len(outside) > 0 {
		return refusal.Forbidden.Errorf("You may act on the groups %s, and %s is outside them. Ask an admin.", hostlist.Fold(groups), hostlist.Fold(outside))
	}
	return nil
}

// PoolTarget stands in for the hosts of a run that works on a pool as a whole.
// Whoever may act on the pool's group may act on it.
func PoolTarget(pool string) string { return "pool." + pool }

package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// tokenPrefix lets secret scanners, and people, recognise a token.
const tokenPrefix = "muster_"

var slackUserID = regexp.MustCompile(`^[UW][A-Z0-9]{2,}$`)

// TokenRequest asks for an API token.
type TokenRequest struct {
	Name string `json:"name"`
	store.Grant
	// UnixUser is the account that the token's jobs run as on the clusters.
	UnixUser string `json:"unixUser,omitempty"`
	// SlackUser is the Slack id of the token's owner, who then cannot approve
	// with one identity what they asked for with the other.
	SlackUser string `json:"slackUser,omitempty"`
}

// NewToken is a token with its text, which is shown only this once.
type NewToken struct {
	store.Token
	Text string `json:"token"`
}

// CreateToken makes an API token, and stores only its hash.
func (o *Ops) CreateToken(ctx context.Context, c Caller, r TokenRequest) (NewToken, error) {
	r.Role = store.Role(strings.ToLower(strings.TrimSpace(string(r.Role))))
	return o.asAdmin(ctx, c, act{verb: "token.create", object: r.Name + " (" + string(r.Role) + ")"}, func(*act) (NewToken, error) {
		if err := cmp.Or(checkName("token", r.Name), r.checkRights(), r.checkOwner()); err != nil {
			return NewToken{}, err
		}
		text := tokenPrefix + rand.Text()
		token := store.Token{
			Name: r.Name, Grant: r.Grant, UnixUser: r.UnixUser, SlackUser: r.SlackUser,
			Created: time.Now(), CreatedBy: c.ID, Hash: store.HashToken(text),
		}
		switch err := o.store.Tokens().Insert(ctx, token); {
		case errors.Is(err, store.ErrDuplicate):
			return NewToken{}, refusal.Conflict.Errorf("There is already a token named %s. Revoke it, or choose another name.", r.Name)
		case err != nil:
			return NewToken{}, err
		}
		return NewToken{Token: token, Text: text}, nil
	})
}

func (r TokenRequest) checkRights() error {
	switch {
	case roleRank[r.Role] == 0:
		return refusal.Invalid.Errorf("%q is no role. Use viewer, operator or admin.", r.Role)
	case r.Role != store.Operator && len(r.Groups)+len(r.Tasks) > 0:
		return refusal.Invalid.Errorf("Only an operator can be limited to groups or tasks: a viewer reads everything, and an admin can rewrite both.")
	}
	for _, group := range r.Groups {
		if err := checkName("group", group); err != nil {
			return err
		}
	}
	for _, name := range r.Tasks {
		if err := checkTaskName(name); err != nil {
			return err
		}
	}
	return nil
}

func (r TokenRequest) checkOwner() error {
	switch {
	case r.SlackUser != "" && !slackUserID.MatchString(r.SlackUser):
		return refusal.Invalid.Errorf("%.80q is not a Slack member ID such as U012AB3CD. Copy it from the person's profile.", r.SlackUser)
	case r.UnixUser == "root":
		return refusal.Invalid.Errorf("Jobs never run as root. Give the owner's own account as unixUser.")
	case r.UnixUser != "":
		return checkName("Unix user", r.UnixUser)
	}
	return nil
}

// ListTokens lists the API tokens by name, for admins.
func (o *Ops) ListTokens(ctx context.Context, c Caller, p store.Paging) (store.Page[store.Token], error) {
	return o.list(ctx, c, store.Admin, "token.list", o.store.Tokens(), p)
}

// RevokeToken ends a token on every replica, from its next request.
func (o *Ops) RevokeToken(ctx context.Context, c Caller, r Named) (None, error) {
	return o.asAdmin(ctx, c, act{verb: "token.revoke", object: r.Name}, func(*act) (None, error) {
		return None{}, o.store.Tokens().Delete(ctx, r.Name, nil)
	})
}

// Identity is who a caller is and what they may do.
type Identity struct {
	ID       string        `json:"id"`
	Grants   []store.Grant `json:"grants"`
	UnixUser string        `json:"unixUser,omitempty"`
}

// WhoAmI returns the caller's own identity.
func (o *Ops) WhoAmI(ctx context.Context, c Caller, _ None) (Identity, error) {
	return Identity{ID: c.ID, Grants: c.Grants, UnixUser: c.UnixUser}, o.authorise(ctx, c, store.Viewer, act{verb: "whoami"})
}

package store

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// Role is how much a caller may do. The zero value may do nothing.
type Role string

// The roles, each including the one before.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Admin    Role = "admin"
)

// Grant is a role, and the host groups and tasks to which its right to act is
// limited. An empty list sets no limit.
type Grant struct {
	Role   Role     `json:"role"`
	Groups []string `json:"groups,omitempty"`
	Tasks  []string `json:"tasks,omitempty"`
}

// Token is a named API token. Only its hash is stored.
type Token struct {
	Name     string `json:"name"`
	Grant    `bson:",inline"`
	UnixUser string `json:"unixUser,omitempty"`
	// SlackUser is the Slack id of the token's owner. Approvals treat the two as one person.
	SlackUser string    `json:"slackUser,omitempty"`
	Created   time.Time `json:"created"`
	CreatedBy string    `json:"createdBy,omitempty"`
	Hash      string    `json:"-"`
}

// HashToken returns [Token.Hash] for a token's text. Tokens are long and
// random, so a fast hash is enough.
func HashToken(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// TokensWithHash selects the token with a hash.
func TokensWithHash(hash string) Query { return Query{Tag: "hash/" + hash} }

// Tokens is the API tokens, by name.
func (s *Store) Tokens() Collection[Token] {
	return s.collection("tokens", "token", func(t *Token) index {
		return index{ID: t.Name, Tags: []string{TokensWithHash(t.Hash).Tag}}
	})
}

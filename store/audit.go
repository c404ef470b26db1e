package store

import (
	"strings"
	"time"
	"uuid"

	"github.com/muster-ops/muster/internal/hostlist"
)

// Actor is who asked for something, and from where.
type Actor struct {
	// ID is a Slack user id, "token:NAME", "login:NAME", or an automation such as "schedule:NAME".
	ID string `json:"id"`
	// Via is the front end: slack, api, console, schedule, hook and so on.
	Via string `json:"via,omitempty"`
	// From is the caller's address or Slack channel.
	From string `json:"from,omitempty"`
	// Person is the same for all of one person's identities, where muster knows them.
	Person string `json:"-"`
}

// AuditEntry records something that was done or refused.
type AuditEntry struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	Actor  Actor     `json:"actor"`
	Action string    `json:"action"`
	Object string    `json:"object,omitempty"`
	// Hosts is the hosts concerned, as a host list.
	Hosts string `json:"hosts,omitempty"`
	Run   int64  `json:"run,omitempty"`
	// Refused is the reason, if the action was refused.
	Refused string `json:"refused,omitempty"`
}

// NewID returns a unique id that sorts by the time it was made.
func NewID() string { return uuid.NewV7().String() }

// AuditOfHost selects the entries that concern a host.
func AuditOfHost(host string) Query { return Query{Tag: "host/" + HostID(host), Descending: true} }

// AuditOfUser selects an actor's entries. The part of the id after the colon matches too.
func AuditOfUser(id string) Query { return Query{Tag: "user/" + strings.ToLower(id), Descending: true} }

// Audit is the audit trail, oldest first.
func (s *Store) Audit() Collection[AuditEntry] {
	return s.collection("audit", "audit entry", func(e *AuditEntry) index {
		at := index{ID: e.ID}
		at.tag(AuditOfUser, e.Actor.ID)
		_, name, _ := strings.Cut(e.Actor.ID, ":")
		at.tag(AuditOfUser, name)
		for _, host := range Names(e.Hosts) {
			at.tag(AuditOfHost, host)
		}
		return at
	})
}

// Names expands a host list that [hostlist.Fold] made, which cannot fail.
func Names(folded string) []string {
	if folded == "" {
		return nil
	}
	names, _ := hostlist.Expand(folded)
	return names
}

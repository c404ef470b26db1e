// Package salt talks to a Salt master, through salt-api or through the
// commands on the master itself, and reads what a node says about its minion.
//
// Salt reports success for much that did not happen, so nothing here trusts a
// status or an exit code: keys are read back after every change, and job
// results are judged one minion at a time. An error of kind
// refusal.Unavailable means that the master gave no answer.
package salt

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/share"
)

// transport carries single requests to the master. It applies no rules, and
// every id that reaches it has passed CheckID.
type transport interface {
	// printKeys returns the reply of key.print for a comma list of globs.
	printKeys(ctx context.Context, match string) (json.RawMessage, error)
	acceptKeys(ctx context.Context, match string) error
	deleteKeys(ctx context.Context, match string) error
	masterKey(ctx context.Context) (pem string, err error)
	version(ctx context.Context) (string, error)
	// ask runs a quick function and returns each minion's reply. It gives a
	// silent minion about twice patience.
	ask(ctx context.Context, ids []string, patience time.Duration, function string, args ...string) (map[string]json.RawMessage, error)
	// publish returns an empty jid if no accepted minion matched.
	publish(ctx context.Context, ids []string, job Job) (jid string, err error)
	// listJob returns the reply of the runner jobs.list_job.
	listJob(ctx context.Context, jid string) (json.RawMessage, error)
}

// Master is one Salt master. It is safe for concurrent use, and callers that
// wait at the same time share their requests, so keep one for each master.
type Master struct {
	via      transport
	listings *share.Sharer[string, map[string]Held]
	accepts  *share.Sharer[string, struct{}]
	kills    *share.Sharer[jobOn, map[string][]string]
	pings    *pinger
	key      *recent[Key]
	version  *recent[string]
}

func newMaster(via transport, pings *pinger) *Master {
	m := &Master{via: via, pings: pings}
	m.listings = newSharer(150*time.Millisecond, m.list)
	m.accepts = newSharer(0, m.accept)
	m.kills = share.New(0, m.kill)
	m.key = newRecent(30*time.Second, func(ctx context.Context) (Key, error) {
		text, err := via.masterKey(ctx)
		if err != nil {
			return Key{}, err
		}
		key, err := ParseKey(text)
		if err != nil {
			return Key{}, fmt.Errorf("read the Salt master's master.pub: %w", err)
		}
		return key, nil
	})
	m.version = newRecent(5*time.Minute, func(ctx context.Context) (string, error) {
		text, err := via.version(ctx)
		if err != nil {
			return "", err
		}
		if version := ParseVersion(text); version != "" {
			return version, nil
		}
		return "", refusal.Invalid.Errorf("The Salt master gave %q as its version. Set salt.version in muster's config.", excerpt(text))
	})
	return m
}

// Key returns the master's own public key, read within the last 30 seconds.
func (m *Master) Key(ctx context.Context) (Key, error) { return m.key.get(ctx) }

// Version returns the master's release, such as "3006.12", read within the
// last five minutes. Through salt-api this pings every minion, so ask only
// when the answer is needed.
func (m *Master) Version(ctx context.Context) (string, error) { return m.version.get(ctx) }

var versionPattern = regexp.MustCompile(`\b[0-9]{4}(\.[0-9]+)*`)

// ParseVersion finds the release in text such as "salt-minion 3006.0 (Sulfur)".
// It returns "" if there is none.
func ParseVersion(text string) string { return versionPattern.FindString(text) }

var idPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:@+-]{0,254}$`)

// CheckID refuses a minion id that Salt would read as a glob, a list, a path
// or an option, and so apply to other minions.
func CheckID(id string) error {
	if !idPattern.MatchString(id) {
		return refusal.Invalid.Errorf("%q cannot be used as a Salt minion id. Use letters, digits and _.:@+- only, and start with a letter or digit.", id)
	}
	return nil
}

func checkIDs(ids []string) error {
	for _, id := range ids {
		if err := CheckID(id); err != nil {
			return err
		}
	}
	return nil
}

// decode reads one of the master's replies.
func decode(what string, reply []byte, into any) error {
	if err := json.Unmarshal(reply, into); err != nil {
		return refusal.Invalid.Errorf("The Salt master's answer to %s was not understood: %s", what, excerpt(string(reply)))
	}
	return nil
}

package salt

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
)

// State is the list in which the master keeps a minion's key.
type State string

// The states of a key. Denied keys are not reported: Salt denies a key only
// because another one holds the id, and that one is.
const (
	Absent   State = ""
	Pending  State = "pending"
	Accepted State = "accepted"
	Rejected State = "rejected"
)

// Held is what the master holds under one minion id. Key is zero if the id is
// absent or its file is not a key.
type Held struct {
	State State
	Key   Key
}

// Admits refuses if a minion with this id and key could not be accepted as
// things stand. Pass the zero Key for a node that has none yet.
func (h Held) Admits(id string, key Key) error {
	switch {
	case h.State == Absent:
		return nil
	case !h.Key.Equal(key):
		return refusal.Conflict.Errorf("The Salt minion id %s is owned by another key (%s, fingerprint %s). "+
			"If this host was rebuilt, an admin can run `muster host rebuilt` for it. If another machine uses the id, give one of them another name.",
			id, h.State, h.Key.Fingerprint())
	case h.State == Rejected:
		return refusal.Conflict.Errorf("The Salt master has rejected the key of %s. If that is no longer meant, run `salt-key -d %[1]s` on the master.", id)
	}
	return nil
}

// maxMatch is the most ids named in one listing. Salt tries every name on
// every key, so past it a listing of everything is cheaper.
const maxMatch = 200

// Keys returns what the master holds under these ids, from a listing that
// began after the call did. Absent ids are left out.
func (m *Master) Keys(ctx context.Context, ids ...string) (map[string]Held, error) {
	if err := checkIDs(ids); err != nil || len(ids) == 0 {
		return nil, err
	}
	all, err := m.listings.Do(ctx, ids...)
	if err != nil {
		return nil, err
	}
	held := make(map[string]Held, len(ids))
	for _, id := range ids {
		if h, ok := all[id]; ok {
			held[id] = h
		}
	}
	return held, nil
}

// AllKeys returns every key that the master holds, by minion id.
func (m *Master) AllKeys(ctx context.Context) (map[string]Held, error) {
	return m.list(ctx, []string{"*"})
}

func (m *Master) list(ctx context.Context, ids []string) (map[string]Held, error) {
	match := strings.Join(ids, ",")
	if len(ids) > maxMatch {
		match = "*"
	}
	reply, err := m.via.printKeys(ctx, match)
	if err != nil && ctx.Err() == nil && !refusal.Is(err, refusal.Unavailable) {
		// Salt lists names and then opens files, and fails if a key moves in between.
		reply, err = m.via.printKeys(ctx, match)
	}
	if err != nil {
		return nil, err
	}
	return parseListing(reply)
}

func parseListing(reply []byte) (map[string]Held, error) {
	var lists struct {
		Pending  map[string]string `json:"minions_pre"`
		Accepted map[string]string `json:"minions"`
		Rejected map[string]string `json:"minions_rejected"`
	}
	if err := decode("key.print", reply, &lists); err != nil {
		return nil, err
	}
	held := map[string]Held{}
	add := func(state State, list map[string]string) {
		for id, text := range list {
			if state == Pending && text == "" {
				continue // the master is still writing it
			}
			key, _ := ParseKey(text) // one that cannot be read still holds its id, and equals nothing
			held[id] = Held{State: state, Key: key}
		}
	}
	// Later lists win, as they do when a minion signs in.
	add(Pending, lists.Pending)
	add(Accepted, lists.Accepted)
	add(Rejected, lists.Rejected)
	return held, nil
}

// Compare returns the state of this very key under id, or Admits' refusal.
func (m *Master) Compare(ctx context.Context, id string, key Key) (State, error) {
	held, err := m.Keys(ctx, id)
	if err != nil {
		return Absent, err
	}
	if err := held[id].Admits(id, key); err != nil {
		return Absent, err
	}
	return held[id].State, nil
}

// Accept accepts the key pending under id only if it equals key, and returns
// the state read back afterwards. It returns Absent if the minion has not
// presented a key yet. It is safe to repeat.
//
// record is called just before the key is accepted, and not at all if someone
// else has accepted it. If record fails, nothing is accepted.
func (m *Master) Accept(ctx context.Context, id string, key Key, record func() error) (State, error) {
	state, err := m.Compare(ctx, id, key)
	if err != nil || state != Pending {
		return state, err
	}
	if err := record(); err != nil {
		return Pending, err
	}
	// See it through even if cancelled: an undo must not overtake the request.
	if _, err := m.accepts.Do(context.WithoutCancel(ctx), id); err != nil {
		return Pending, err
	}
	// Salt cannot be told "only if the key is this one", so look again.
	held, err := m.Keys(ctx, id)
	if err != nil {
		return Pending, err
	}
	switch now := held[id]; {
	case now.State == Accepted && !now.Key.Equal(key):
		return Absent, refusal.Conflict.Errorf("The key under the Salt minion id %s changed while it was being accepted, and the master now trusts a key that is not this host's (fingerprint %s). "+
			"Unless you know that key, run `salt-key -d %[1]s` on the master now.", id, now.Key.Fingerprint())
	case now.State != Accepted:
		return now.State, refusal.Conflict.Errorf("The Salt master did not accept the key of %s, although it reported no error. Look at the master's log and at the permissions of its key folders.", id)
	}
	return Accepted, nil
}

func (m *Master) accept(ctx context.Context, ids []string) (struct{}, error) {
	return struct{}{}, m.via.acceptKeys(ctx, strings.Join(ids, ","))
}

// Delete deletes each id whose key on the master still equals the one given,
// and returns the ids it kept because they hold another key. It sends one
// request, or none if nothing matches, since each makes every minion of the
// master sign in again. It is safe to repeat.
//
// Stop the minions first: one that is running presents its key again.
func (m *Master) Delete(ctx context.Context, keys map[string]Key) (kept []string, err error) {
	ids := slices.Sorted(maps.Keys(keys))
	before, err := m.Keys(ctx, ids...)
	if err != nil {
		return nil, err
	}
	var doomed []string
	for _, id := range ids {
		if held, ok := before[id]; held.Key.Equal(keys[id]) {
			doomed = append(doomed, id)
		} else if ok {
			kept = append(kept, id)
		}
	}
	if len(doomed) == 0 {
		return kept, nil
	}
	if err := m.via.deleteKeys(ctx, strings.Join(doomed, ",")); err != nil {
		return kept, err
	}
	after, err := m.Keys(ctx, doomed...)
	if err != nil {
		return kept, fmt.Errorf("confirm that the Salt keys are gone: %w", err)
	}
	for _, id := range doomed {
		if now := after[id]; now.State == Accepted && now.Key.Equal(keys[id]) {
			return kept, refusal.Conflict.Errorf("The Salt master still trusts the key of %s, although deleting it gave no error. Run `salt-key -d %[1]s` on the master, and check that auto_accept is off.", id)
		}
	}
	return kept, nil
}

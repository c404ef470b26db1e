package stages

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/store"
)

// reenrolWithin bounds the wait for a rebuilt host's minion, during which the admin's request is open.
const reenrolWithin = 45 * time.Second

// ReplaceSaltKey makes the master forget the key that a host had before it was
// rebuilt and, if the host has a minion of this master again, trust its new
// one. It returns a sentence that says what it did, and is safe to repeat.
//
// commit is called once every check has passed, before anything is changed.
func (s *Site) ReplaceSaltKey(ctx context.Context, host store.Host, shell node.Host, commit func() error) (string, error) {
	masterKey, err := s.Salt.Key(ctx)
	if err != nil {
		return "", err
	}
	minion, err := salt.ReadMinion(ctx, shell)
	if err != nil {
		return "", err
	}
	ours, foreign := minion.Serves(masterKey, s.saltNames()...)
	if ours = ours && minion.Installed; !ours {
		minion.ID, minion.CachedID = "", ""
	}
	current := cmp.Or(minion.ID, minion.CachedID)
	id := cmp.Or(host.Salt.ID, current, host.Hostname)
	old, err := s.staleSaltKey(ctx, host, id, minion.Key)
	if err != nil {
		return "", err
	}
	if err := commit(); err != nil {
		return "", err
	}

	did := "The Salt master held no old key for " + id + "."
	accepted := host.Salt.Accepted
	if !old.IsZero() {
		if kept, err := s.Salt.Delete(ctx, map[string]salt.Key{id: old}); err != nil {
			return "", err
		} else if len(kept) > 0 {
			return "", refusal.Conflict.Errorf("The Salt key under %s changed just now. Look at `salt-key -f %[1]s` on the master, and try again.", id)
		}
		did = fmt.Sprintf("Deleted the old Salt key of %s (%s).", id, old.Fingerprint())
	}
	if host.Salt.Key != minion.Key.PEM() {
		if err := s.setSalt(ctx, &host, store.HostSalt{}, ""); err != nil {
			return "", err
		}
	}
	switch {
	case foreign != nil:
		return did + " Its new key was not accepted. " + foreign.Error(), nil
	case current != id:
		return did + " The next scale-up enrols the host.", nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, reenrolWithin, refusal.Unavailable.Errorf(
		"%s But its minion did not answer within %s. Look at %s on the host, and try again.", did, reenrolWithin, minion.LogFile))
	defer cancel()
	next, err := s.reenrol(ctx, host, shell, store.HostSalt{ID: id, Accepted: accepted})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return did + " " + next, err
}

// staleSaltKey returns the key under id that the host's rebuild has made
// obsolete, if any. It refuses one that may be another machine's.
func (s *Site) staleSaltKey(ctx context.Context, host store.Host, id string, current salt.Key) (salt.Key, error) {
	keys, err := s.Salt.Keys(ctx, id)
	held := keys[id]
	if err != nil || held.State == salt.Absent || held.Key.Equal(current) {
		return salt.Key{}, err
	}
	if err := s.soleOwner(ctx, host.Hostname, id); err != nil {
		return salt.Key{}, err
	}
	if held.Key.IsZero() || host.Salt.Key != "" && host.Salt.Key != held.Key.PEM() {
		return salt.Key{}, refusal.Conflict.Errorf("The Salt key under %s (%s) is neither the one this host had nor the one it has now, so nothing was changed. If it is obsolete, run `salt-key -d %[1]s` on the master and try again.", id, held.Key.Fingerprint())
	}
	if answers, err := s.Salt.Answers(ctx, id); err != nil {
		return salt.Key{}, err
	} else if answers {
		return salt.Key{}, refusal.Conflict.Errorf("Another machine still answers as the Salt minion %s, so nothing was changed. Stop its minion or give it another id, and try again.", id)
	}
	return held.Key, nil
}

// reenrol starts the minion, which exits when its key is denied, and accepts its key.
func (s *Site) reenrol(ctx context.Context, host store.Host, shell node.Host, record store.HostSalt) (string, error) {
	if _, err := shell.Apply(ctx, minionService().Revive()); err != nil {
		return "", err
	}
	var key salt.Key
	for state := salt.Absent; state != salt.Accepted; {
		minion, err := salt.ReadMinion(ctx, shell)
		if err != nil {
			return "", err
		}
		if key = minion.Key; key.IsZero() {
			time.Sleep(watchPause)
			continue
		}
		if s.Config.Salt.AcceptsKeys() {
			state, err = s.Salt.Accept(ctx, record.ID, key, func() error { return nil })
		} else if state, err = s.Salt.Compare(ctx, record.ID, key); state == salt.Pending {
			return fmt.Sprintf("Its new key (%s) is pending: accept it with `salt-key -a %s`.", key.Fingerprint(), record.ID), nil
		}
		if err != nil {
			return "", err
		}
	}
	record.Key = key.PEM()
	if err := s.Salt.AwaitPing(ctx, record.ID); err != nil {
		return "", err
	}
	return fmt.Sprintf("Its new key (%s) is accepted, and the minion answers.", key.Fingerprint()), s.setSalt(ctx, &host, record, record.ID)
}

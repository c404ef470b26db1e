package store

import (
	"context"
	"errors"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
)

// lease gives a name to one holder until a time. Expiry relies on the
// replicas' clocks, so a lease only avoids duplicate effort: what must not
// happen twice also needs a unique key or a conditional write.
type lease struct {
	Name, Holder string
	Until        time.Time
}

var errOtherHolder = errors.New("the lease has another holder")

func (s *Store) leases() Collection[lease] {
	return s.collection("leases", "lease", func(l *lease) index { return index{ID: l.Name} })
}

// Hold takes or renews the named lease and reports whether holder has it. The
// only process on an unshared store holds every lease.
func (s *Store) Hold(ctx context.Context, name, holder string, ttl time.Duration) (bool, error) {
	if !s.Shared() {
		return true, nil
	}
	held, err := s.leases().Upsert(ctx, name, func(l *lease, _ bool) error {
		now := time.Now()
		if l.Holder != holder && now.Before(l.Until) {
			return ErrUnchanged
		}
		*l = lease{Name: name, Holder: holder, Until: now.Add(ttl)}
		return nil
	})
	return err == nil && held.Holder == holder, err
}

// Held reports whether some other process may hold the named lease now.
func (s *Store) Held(ctx context.Context, name string) (bool, error) {
	if !s.Shared() {
		return false, nil
	}
	found, _, err := s.leases().read(ctx, name)
	return time.Now().Before(found.Until), err
}

// Release gives up the named lease if holder has it.
func (s *Store) Release(ctx context.Context, name, holder string) error {
	err := s.leases().Delete(ctx, name, func(l *lease) error {
		if l.Holder != holder {
			return errOtherHolder
		}
		return nil
	})
	if errors.Is(err, errOtherHolder) || refusal.Is(err, refusal.NotFound) {
		return nil
	}
	return err
}

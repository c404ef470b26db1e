package store

import (
	"context"
	"crypto/rand"
	"time"
)

// Claim takes the named lease for one piece of work, against other callers in
// this process too. release is nil if somebody else has it.
func (s *Store) Claim(ctx context.Context, name string, ttl time.Duration) (release func(), err error) {
	claim := lease{Name: name, Holder: rand.Text(), Until: time.Now().Add(ttl)}
	held, err := s.leases().Upsert(ctx, name, func(l *lease, _ bool) error {
		if time.Now().Before(l.Until) {
			return ErrUnchanged
		}
		*l = claim
		return nil
	})
	if err != nil || held.Holder != claim.Holder {
		return nil, err
	}
	return func() { _ = s.Release(context.WithoutCancel(ctx), name, claim.Holder) }, nil // else it runs out
}

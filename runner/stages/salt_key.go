package stages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// saltAccept gets the key that was read from the host accepted, and no other.
type saltAccept struct{ saltStage }

func (s *saltAccept) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.enrol(ctx, step, func(e *enrolling) runner.Outcome {
		settings, master := s.site.Config.Salt, s.site.Salt
		if err := e.recordKey(ctx); err != nil {
			return runner.Failed(err)
		}
		var state salt.State
		err := e.watch(ctx, settings.PingPatience(), "the minion to present its key to the master", func() (_ bool, err error) {
			if !settings.AcceptsKeys() {
				state, err = master.Compare(ctx, e.ID, e.key())
				return state != salt.Absent, err
			}
			state, err = master.Accept(ctx, e.ID, e.key(), func() error {
				e.Accepted = true
				if err := e.save(ctx); err != nil {
					return err
				}
				return e.recordKey(ctx)
			})
			return state == salt.Accepted, err
		})
		// A wait for a person is long, and must outlast a restart of the master.
		waiting := !settings.AcceptsKeys() && (state == salt.Pending || step.Resumed && refusal.Is(err, refusal.Unavailable))
		how := fmt.Sprintf("if `salt-key -f %s` on the master prints %s, run `salt-key -a %[1]s`", e.ID, e.key().Fingerprint())
		switch waited := time.Since(step.Started); {
		case !waiting:
			return outcomeOf("", err)
		case waited < settings.Patience():
			return runner.CheckAgainIn(min(time.Second+waited/10, 15*time.Second), "waiting for someone to accept the Salt key: "+how)
		case err != nil:
			return runner.Failed(err)
		}
		return runner.Failedf("nobody accepted the Salt key of %s within %s, and salt.autoAccept is false. Scale up again and accept it, or raise salt.acceptTimeout", e.ID, settings.Patience())
	})
}

// recordKey stores whose key this is, before anything is done with it.
func (e *enrolling) recordKey(ctx context.Context) error {
	record := store.HostSalt{ID: e.ID, Key: e.Key, Accepted: e.Accepted || e.Before.Accepted && e.Before.ID == e.ID && e.Before.Key == e.Key}
	if e.Host.Salt == record {
		return nil
	}
	if err := e.site.setSalt(ctx, &e.Host, record, e.Host.MinionID); err != nil {
		return err
	}
	// Checked after the write, so that of two clones joining at once at least one sees the other.
	return e.site.soleOwner(ctx, e.Host.Hostname, e.ID)
}

// setSalt changes what a host's record says of Salt, in the store and in host.
func (s *Site) setSalt(ctx context.Context, host *store.Host, record store.HostSalt, minionID string) error {
	host.Salt, host.MinionID = record, minionID
	_, err := s.Store.Hosts().Update(ctx, store.HostID(host.Hostname), func(h *store.Host) error {
		h.Salt, h.MinionID = record, minionID
		return nil
	})
	return err
}

// UndoAll deletes the keys that muster accepted, and those that are pending only
// because this run started their minion. The minions have been stopped by now.
func (s *saltAccept) UndoAll(ctx context.Context, steps []*runner.Step) []runner.Outcome {
	return s.removeKeys(ctx, steps, func(e *enrolling) (removal, error) {
		r := removal{restore: e.Before, minionID: e.MinionIDBefore}
		if owners := s.site.soleOwner(ctx, e.Host.Hostname, e.ID); refusal.Is(owners, refusal.Conflict) && !e.Accepted {
			return r, nil // the key is a twin's too
		}
		doomed := e.Accepted || !e.Existing && e.Host.Salt.Accepted
		if !doomed && !e.Existing && !e.Listed {
			held, err := s.site.Salt.Keys(ctx, e.ID)
			if err != nil {
				return r, err
			}
			doomed = held[e.ID].State == salt.Pending
		}
		if doomed {
			r = removal{id: e.ID, key: e.key()}
		}
		return r, nil
	})
}

// saltPing waits for the proof that the master can reach this very host.
type saltPing struct{ saltStage }

func (s *saltPing) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.enrol(ctx, step, func(e *enrolling) runner.Outcome {
		return outcomeOf("the minion "+e.ID+" answers", e.ping(ctx))
	})
}

func (e *enrolling) ping(ctx context.Context) error {
	pinging, stop := context.WithCancel(ctx)
	var pinger sync.WaitGroup
	defer pinger.Wait()
	defer stop()
	answer := make(chan error, 1)
	pinger.Go(func() { answer <- e.site.Salt.AwaitPing(pinging, e.ID) })
	err := e.watch(ctx, e.site.Config.Salt.PingPatience(), "the minion to answer the master's ping", func() (bool, error) {
		select {
		case err := <-answer:
			return true, err
		case <-time.After(time.Second):
			return false, nil
		}
	})
	if err != nil {
		return err
	}
	// The answer counts only if the id still stands for this host's key.
	if state, err := e.site.Salt.Compare(ctx, e.ID, e.key()); err != nil {
		return err
	} else if state != salt.Accepted {
		return fmt.Errorf("the key of %s is no longer accepted on the Salt master. Find out who removed it, and scale up again", e.ID)
	}
	return e.site.setSalt(ctx, &e.Host, e.Host.Salt, e.ID)
}

// saltLeave takes back from hosts that leave their pool what muster gave them:
// it stops a minion that muster started, and deletes a key that muster accepted.
type saltLeave struct{ saltStage }

func (s *saltLeave) RunAll(ctx context.Context, steps []*runner.Step) []runner.Outcome {
	return s.removeKeys(ctx, steps, func(e *enrolling) (removal, error) {
		record := e.Host.Salt
		r := removal{restore: record, minionID: e.Host.MinionID}
		if record.Accepted {
			key, _ := salt.ParseKey(record.Key) // no key equals nothing
			r = removal{id: record.ID, key: key}
		}
		var err error
		r.note, err = e.Revert(ctx, cluster.PartSalt)
		return r, err
	})
}

// removal is what is to become of one host's key and record.
type removal struct {
	// id is empty if no key is to be deleted.
	id  string
	key salt.Key
	// restore and minionID are what the host's record says afterwards.
	restore  store.HostSalt
	minionID string
	note     string
}

// removeKeys asks decide about each host, and deletes all the keys with one
// request. A key is deleted even if decide also failed: that its host cannot be
// reached is no reason to go on trusting it.
func (s saltStage) removeKeys(ctx context.Context, steps []*runner.Step, decide func(*enrolling) (removal, error)) []runner.Outcome {
	hosts, removals, errs := make([]*enrolling, len(steps)), make([]removal, len(steps)), make([]error, len(steps))
	inParallel(steps, func(i int, step *runner.Step) {
		if hosts[i], errs[i] = s.open(ctx, step); errs[i] == nil {
			removals[i], errs[i] = decide(hosts[i])
		}
	})
	keys := map[string]salt.Key{}
	for _, r := range removals {
		if r.id != "" {
			keys[r.id] = r.key
		}
	}
	var kept []string
	failure := errNoSalt
	if s.site.Salt != nil {
		kept, failure = s.site.Salt.Delete(ctx, keys)
	}

	outcomes := make([]runner.Outcome, len(steps))
	inParallel(steps, func(i int, _ *runner.Step) {
		r, err := removals[i], errs[i]
		switch {
		case r.id != "" && failure != nil:
			err = fmt.Errorf("the Salt key of %s may still be accepted; if so, run `salt-key -d %[1]s` on the master: %w", r.id, failure)
		case r.id != "" || err == nil:
			err = errors.Join(err, s.site.setSalt(ctx, &hosts[i].Host, r.restore, r.minionID))
		}
		if slices.Contains(kept, r.id) {
			r.note = fmt.Sprintf("kept the Salt key under %s, as it is no longer this host's", r.id)
		}
		outcomes[i] = outcomeOf(r.note, err)
	})
	return outcomes
}

var errNoSalt = refusal.Invalid.Errorf("muster's config has no salt section. Add one that says how to reach the Salt master.")

func inParallel(steps []*runner.Step, do func(int, *runner.Step)) {
	var all sync.WaitGroup
	for i, step := range steps {
		all.Go(func() { do(i, step) })
	}
	all.Wait()
}

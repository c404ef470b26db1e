package stages

import (
	"context"
	"errors"
	"time"

	"github.com/muster-ops/muster/internal/facts"
	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

const (
	// factsPatience ends before the stage does, so that a host that hangs is recorded as such.
	factsPatience = 2 * time.Minute
	maxFactsError = 1000
)

// gatherFacts reads a host's facts and saves them, or the reason why it could
// not, on the host's record.
type gatherFacts struct {
	// Scheduled marks a refresh that nobody asked for just now. It pins no host
	// key, and does not repeat a refused login, which could lock the account.
	Scheduled bool `yaml:"scheduled"`

	site *Site
}

func (*gatherFacts) Validate() error { return nil }
func (*gatherFacts) Describe() string {
	return "read the processors, memory, disks, system and GPUs"
}

func (*gatherFacts) Traits() runner.Traits {
	return runner.Traits{Idempotent: true, Timeout: 2 * factsPatience}
}

func (g *gatherFacts) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	hosts := g.site.Store.Hosts()
	before, err := hosts.Get(ctx, store.HostID(step.Host))
	switch {
	case refusal.Is(err, refusal.NotFound):
		return runner.Skipped("the host has been deleted")
	case err != nil:
		return runner.Failed(err)
	case g.Scheduled && before.Facts.LoginRefused:
		return runner.Skipped("it refused its login last time; correct that and refresh its facts")
	case g.Scheduled && len(before.HostKeys) == 0 && before.Facts.Gathered.IsZero():
		return runner.Skipped("muster has never connected to it")
	}
	found, fault := g.read(ctx, step.Host)
	if ctx.Err() != nil || store.IsOutage(fault) {
		return runner.Failed(errors.Join(fault, ctx.Err()))
	}
	_, err = hosts.Update(ctx, store.HostID(step.Host), func(h *store.Host) error {
		if h.DialAddress() != before.DialAddress() {
			return store.ErrUnchanged // these are another machine's facts
		}
		h.Facts = updatedFacts(h.Facts, found, fault)
		return nil
	})
	if err != nil && !refusal.Is(err, refusal.NotFound) {
		return runner.Failed(err)
	}
	if fault != nil {
		return runner.Failed(fault)
	}
	return runner.Done("")
}

// read holds its connection only for as long as it needs it, which the engine
// would keep to the end of the run.
func (g *gatherFacts) read(ctx context.Context, host string) (store.Facts, error) {
	ctx, cancel := context.WithTimeout(ctx, factsPatience)
	defer cancel()
	target, err := g.site.Fleet.Target(ctx, host)
	if err != nil {
		return store.Facts{}, err
	}
	for hop := &target; hop != nil && g.Scheduled; hop = hop.Jump {
		hop.HostKeys.Pin = nil
	}
	conn, err := g.site.Fleet.Pool().Get(ctx, target)
	if err != nil {
		return store.Facts{}, err
	}
	defer conn.Release()
	out, err := conn.Run(ctx, remote.Command{Script: facts.Script, POSIX: true}, nil)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the host let muster in but did not answer in time. Look for a hung mount or login script")
	}
	if err != nil {
		return store.Facts{}, err
	}
	return facts.Parse(string(out.Stdout))
}

// updatedFacts keeps what was known of a host that cannot be read now.
func updatedFacts(old, found store.Facts, fault error) store.Facts {
	now := time.Now()
	if fault == nil {
		found.Status, found.Checked, found.Gathered = store.FactsSuccess, now, now
		return found
	}
	text := fault.Error()
	old.Status, old.Checked = store.FactsFailed, now
	old.Error, old.LoginRefused = plain.Clip(text, maxFactsError), errors.Is(fault, remote.ErrLoginRefused)
	return old
}

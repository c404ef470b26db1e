package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/store"
)

// Rebuilt says what was done for a rebuilt host.
type Rebuilt struct {
	Host string `json:"host"`
	// Summary is for people to read.
	Summary string `json:"summary"`
}

// HostRebuilt replaces a reinstalled host's SSH host key and its Salt key. It
// checks both before it changes either, and can be repeated after a failure.
func (o *Ops) HostRebuilt(ctx context.Context, c Caller, r TrustRequest) (Rebuilt, error) {
	return o.asAdmin(ctx, c, act{verb: "host.rebuilt", object: r.Name}, func(a *act) (Rebuilt, error) {
		target, keys, err := o.vouchedKeys(ctx, r, a)
		if err != nil {
			return Rebuilt{}, err
		}
		if err := o.notInUse(ctx, target.Name); err != nil {
			return Rebuilt{}, err
		}
		host, err := o.store.Hosts().Get(ctx, store.HostID(r.Name))
		if err != nil {
			return Rebuilt{}, err
		}
		done := Rebuilt{Host: host.Hostname}
		pin := func() error {
			_, err := o.pinKeys(ctx, r.Name, keys)
			if err == nil {
				done.Summary = fmt.Sprintf("Pinned the SSH key %s for %s.", a.object, host.Hostname)
			}
			return err
		}
		if o.site.Salt == nil {
			if err := pin(); err != nil {
				return Rebuilt{}, err
			}
			done.Summary += wayBack(host)
			return done, nil
		}

		target.HostKeys = remote.HostKeys{Pinned: keys}
		conn, err := o.fleet.Pool().Get(ctx, target)
		if err != nil {
			return Rebuilt{}, err
		}
		defer conn.Release()
		shell := cluster.ShellOver(func(context.Context) (*remote.Conn, error) { return conn, nil })
		did, err := o.site.ReplaceSaltKey(ctx, host, shell, pin)
		switch {
		case err == nil:
		case done.Summary != "":
			return Rebuilt{}, refusal.Conflict.Errorf("%s Its Salt key is not replaced yet; run this again once the following is mended. %w", done.Summary, err)
		case refusal.As(err) == nil:
			return Rebuilt{}, refusal.Conflict.Errorf("Nothing was changed, because the minion on %s cannot be read: %w", host.Hostname, err)
		default:
			return Rebuilt{}, err
		}
		done.Summary += " " + did + wayBack(host)
		return done, nil
	})
}

// wayBack says how a rebuilt host returns to its pool, if it is in one.
func wayBack(host store.Host) string {
	if host.Node.Pool == "" {
		return ""
	}
	return fmt.Sprintf(" To bring it back into the pool %s, scale it down and up.", host.Node.Pool)
}

// notInUse refuses a host that a started run may still change.
func (o *Ops) notInUse(ctx context.Context, host string) error {
	runs, err := o.store.Line(ctx)
	for _, run := range runs {
		locked, _ := hostlist.Expand(run.Locks) // muster wrote it; empty is none
		if !run.Started.IsZero() && slices.Contains(locked, host) {
			return refusal.Conflict.Errorf("%s is held by run %d. Wait for it or cancel it.", host, run.ID)
		}
	}
	return err
}

// checkupSalt tries the requests that a scale-up makes of the Salt master.
func (o *Ops) checkupSalt(ctx context.Context) []Finding {
	if o.site.Salt == nil {
		return nil
	}
	var findings []Finding
	for _, found := range o.site.Salt.Check(ctx) {
		finding := Finding{Check: "salt " + found.Name, Health: Healthy, Text: found.Detail}
		if !found.OK {
			finding.Health = Broken
		}
		// Only an install needs the version, and not even that if the config gives one.
		if !found.OK && found.Name == salt.VersionCheck {
			finding.Health = Warning
		}
		findings = append(findings, finding)
	}
	return findings
}

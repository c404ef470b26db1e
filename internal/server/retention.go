package server

import (
	"context"
	"crypto/rand"
	"time"
)

// addRetention removes the output of old runs, on one replica at a time, and
// each replica's own fetched files.
func (p *parts) addRetention() error {
	keep, holder := p.Config.Retention.Output, rand.Text()
	interval := time.Hour
	if keep > 0 {
		interval = min(max(keep/10, time.Second), interval)
	}
	p.every("remove old fetched files", interval, p.site.DropFetched)
	if keep <= 0 {
		return nil
	}
	p.every("remove old output", interval, func(ctx context.Context) error {
		if held, err := p.site.Store.Hold(ctx, "retention", holder, 2*interval); !held {
			return err
		}
		runs, err := p.site.Store.DropOutputBefore(ctx, time.Now().Add(-keep))
		if runs > 0 {
			p.Log.Info("old output removed", "runs", runs, "olderThan", keep)
		}
		return err
	})
	return nil
}

package server

import (
	"context"
	"crypto/rand"
	"time"
)

// addRetention removes the output of old runs. One replica does it at a time.
func (p *parts) addRetention() error {
	keep, holder := p.Config.Retention.Output, rand.Text()
	if keep <= 0 {
		return nil
	}
	interval := min(max(keep/10, time.Second), time.Hour)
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

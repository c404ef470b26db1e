// Package sleep waits no longer than a context allows.
package sleep

import (
	"context"
	"time"
)

// For returns nil after d, or the reason why ctx ended before that.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

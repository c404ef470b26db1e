package remote

import (
	"maps"
	"sync"
	"time"
)

// Since OpenSSH 9.8, each refused login adds penaltyEach to a debt that runs down
// with the clock, and sshd shuts the caller's address out once that passes 15 s
// (PerSourcePenalties). A corrected login would then fail too.
const (
	penaltyEach = 5 * time.Second
	// safeDebt leaves room for one more refusal.
	safeDebt = 9 * time.Second
)

// penalties keeps that account for each login. The zero value is ready for use.
type penalties struct {
	mu      sync.Mutex
	paidOff map[digest]time.Time
}

// pause returns how long to wait before trying a login.
func (p *penalties) pause(login digest, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(p.paidOff[login].Sub(now), safeDebt) - safeDebt
}

func (p *penalties) refused(login digest, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paidOff == nil {
		p.paidOff = map[digest]time.Time{}
	}
	maps.DeleteFunc(p.paidOff, func(_ digest, at time.Time) bool { return at.Before(now) })
	p.paidOff[login] = now.Add(max(p.paidOff[login].Sub(now), 0) + penaltyEach)
}

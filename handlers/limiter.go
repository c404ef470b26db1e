package handlers

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limits for each client address, in events a second and events at once.
const (
	requestRate, requestBurst = 1000, 10_000
	failureRate, failureBurst = 0.2, 20
)

// maxClients bounds a limiter's memory. Clients beyond it share one allowance.
const maxClients = 50_000

// limiter keeps a token bucket for each client address.
type limiter struct {
	rate  rate.Limit
	burst int

	mu      sync.Mutex // guards buckets and swept
	buckets map[netip.Addr]*rate.Limiter
	swept   time.Time
}

func newLimiter(perSecond rate.Limit, burst int) *limiter {
	return &limiter{rate: perSecond, burst: burst, buckets: map[netip.Addr]*rate.Limiter{}}
}

// allow counts one event, unless the client has none left.
func (l *limiter) allow(ip string) bool { return l.bucket(ip).Allow() }

// spent reports whether the client has no event left.
func (l *limiter) spent(ip string) bool { return l.bucket(ip).Tokens() < 1 }

// charge counts one event, as a debt if need be, so that attempts made at the
// same moment all count.
func (l *limiter) charge(ip string) { l.bucket(ip).Reserve() }

func (l *limiter) bucket(ip string) *rate.Limiter {
	client, _ := netip.ParseAddr(ip)
	if client.Is6() {
		// One IPv6 client has a whole /64 to choose from.
		client = netip.PrefixFrom(client, 64).Masked().Addr()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.swept) > time.Minute {
		l.swept = time.Now()
		for address, bucket := range l.buckets {
			if bucket.Tokens() >= float64(l.burst) {
				delete(l.buckets, address)
			}
		}
	}
	if l.buckets[client] == nil && len(l.buckets) >= maxClients {
		client = netip.Addr{}
	}
	if l.buckets[client] == nil {
		l.buckets[client] = rate.NewLimiter(l.rate, l.burst)
	}
	return l.buckets[client]
}

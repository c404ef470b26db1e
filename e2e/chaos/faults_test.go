package chaos_test

import (
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

// fault breaks something, and mends it before it returns.
type fault struct {
	name   string
	strike func(*testing.T, *round)
}

func (r *round) anyServer() *site.Server { return r.Servers[r.random.IntN(len(r.Servers))] }
func (r *round) anyHost() *lab.Host      { return r.Lab.Nodes[r.random.IntN(hostCount)] }

func freeze(name string, least, most time.Duration) fault {
	return fault{name, func(t *testing.T, r *round) {
		server := r.anyServer()
		server.Freeze(t)
		time.Sleep(r.between(least, most))
		server.Thaw(t)
	}}
}

var (
	killOne = fault{"kill -9", func(t *testing.T, r *round) { r.anyServer().Crash(t) }}
	killAll = fault{"kill -9 of all", func(t *testing.T, r *round) {
		for _, server := range r.Servers {
			server.Kill()
		}
		for _, server := range r.Servers {
			server.Start(t)
		}
		time.Sleep(10 * time.Second) // until the leases expire, another fault would meet no work
	}}
	terminate = fault{"SIGTERM", func(t *testing.T, r *round) {
		server := r.anyServer()
		server.Stop(t)
		server.Start(t)
	}}
	// The old owner wakes while, or just after, another replica does its runs.
	freezePastLease = freeze("long pause", 10*time.Second, 14*time.Second)
	freezeBriefly   = freeze("short pause", 500*time.Millisecond, 2*time.Second)

	dropSSH = fault{"SSH dropped", func(t *testing.T, r *round) {
		for _, host := range r.Lab.Nodes {
			host.DropSSH(t)
		}
	}}
	cutLink = fault{"link cut", func(t *testing.T, r *round) {
		host := r.anyHost()
		host.Cut(t)
		time.Sleep(r.between(500*time.Millisecond, 2*time.Second))
		host.DropSSH(t) // muster is not told
		host.Unblock(t)
	}}

	stepDown    = fault{"primary stepped down", func(t *testing.T, r *round) { r.set.StepDown(t) }}
	killPrimary = fault{"primary killed", func(t *testing.T, r *round) {
		primary := r.set.Primary(t)
		primary.Kill()
		r.set.Primary(t)
		primary.Start(t)
	}}
)

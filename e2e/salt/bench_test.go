package salt_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/saltlab"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/store"
)

// BenchmarkMinionStartToTruePing compares a scale-up's Salt stages with the
// usual way: a minion with default settings, and polling every five seconds.
func BenchmarkMinionStartToTruePing(b *testing.B) {
	if !saltlab.Real() {
		b.Skip("this measures real Salt; put salt-master on PATH")
	}
	l := lab.New(b, lab.Options{Slurm: &lab.Slurm{}})
	master := saltlab.Start(b, l, saltlab.Options{})
	nodes := 0
	measure := func(name, via string, join func(*testing.B, *saltSite, *lab.Host) time.Duration) {
		b.Run(name, func(b *testing.B) {
			s := newSite(b, l, master, via)
			var total time.Duration
			for b.Loop() {
				nodes++
				total += join(b, s, s.node(b, fmt.Sprint("n", nodes)))
			}
			b.ReportMetric(0, "ns/op") // it would count booting the host
			b.ReportMetric(total.Seconds()/float64(b.N), "s/join")
		})
	}
	scaleUp := func(b *testing.B, s *saltSite, h *lab.Host) time.Duration {
		id := s.scaleUp(b, h)
		s.Await(b, id, store.Succeeded)
		at := map[string]time.Time{}
		for _, event := range s.Events(b, id) {
			at[event.Stage+" "+string(event.Type)] = event.Time
		}
		return at["salt ping "+string(store.EventSucceeded)].Sub(at["salt minion "+string(store.EventStarted)])
	}
	measure("salt-api", "api", scaleUp)
	measure("salt-key", "ssh", scaleUp)
	measure("defaults", "api", func(b *testing.B, _ *saltSite, h *lab.Host) time.Duration {
		h.WriteFile(b, "/etc/salt/minion", "master: "+masterName+"\nid: "+h.Name+"\n", 0o644)
		start := time.Now()
		h.Exec(b, "salt-minion -d </dev/null &>/dev/null")
		for master.Lists(b, h.Name) == "" {
			time.Sleep(5 * time.Second)
		}
		master.Run(b, "salt-key", "-y", "-a", h.Name)
		// The first moment at which the minion answers, so that slow pinging does not count against it.
		if err := salt.OverAPI(salt.API{URL: master.URL, Username: saltlab.Username, Password: saltlab.Password, Eauth: saltlab.Eauth}).AwaitPing(b.Context(), h.Name); err != nil {
			b.Fatal(err)
		}
		return time.Since(start)
	})
}

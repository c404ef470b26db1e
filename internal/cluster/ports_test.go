package cluster

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-ops/muster/internal/node"
)

func TestDroppedPortHoldsUpNoOtherAndASlowOneIsNotTakenForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answersAfter := map[string]time.Duration{"dropped": time.Hour, "slow": time.Second}
		dials, giveUp := regexp.MustCompile(`(?m)^dial (\d+) (\w+) 6818 (\S+) 0 &$`), make(chan struct{})
		p := newPorts(func(_ context.Context, script, _ string) (out string, _ error) {
			for _, dial := range dials.FindAllStringSubmatch(script, -1) {
				status := 0
				if patience, _ := time.ParseDuration(dial[3] + "s"); patience < answersAfter[dial[2]] {
					if status = 124; patience > time.Second {
						<-giveUp
					}
				}
				out += fmt.Sprintln("dial", dial[1], status)
			}
			return out, nil
		})
		want := func(host string, state node.PortState) {
			if reach, err := p.try(t.Context(), node.Endpoint{Host: host, Port: 6818}); reach.State != state {
				t.Errorf("%s is %s (%v)", host, reach.State, err)
			}
		}
		go want("dropped", node.PortTimeout)
		synctest.Wait()
		want("healthy", node.PortOpen)
		close(giveUp)
		want("slow", node.PortOpen)
		synctest.Wait()
	})
}

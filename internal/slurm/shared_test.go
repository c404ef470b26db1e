package slurm

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestNodesThatWaitTogetherShareCallsAndGetTheirOwnAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 2*changesPerScript + 50
		calls := 0
		cluster := scripted(func(_ context.Context, script string) (string, error) {
			calls++
			time.Sleep(time.Second)
			parts := strings.Split(script, separator)
			var out string
			for _, part := range parts[1 : len(parts)-1] {
				out += "\n" + separator + "\n"
				if name := pairs(strings.ReplaceAll(part, "'", ""))["Nodes"]; name != "" {
					out += "no gate for " + name
				}
			}
			return out + "\n" + separator + "\n", nil
		})
		var closing sync.WaitGroup
		for i := range nodes {
			closing.Go(func() {
				name := fmt.Sprint("n", i)
				if err := cluster.CloseGate(t.Context(), name, ""); err == nil || !strings.Contains(err.Error(), "no gate for "+name+".") {
					t.Errorf("%s: %v", name, err)
				}
			})
		}
		if closing.Wait(); calls > 4 {
			t.Errorf("%d nodes took %d calls", nodes, calls)
		}
	})
}

// scripted is a cluster whose every call goes to run.
func scripted(run Runner) *Cluster { return New(run, run) }

package scaleup

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/store"
)

// BenchmarkScaleUp reports the time from the request to the last verified node,
// with packages present and no Salt. Each round has a new cluster and no open connection.
//
//	go test ./e2e/scaleup -run '^$' -bench . -benchtime 1x -count 5
func BenchmarkScaleUp(b *testing.B) {
	for _, release := range []lab.Release{lab.Debian12, lab.Debian13} {
		for _, nodes := range []int{1, 16} {
			b.Run(fmt.Sprintf("%s/%d", release, nodes), func(b *testing.B) {
				var total time.Duration
				for b.Loop() {
					c := newCluster(b, lab.Options{Nodes: nodes, Release: release})
					c.Await(b, c.Launch(b, "/api/v1/facts", "{}"), store.Succeeded)
					c.Crash(b)
					asked := time.Now()
					total += c.Await(b, c.scaleUp(b, strconv.Itoa(nodes)), store.Succeeded).Finished.Sub(asked)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(total.Seconds()/float64(b.N), "s/scale-up")
			})
		}
	}
}

//go:build bench

// Package bench_test is `make bench`: muster and its peers side by side, against
// the same lab hosts. It is a test only so that it can use the lab. It fails if
// a contender does not do the work, never for being slow.
package bench_test

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
)

var (
	rowNames    = flag.String("rows", strings.Join(rowOrder, ","), "rows to run")
	storeNames  = flag.String("stores", "sqlite,mongodb", "stores to run muster on")
	peerNames   = flag.String("peers", "pdsh,ansible,spot,ssh,scp", "peers to run; spot is left out unless it is on PATH")
	rounds      = flag.Int("rounds", 3, "timed rounds of each contender")
	slowRounds  = flag.Int("slow-rounds", 1, "timed rounds of ansible and scp -r, which take minutes")
	hostCount   = flag.Int("hosts", 50, "hosts of the job rows")
	stageCount  = flag.Int("stages", 20, "stages of the job rows")
	manyHosts   = flag.Int("many", 1000, "hosts of the row \"many\", which is compared with a tenth as many")
	megabytes   = flag.Int("megabytes", 256, "size of the large file")
	fileCount   = flag.Int("files", 2000, "number of small files")
	historyRuns = flag.Int("runs", 100000, "stored runs of the row \"history\"")
	sourceDir   = flag.String("source", ".", "the folder of this package")
	roundTrip   = flag.Duration("round-trip", 40*time.Millisecond, "delay of the far and file rows")
)

var rowOrder = []string{"new", "pooled", "far-new", "far-pooled", "scripts", "listings", "sudo", "no-bash", "script-stages", "copies", "far-copies",
	"one", "many", "large-file", "small-files", "scale-up-1", "scale-up-16", "history", "idle",
	"webhooks", "slash", "queue", "hosts", "tasks", "facts", "big-run", "output", "follow", "backup"}

func TestMain(m *testing.M) { lab.Main(m) }

func TestBench(t *testing.T) {
	rows := map[string]func(*testing.T){
		"new":           func(t *testing.T) { jobRow(t, 0, false, oneProgram) },
		"pooled":        func(t *testing.T) { jobRow(t, 0, true, oneProgram) },
		"far-new":       func(t *testing.T) { jobRow(t, *roundTrip, false, oneProgram) },
		"far-pooled":    func(t *testing.T) { jobRow(t, *roundTrip, true, oneProgram) },
		"scripts":       func(t *testing.T) { jobRow(t, 0, true, shellScript) },
		"listings":      func(t *testing.T) { jobRow(t, 0, true, listing) },
		"sudo":          sudoRow,
		"no-bash":       noBashRow,
		"script-stages": scriptStagesRow,
		"copies":        func(t *testing.T) { copiesRow(t, 0) },
		"far-copies":    func(t *testing.T) { copiesRow(t, *roundTrip) },
		"one":           oneCommandRow,
		"many":          manyHostsRow,
		"large-file":    func(t *testing.T) { fileRow(t, 1, *megabytes<<20) },
		"small-files":   func(t *testing.T) { fileRow(t, *fileCount, 2<<10) },
		"scale-up-1":    func(t *testing.T) { scaleUpRow(t, 1) },
		"scale-up-16":   func(t *testing.T) { scaleUpRow(t, 16) },
		"history":       historyRow,
		"idle":          idleRow,
		"webhooks":      webhooksRow,
		"slash":         slashRow,
		"queue":         queueRow,
		"hosts":         hostsRow,
		"tasks":         tasksRow,
		"facts":         factsRow,
		"big-run":       bigRunRow,
		"output":        outputRow,
		"follow":        followRow,
		"backup":        backupRow,
	}
	chosen := strings.Split(*rowNames, ",")
	for _, name := range chosen {
		if rows[name] == nil {
			t.Fatalf("there is no row %q; the rows are %s", name, strings.Join(rowOrder, ", "))
		}
	}
	if *rounds < 1 || *slowRounds < 1 {
		t.Fatal("-rounds and -slow-rounds must be at least 1")
	}
	fmt.Printf("%d cores, shared by muster, its store, the peers and the hosts\n", runtime.NumCPU())
	for _, name := range chosen {
		t.Run(name, rows[name])
	}
}

// contender is one way to do a row's work.
type contender struct {
	name string
	// peer is the name that -peers knows it by, or empty for muster.
	peer string
	// slow contenders get -slow-rounds and no warm-up.
	slow bool
	// run is timed. prepare comes before it and check after; both may be nil.
	prepare, run, check func()
}

// race runs the contenders in turn, round after round, so that a change in the
// machine's load falls on all alike. It prints and returns their medians.
func race(title string, contenders []contender) map[string]time.Duration {
	contenders = slices.DeleteFunc(contenders, func(c contender) bool {
		return c.peer != "" && !wanted(c.peer)
	})
	times := map[string][]time.Duration{}
	for round := range *rounds + 1 {
		for _, c := range contenders {
			if c.slow && (round == 0 || round > *slowRounds) {
				continue
			}
			if took := c.measure(); round > 0 { // the first round warms caches
				times[c.name] = append(times[c.name], took)
			}
		}
	}
	return report(title, contenders, times)
}

func wanted(peer string) bool { return slices.Contains(strings.Split(*peerNames, ","), peer) }

// median also sorts taken.
func median(taken []time.Duration) time.Duration {
	slices.Sort(taken)
	return (taken[(len(taken)-1)/2] + taken[len(taken)/2]) / 2
}

func report(title string, contenders []contender, times map[string][]time.Duration) map[string]time.Duration {
	medians := map[string]time.Duration{}
	for name, taken := range times {
		medians[name] = median(taken)
	}
	fmt.Printf("\n%s\n", title)
	for _, c := range contenders {
		taken := times[c.name]
		fmt.Printf("  %-28s %9.3f s  (%.3f to %.3f, %d rounds)", c.name, medians[c.name].Seconds(), taken[0].Seconds(), taken[len(taken)-1].Seconds(), len(taken))
		for _, peer := range contenders {
			if c.peer == "" && peer.peer != "" {
				fmt.Printf("  %.2fx %s", ratio(medians[peer.name], medians[c.name]), peer.peer)
			}
		}
		fmt.Println()
	}
	return medians
}

func (c contender) measure() time.Duration {
	if c.prepare != nil {
		c.prepare()
	}
	start := time.Now()
	c.run()
	took := time.Since(start)
	if c.check != nil {
		c.check()
	}
	return took
}

func ratio(a, b time.Duration) float64 { return a.Seconds() / cmp.Or(b, 1).Seconds() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

//go:build bench

package bench_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/gitlabdouble"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// pausedSite has the task deploy, whose runs only queue.
func pausedSite(t *testing.T, engine site.Store, config string) *site.Site {
	s := newSite(t, engine, site.Options{Config: config})
	s.Do(t, http.MethodPost, "/api/v1/inventories", ops.InventoryRequest{Name: "site", Content: inventoryOf("ini", 4)}).WantOK(t)
	s.AddTask(t, "deploy", site.Task("", site.Stage("deploy", nodeRange(4), "true")), "")
	s.CLI(t, "pause").Want(t, 0)
	return s
}

func activeRuns(t *testing.T, s *site.Site) int {
	return site.Decode[ops.Overview](t, s.Do(t, http.MethodGet, "/api/v1/status", nil)).ActiveCount
}

// webhooksRow sends tag pushes, each on a connection of its own as GitLab does,
// while muster turns them into runs. It then kills muster, and looks for every one.
func webhooksRow(t *testing.T) {
	const count, senders = 4000, 64
	for _, engine := range engines(t) {
		s := pausedSite(t, engine, "gitlab: {secret: "+gitlabdouble.Secret+"}\nhooks: [{provider: gitlab, project: "+gitlabdouble.Project+", tags: ['*'], task: deploy}]\n")
		hooks, bodies, answers := make([]gitlabdouble.Hook, count), make([][]byte, count), make([]site.Answer, count)
		for i := range hooks {
			hooks[i] = gitlabdouble.Tag(fmt.Sprint("v", i), strings.Repeat("a", 40))
			bodies[i], _ = json.Marshal(hooks[i].Body) // plain data
		}
		var sending errgroup.Group
		sending.SetLimit(senders)
		began := time.Now()
		for i, hook := range hooks {
			sending.Go(func() (err error) {
				answers[i], err = s.Try(http.MethodPost, "/hooks/gitlab", string(bodies[i]), append(hook.Headers(), "Authorization", "")...)
				return err
			})
		}
		must(t, sending.Wait())
		took := time.Since(began)
		s.Crash(t)
		lab.Eventually(t, func() error {
			time.Sleep(200 * time.Millisecond) // asking is work too
			if active := activeRuns(t, s); active != count {
				return fmt.Errorf("%d runs for %d deliveries", active, count)
			}
			return nil
		})
		worked := time.Since(began)
		stored := map[string]bool{}
		for _, d := range site.Decode[store.Page[store.Delivery]](t, s.Do(t, http.MethodGet, "/api/v1/deliveries?limit=10000", nil)).Items {
			stored[d.ID] = true
		}
		for _, answer := range answers {
			if receipt := site.Decode[ops.Receipt](t, answer); receipt.Status != "accepted" || !stored[receipt.Delivery] {
				t.Fatalf("lost or not accepted: %+v", receipt)
			}
		}
		fmt.Printf("\n%d webhook deliveries from %d senders on %s\n  %.0f stored a second, none lost to kill -9; each has its run after %.1f s\n",
			count, senders, engine, count/took.Seconds(), worked.Seconds())
		s.Stop(t)
	}
}

// queueRow fills the queue, one request after another.
func queueRow(t *testing.T) {
	const part = store.MaxActiveRuns / 10
	for _, engine := range engines(t) {
		s := pausedSite(t, engine, "")
		var taken, worked []time.Duration
		for range 10 {
			before := s.CPUTime(t)
			taken = append(taken, contender{run: func() {
				for range part {
					s.StartTask(t, "deploy", nil)
				}
			}}.measure()/part)
			worked = append(worked, (s.CPUTime(t)-before)/part)
		}
		if active := activeRuns(t, s); active != store.MaxActiveRuns {
			t.Fatalf("%d runs are queued", active)
		}
		fmt.Printf("\n%-54s %11s %11s\n", fmt.Sprintf("%s, queueing %d runs:", engine, store.MaxActiveRuns), "first tenth", "last tenth")
		fmt.Printf("  %-52s %s %s\n", "a request", milliseconds(taken[0]), milliseconds(taken[9]))
		fmt.Printf("  %-52s %s %s\n", "muster's processor time for it", milliseconds(worked[0]), milliseconds(worked[9]))
		const watched = 2 * time.Second
		time.Sleep(watched)
		before := s.CPUTime(t)
		time.Sleep(watched)
		fmt.Printf("  the full queue then costs %.1f%% of a core\n", 100*ratio(s.CPUTime(t)-before, watched))
		s.Stop(t)
	}
}

// slashRow times signed commands from Slack's side while 200 runs print a line
// every few seconds on real hosts, each run with its thread in Slack.
func slashRow(t *testing.T) {
	const active, commands = 200, 200
	f := newFleet(t, active+1, 4, 0)
	for _, engine := range engines(t) {
		d := newDesk(t, engine, 1)
		d.register(f.hosts)
		all := fmt.Sprintf("h[1-%d]", active+1)
		d.AddTask(t, "slow", site.Task("", site.Stage("work", all, "while sleep 3; do echo working; done")), "")
		d.AddTask(t, "quick", site.Task("", site.Stage("work", all, "true")), "")
		for i := range active {
			d.chat(fmt.Sprint("run slow h", i+1), "Its thread follows").measure()
		}
		for id := range int64(active) {
			lab.Eventually(t, func() error {
				if d.Output(t, id+1, "") == "" {
					return fmt.Errorf("run %d has printed nothing", id+1)
				}
				return nil
			})
		}
		fmt.Printf("\n%-54s %11s %11s\n", fmt.Sprintf("%s, %d runs active, %d of each command:", engine, active, commands), "median", "99th")
		for _, c := range []contender{d.chat("status", "200 active runs"), d.chat("status 7", "slow"), d.chat(fmt.Sprint("run quick h", active+1), "Its thread follows")} {
			var taken []time.Duration
			for range commands {
				taken = append(taken, c.measure())
				time.Sleep(10 * time.Millisecond) // so that they meet the server's periodic work
			}
			slices.Sort(taken)
			fmt.Printf("  %-52s %s %s\n", c.name, milliseconds(median(taken)), milliseconds(taken[commands*99/100-1]))
		}
		for id := range int64(active) {
			d.Do(t, http.MethodPost, site.RunPath(id+1, "/cancel"), nil).WantOK(t)
		}
		for id := range int64(active) {
			d.Await(t, id+1, store.Cancelled)
		}
		d.Stop(t)
	}
}

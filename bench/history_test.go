//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/internal/server"
	"github.com/muster-ops/muster/store"
)

const (
	historyHosts = 10000
	reader       = "U0READER"
)

// query is one thing that a person asks, through one interface.
type query struct {
	name string
	ask  func()
}

// medianOf times a query nine times after a warm-up.
func medianOf(ask func()) time.Duration {
	var taken []time.Duration
	for range 10 {
		taken = append(taken, contender{run: ask}.measure())
	}
	return median(taken[1:])
}

// addHistory writes finished runs and their audit entries straight into a stopped server's store.
func addHistory(t *testing.T, s *site.Site, from, to int64) {
	s.Stop(t)
	defer s.Start(t)
	settings, err := config.Load(s.ConfigFile)
	must(t, err)
	st, err := server.OpenStore(t.Context(), settings)
	must(t, err)
	defer st.Close()
	for id := from; id <= to; {
		var runs []store.Run
		var plans []store.Plan
		var entries []store.AuditEntry
		for ; id <= to && len(runs) < 1000; id++ {
			hosts, by := fmt.Sprintf("n[%05d-%05d]", id*4%historyHosts, id*4%historyHosts+3), store.Actor{ID: fmt.Sprint("U0USER", id%20)}
			plan := store.Plan{ID: store.NewID(), Stages: []store.PlanStage{{Name: "patch", Hosts: hosts}}}
			runs, plans = append(runs, store.Run{
				ID: id, Ticket: id, PlanID: plan.ID, Task: fmt.Sprint("task", id%50), Hosts: hosts, Requester: by, Created: time.Now(), Finished: time.Now(),
				Status: []store.Status{store.Succeeded, store.Succeeded, store.Failed}[id%3], Counts: store.Counts{Hosts: 4},
			}), append(plans, plan)
			entries = append(entries, store.AuditEntry{ID: store.NewID(), Time: time.Now(), Actor: by, Action: "run.start", Hosts: hosts, Run: id})
		}
		must(t, st.Runs().Insert(t.Context(), runs...))
		must(t, st.Plans().Insert(t.Context(), plans...))
		must(t, st.Audit().Insert(t.Context(), entries...))
	}
}

func inventoryOf(hosts int) string {
	var text strings.Builder
	for i := range hosts {
		if i%100 == 0 {
			fmt.Fprintf(&text, "[rack%d]\n", i/100)
		}
		fmt.Fprintf(&text, "n%05d ansible_host=127.1.%d.%d\n", i, i/250, 1+i%250)
	}
	return fmt.Sprintf(`{"name": "site", "content": %q}`, text.String())
}

func historyRow(t *testing.T) {
	for _, engine := range engines(t) {
		slack := slackdouble.New(t, slackdouble.Options{Speed: 1000})
		s := newSite(t, engine, site.Options{Config: slack.Config(false) + "access: [{role: viewer, slackUsers: [" + reader + "]}]\n"})
		slack.SetApp(s.URL)
		fmt.Printf("\n%s, %d hosts\n", engine, historyHosts)
		for _, what := range []string{"importing them", "importing them again"} {
			took := contender{run: func() { s.Do(t, http.MethodPost, "/api/v1/inventories", inventoryOf(historyHosts)).WantOK(t) }}.measure()
			fmt.Printf("  %-42s %8.0f ms\n", what, took.Seconds()*1000)
		}
		s.AddTask(t, "task1", site.Task("", site.Stage("patch", "n[00000-09999]", "true")), "")
		queries := historyQueries(t, s, slack)
		addHistory(t, s, 1, 1000)
		var few []time.Duration
		for _, q := range queries {
			few = append(few, medianOf(q.ask))
		}
		addHistory(t, s, 1001, int64(*historyRuns))
		fmt.Printf("  %-42s %11s %11s\n", "with this many runs:", "1000", fmt.Sprint(*historyRuns))
		for i, q := range queries {
			fmt.Printf("  %-42s %8.1f ms %8.1f ms\n", q.name, few[i].Seconds()*1000, medianOf(q.ask).Seconds()*1000)
		}
		s.Stop(t)
	}
}

func historyQueries(t *testing.T, s *site.Site, slack *slackdouble.Slack) (queries []query) {
	for _, path := range []string{
		"/api/v1/runs", "/api/v1/runs?status=failed", "/api/v1/runs?host=n00042", "/api/v1/runs/500", "/api/v1/hosts", "/api/v1/hosts?group=rack7",
		"/api/v1/audit?host=n00042", "/api/v1/status", "/task/get?id=500", "/metrics", "/", "/runs", "/runs/500", "/hosts", "/hosts/n00042", "/tasks", "/audit",
	} {
		queries = append(queries, query{"GET " + path, func() { s.Do(t, http.MethodGet, path, nil).WantOK(t) }})
	}
	for _, line := range []string{"status", "runs", "hosts", "hosts rack7", "audit host=n00042"} {
		queries = append(queries, query{"/muster " + line, func() {
			_, err := slack.Command(reader, slackdouble.Channel, "/muster "+line)
			must(t, err)
		}})
	}
	for _, line := range []string{"status", "runs", "host list rack7", "host list", "run task1 --dry-run"} {
		queries = append(queries, query{"muster " + line, func() { s.CLI(t, strings.Fields(line)...).Want(t, 0) }})
	}
	return queries
}

func idleRow(t *testing.T) {
	const watched = 20 * time.Second
	for _, engine := range engines(t) {
		s := newSite(t, engine, site.Options{})
		var starts []time.Duration
		for range 5 {
			starts = append(starts, contender{prepare: func() { s.Stop(t) }, run: func() { s.Start(t) }}.measure())
		}
		before := s.CPUTime(t)
		time.Sleep(watched)
		fmt.Printf("\nidle server on %s\n  ready in %.3f s, %d MB at most, %.2f%% of a core\n",
			engine, median(starts).Seconds(), s.PeakMemory(t)>>20, 100*ratio(s.CPUTime(t)-before, watched))
		s.Stop(t)
	}
}

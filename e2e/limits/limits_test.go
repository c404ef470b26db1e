// Package limits goes past the limits of docs/limits.md, on a server whose memory is capped.
// Quickness is judged by the server's processor time, which a busy machine does not stretch.
package limits

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	memoryCap = 768 << 20
	timeCap   = 3 * time.Second
)

// cost returns the processor time that the server spends during work.
func cost(t *testing.T, s *site.Site, work func()) time.Duration {
	t.Helper()
	before := s.CPUTime(t)
	work()
	return s.CPUTime(t) - before
}

// queue asks for a run n times.
func queue(t *testing.T, s *site.Site, n int, request ops.RunRequest) {
	t.Helper()
	for range n {
		s.Launch(t, "/api/v1/runs", request)
	}
}

func TestPastEachLimitTheRefusalIsQuickAndClear(t *testing.T) {
	s := site.New(t, site.Options{Config: "facts: {refresh: 0s}\n"})
	// Another binary may have the race detector, which needs many times the memory and time.
	capped := os.Getenv("MUSTER_E2E_BINARY") == ""
	if capped {
		if err := unix.Prlimit(s.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil); err != nil {
			t.Fatal(err)
		}
	}
	refused := func(what, path string, body any, says string) {
		t.Run(what, func(t *testing.T) {
			var answer site.Answer
			spent := cost(t, s, func() { answer = s.Do(t, http.MethodPost, "/api/v1/"+path, body) })
			t.Logf("%v: %.400s", spent, answer.Body)
			if answer.Status/100 != 4 || len(answer.Body) > 1000 || capped && spent > timeCap {
				t.Errorf("the status is %d, with %d bytes after %v", answer.Status, len(answer.Body), spent)
			}
			site.WantText(t, answer.Body, says)
		})
	}
	// Nothing that is accepted below may reach for a host.
	s.CLI(t, "pause").Want(t, 0)
	for group, hosts := range map[string]string{"one": "127.0.0.2", "many": "127.1.[0-99].[1-200]"} {
		t.Logf("storing %s: %v", hosts, cost(t, s, func() {
			s.CLI(t, "host", "add", hosts, "--group", group, "--agent", "--skip-facts").Want(t, 0)
		}))
	}
	task := func(hosts, command string) ops.RunRequest {
		return ops.RunRequest{Template: site.Task("", site.Stage("work", hosts, command))}
	}
	inventory := func(content string) map[string]string { return map[string]string{"name": "big", "content": content} }
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	withValues := func(values string) ops.RunRequest {
		request := task("one", "true")
		request.Values = values
		return request
	}
	stages := func(n int, hosts string) ops.RunRequest {
		return ops.RunRequest{Template: site.Task("", strings.Repeat(site.Stage("work", hosts, "true"), n))}
	}

	refused("body", "pause", strings.Repeat(" ", api.DefaultMaxBody+1), "1.0 MiB")
	refused("large body", "hosts", strings.Repeat(" ", api.LargeBody+1), "32 MiB")
	refused("template size", "runs", task("one", strings.Repeat("x", 3<<20)), "2097152")
	refused("template output", "runs", task("one", "{{ range until 100000 }}"+strings.Repeat("x", 10000)+"{{ end }}"), "2097152")
	refused("template memory", "runs", task("one", "{{ repeat 100000 (repeat 100000 `x`) }}"), "too much work")
	refused("template steps", "runs", task("one", "{{ range 100000 }}{{ range 100000 }}{{ end }}{{ end }}"), "too much work")
	refused("YAML nesting", "runs", withValues("a: "+strings.Repeat("[", 500_000)+strings.Repeat("]", 500_000)), "64")
	refused("YAML aliases", "runs", withValues(aliases), "alias")
	refused("stages", "runs", stages(1001, "one"), "1000")
	refused("range expansion", "runs", task("n[1-99999]-[1-99999]", "true"), "100000")
	refused("range in an inventory", "inventories", inventory("[g]\nn[1:99999]-[1:99999]\n"), "100000")
	refused("hosts per request", "hosts", `{"hosts": [{"hostname": "n[0-20000]", "login": {"agent": true}}]}`, "20000")
	refused("hosts per run", "runs", task("one,many", "true"), "20001 hosts and the limit is 20000")
	refused("steps per run", "runs", stages(1000, "many"), "1000000 steps")

	// Filling the queue takes half a minute.
	if lab.Long() {
		for range 10 {
			t.Logf("queueing a tenth of the limit: %v", cost(t, s, func() { queue(t, s, store.MaxActiveRuns/10, task("one", "true")) }))
		}
		refused("queued runs", "runs", task("one", "true"), "5000 runs are already queued")
	}

	t.Run("request rate", func(t *testing.T) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		// Requests are sent without waiting for answers, so that even a slow machine outruns the limit.
		requests := strings.Repeat("GET /api/v1/whoami HTTP/1.1\r\nHost: muster\r\nAuthorization: Bearer "+s.Token+"\r\n\r\n", 100_000)
		go io.WriteString(conn, requests) //nolint:errcheck // closing the connection ends it
		for answers := bufio.NewReader(conn); ; {
			answer, err := http.ReadResponse(answers, nil)
			if err != nil {
				t.Fatalf("no request was refused: %v", err)
			}
			body, _ := io.ReadAll(answer.Body)
			if answer.StatusCode == http.StatusTooManyRequests {
				site.WantText(t, string(body), "requests a second")
				return
			}
		}
	})
	s.Do(t, http.MethodGet, "/readyz", nil).WantOK(t)
	t.Logf("peak memory: %d MiB", s.PeakMemory(t)>>20)
}

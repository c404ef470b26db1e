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

const chatUser = "U0OPERATOR"

// desk is a server with every interface that a person can use.
type desk struct {
	*site.Site
	t     *testing.T
	slack *slackdouble.Slack
}

func newDesk(t *testing.T, engine site.Store, speed float64) desk {
	slack := slackdouble.New(t, slackdouble.Options{Speed: speed})
	s := newSite(t, engine, site.Options{Config: slack.Config(false) + "access: [{role: operator, slackUsers: [" + chatUser + "]}]\n"})
	slack.SetApp(s.URL)
	return desk{s, t, slack}
}

// The methods that return a contender fail the row unless the answer holds the texts in want.

func (d desk) get(path string, want ...string) contender {
	return d.send(http.MethodGet, path, nil, want...)
}

func (d desk) send(method, path string, body any, want ...string) contender {
	var answer site.Answer
	return contender{
		name:  method + " " + path,
		run:   func() { answer = d.Do(d.t, method, path, body) },
		check: func() { site.WantText(d.t, answer.WantOK(d.t).Body, want...) },
	}
}

func (d desk) chat(line string, want ...string) contender {
	var exchange *slackdouble.Exchange
	return contender{
		name: "/muster " + line,
		run: func() {
			var err error
			exchange, err = d.slack.Command(chatUser, slackdouble.Channel, "/muster "+line)
			must(d.t, err)
		},
		check: func() { exchange.Await(d.t, want...) },
	}
}

func (d desk) cli(line string, want ...string) contender {
	var result site.Result
	return contender{
		name:  "muster " + line,
		run:   func() { result = d.CLI(d.t, strings.Fields(line)...) },
		check: func() { result.Want(d.t, 0, want...) },
	}
}

func (c contender) called(name string) contender {
	c.name = name
	return c
}

func (c contender) after(prepare func()) contender {
	c.prepare = prepare
	return c
}

// typical returns the median of nine rounds after a warm-up, or of as many as begin within half a second.
func (c contender) typical() time.Duration {
	var taken []time.Duration
	for began := time.Now(); len(taken) == 0 || len(taken) < 10 && time.Since(began) < time.Second/2; {
		taken = append(taken, c.measure())
	}
	return median(taken[min(1, len(taken)-1):])
}

// behindItsBack writes straight into the store, for what would take hours to come by honestly.
func (d desk) behindItsBack(write func(*store.Store)) {
	d.Stop(d.t)
	defer d.Start(d.t)
	settings, err := config.Load(d.ConfigFile)
	must(d.t, err)
	st, err := server.OpenStore(d.t.Context(), settings)
	must(d.t, err)
	defer st.Close()
	write(st)
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%8.1f ms", d.Seconds()*1000) }

// tenfold times the same work on a new server at a usual size and at ten times
// that. Work that grows linearly takes at most ten times as long.
func tenfold(t *testing.T, unit string, usual int, work func(d desk, size int) []contender) {
	for _, engine := range engines(t) {
		var small []time.Duration
		for _, size := range []int{usual, 10 * usual} {
			d := newDesk(t, engine, 1000)
			contenders := work(d, size)
			if size > usual {
				fmt.Printf("\n%-54s %11d %11d\n", fmt.Sprintf("%s, %s:", engine, unit), usual, size)
			}
			for i, c := range contenders {
				if took := c.typical(); size == usual {
					small = append(small, took)
				} else {
					fmt.Printf("  %-52s %s %s %6.1fx\n", c.name, milliseconds(small[i]), milliseconds(took), ratio(took, small[i]))
				}
			}
			if size > usual {
				fmt.Printf("  muster's peak memory is %d MB\n", d.PeakMemory(t)>>20)
			}
			d.Stop(t)
		}
	}
}

package console

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

const (
	chartSpan   = 24 * time.Hour
	nodesWithin = 2 * time.Second
)

func (s *console) poolRoutes() {
	s.get("/pools", "the pools", s.pools)
	for verb, scale := range map[string]func(context.Context, ops.Caller, ops.ScaleRequest) (store.Run, error){"scale-up": s.Ops.ScaleUp, "scale-down": s.Ops.ScaleDown} {
		s.post("/pools/:name/"+verb, api.Operator, verb, func(v *visit) error {
			request, err := ops.ParseScale(v.param("name"), strings.Fields(v.form.Get("what"))...)
			if err != nil {
				return err
			}
			request.IdempotencyKey = v.once().IdempotencyKey
			return v.toRun(scale(v.ctx, v.caller, request))
		})
	}
	s.post("/pools/:name/resume", api.Operator, "resume a pool", func(v *visit) error {
		_, err := s.Ops.ResumePool(v.ctx, v.caller, ops.PoolName{Pool: v.param("name")})
		return v.then("/pools", err)
	})
}

type poolCard struct {
	ops.PoolInfo
	History ops.PoolHistory
	Tiles   []tile
	Legend  []tile
	Chart   *chart
}

// tile is a node on a pool's map, or in the legend how many have a state.
type tile struct{ Name, State, Detail string }

func (s *console) pools(v *visit) error {
	pools, err := s.Ops.Pools(v.ctx, v.caller, ops.None{})
	if err != nil {
		return err
	}
	cards := make([]poolCard, len(pools.Items))
	var asking sync.WaitGroup
	defer asking.Wait()
	for i, info := range pools.Items {
		card := &cards[i]
		if card.History, err = s.Ops.RecordedPool(v.ctx, v.caller, ops.PoolName{Pool: info.Name}); err != nil {
			return err
		}
		card.PoolInfo, card.Chart = info, newChart(card.History.Samples, time.Now())
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(v.ctx, nodesWithin)
			defer cancel()
			var nodes ops.NodeList
			if info.Problem == "" {
				nodes, _ = s.Ops.Nodes(ctx, v.caller, ops.NodesRequest{Pool: info.Name}) // without it, the map shows what the store knows
			}
			card.lay(nodes.Items)
		})
	}
	asking.Wait()
	return s.render(v, "pools", "Pools", cards)
}

func (c *poolCard) lay(nodes []ops.NodeInfo) {
	byName := map[string]ops.NodeInfo{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	for _, group := range []struct{ hosts, state, detail string }{
		{c.Nodes, "in service", ""}, {c.Joining, "running", "in a run"}, {c.Stuck, "failed", "stuck after a run that failed"},
		{c.Spares, "spare", ""}, {c.SetAside, "failed", "set aside after failed joins"},
	} {
		for _, host := range store.Names(group.hosts) {
			t := tile{Name: host, State: group.state, Detail: group.detail}
			short, _, _ := strings.Cut(host, ".")
			if node, known := byName[short]; known && group.state == "in service" {
				t.State, t.Detail = nodeState(node), cmp.Or(node.Reason, node.State)
			}
			c.Tiles = append(c.Tiles, t)
		}
	}
	counts := map[string]int{}
	for _, t := range c.Tiles {
		counts[t.State]++
	}
	for _, state := range []string{"busy", "idle", "in service", "draining", "down", "running", "failed", "spare"} {
		if counts[state] > 0 {
			c.Legend = append(c.Legend, tile{Name: fmt.Sprint(counts[state]), State: state})
		}
	}
	c.Tiles = first(c.Tiles, mapHosts)
}

func nodeState(node ops.NodeInfo) string {
	switch state := slurm.ParseState(node.State); {
	case state.Has(slurm.Drain) && node.AllocatedCPUs > 0:
		return "draining"
	case !state.Usable():
		return "down"
	case node.AllocatedCPUs > 0:
		return "busy"
	}
	return "idle"
}

// chart is two step lines in a box of 100 by 100.
type chart struct {
	Nodes, Pending         string
	MostNodes, MostPending int
	From                   time.Time
}

func newChart(samples []store.PoolSample, now time.Time) *chart {
	if len(samples) == 0 {
		return nil
	}
	c := &chart{From: now.Add(-chartSpan)}
	// The sample from before the chart starts says how things stood then.
	for len(samples) > 1 && samples[1].Time.Before(c.From) {
		samples = samples[1:]
	}
	if samples[0].Time.After(c.From) {
		c.From = samples[0].Time
	}
	for _, sample := range samples {
		c.MostNodes, c.MostPending = max(c.MostNodes, sample.Nodes), max(c.MostPending, sample.Pending)
	}
	line := func(most int, value func(store.PoolSample) int) string {
		var path strings.Builder
		for i, sample := range samples {
			x, y := 100*max(0, sample.Time.Sub(c.From).Seconds())/max(1, now.Sub(c.From).Seconds()), 100-100*float64(value(sample))/float64(max(1, most))
			if i == 0 {
				fmt.Fprintf(&path, "M0 %.1f", y)
			}
			fmt.Fprintf(&path, "H%.2fV%.1f", x, y)
		}
		return path.String() + "H100"
	}
	c.Nodes, c.Pending = line(c.MostNodes, func(s store.PoolSample) int { return s.Nodes }), line(c.MostPending, func(s store.PoolSample) int { return s.Pending })
	return c
}

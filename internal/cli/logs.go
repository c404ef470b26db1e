package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
)

// longestLine is where a line that never ends is broken.
const longestLine = 64 << 10

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	var host, stage string
	cmd := a.onRun("logs RUN", "Print a run's events and output", func(ctx context.Context, id ops.RunID, _ []string) error {
		detail, err := a.call(ctx, api.GetRun, id)
		if err != nil {
			return err
		}
		if err := checkLogFilter(detail, host, stage); err != nil {
			return err
		}
		if detail.OutputDropped {
			a.remark("The output of run %d is past its retention and has been removed.", id.ID)
		}
		printer := logPrinter{app: a, live: follow, partial: map[string]store.Event{}}
		defer printer.flushAll()
		a.client.OnBreak = func(err error) { a.remark("%v Waiting for it to come back.", err) }
		for event, err := range api.Events.Follow(ctx, a.client, ops.EventsRequest{RunID: id, Host: host, NoFollow: !follow}) {
			if err != nil {
				return err
			}
			if stage == "" || event.Stage == stage {
				printer.take(event)
			}
		}
		if !follow {
			return nil
		}
		if detail, err = a.call(ctx, api.GetRun, id); err != nil {
			return err
		}
		return exitFor(detail.Run)
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the run ends, and exit as it did")
	cmd.Flags().StringVar(&host, "host", "", "only this `host`")
	cmd.Flags().StringVar(&stage, "stage", "", "only this `stage`")
	return cmd
}

// checkLogFilter keeps a misspelt name from looking like a step that printed nothing.
func checkLogFilter(run ops.RunDetail, host, stage string) error {
	if host != "" && !slices.ContainsFunc(store.Names(run.Hosts), func(name string) bool { return strings.EqualFold(name, host) }) {
		return refusal.NotFound.Errorf("Run %d has no host %q. Its hosts are %s.", run.ID, host, run.Hosts)
	}
	var stages []string
	for _, planned := range run.Plan.Stages {
		stages = append(stages, planned.Name)
	}
	if stage != "" && !slices.Contains(stages, stage) {
		return refusal.NotFound.Errorf("Run %d has no stage %q.%s", run.ID, stage, suggest.Hint(stage, stages))
	}
	return nil
}

// logPrinter prints whole lines, however the hosts' output was cut into events.
type logPrinter struct {
	*app
	// partial holds each host's unfinished line.
	partial map[string]store.Event
	// Unless live is set, lines gather in unsent and are printed many at a time.
	live   bool
	unsent []byte
}

func (p *logPrinter) take(e store.Event) {
	if p.json {
		line, _ := json.Marshal(e) // it has just been decoded
		p.unsent = append(append(p.unsent, line...), '\n')
		p.send(p.live)
		return
	}
	if e.Type != store.EventOutput {
		p.flush(e.Host)
		p.write(e)
		return
	}
	e.Output = append(p.partial[e.Host].Output, e.Output...)
	whole, rest := e, e
	end := bytes.LastIndexByte(e.Output, '\n') + 1
	whole.Output, rest.Output = e.Output[:end], e.Output[end:]
	p.write(whole)
	if p.partial[e.Host] = rest; len(rest.Output) > longestLine {
		p.flush(e.Host)
	}
}

func (p *logPrinter) flush(host string) {
	if rest, ok := p.partial[host]; ok {
		p.write(rest)
		delete(p.partial, host)
	}
}

func (p *logPrinter) flushAll() {
	for host := range p.partial {
		p.flush(host)
	}
	p.send(true)
}

func (p *logPrinter) write(e store.Event) {
	e.Output = readable(e.Output)
	p.unsent = progress.AppendLines(p.unsent, "", e)
	p.send(p.live)
}

func (p *logPrinter) send(now bool) {
	const enough = 32 << 10
	if len(p.unsent) >= enough || now && len(p.unsent) > 0 {
		_, _ = p.out.Write(p.unsent) // out remembers a failure
		p.unsent = p.unsent[:0]
	}
}

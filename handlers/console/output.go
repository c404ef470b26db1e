package console

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

// What the output page holds and shows. The download has everything.
const (
	keptPerStep    = 16 << 10
	keptOfOneHost  = 512 << 10
	keptInAll      = 32 << 20
	shownBlocks    = 100
	downloadWithin = 10 * time.Minute
)

// block is what some hosts printed in one stage.
type block struct {
	Stage string
	Undo  bool
	Hosts []string
	Text  store.Output
	// Cut is set if more came before Text.
	Cut bool

	sum hash.Hash
	// partial is the start of a line whose end has yet to be searched.
	partial []byte
}

// folder gathers a run's output step by step, keeping only lines with needle if that is set.
type folder struct {
	needle     []byte
	each, left int
	blocks     []*block
	byStep     map[stepKey]*block
}

type stepKey struct {
	host, stage string
	undo        bool
}

func (f *folder) add(e store.Event) {
	key := stepKey{e.Host, e.Stage, e.Undo}
	b := f.byStep[key]
	if b == nil {
		b = &block{Stage: e.Stage, Undo: e.Undo, Hosts: []string{e.Host}, sum: sha256.New()}
		f.byStep[key], f.blocks = b, append(f.blocks, b)
	}
	if len(f.needle) == 0 {
		f.keep(b, e.Output)
		return
	}
	whole := bytes.LastIndexByte(e.Output, '\n') + 1
	if whole > 0 {
		f.search(b, append(b.partial, e.Output[:whole]...))
		b.partial = nil
	}
	b.partial = append(b.partial, e.Output[whole:]...)
}

func (f *folder) search(b *block, text []byte) {
	var found []byte
	for line := range bytes.Lines(text) {
		if bytes.Contains(bytes.ToLower(line), f.needle) {
			found = append(found, line...)
		}
	}
	f.keep(b, found)
}

// keep holds on to the end of a step's text, which is where a failure shows.
func (f *folder) keep(b *block, text []byte) {
	b.sum.Write(text)
	room := min(f.each, len(b.Text)+f.left)
	f.left += len(b.Text)
	if b.Text = append(b.Text, text...); len(b.Text) > room {
		b.Text, b.Cut = slices.Clone(b.Text[len(b.Text)-room:]), true
	}
	f.left -= len(b.Text)
}

// fold returns one block for each distinct output of each stage, in the order of the stages.
func (f *folder) fold(stages []store.PlanStage) (folded []*block) {
	like := map[stepKey]*block{}
	for _, b := range f.blocks {
		if f.search(b, b.partial); len(b.Text) == 0 && !b.Cut {
			continue
		}
		key := stepKey{string(b.sum.Sum(nil)), b.Stage, b.Undo}
		if same := like[key]; same != nil {
			same.Hosts = append(same.Hosts, b.Hosts...)
		} else {
			like[key], folded = b, append(folded, b)
		}
	}
	place := func(b *block) int {
		return slices.IndexFunc(stages, func(s store.PlanStage) bool { return s.Name == b.Stage })
	}
	for _, b := range folded {
		slices.SortFunc(b.Hosts, hostlist.Compare)
	}
	slices.SortStableFunc(folded, func(a, b *block) int {
		if place(a) != place(b) {
			return place(a) - place(b)
		}
		return hostlist.Compare(a.Hosts[0], b.Hosts[0])
	})
	return folded
}

type outputPage struct {
	ops.RunDetail
	Blocks []*block
	More   int
}

func (s *console) output(v *visit) error {
	id, err := v.runID()
	if err != nil {
		return err
	}
	run, err := s.Ops.GetRun(v.ctx, v.caller, id)
	if err != nil {
		return err
	}
	host, stage := v.c.Query("host"), v.c.Query("stage")
	events, err := s.Ops.Events(v.ctx, v.caller, ops.EventsRequest{RunID: id, Host: host, NoFollow: true})
	if err != nil {
		return err
	}
	f := folder{needle: bytes.ToLower([]byte(v.c.Query("q"))), each: keptPerStep, left: keptInAll, byStep: map[stepKey]*block{}}
	if host != "" {
		f.each = keptOfOneHost
	}
	for event, err := range events {
		if err != nil {
			return err
		}
		if event.Type == store.EventOutput && (stage == "" || event.Stage == stage) {
			f.add(event)
		}
	}
	blocks := f.fold(run.Plan.Stages)
	return s.render(v, "output", fmt.Sprintf("Output of run %d", run.ID), outputPage{run, first(blocks, shownBlocks), max(0, len(blocks)-shownBlocks)})
}

func (s *console) download(v *visit) error {
	id, err := v.runID()
	if err != nil {
		return err
	}
	// The log is written after the handler has returned.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(v.ctx), downloadWithin)
	events, err := s.Ops.Events(ctx, v.caller, ops.EventsRequest{RunID: id, Host: v.c.Query("host"), NoFollow: true})
	if err != nil {
		cancel()
		return err
	}
	v.c.Attachment(fmt.Sprintf("run-%d.log", id.ID))
	v.c.Set(fiber.HeaderContentType, fiber.MIMETextPlainCharsetUTF8)
	return v.c.SendStreamWriter(func(w *bufio.Writer) {
		defer cancel()
		for event, err := range events {
			if err != nil {
				event = store.Event{Type: store.EventNote, Time: time.Now(), Text: "This file is incomplete: " + s.Explain(err).Text}
			}
			if progress.WriteLines(w, id.ID, event) != nil {
				return
			}
		}
	})
}

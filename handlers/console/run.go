package console

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

// What a run's page shows at once, so that it stays light whatever the run's size.
const (
	gridCells     = 1200
	gridRowsMost  = 100
	mapHosts      = 2000
	timelineHosts = 12
	shownCauses   = 8
)

func (s *console) runRoutes() {
	s.get("/runs/:id", "a run", s.run)
	s.get("/runs/:id/output", "a run's output", s.output)
	s.get("/runs/:id/log", "download a run's log", s.download)
	steer := func(verb string, do func(*visit, ops.RunID) (store.Run, error)) {
		s.post("/runs/:id/"+verb, api.Operator, verb+" a run", func(v *visit) error {
			id, err := v.runID()
			if err != nil {
				return err
			}
			return v.toRun(do(v, id))
		})
	}
	answer := func(v *visit, id ops.RunID) ops.ApprovalRequest {
		number, _ := strconv.Atoi(v.form.Get("number")) // without one, it is the pending approval
		return ops.ApprovalRequest{RunID: id, Number: number}
	}
	steer("cancel", func(v *visit, id ops.RunID) (store.Run, error) {
		return s.Ops.Cancel(v.ctx, v.caller, ops.CancelRequest{RunID: id})
	})
	steer("retry", func(v *visit, id ops.RunID) (store.Run, error) { return s.Ops.Retry(v.ctx, v.caller, id) })
	steer("approve", func(v *visit, id ops.RunID) (store.Run, error) { return s.Ops.Approve(v.ctx, v.caller, answer(v, id)) })
	steer("reject", func(v *visit, id ops.RunID) (store.Run, error) { return s.Ops.Reject(v.ctx, v.caller, answer(v, id)) })
	steer("resolve", func(v *visit, id ops.RunID) (store.Run, error) {
		return s.Ops.Resolve(v.ctx, v.caller, ops.ResolveRequest{RunID: id, Host: v.form.Get("host"), Outcome: store.Verdict(v.form.Get("outcome")), Output: v.form.Get("output")})
	})
}

// runPage is a run with one page of its grid.
type runPage struct {
	ops.RunBoard
	Approval   *store.Approval
	Causes     []progress.Group
	MoreCauses int
	Waits      []progress.Group
	Unknown    []*progress.Host
	// Remarks is what the run's summary says beyond the tally, causes and waits.
	Remarks []string
	// Stages is those in the grid, as places in each host's steps.
	Stages []int
	Rows   []gridRow
	// Map is every host, when the grid cannot hold them all.
	Map            []speck
	States         []stateCount
	From, To, Of   int
	Previous, Next string
	Timeline       []lane
}

type stateCount struct {
	State progress.State
	Count int
}

// urgency is the order in which hosts' states deserve attention.
var urgency = []progress.State{progress.Unknown, progress.Failed, progress.Running, progress.Waiting, progress.Pending, progress.Stopped, progress.Succeeded}

func (s *console) run(v *visit) error {
	id, err := v.runID()
	if err != nil {
		return err
	}
	found, err := s.Ops.GetBoard(v.ctx, v.caller, id)
	if err != nil {
		return err
	}
	board := found.Board
	page := runPage{RunBoard: found, Approval: found.PendingApproval(), Timeline: timeline(found)}
	if found.Epoch > 0 {
		page.Counts = board.Counts() // the record's are up to half a second old
	}
	causes := board.Groups(progress.Failed, progress.Tolerated)
	page.Causes, page.MoreCauses = first(causes, shownCauses), max(0, len(causes)-shownCauses)
	page.Waits = first(board.Groups(progress.Waiting), shownCauses)
	page.Unknown = first(slices.DeleteFunc(slices.Clone(board.Hosts), func(h *progress.Host) bool { return h.Unsettled() == nil }), shownCauses)
	shown := []string{progress.Tally(page.Counts, found.Plan.Success)}
	for _, group := range slices.Concat(causes, board.Groups(progress.Waiting, progress.Unknown)) {
		shown = append(shown, strings.Split(group.String(), "\n")...)
	}
	page.Remarks = slices.DeleteFunc(strings.Split(found.Summary, "\n"), func(line string) bool { return line == "" || slices.Contains(shown, line) })
	for i, stage := range board.Stages {
		if stage.Hosts != "" && (!stage.OnFailure || page.Counts.Failed > 0) {
			page.Stages = append(page.Stages, i)
		}
	}
	page.fillGrid(progress.State(v.c.Query("state")), fiber.Query[int](v.c, "cursor"))
	return s.render(v, "run", fmt.Sprintf("Run %d: %s", found.ID, found.Task), page)
}

func (p *runPage) fillGrid(only progress.State, from int) {
	hosts, rows := p.Board.Hosts, min(gridRowsMost, max(10, gridCells/max(1, len(p.Stages))))
	counts := map[progress.State]int{}
	for _, host := range hosts {
		counts[host.State()]++
	}
	for _, state := range urgency {
		if counts[state] > 0 {
			p.States = append(p.States, stateCount{state, counts[state]})
		}
	}
	if len(hosts) > rows {
		for _, host := range first(hosts, mapHosts) {
			p.Map = append(p.Map, speckOf(host))
		}
		// Only trouble moves up, so that rows stay in place while the run goes on.
		hosts = slices.SortedStableFunc(slices.Values(hosts), func(a, b *progress.Host) int {
			return cmp.Compare(min(2, slices.Index(urgency, a.State())), min(2, slices.Index(urgency, b.State())))
		})
	}
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h *progress.Host) bool { return only != "" && h.State() != only })
	from = min(max(0, from), len(hosts))
	for _, host := range first(hosts[from:], rows) {
		p.Rows = append(p.Rows, rowOf(host, p.Stages))
	}
	p.From, p.To, p.Of = from+1, from+len(p.Rows), len(hosts)
	if from > 0 {
		p.Previous = strconv.Itoa(max(0, from-rows))
	}
	if p.To < p.Of {
		p.Next = strconv.Itoa(p.To)
	}
}

func first[T any](items []T, n int) []T { return items[:min(len(items), n)] }

// lane is one host's steps over the run's time.
type lane struct {
	Host    string
	Bars    []bar
	Worked  time.Duration
	Longest string
}

// bar is a step's place on a lane, in percent.
type bar struct {
	*progress.Step
	Left, Width float64
}

// timeline returns the lanes of the hosts that spent longest in their steps, slowest first.
func timeline(run ops.RunBoard) []lane {
	end := cmp.Or(run.Finished, time.Now())
	span := float64(max(end.Sub(run.Started), time.Millisecond))
	length := func(step *progress.Step) time.Duration { return cmp.Or(step.Finished, end).Sub(step.Started) }
	var lanes []lane
	for _, host := range run.Board.Hosts {
		l, longest, started := lane{Host: host.Name}, time.Duration(-1), false
		for step := range startedSteps(host) {
			took := length(step)
			if l.Worked, started = l.Worked+took.Round(10*time.Millisecond), true; took > longest {
				l.Longest, longest = step.Stage, took
			}
		}
		if started {
			lanes = append(lanes, l)
		}
	}
	slices.SortStableFunc(lanes, func(a, b lane) int { return cmp.Compare(b.Worked, a.Worked) })
	lanes = first(lanes, timelineHosts)
	for i, l := range lanes {
		for step := range startedSteps(run.Board.Host(l.Host)) {
			lanes[i].Bars = append(lanes[i].Bars, bar{step, 100 * float64(step.Started.Sub(run.Started)) / span, max(0.3, 100*float64(length(step))/span)})
		}
	}
	return lanes
}

func startedSteps(host *progress.Host) iter.Seq[*progress.Step] {
	return func(yield func(*progress.Step) bool) {
		for _, step := range host.Steps {
			if step != nil && !step.Started.IsZero() && !yield(step) {
				return
			}
		}
	}
}

// Captures reports whether later stages read a stage's output.
func (p runPage) Captures(stage string) bool {
	return slices.ContainsFunc(p.Board.Stages, func(s store.PlanStage) bool { return s.Name == stage && s.Capture != "" })
}

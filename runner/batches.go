package runner

import (
	"cmp"
	"slices"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/task"
)

// lineUp sorts the hosts into squads, each with its own canaries and batches.
// A lockstep task is cut wherever no host has stages on both sides, so that
// batching its later hosts cannot put them ahead of the stages of earlier ones.
func (x *execution) lineUp() {
	starts := make([]int, len(x.members))
	reach := make([]int, len(x.task.Stages)) // the last stage of the hosts that start at each
	for n, m := range x.members {
		starts[n] = max(0, slices.IndexFunc(m.Steps, func(s *progress.Step) bool { return s != nil }))
		for i, step := range m.Steps {
			if step != nil && !x.task.Stages[i].OnFailure {
				reach[starts[n]] = max(reach[starts[n]], i)
			}
		}
	}
	squadAt := make([]int, len(reach))
	for i := 1; i < len(reach) && x.task.Strategy != task.Free; i++ {
		if squadAt[i] = i; reach[i-1] >= i {
			squadAt[i], reach[i] = squadAt[i-1], max(reach[i], reach[i-1])
		}
	}
	x.squads = make([]int, len(reach))
	for n, m := range x.members {
		if !m.Bystander {
			m.squad = squadAt[starts[n]]
			x.squads[m.squad]++
		}
	}
	x.closing = make([]bool, len(reach))
	if x.inBatches() && x.task.Strategy != task.Free {
		x.order(squadAt)
	}
	ranks := make([]int, len(reach))
	for _, m := range x.members {
		if !m.Bystander {
			m.rank = ranks[m.squad]
			ranks[m.squad]++
		}
	}
}

// order puts first the hosts of a stage that other hosts' stages follow, such
// as a migration before a deployment, and last those of a stage that follows
// the others'. It does not run such a stage ahead of the batches: that could
// take all of its hosts out of service at once.
func (x *execution) order(squadAt []int) {
	leads := make([]bool, len(squadAt))
	inside := make([]int, len(squadAt))
	for _, m := range x.members {
		later := false
		for i, step := range slices.Backward(m.Steps) {
			switch {
			case x.task.Stages[i].OnFailure || squadAt[i] != m.squad:
			case step != nil:
				later = true
				inside[i]++
			case later:
				leads[i] = true
			}
		}
	}
	for i, hosts := range inside {
		x.closing[i] = hosts > 0 && !leads[i] && hosts < x.squads[squadAt[i]] && hosts <= x.batchSize(squadAt[i])
	}
	slices.SortStableFunc(x.members, func(a, b *member) int {
		for i := range inside {
			if in := a.Steps[i] != nil; a.squad == b.squad && inside[i] > 0 && in != (b.Steps[i] != nil) {
				if in == leads[i] {
					return -1
				}
				return 1
			}
		}
		return cmp.Compare(a.squad, b.squad)
	})
}

func (x *execution) inBatches() bool { return x.task.Canary > 0 || !x.task.Batch.IsZero() }

func (x *execution) batchSize(squad int) int {
	if x.task.Batch.IsZero() {
		return x.squads[squad]
	}
	return max(1, x.task.Batch.Of(x.squads[squad]))
}

// admit drops the moves of hosts whose batch has not come. Canaries go first.
// Then a lockstep task takes one batch after another, and a free one starts a
// host whenever another is through.
func (x *execution) admit(t *turn) {
	if !x.inBatches() {
		return
	}
	squad := slices.MinFunc(t.moves, func(a, b move) int { return a.squad - b.squad }).squad
	t.moves = slices.DeleteFunc(t.moves, func(m move) bool { return m.squad != squad })
	slowest := len(x.task.Stages)
	for _, m := range t.moves {
		if !m.at.undo {
			slowest = min(slowest, m.at.stage)
		}
	}
	t.moves = slices.DeleteFunc(t.moves, func(m move) bool {
		return !m.at.undo && x.closing[m.at.stage] && m.at.stage > slowest && m.step(m.at).State == progress.Pending
	})
	size, first := x.batchSize(squad), t.moves[0].rank
	switch {
	case first < x.task.Canary:
		t.moves = slices.DeleteFunc(t.moves, func(m move) bool { return m.rank >= x.task.Canary })
	case x.task.Strategy == task.Free:
		t.moves = t.moves[:min(size, len(t.moves))]
	default:
		end := first + size - (first-x.task.Canary)%size
		t.moves = slices.DeleteFunc(t.moves, func(m move) bool { return m.rank >= end })
	}
}

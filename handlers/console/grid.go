package console

import "github.com/muster-ops/muster/internal/progress"

// A run's page has thousands of specks and cells. Their texts are worked out
// here, since every call that a template makes goes through reflection.

// speck is a host on the map.
type speck struct{ Name, State, Symbol string }

func speckOf(host *progress.Host) speck {
	state := string(host.State())
	return speck{Name: host.Name, State: state, Symbol: symbol(state)}
}

// gridRow is a host in the grid. A cell is nil where the stage is not for this host.
type gridRow struct {
	Name  string
	Cells []*cell
}

// cell is a step in the grid.
type cell struct {
	State, Symbol, Text, Took string
	// Undo, if set, is shown in the step's place.
	Undo *progress.Step
}

func rowOf(host *progress.Host, stages []int) gridRow {
	row := gridRow{Name: host.Name, Cells: make([]*cell, len(stages))}
	for i, stage := range stages {
		step := host.Steps[stage]
		if step == nil {
			continue
		}
		c := &cell{State: string(step.State), Symbol: symbol(string(step.State)), Text: step.Text}
		if step.State.Ended() {
			c.Took = progress.Took(step.Started, step.Finished)
		}
		if step.State != progress.Failed {
			c.Undo = step.Undo
		}
		row.Cells[i] = c
	}
	return row
}

package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

const barWidth = 20

// display shows a run as it goes. On a terminal it redraws a summary in place,
// below a record of what went wrong; elsewhere it prints a line for each change.
type display struct {
	to *safeWriter
	// terminal is nil unless to is one.
	terminal *os.File
	board    *progress.Board

	// news is what happened since the last refresh, with like hosts together.
	news  []progress.Group
	notes []string
	// waitingFor is the last reason printed for a run that is not moving.
	waitingFor string
	// drawn is the height of the summary now on the terminal.
	drawn int
}

func newDisplay(to *safeWriter, board *progress.Board) *display {
	return &display{to: to, terminal: terminalOf(to), board: board}
}

// terminalOf returns nil unless w is a terminal that can move its cursor.
func terminalOf(w *safeWriter) *os.File {
	if file, ok := w.raw.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return file
	}
	return nil
}

// observe takes an event that the board has already seen.
func (d *display) observe(e store.Event) {
	step := d.board.StepOf(e)
	switch {
	case step == nil:
		if e.Type == store.EventNote {
			d.notes = append(d.notes, oneLine(e.Host+" "+e.Text))
		}
		return
	case e.Type == store.EventOutput || e.Type == store.EventStarted:
		return
	}
	news := progress.Group{Stage: e.Stage, Undo: e.Undo, State: step.State, Text: e.Text, Hosts: []string{e.Host}}
	if e.Type == store.EventRetrying {
		news.State = "will retry"
	} else if d.terminal != nil && !slices.Contains(progress.Troubled, step.State) {
		return
	}
	for i := len(d.news) - 1; i >= max(0, len(d.news)-foldWindow); i-- {
		if like := &d.news[i]; like.Stage == news.Stage && like.Undo == news.Undo && like.State == news.State && like.Text == news.Text {
			like.Hosts = append(like.Hosts, e.Host)
			return
		}
	}
	d.news = append(d.news, news)
}

// foldWindow is how many lines back a like one is looked for, which keeps the cost linear.
const foldWindow = 100

// refresh prints the news, and redraws the summary unless this is the last time.
func (d *display) refresh(run store.Run, last bool) {
	lines := d.notes
	for _, group := range d.news {
		// The report that follows the last refresh has the troubles.
		if !last || !slices.Contains(progress.Troubled, group.State) {
			lines = append(lines, oneLine(group.String()))
		}
	}
	d.news, d.notes = nil, nil
	if idle := run.Status == store.Queued || run.Status == store.Waiting; idle && d.terminal == nil && run.Summary != d.waitingFor {
		d.waitingFor = run.Summary
		// A step that waits has had its own line.
		if !slices.ContainsFunc(d.board.Groups(progress.Waiting), func(g progress.Group) bool { return g.String() == run.Summary }) {
			lines = append(lines, oneLine(fmt.Sprintf("Run %d is %s. %s", run.ID, run.Status, run.Summary)))
		}
	}

	var frame strings.Builder
	if d.drawn > 0 {
		fmt.Fprintf(&frame, "\x1b[%dA\r\x1b[J", d.drawn)
	}
	for _, line := range lines {
		frame.WriteString(defuse(line) + "\n")
	}
	if d.terminal != nil {
		_, height, _ := term.GetSize(int(d.terminal.Fd()))
		summary := d.summary(run, height)
		if last {
			summary = summary[1:]
		}
		d.drawn = len(summary)
		// With wrapping off, a long line takes one row and the count above stays true.
		frame.WriteString("\x1b[?7l" + defuse(strings.Join(summary, "\n")) + "\n\x1b[?7h")
	}
	if frame.Len() > 0 {
		_ = d.to.writeRaw(frame.String()) // the writer keeps its first error
	}
}

// interject prints a line of muster's own with the next refresh.
func (d *display) interject(line string) { d.notes = append(d.notes, oneLine(line)) }

// summary is a headline and a line for each stage, as far as height allows.
func (d *display) summary(run store.Run, height int) []string {
	counts := d.board.Counts()
	headline := fmt.Sprintf("%s %d/%d  %s  %s", bar(counts.StepsDone, counts.Steps), counts.StepsDone, counts.Steps, run.Status, progress.Took(run.Started, run.Finished))
	if run.Status != store.Running {
		headline += "  " + oneLine(run.Summary)
	}
	lines, firstOpen := stageLines(d.board.Stages, d.board.Outline())
	if room := height - 3; room > 0 && len(lines) > room {
		from := min(max(0, firstOpen-1), len(lines)-room)
		lines = lines[from : from+room]
	}
	return append([]string{headline}, lines...)
}

// stageLines describes the outlined stages, and finds the first that is not over.
// The names are as wide as any planned, so that a stage that appears moves nothing.
func stageLines(planned []store.PlanStage, outline []progress.StageOutline) (lines []string, firstOpen int) {
	width := 0
	for _, stage := range planned {
		width = max(width, len([]rune(stage.Name)))
	}
	over := true
	for _, stage := range outline {
		line := fmt.Sprintf("  %-*s  %d/%d", width, oneLine(stage.Name), stage.Done, stage.Steps)
		for _, others := range stage.Others {
			line += fmt.Sprintf("  %s %s", others.State, others.Hosts)
		}
		if stage.Note != "" {
			line += ": " + oneLine(stage.Note)
		}
		lines = append(lines, line)
		if over = over && stage.Over == stage.Steps; over {
			firstOpen = len(lines)
		}
	}
	return lines, firstOpen
}

func bar(done, total int) string {
	filled := barWidth * done / max(total, 1)
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", barWidth-filled) + "]"
}

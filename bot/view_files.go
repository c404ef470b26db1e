package bot

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/slack-go/slack"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

// The files that a thread can have.
const (
	planFile = "plan.txt"
	logFile  = "log.txt"
)

// maxLogFile bounds an attached log, in bytes.
const maxLogFile = 4 << 20

// planText is everything that an approval consents to. The commit, if there is
// one, is in the environment.
func planText(run store.Run, plan store.Plan) string {
	text := []string{"Task: " + titleOf(run), "Hosts: " + run.Hosts}
	if plan.Force {
		text = append(text, "Forced: the guards of its stages are overridden")
	}
	for _, input := range inputWords(run.Inputs) {
		text = append(text, "Input: "+input)
	}
	for _, variable := range plan.Env {
		if !strings.HasPrefix(variable, "MUSTER_INPUT_") {
			text = append(text, "Environment: "+variable)
		}
	}
	text = append(append(text, plan.Notes...), "")
	for _, stage := range plan.Stages {
		if stage.Hosts == "" {
			continue
		}
		line := "- " + stage.Name
		if stage.Hosts != run.Hosts {
			line += " on " + stage.Hosts
		}
		if stage.OnFailure {
			line += " (only after a failure)"
		}
		if stage.Describe != "" {
			line += ": " + strings.TrimSpace(stage.Describe)
		}
		text = append(text, line)
	}
	// Indented, the further lines of a value cannot pass for items of the plan.
	for i := range text {
		text[i] = strings.ReplaceAll(text[i], "\n", "\n    ")
	}
	return printable(strings.Join(text, "\n")) + "\n"
}

// approvalMessage shows the frozen plan of a run that waits for approval, and
// reports whether all of it fits. Its buttons number the approval, so an old
// message cannot approve a later stage.
func approvalMessage(run store.Run, plan store.Plan) (m message, whole bool) {
	approval, id := run.PendingApproval(), runID(run)
	what := markupf("Run %d", run.ID)
	if approval.Stage != "" {
		what = markupf("Stage %s of run %d", code(approval.Stage), run.ID)
	}
	m = say(markupf("🔐 *%s needs approval* from someone other than %s. Exactly this plan will run:", what, actorOf(run.Requester)),
		codeBlock(planText(run, plan)))
	m.footer = markupf("Expires %s", localTime(approval.Expires))
	number := "number=" + strconv.Itoa(len(run.Approvals))
	m.buttons = []button{
		{label: "Approve", command: []string{"approve", id, number, "--yes"}, style: slack.StylePrimary},
		{label: "Reject", command: []string{"reject", id, number}, style: slack.StyleDanger, question: "Reject and cancel run " + id + "?"},
	}
	if whole = m.fits(); !whole {
		m.sections = append(m.sections, markupf("⚠️ *The plan is longer than this.* Before you approve, read the file in the run's thread, or `muster status %d --plan` on the command line.", run.ID))
	}
	return m, whole
}

// logText is a run's output by stage, with like hosts folded and failures first.
// If the output is too long for a file, it has the end of each step's.
func logText(ctx context.Context, s *store.Store, run store.Run, board *progress.Board) (string, error) {
	outputs, size := map[*progress.Step][]byte{}, 0
	err := s.Log(run.ID, 0).Read(ctx, true, func(e store.Event) error {
		if step := board.StepOf(e); step != nil && e.Type == store.EventOutput && size < maxLogFile {
			size += len(e.Output)
			outputs[step] = append(outputs[step], e.Output...)
		}
		return nil
	})
	if err != nil {
		return "", err
	}

	var text strings.Builder
	fmt.Fprintf(&text, "Run %d, %s: %s\n", run.ID, titleOf(run), run.Status)
	if size >= maxLogFile {
		fmt.Fprintf(&text, "This has only the end of each step's output. For all of it: muster logs %d\n", run.ID)
	}
	for _, g := range board.Groups(progress.Unknown, progress.Failed, progress.Tolerated, progress.Stopped, progress.Succeeded) {
		var order []string
		hosts := map[string][]string{}
		for _, host := range g.Hosts {
			step := board.StepOf(store.Event{Host: host, Stage: g.Stage, Undo: g.Undo})
			output := string(step.Tail)
			if size < maxLogFile {
				output = string(outputs[step])
			}
			if hosts[output] == nil {
				order = append(order, output)
			}
			hosts[output] = append(hosts[output], host)
		}
		for _, output := range order {
			if text.Len() > maxLogFile {
				fmt.Fprintf(&text, "\nCut here, before %s. For the rest: muster logs %d\n", hostlist.Fold(hosts[output]), run.ID)
				return text.String(), nil
			}
			g.Hosts = hosts[output]
			text.WriteString(printable(fmt.Sprintf("\n== %s\n%s", g, output)))
		}
	}
	return text.String(), nil
}

package bot

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
)

// listLength is how many runs or audit entries a reply lists.
const listLength = 15

func (b *Bot) runVerbs() []verb {
	return []verb{
		{name: "status", usage: "[RUN]", example: "12", about: "show a run, or all that are active", effect: readsOnly, words: 1, do: b.status},
		{name: "runs", usage: "[STATUS | task=NAME | pool=NAME | host=NAME]", example: "failed", about: "list the latest runs",
			effect: readsOnly, words: 1, options: []string{"task", "pool", "host"}, do: b.runs},
		{name: "logs", usage: "RUN [HOST]", example: "12 gpu03", about: "show the end of a run's output", effect: readsOnly, words: 2, do: b.logs},
		{name: "audit", usage: "[user=WHO | host=NAME]", example: "host=gpu03", about: "show who did or was refused what",
			effect: readsOnly, options: []string{"user", "host"}, do: b.audit},
	}
}

func (b *Bot) board(ctx context.Context, c command) (ops.RunBoard, error) {
	id, err := c.run()
	if err != nil {
		return ops.RunBoard{}, err
	}
	return b.ops.GetBoard(ctx, c.caller, id)
}

func (b *Bot) status(ctx context.Context, c command) (message, error) {
	if c.word(0) != "" {
		run, err := b.board(ctx, c)
		if err != nil {
			return message{}, err
		}
		return runMessage(run.Run, run.Plan, run.Board, b.config.PublicURL), nil
	}
	overview, err := b.ops.Status(ctx, c.caller, ops.None{})
	m := say(markupf("%s, %s.", count(overview.ActiveCount, "active run"), count(overview.Hosts, "host")))
	if overview.Pause.Paused {
		m.sections = append(m.sections, pauseLine(overview.Pause))
	}
	m.sections = append(m.sections, runLines(overview.Active[:min(len(overview.Active), listLength)]))
	return m, err
}

func runLines(runs []store.Run) markup {
	var shown []markup
	for _, run := range runs {
		shown = append(shown, markupf("%s · %s · %s", headingOf(run), actorOf(run.Requester), localTime(run.Created)))
	}
	return lines(shown...)
}

func (b *Bot) runs(ctx context.Context, c command) (message, error) {
	page, err := b.ops.ListRuns(ctx, c.caller, ops.RunsRequest{
		Status: strings.ToLower(c.word(0)), Task: c.options["task"], Pool: c.options["pool"], Host: c.options["host"],
		Limit: listLength,
	})
	if len(page.Items) == 0 {
		return say("There are no such runs."), err
	}
	return say(runLines(page.Items)), nil
}

func (b *Bot) logs(ctx context.Context, c command) (message, error) {
	run, err := b.board(ctx, c)
	if err != nil {
		return message{}, err
	}
	n := news{message: say(headingOf(run.Run))}
	if name := c.word(1); name == "" {
		n.addTrouble(run.Run, run.Board, 0)
		n.addResults(run.Board)
	} else if err := n.addHost(run.Board, name); err != nil {
		return message{}, err
	}
	if len(n.sections) == 1 {
		n.add(markupf("No host has failed or finished with output. `/muster logs %d HOST` shows one host so far.", run.ID))
	}
	if n.cut || !n.fits() {
		n.footer = markupf("Shortened. `muster logs %d` on the command line has everything.", run.ID)
	}
	return n.message, nil
}

// addHost shows one host's latest steps.
func (n *news) addHost(board *progress.Board, name string) error {
	i := slices.IndexFunc(board.Hosts, func(h *progress.Host) bool { return strings.EqualFold(h.Name, name) })
	if i < 0 {
		var names []string
		for _, host := range board.Hosts {
			names = append(names, host.Name)
		}
		return refusal.NotFound.Errorf("%q is not in that run.%s", name, suggest.Hint(name, names))
	}
	var steps []markup
	for _, step := range board.Hosts[i].Steps {
		for undo := false; step != nil && step.Attempt > 0; step, undo = step.Undo, true {
			g := progress.Group{Stage: step.Stage, Undo: undo, State: step.State, Text: step.Text, Hosts: []string{board.Hosts[i].Name}}
			steps = append(steps, lines(groupLine(g), n.tail(step)))
		}
	}
	n.cut = n.cut || len(steps) >= maxSections
	n.sections = append(n.sections, steps[max(0, len(steps)-maxSections+1):]...)
	return nil
}

func (b *Bot) audit(ctx context.Context, c command) (message, error) {
	page, err := b.ops.Audit(ctx, c.caller, ops.AuditRequest{User: c.options["user"], Host: c.options["host"], Limit: listLength})
	if len(page.Items) == 0 {
		return say("The audit trail has no such entries."), err
	}
	var m message
	for _, e := range page.Items {
		parts := []markup{localTime(e.Time), actorOf(e.Actor), code(strings.TrimSpace(e.Action + " " + shorten(e.Object, 80))), code(shorten(e.Hosts, 80))}
		if e.Run != 0 {
			parts = append(parts, markupf("run %d", e.Run))
		}
		if e.Refused != "" {
			parts = append(parts, markupf("refused: %s", shorten(e.Refused, 120)))
		}
		m.sections = append(m.sections, joinMarkup(parts, " · "))
	}
	return m, nil
}

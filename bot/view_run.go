package bot

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

const (
	barWidth = 20
	// maxGroups is how many different results one message spells out.
	maxGroups = 5
)

func runID(run store.Run) string { return strconv.FormatInt(run.ID, 10) }

// stateOf is the word in a run's heading.
func stateOf(run store.Run) markup {
	switch {
	case run.Status.Final():
	case run.Cancel != nil && run.Counts.Unknown == 0:
		return "cancelling"
	case run.PendingApproval() != nil:
		return "waiting for approval"
	case run.Counts.Unknown > 0:
		return "waiting for a person"
	}
	return escape(string(run.Status))
}

func iconOf(status store.Status) markup {
	switch status {
	case store.Succeeded:
		return "✅"
	case store.Failed:
		return "❌"
	case store.Cancelled:
		return "🚫"
	case store.Running:
		return "▶️"
	default:
		return "⏳"
	}
}

func titleOf(run store.Run) string { return shorten(strings.TrimSpace(run.Task+" "+run.Pool), 150) }

func headingOf(run store.Run) markup {
	return markupf("%s *Run %d* · %s · *%s*", iconOf(run.Status), run.ID, titleOf(run), stateOf(run))
}

// actorOf mentions a Slack user, and names a token or an automation.
func actorOf(actor store.Actor) markup { return mention(actor.ID) }

// hostsOf folds names into ranges, and counts them when there are many.
func hostsOf(names []string) markup {
	if len(names) > 4 {
		return markupf("%s (%d)", code(hostlist.Fold(names)), len(names))
	}
	return code(hostlist.Fold(names))
}

func inputWords(inputs map[string]string) []string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		words = append(words, name+"="+inputs[name])
	}
	return words
}

func bar(done, of int) markup {
	of = max(of, 1)
	filled := min(done*barWidth/of, barWidth)
	return markupf("`%s%s` %d%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), done*100/of)
}

// runMessage is a run at a glance: the root of its thread, and the answer to status.
func runMessage(run store.Run, plan store.Plan, board *progress.Board, publicURL string) message {
	counts, summary := board.Counts(), run.Summary
	if run.Status.Final() || run.Epoch == 0 {
		counts = run.Counts
	}
	tally := progress.Tally(counts, plan.Success)
	m := say(lines(
		headingOf(run),
		bar(counts.StepsDone, counts.Steps),
		markupf("%s, of %s: %s", tally, count(counts.Hosts, "host"), code(run.Hosts)),
	))
	if plan.Check {
		m.sections = append(m.sections, "This is a dry run: it asks the hosts what would change, and changes nothing.")
	}
	// A summary begins with the tally, which has just been shown.
	summary = strings.TrimLeft(strings.TrimPrefix(summary, tally), ".:; \n")
	m.sections = append(m.sections, escape(shorten(summary, 1500)))
	if !run.Status.Final() {
		m.sections = append(m.sections, groupLines(board.Groups(progress.Unknown, progress.Failed, progress.Waiting, progress.Running)))
	}

	about := []markup{markupf("Asked by %s %s", actorOf(run.Requester), localTime(run.Created)), elapsed(run), code(joinWords(inputWords(run.Inputs)))}
	if run.RetryOf != 0 {
		about = append(about, markupf("retry of run %d", run.RetryOf))
	}
	for _, approval := range run.Approvals {
		if approval.Granted != nil {
			about = append(about, markupf("approved by %s", actorOf(approval.Granted.By)))
		}
	}
	if run.Cancel != nil && run.Cancel.By.ID != "" {
		about = append(about, markupf("cancelled by %s", actorOf(run.Cancel.By)))
	}
	m.footer = joinMarkup(about, " · ")
	m.buttons = runButtons(run, publicURL)
	return m
}

// elapsed is coarse while a run lasts, so that the clock alone causes few edits.
func elapsed(run store.Run) markup {
	switch took := cmp.Or(run.Finished, time.Now()).Sub(run.Started); {
	case run.Started.IsZero():
		return ""
	case run.Status.Final() && took < time.Minute:
		return markupf("took %s", took.Round(100*time.Millisecond))
	case run.Status.Final():
		return markupf("took %s", took.Round(time.Second))
	case took < time.Minute:
		return ""
	case took < time.Hour:
		return markupf("%d min so far", int(took.Minutes()))
	default:
		return markupf("%d h so far", int(took.Hours()))
	}
}

func groupLines(groups []progress.Group) markup {
	var shown []markup
	for _, g := range groups[:min(len(groups), maxGroups)] {
		g.Text = shorten(strings.Join(strings.Fields(g.Text), " "), 300)
		shown = append(shown, "• "+groupLine(g))
	}
	if len(groups) > maxGroups {
		shown = append(shown, markupf("• and %s", count(len(groups)-maxGroups, "other result")))
	}
	return lines(shown...)
}

// groupLine is the group's own sentence with its hosts set in code.
func groupLine(g progress.Group) markup {
	return hostsOf(g.Hosts) + escape(strings.TrimPrefix(g.String(), hostlist.Fold(g.Hosts)))
}

func runButtons(run store.Run, publicURL string) []button {
	var buttons []button
	id := runID(run)
	if run.PendingApproval() != nil {
		buttons = append(buttons, button{label: "Review plan", command: []string{"approve", id}, style: slack.StylePrimary})
	}
	switch {
	case !run.Status.Final() && run.Cancel == nil:
		buttons = append(buttons, button{label: "Cancel", command: []string{"cancel", id}, style: slack.StyleDanger, question: "Stop run " + id + "?"})
	case run.Status == store.Failed || run.Status == store.Cancelled:
		buttons = append(buttons, button{label: "Retry failed", command: []string{"retry", id}, question: "Run again on the hosts that did not finish?"})
	}
	if publicURL != "" {
		buttons = append(buttons, button{label: "Open", url: strings.TrimRight(publicURL, "/") + "/runs/" + id})
	}
	return buttons
}

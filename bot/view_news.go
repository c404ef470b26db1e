package bot

import (
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

const (
	tailLines = 8
	tailBytes = 700
	maxCause  = 1500
)

// news is one reply in a run's thread.
type news struct {
	message
	// urgent is set by anything but a milestone.
	urgent bool
	// milestones names the stages that the reply reports as passed.
	milestones []string
	// cut is set if the reply leaves out something that the log file would show.
	cut bool
}

// gatherNews reports what the board holds beyond the thread's last reply.
func gatherNews(t *thread) news {
	var n news
	final := t.run.Status.Final()
	if final {
		n.sections = append(n.sections, markupf("%s Run %d %s: %s. %s", iconOf(t.run.Status), t.Run, stateOf(t.run),
			progress.Tally(t.run.Counts, t.plan.Success), requesterToNotify(t.run)))
	}
	n.addMilestones(t)
	for _, note := range t.notes {
		n.add(escape(note))
	}
	n.addTrouble(t.run, t.board, t.Told)
	n.urgent = final || len(n.sections) > min(len(n.milestones), 1)
	if final && !t.plan.BuiltIn {
		n.addResults(t.board)
	}
	if n.cut = n.cut || !n.fits(); n.cut {
		n.footer = markupf("Shortened. The whole log is attached when the run ends; `/muster logs %d HOST` shows one host.", t.Run)
	}
	return n
}

// requesterToNotify is a mention, since an edit of the root notifies nobody.
func requesterToNotify(run store.Run) markup {
	if !slackID.MatchString(run.Requester.ID) {
		return ""
	}
	return mention(run.Requester.ID)
}

func (n *news) add(parts ...markup) { n.sections = append(n.sections, lines(parts...)) }

// addMilestones lists the stages that no host is still heading for.
func (n *news) addMilestones(t *thread) {
	var stages [][]string // consecutive stages that the same hosts passed
	var hosts [][]string
	for i, stage := range t.board.Stages {
		if slices.Contains(t.Milestones, stage.Name) {
			continue
		}
		passed := passedStage(t.board, i)
		if len(passed) == 0 {
			continue
		}
		n.milestones = append(n.milestones, stage.Name)
		if last := len(hosts) - 1; last >= 0 && slices.Equal(hosts[last], passed) {
			stages[last] = append(stages[last], stage.Name)
		} else {
			stages, hosts = append(stages, []string{stage.Name}), append(hosts, passed)
		}
	}
	var shown []markup
	for i := range stages {
		shown = append(shown, markupf("✓ %s passed %s", hostsOf(hosts[i]), strings.Join(stages[i], ", ")))
	}
	if len(shown) > 0 {
		n.add(shown...)
	}
}

// passedStage returns the hosts on which a stage succeeded, once it is over for all.
func passedStage(board *progress.Board, stage int) (passed []string) {
	for _, host := range board.Hosts {
		switch step := host.Steps[stage]; {
		case step == nil:
		case step.State == progress.Succeeded:
			passed = append(passed, host.Name)
		case !step.State.Ended() && !host.State().Ended():
			return nil
		}
	}
	return passed
}

// addTrouble shows the failed and unknown steps that came after event number told.
func (n *news) addTrouble(run store.Run, board *progress.Board, told int64) {
	shown, hidden := 0, []string(nil)
	for _, g := range board.Groups(progress.Unknown, progress.Failed, progress.Tolerated) {
		stepOn := func(host string) *progress.Step {
			return board.StepOf(store.Event{Host: host, Stage: g.Stage, Undo: g.Undo})
		}
		if g.Hosts = slices.DeleteFunc(g.Hosts, func(host string) bool { return stepOn(host).Seq <= told }); len(g.Hosts) == 0 {
			continue
		}
		if shown++; shown > maxGroups {
			hidden = append(hidden, g.Hosts...)
			continue
		}
		first := stepOn(g.Hosts[0])
		var whose markup
		if slices.ContainsFunc(g.Hosts, func(host string) bool { return string(stepOn(host).Tail) != string(first.Tail) }) {
			whose, n.cut = markupf("Output differs between them. From %s:", code(g.Hosts[0])), true
		}
		n.cut = n.cut || len(g.Text) > maxCause
		g.Text = shorten(g.Text, maxCause)
		n.add("⚠️ "+groupLine(g), whose, n.tail(first))
		if g.State == progress.Unknown {
			n.offerVerdicts(run, g)
		}
	}
	if len(hidden) > 0 {
		n.cut = true
		n.add(markupf("⚠️ %s had other trouble.", hostsOf(slices.Compact(slices.Sorted(slices.Values(hidden))))))
	}
}

// offerVerdicts offers as a button only the verdict that is safe to press blind.
func (n *news) offerVerdicts(run store.Run, g progress.Group) {
	hosts := hostlist.Fold(g.Hosts)
	n.add(markupf("Nobody knows whether that step finished. Look at the host, then settle it with %s, `failed` or `rerun`.",
		code("/muster resolve "+runID(run)+" "+shorten(hosts, 200)+" succeeded")))
	if len(n.buttons) == 0 {
		n.buttons = []button{{label: "Check again", command: []string{"resolve", runID(run), string(store.VerdictRecheck)}}}
	}
}

// tail shows the last lines of a step's output.
func (n *news) tail(step *progress.Step) markup {
	whole := strings.TrimRight(string(step.Tail), "\r\n")
	all := strings.Split(whole, "\n")
	text := strings.Join(all[max(0, len(all)-tailLines):], "\n")
	text = strings.ToValidUTF8(text[max(0, len(text)-tailBytes):], "")
	n.cut = n.cut || text != whole || step.Size > len(step.Tail)
	return codeBlock(text)
}

// addResults shows what the successful hosts printed last, like output once.
func (n *news) addResults(board *progress.Board) {
	type result struct{ stage, output string }
	var order []*progress.Step
	hosts := map[result][]string{}
	for _, host := range board.Hosts {
		for _, step := range slices.Backward(host.Steps) {
			if host.Result != progress.Succeeded || step == nil || step.Size == 0 || step.State != progress.Succeeded {
				continue
			}
			like := result{step.Stage, string(step.Tail)}
			if hosts[like] == nil {
				order = append(order, step)
			}
			hosts[like] = append(hosts[like], host.Name)
			break
		}
	}
	for _, step := range order[:min(len(order), maxGroups)] {
		n.add(markupf("%s at %s:", hostsOf(hosts[result{step.Stage, string(step.Tail)}]), step.Stage), n.tail(step))
	}
	if len(order) > maxGroups {
		n.cut = true
		n.add(markupf("… and %s.", count(len(order)-maxGroups, "other result")))
	}
}

package bot

import (
	"context"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

const (
	// editEvery is the least time between edits that only show progress.
	editEvery = 1500 * time.Millisecond
	// replyEvery is the least time between a run's first replies. It doubles
	// with every fourth, so that a long run's thread stays readable.
	replyEvery = 2 * time.Second
	// closingGrace is how long the last edit waits for the last reply, so that
	// whoever sees a run end finds the reasons in its thread.
	closingGrace = 5 * time.Second
	// maxFaults is how many refusals a thread may have before it can be given up.
	maxFaults = 6
)

// thread follows one run.
type thread struct {
	store.Thread
	unsaved bool

	run   store.Run
	plan  store.Plan
	board *progress.Board // nil until there is room to say something
	log   *store.Log
	// notes are those about the whole run that no reply has carried yet.
	notes []string
	// quiet is an event up to which there was nothing new to reply.
	quiet int64
	// changed is set when the run's record shows that its log has grown.
	changed bool
	read    time.Time

	// shown is the root message as last sent, and shownState its heading.
	shown                    string
	shownState               markup
	edited, replied, checked time.Time

	// restUntil holds the thread back after a refusal, unless the run's state changes.
	restUntil time.Time
	hopeless  bool
}

// observe takes the run's latest record.
func (t *thread) observe(run store.Run) {
	old := t.run
	t.changed = t.changed || run.Status != old.Status || run.Epoch != old.Epoch || run.Owner != old.Owner || run.Asked != old.Asked
	if stateOf(run) != stateOf(old) {
		t.restUntil = time.Time{}
	}
	t.run = run
}

func (t *thread) finished() bool {
	return t.Closed && len(t.Files) == 0 && t.run.Status.Final() && t.shownState == stateOf(t.run)
}

func (t *thread) longOver() bool {
	return t.run.Status.Final() && time.Since(t.run.Finished) > keepFor
}

func (t *thread) givenUp() bool { return t.Channel == "" || t.hopeless }

// catchUp brings the board up to the end of the log. A run that nobody is
// working on costs no read.
func (o *outbox) catchUp(ctx context.Context, t *thread) (err error) {
	if t.board == nil {
		if t.plan, err = o.store.PlanOf(ctx, t.run); err != nil {
			return err
		}
		t.board, t.log, t.changed = progress.New(nil), o.store.Log(t.Run, 0), true
	}
	if t.run.Epoch > 0 || t.run.Status.Final() {
		t.layOut()
	}
	if !t.changed && (t.run.Owner == "" || time.Since(t.read) < editEvery/2) {
		return nil
	}
	err = t.log.Read(ctx, true, func(e store.Event) error {
		if e.Host != "" {
			t.layOut() // the run has begun since its record was read
		}
		t.board.Apply(e)
		if e.Type == store.EventNote && e.Host == "" && e.Seq > t.Told {
			t.notes = append(t.notes, e.Text)
		}
		return nil
	})
	t.changed, t.read = err != nil, time.Now()
	return err
}

// layOut gives the board its steps. Until a run begins it has none, since thousands of runs may be queued.
func (t *thread) layOut() {
	if t.board.Stages == nil {
		t.board = progress.New(t.plan.Stages)
	}
}

func (o *outbox) root(t *thread) message {
	m := runMessage(t.run, t.plan, t.board, o.publicURL)
	if t.MovedFrom != "" {
		m.footer = lines(m.footer, markupf("This is here because I cannot post in %s (%s). To let me, type `/invite @muster` there.",
			channelLink(t.MovedFrom), t.MovedWhy))
	}
	return m
}

func (t *thread) show(m message) {
	t.shown, t.shownState, t.edited = encode(m.blocks()), stateOf(t.run), time.Now()
}

func (o *outbox) postRoot(ctx context.Context, t *thread) error {
	if t.TS != "" || !o.canPost(t.Channel) {
		return nil
	}
	if err := o.catchUp(ctx, t); err != nil {
		return err
	}
	m := o.root(t)
	channel, ts, err := o.post(ctx, t.Channel, "", m)
	if err != nil {
		return o.refused(t, err)
	}
	t.Channel, t.TS, t.unsaved, t.replied = channel, ts, true, time.Now()
	t.show(m)
	return nil
}

// editRoot shows the run as it is now. With urgentOnly, it does so only if the
// run's state has changed, rather than just its progress.
func (o *outbox) editRoot(ctx context.Context, t *thread, urgentOnly bool) error {
	switch {
	case t.TS == "" || !o.can(methodUpdate):
		return nil
	case t.run.Status.Final() && !t.Closed && time.Since(t.run.Finished) < closingGrace:
		return nil
	case t.shownState != stateOf(t.run):
	case urgentOnly || time.Since(t.checked) < editEvery || time.Since(t.edited) < editEvery:
		return nil
	}
	if err := o.catchUp(ctx, t); err != nil {
		return err
	}
	t.checked = time.Now()
	m := o.root(t)
	if encode(m.blocks()) == t.shown {
		return nil
	}
	if err := o.update(ctx, t.Channel, t.TS, m); err != nil {
		return o.refused(t, err)
	}
	t.show(m)
	return nil
}

func (o *outbox) askApproval(ctx context.Context, t *thread) error {
	approval := t.run.PendingApproval()
	if approval == nil || slices.Contains(t.Approvals, approval.Stage) || t.TS == "" || !o.canPost(t.Channel) {
		return nil
	}
	if err := o.catchUp(ctx, t); err != nil {
		return err
	}
	m, whole := approvalMessage(t.run, t.plan)
	if _, _, err := o.post(ctx, t.Channel, t.TS, m); err != nil {
		return o.refused(t, err)
	}
	t.Approvals, t.unsaved = append(t.Approvals, approval.Stage), true
	if !whole {
		t.owe(planFile)
	}
	return nil
}

// postNews puts everything that has happened since the last reply into one.
// With urgentOnly, milestones alone are not reason enough.
func (o *outbox) postNews(ctx context.Context, t *thread, urgentOnly bool) error {
	final := t.run.Status.Final()
	gap := replyEvery << min(t.Replies/4, 7)
	if t.TS == "" || t.Closed || !o.canPost(t.Channel) || !final && time.Since(t.replied) < gap {
		return nil
	}
	if err := o.catchUp(ctx, t); err != nil || !final && t.log.Last() <= max(t.Told, t.quiet) {
		return err
	}
	n := gatherNews(t)
	if !n.urgent && len(n.milestones) == 0 {
		t.quiet = t.log.Last()
		return nil
	}
	if urgentOnly && !n.urgent {
		return nil
	}
	if _, _, err := o.post(ctx, t.Channel, t.TS, n.message); err != nil {
		return o.refused(t, err)
	}
	t.Told, t.notes, t.Closed, t.unsaved, t.replied = t.log.Last(), nil, final, true, time.Now()
	t.Milestones = append(t.Milestones, n.milestones...)
	t.Replies++
	if n.cut {
		t.owe(logFile)
	}
	return nil
}

func (t *thread) owe(file string) {
	if !slices.Contains(t.Files, file) {
		t.Files = append(t.Files, file)
	}
}

// attachFile uploads the plan as soon as it is owed, and the log once it is whole.
func (o *outbox) attachFile(ctx context.Context, t *thread) error {
	i := slices.IndexFunc(t.Files, func(file string) bool { return file == planFile || t.Closed })
	if i < 0 || t.TS == "" || !o.can(methodUpload) {
		return nil
	}
	if err := o.catchUp(ctx, t); err != nil {
		return err
	}
	content := planText(t.run, t.plan)
	if t.Files[i] == logFile {
		var err error
		if content, err = logText(ctx, o.store, t.run, t.board); err != nil {
			return err
		}
	}
	err := o.upload(ctx, t.Channel, t.TS, "run-"+runID(t.run)+"-"+t.Files[i], content)
	if stopsAll(err) {
		return err
	}
	if err != nil && faultOf(err) == faultPassing && !t.longOver() {
		return nil
	}
	if err != nil {
		o.sender.log.Error("Slack did not take a file; it needs the scope files:write, and a route to files.slack.com", "run", t.Run, "error", err)
	}
	t.Files, t.unsaved = slices.Delete(t.Files, i, i+1), true
	return nil
}

// refused decides where a thread goes after a failed call. It returns only the
// errors that are not Slack's. However often a thread is refused, it is tried
// again, at growing intervals, until the run's end has been shown or is a day old.
func (o *outbox) refused(t *thread, err error) error {
	if stopsAll(err) {
		return err
	}
	endShown := t.run.Status.Final() && t.shownState == stateOf(t.run)
	switch faultOf(err) {
	case faultPassing, faultSetup:
		return nil
	case faultChannel:
		if fallback := o.fallback(t); fallback != "" {
			t.MovedFrom, t.MovedWhy, t.Channel = t.Channel, errorCode(err), fallback
		} else if time.Since(t.run.Created) < keepFor {
			o.shun(t.Channel, err)
			if t.TS == "" {
				return nil
			}
		} else {
			t.hopeless = true
		}
		t.restart()
	case faultMessage:
		t.restart()
	}
	t.Faults++
	t.hopeless = t.hopeless || t.Faults >= maxFaults && (endShown || t.longOver())
	t.unsaved, t.restUntil = true, time.Now().Add(o.scaled(growingWait(t.Faults-1)))
	o.sender.log.Warn("Slack refused a run's message", "run", t.Run, "error", err, "givenUp", t.givenUp())
	return nil
}

// fallback is the requester's direct messages or, for a run that did not come
// from Slack, the default channel. It is "" if there is nowhere else to go.
func (o *outbox) fallback(t *thread) string {
	switch {
	case t.MovedFrom != "":
		return ""
	case slackID.MatchString(t.run.Requester.ID):
		return t.run.Requester.ID
	case t.Channel != o.defaultChannel:
		return o.defaultChannel
	}
	return ""
}

// restart tells the run again from the top, under a new root message.
func (t *thread) restart() {
	*t = thread{run: t.run, hopeless: t.hopeless, Run: t.Run, Channel: t.Channel, MovedFrom: t.MovedFrom, MovedWhy: t.MovedWhy, Faults: t.Faults}
}

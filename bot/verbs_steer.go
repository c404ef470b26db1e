package bot

import (
	"cmp"
	"context"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

func (b *Bot) steerVerbs() []verb {
	return []verb{
		{name: "cancel", usage: "RUN [REASON]", example: "12 wrong pool", about: "stop a run", words: many, do: b.cancel},
		// A run is retried at most once, so a repeat needs no question.
		{name: "retry", usage: "RUN", example: "12", about: "run again on the hosts that did not finish", words: 1, do: b.retry},
		{name: "resolve", usage: "RUN HOSTS succeeded|failed|rerun|recheck [output=TEXT]", example: "12 gpu03 succeeded",
			about: "settle a step whose outcome is unknown", words: 3, options: []string{"output"}, do: b.resolve},
		{name: "approve", usage: "RUN", example: "12", about: "see a waiting run's plan, and approve it",
			words: 1, options: []string{"yes", "number"}, do: b.approve},
		{name: "reject", usage: "RUN [REASON]", example: "12 not during the deadline", about: "refuse an approval",
			words: many, options: []string{"number"}, do: b.reject},
		{name: "pause", usage: "[REASON]", example: "storage incident", about: "let no run start another stage", listedBy: "status", words: many, do: b.pause},
		{name: "resume", about: "end a pause", listedBy: "status", do: b.resume},
	}
}

func (b *Bot) cancel(ctx context.Context, c command) (message, error) {
	id, err := c.run()
	if err != nil {
		return message{}, err
	}
	run, err := b.ops.Cancel(ctx, c.caller, ops.CancelRequest{RunID: id, Reason: strings.Join(c.rest(1), " ")})
	return say(markupf("Run %d is %s. It starts no further step.", run.ID, stateOf(run))), err
}

func (b *Bot) retry(ctx context.Context, c command) (message, error) {
	id, err := c.run()
	if err != nil {
		return message{}, err
	}
	run, err := b.ops.Retry(ctx, c.caller, id)
	return say(markupf("Run %d retries run %d on %s, and is %s.", run.ID, id.ID, code(run.Hosts), stateOf(run))), err
}

func (b *Bot) resolve(ctx context.Context, c command) (message, error) {
	id, err := c.run()
	if err != nil {
		return message{}, err
	}
	verdict := store.Verdict(strings.ToLower(c.words[len(c.words)-1]))
	hosts, err := b.hostsToResolve(ctx, c, verdict)
	if err != nil {
		return message{}, err
	}
	for i, host := range hosts {
		_, err := b.ops.Resolve(ctx, c.caller, ops.ResolveRequest{RunID: id, Host: host, Outcome: verdict, Output: c.options["output"]})
		if refused := refusal.As(err); refused != nil && i > 0 {
			return message{}, refused.Kind.Errorf("%s resolved as %s, and the rest not: %w", hostlist.Fold(hosts[:i]), verdict, err)
		} else if err != nil {
			return message{}, err
		}
	}
	return say(markupf("Run %d: %s resolved as %s.", id.ID, hostsOf(hosts), verdict)), nil
}

// hostsToResolve lets only recheck, which decides nothing, go without hosts.
func (b *Bot) hostsToResolve(ctx context.Context, c command, verdict store.Verdict) (hosts []string, err error) {
	if len(c.words) == 3 {
		return hostlist.Expand(c.word(1))
	}
	if verdict != store.VerdictRecheck {
		return nil, refusal.Invalid.Errorf("Name the hosts and the outcome.")
	}
	run, err := b.board(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, host := range run.Board.Hosts {
		if host.Unsettled() != nil {
			hosts = append(hosts, host.Name)
		}
	}
	if len(hosts) == 0 {
		return nil, refusal.Conflict.Errorf("Run %d has no unknown step now.", run.ID)
	}
	return hosts, nil
}

func (c command) approval() (ops.ApprovalRequest, error) {
	id, idErr := c.run()
	number, err := c.number("number")
	return ops.ApprovalRequest{RunID: id, Number: number, Reason: strings.Join(c.rest(1), " ")}, cmp.Or(idErr, err)
}

// approve shows the plan first, unless it comes from the button under the plan.
func (b *Bot) approve(ctx context.Context, c command) (message, error) {
	r, err := c.approval()
	yes, flagErr := c.flag("yes")
	if err = cmp.Or(err, flagErr); err != nil {
		return message{}, err
	}
	if yes {
		run, err := b.ops.Approve(ctx, c.caller, r)
		return say(markupf("You approved run %d.", run.ID)), err
	}
	run, err := b.ops.GetRun(ctx, c.caller, r.RunID)
	if err != nil {
		return message{}, err
	}
	if run.PendingApproval() == nil {
		return message{}, refusal.Conflict.Errorf("Run %d is not waiting for an approval.", run.ID)
	}
	m, _ := approvalMessage(run.Run, run.Plan)
	return m, nil
}

func (b *Bot) reject(ctx context.Context, c command) (message, error) {
	r, err := c.approval()
	if err != nil {
		return message{}, err
	}
	run, err := b.ops.Reject(ctx, c.caller, r)
	return say(markupf("You rejected run %d. It is %s.", run.ID, stateOf(run))), err
}

func pauseLine(p store.Pause) markup {
	return lines(markupf("⏸️ muster is paused, by %s, since %s. `/muster resume` ends that.", mention(p.By), localTime(p.Since)), escape(p.Reason))
}

func (b *Bot) pause(ctx context.Context, c command) (message, error) {
	pause, err := b.ops.Pause(ctx, c.caller, ops.PauseRequest{Reason: strings.Join(c.words, " ")})
	return say(pauseLine(pause)), err
}

func (b *Bot) resume(ctx context.Context, c command) (message, error) {
	_, err := b.ops.Resume(ctx, c.caller, ops.None{})
	return say("muster is not paused. Runs go on."), err
}

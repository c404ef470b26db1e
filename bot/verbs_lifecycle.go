package bot

import (
	"context"
	"strings"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

func (b *Bot) lifecycleVerbs() []verb {
	return []verb{
		{name: "scale-down", usage: scaleUsage + " [force]", example: "gpu 2", about: "drain nodes and give them back once their jobs have ended",
			effect: startsRun, words: many, options: []string{"force"}, do: b.scaleDown},
		{
			name: "maintain", usage: "POOL [HOSTS] [task=TASK] [reboot=true] [budget=N] [INPUT=VALUE…]", example: "gpu task=patch reboot=true",
			about: "work on a pool's nodes in turn, without killing a job", effect: startsRun, words: many, anyOption: true, do: b.maintain,
		},
		{name: "adopt", usage: "POOL [HOSTS]", example: "gpu", about: "make running nodes part of a pool", effect: startsRun, words: many, do: b.adopt},
		{name: "pool", usage: "show|pause|resume POOL", example: "resume gpu", about: "show a pool's state, or switch its automatic scaling", words: 2, do: b.poolState},
		{name: "slinky", about: "list the Slinky operator's resources", effect: readsOnly, do: b.slinky},
	}
}

func (b *Bot) scaleDown(ctx context.Context, c command) (message, error) {
	return b.scale(c, "scale-down", "Scale down", func(r ops.ScaleRequest) (store.Run, error) { return b.ops.ScaleDown(ctx, c.caller, r) })
}

func (b *Bot) maintain(ctx context.Context, c command) (message, error) {
	request, err := ops.ParseMaintain(b.pool(c.word(0)), c.rest(1), c.options)
	if err != nil {
		return message{}, err
	}
	request.Once = c.once
	run, err := b.ops.Maintain(ctx, c.caller, request)
	return started(run), err
}

func (b *Bot) adopt(ctx context.Context, c command) (message, error) {
	run, err := b.ops.Adopt(ctx, c.caller, ops.AdoptRequest{Pool: b.pool(c.word(0)), Hosts: c.rest(1)})
	return started(run), err
}

func (b *Bot) poolState(ctx context.Context, c command) (message, error) {
	pool := ops.PoolName{Pool: b.pool(c.word(1))}
	switch strings.ToLower(c.word(0)) {
	case "show":
		history, err := b.ops.GetPool(ctx, c.caller, pool)
		return say(markupf("The pool *%s*", pool.Pool), codeBlock(strings.Join(history.Lines(), "\n"))), err
	case "pause":
		_, err := b.ops.PausePool(ctx, c.caller, pool)
		return say(markupf("muster no longer scales *%s* by itself.", pool.Pool)), err
	case "resume":
		_, err := b.ops.ResumePool(ctx, c.caller, pool)
		return say(markupf("muster scales *%s* by itself again.", pool.Pool)), err
	}
	return message{}, refusal.Invalid.Errorf("Say show, pause or resume, and then the pool, as in /muster pool show gpu.")
}

func (b *Bot) slinky(ctx context.Context, c command) (message, error) {
	list, err := b.ops.Slinky(ctx, c.caller, ops.None{})
	return say("Slinky", codeBlock(strings.Join(list.Lines(), "\n"))), err
}

package bot

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const scaleUsage = "POOL [COUNT | HOSTS]"

func (b *Bot) poolVerbs() []verb {
	return []verb{
		{name: "scale-up", usage: scaleUsage + " [for=TIME]", example: "gpu 4", about: "add verified nodes to a pool",
			effect: startsRun, words: many, options: []string{"for"}, do: b.scaleUp},
		{name: "pools", about: "list the pools with their nodes and spares", effect: readsOnly, do: b.pools},
	}
}

// pool returns the configured spelling of a pool's name, since phones
// capitalise the first word. Any other name comes back as it is.
func (b *Bot) pool(name string) string {
	if _, exact := b.config.Pools[name]; !exact {
		for configured := range b.config.Pools {
			if strings.EqualFold(configured, name) {
				return configured
			}
		}
	}
	return name
}

func (b *Bot) scaleUp(ctx context.Context, c command) (message, error) {
	return b.scale(c, "scale-up", "Scale up", func(r ops.ScaleRequest) (store.Run, error) { return b.ops.ScaleUp(ctx, c.caller, r) })
}

// scale reads POOL [COUNT | HOSTS] for start, or opens a form that asks for them.
func (b *Bot) scale(c command, verb, title string, start func(ops.ScaleRequest) (store.Run, error)) (message, error) {
	if len(c.words)+len(c.options) == 0 && c.caller.Is(store.Operator) {
		if len(b.config.Pools) == 0 {
			return message{}, refusal.Conflict.Errorf("No pool is configured. An admin can add one under pools in muster's config.")
		}
		m := say(markupf("I could not open the form. Type it instead: %s", code("/"+verb+" "+scaleUsage)))
		m.form = &form{title: title, submit: title, command: []string{verb}, fields: []field{
			{label: "Pool", choices: slices.Sorted(maps.Keys(b.config.Pools))},
			{label: "Count or hosts", hint: "How many, or which, such as gpu[05-08].", initial: "1"},
		}}
		return m, nil
	}
	words := slices.Clone(c.rest(1))
	if loan, given := c.options["for"]; given {
		words = append(words, "for="+loan)
	}
	force, err := c.flag("force")
	if err != nil {
		return message{}, err
	}
	request, err := ops.ParseScale(b.pool(c.word(0)), words...)
	if err != nil {
		return message{}, err
	}
	request.Once, request.Force = c.once, request.Force || force
	run, err := start(request)
	return started(run), err
}

func (b *Bot) pools(ctx context.Context, c command) (message, error) {
	pools, err := b.ops.Pools(ctx, c.caller, ops.None{})
	var shown []markup
	for _, p := range pools.Items {
		parts := []markup{markupf("*%s*", p.Name), count(p.NodeCount, "node") + " " + code(p.Nodes), count(p.SpareCount, "spare") + " " + code(p.Spares)}
		if p.Max > 0 {
			parts = append(parts, markupf("%d to %d", p.Min, p.Max))
		}
		if p.Joining != "" {
			parts = append(parts, "in a run "+code(p.Joining))
		}
		if p.Stuck != "" {
			parts = append(parts, "stuck "+code(p.Stuck))
		}
		shown = append(shown, lines(joinMarkup(parts, " · "), escape(shorten(p.Problem, 300))))
	}
	m := say(count(len(shown), "pool"))
	for some := range slices.Chunk(shown, 5) {
		m.sections = append(m.sections, lines(some...))
	}
	return m, err
}

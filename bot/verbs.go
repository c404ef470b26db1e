package bot

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
)

// allVerbs joins the verb files, in the order that help shows them.
func (b *Bot) allVerbs() []verb {
	return slices.Concat(
		b.poolVerbs(),
		b.lifecycleVerbs(),
		b.slurmVerbs(),
		b.startVerbs(),
		b.runVerbs(),
		b.steerVerbs(),
		b.catalogueVerbs(),
		b.triggerVerbs(),
		[]verb{{name: "help", usage: "[VERB]", example: "run", about: "list the commands, or explain one", effect: readsOnly, words: 1, do: b.help}},
	)
}

// effect says how much care a verb needs. With the zero value, a request counts
// once however often it is replayed.
type effect int

const (
	// startsRun also asks before it repeats a command that was not confirmed.
	// Typed bare, such a verb starts nothing: it opens a form or is refused.
	startsRun effect = iota + 1
	readsOnly
)

// many is a verb's number of words when there is no limit.
const many = -1

// verb is one thing that can be typed after /muster. It parses, calls ops and
// formats; rights are for ops to check.
type verb struct {
	name string
	// usage and example are what follows the name.
	usage, example, about string
	effect                effect
	// words is the most plain words that it takes.
	words int
	// options are the keys that it takes; with anyOption, ops judges them.
	options   []string
	anyOption bool
	// literal keeps the first word whole though it holds "=", unless it is one of the options.
	literal bool
	// listedBy is the verb that shows what this one did, if that is not runs.
	listedBy string
	do       func(context.Context, command) (message, error)
}

// line writes the verb as it is typed.
func (v *verb) line(rest string) string {
	if strings.HasPrefix(v.name, "scale-") {
		return strings.TrimSpace("/" + v.name + " " + rest)
	}
	return strings.TrimSpace("/muster " + v.name + " " + rest)
}

// command is what a verb is given.
type command struct {
	arguments
	caller ops.Caller
	// once goes into any request that starts a run.
	once ops.Once
}

func (b *Bot) verb(name string) *verb {
	if i := slices.IndexFunc(b.verbs, func(v verb) bool { return strings.EqualFold(v.name, name) }); i >= 0 {
		return &b.verbs[i]
	}
	return nil
}

// verbOf returns the verb that a request names, help if it names none, or nil.
func (b *Bot) verbOf(r *request) *verb {
	if len(r.words) == 0 {
		return b.verb("help")
	}
	return b.verb(r.words[0])
}

func (b *Bot) changes(r *request) bool {
	v := b.verbOf(r)
	return v != nil && v.effect != readsOnly && (v.effect != startsRun || len(r.words) > 1)
}

func (b *Bot) noSuchVerb(name string) error {
	names := make([]string, len(b.verbs))
	for i, v := range b.verbs {
		names[i] = v.name
	}
	if nearest, ok := suggest.Nearest(name, names); ok {
		v := b.verb(nearest)
		return refusal.Invalid.Errorf("There is no command %q. Did you mean %q? For example: `%s`", name, nearest, v.line(v.example))
	}
	return refusal.Invalid.Errorf("There is no command %q. `/muster help` lists them.", name)
}

func (b *Bot) dispatch(ctx context.Context, r *request, caller ops.Caller) (message, error) {
	if r.unreadable != nil {
		return message{}, r.unreadable
	}
	v := b.verbOf(r)
	if v == nil {
		return message{}, b.noSuchVerb(r.words[0])
	}
	args, err := v.read(r.words[min(1, len(r.words)):])
	if err != nil {
		return message{}, err
	}
	if b.changes(r) && caller.Is(store.Operator) {
		if repeats, err := b.admit(ctx, r, v); err != nil {
			return message{}, err
		} else if repeats {
			return askBeforeRepeating(r, v), nil
		}
	}
	return v.do(ctx, command{arguments: args, caller: caller, once: ops.Once{IdempotencyKey: r.id()}})
}

// option returns the place of a key among the verb's options, or -1.
func (v *verb) option(key string) int {
	return slices.IndexFunc(v.options, func(option string) bool { return strings.EqualFold(option, key) })
}

// read refuses whatever the verb would otherwise ignore.
func (v *verb) read(words []string) (arguments, error) {
	var first []string
	if v.literal && len(words) > 0 {
		if key, _, _ := strings.Cut(strings.TrimLeft(words[0], "-"), "="); v.option(key) < 0 {
			first, words = words[:1], words[1:]
		}
	}
	args, err := parseArguments(words)
	if err != nil {
		return args, err
	}
	args.words = slices.Concat(first, args.words)
	if v.words != many && len(args.words) > v.words {
		return args, refusal.Invalid.Errorf("%q is more than %s takes.", args.words[v.words], v.name)
	}
	if v.anyOption {
		return args, nil
	}
	known := map[string]string{}
	for key, value := range args.options {
		i := v.option(key)
		if i < 0 {
			return args, refusal.Invalid.Errorf("%s has no option %q.%s", v.name, key, suggest.Hint(key, v.options))
		}
		if _, twice := known[v.options[i]]; twice {
			return args, refusal.Invalid.Errorf("%s is given twice. Give it once.", v.options[i])
		}
		known[v.options[i]] = value
	}
	args.options = known
	return args, nil
}

// run reads the first word as a run's number, with or without a "#".
func (c command) run() (ops.RunID, error) {
	if c.word(0) == "" {
		return ops.RunID{}, refusal.Invalid.Errorf("Say which run. `/muster runs` lists them.")
	}
	id, err := strconv.ParseInt(strings.TrimPrefix(c.word(0), "#"), 10, 64)
	if err != nil || id < 1 {
		return ops.RunID{}, refusal.Invalid.Errorf("%q is not a run's number. `/muster runs` lists them.", c.word(0))
	}
	return ops.RunID{ID: id}, nil
}

// rest returns the words from the i'th on.
func (c command) rest(i int) []string { return c.words[min(i, len(c.words)):] }

// flag reads an option that is on or off.
func (c command) flag(key string) (bool, error) {
	switch strings.ToLower(cmp.Or(c.options[key], "false")) {
	case "true", "yes":
		return true, nil
	case "false", "no":
		return false, nil
	}
	return false, refusal.Invalid.Errorf("%s is true or false, not %q.", key, c.options[key])
}

// number reads an option that is a whole number. It is 0 if absent.
func (c command) number(key string) (int, error) {
	n, err := strconv.Atoi(cmp.Or(c.options[key], "0"))
	if err != nil || n < 0 {
		return 0, refusal.Invalid.Errorf("%s is a whole number, not %q.", key, c.options[key])
	}
	return n, nil
}

// help needs no rights: it is the same at every site.
func (b *Bot) help(_ context.Context, c command) (message, error) {
	if c.word(0) != "" {
		v := b.verb(strings.TrimPrefix(c.word(0), "/"))
		if v == nil {
			return message{}, b.noSuchVerb(c.word(0))
		}
		return say(markupf("%s: %s\nExample: %s", code(v.line(v.usage)), v.about, code(v.line(v.example)))), nil
	}
	m := say("*muster commands*")
	for verbs := range slices.Chunk(b.verbs, 15) {
		var shown []markup
		for _, v := range verbs {
			shown = append(shown, markupf("%s %s", code(v.line(v.usage)), v.about))
		}
		m.sections = append(m.sections, lines(shown...))
	}
	m.footer = markupf("Your Slack ID is %s.", code(c.caller.ID))
	return m, nil
}

// started is the private answer to a request that stored a run.
func started(run store.Run) message {
	return say(markupf("Run %d is %s: %s on %s. Its thread follows.", run.ID, stateOf(run), titleOf(run), code(run.Hosts)))
}

package task

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/strictyaml"
)

// These bound the extra renders that Check makes.
const (
	maxChoicesChecked = 32
	maxGuesses        = 64
	maxMissingShown   = 20
	// The three multiply, so the renders also share a budget, of which reading
	// a byte of the result costs readWork.
	maxCheckWork = 2 * maxWork
	readWork     = 16
)

// Check finds the mistakes in a task before anyone runs it, with lines that
// refer to the template. It renders with each input's default, and again with
// each of its choices, or the value that takes the other side of an if. Required inputs get stand-ins, which show in the returned
// task: that task describes the source and must not be run.
func Check(src Source, kinds []Kind) (*Task, error) {
	p, err := prepare(src)
	if err != nil {
		return nil, err
	}
	base := p.check(kinds, nil)
	problems, checked := base.problems, 0
	for _, in := range p.inputs {
		for _, choice := range otherValues(in) {
			if checked++; checked > maxChoicesChecked || len(problems) > 0 || p.spent > maxCheckWork {
				break
			}
			if variant := p.check(kinds, map[string]string{in.Name: choice}); !variant.declined && !variant.unsettled {
				for _, problem := range variant.problems {
					problems.Addf(problem.Line, "with %s=%s: %s", in.Name, choice, problem.Text)
				}
			}
		}
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return base.task, nil
}

// otherValues returns the values beside its default with which an input is checked.
func otherValues(in Input) []string {
	if len(in.Choices) > 0 {
		return in.Choices
	}
	opposites := map[string]string{"true": "false", "false": "true", "yes": "no", "no": "yes", "on": "off", "off": "on"}
	if other := cmp.Or(in.Example, opposites[strings.ToLower(in.Default)]); other != "" && (!in.Required || in.Default != "") {
		return []string{other}
	}
	return nil
}

// trial is the outcome of one render and parse.
type trial struct {
	// task is nil if the text could not be rendered or read at all.
	task     *Task
	problems strictyaml.Problems
	// declined is set if the template called fail, and patched if it lacked a value.
	declined, patched bool
	// exhausted is set if the render passed a limit, which is too costly to repeat.
	exhausted bool
	// unsettled is set if the budget ran out before other stand-ins could be tried.
	unsettled bool
}

// guess is one set of stand-ins: for the inputs, and for any missing value.
type guess struct {
	inputs  map[string]string
	standIn string
}

// guesses gives all required inputs a stand-in of each shape, and then each of
// them alone, because another may have to stay a number.
func (p *prepared) guesses(fixed map[string]string) (guesses []guess, anyUnknown bool) {
	shapes := []string{"1", "1s", "true", "/example", "https://example.org/example", "example"}
	base := map[string]string{}
	var unknown []string
	for _, in := range p.inputs {
		base[in.Name] = cmp.Or(fixed[in.Name], in.Default)
		if base[in.Name] != "" || !in.Required {
			continue
		}
		if base[in.Name] = cmp.Or(in.Example, cmp.Or(in.Choices...)); base[in.Name] == "" {
			base[in.Name], unknown = shapes[0], append(unknown, in.Name)
		}
	}
	for _, names := range slices.Insert(slices.Collect(slices.Chunk(unknown, 1)), 0, unknown) {
		for _, shape := range shapes {
			inputs := maps.Clone(base)
			for _, name := range names {
				inputs[name] = shape
			}
			guesses = append(guesses, guess{inputs, shape})
		}
	}
	return guesses[:min(len(guesses), maxGuesses)], len(unknown) > 0
}

// check cannot know whether a required input is a number, a path or a URL. It
// keeps the problems that every guess has: the others depend on the input, and
// are found when a run supplies it.
func (p *prepared) check(kinds []Kind, fixed map[string]string) trial {
	var result trial
	guesses, guessed := p.guesses(fixed)
	for i, guess := range guesses {
		next := p.try(kinds, guess)
		switch {
		case i == 0 || result.task == nil && next.task != nil:
			result = next
		case next.task != nil:
			result.problems = slices.DeleteFunc(result.problems, func(problem strictyaml.Problem) bool {
				return !slices.Contains(next.problems, problem)
			})
		}
		if !guessed && !next.patched || len(result.problems) == 0 || next.exhausted {
			return result
		}
		if result.unsettled = p.spent > maxCheckWork; result.unsettled {
			result.problems.Addf(0, "The template does too much work to be checked any further. Shorten its loops and lists, or give each required input an example.")
			return result
		}
	}
	if result.declined {
		result.problems.Addf(0, "The task was checked with made-up values for its required inputs. Give each an example that the template accepts.")
	}
	return result
}

// try goes on past a missing value by putting a stand-in in its place, so that one
// slip does not hide the rest.
func (p *prepared) try(kinds []Kind, guess guess) trial {
	var problems strictyaml.Problems
	var missing [][]string
	for len(missing) == 0 || len(missing) < maxMissingShown && p.spent <= maxCheckWork {
		out := newOutput()
		data := p.data(guess.inputs, out)
		for _, chain := range missing {
			data = withValue(data, chain, guess.standIn)
		}
		err := out.execute(p.template, data)
		p.spent += out.work + readWork*(len(p.template)+out.text.Len())
		switch {
		case err == nil:
			result := p.read(out, kinds)
			result.problems, result.patched = append(problems, result.problems...), len(missing) > 0
			return result
		case len(out.missing) == 0 && len(missing) == 0:
			return trial{problems: problemsOf(err), declined: out.declined, exhausted: out.work > maxWork}
		case len(out.missing) == 0 || slices.Contains(problems, problemsOf(err)[0]):
			// The stand-in did not help, or is itself the cause.
			return trial{problems: problems}
		}
		problems, missing = append(problems, problemsOf(err)...), append(missing, out.missing)
	}
	return trial{problems: problems}
}

// withValue returns a copy of data that has value at the end of a chain of keys.
func withValue(data map[string]any, chain []string, value string) map[string]any {
	patched := map[string]any{}
	maps.Copy(patched, data)
	if patched[chain[0]] = value; len(chain) > 1 {
		inner, _ := data[chain[0]].(map[string]any)
		patched[chain[0]] = withValue(inner, chain[1:], value)
	}
	return patched
}

func (p *prepared) read(out *output, kinds []Kind) trial {
	doc, err := strictyaml.Parse(out.text.String())
	if err != nil {
		return trial{problems: out.relocate(problemsOf(err))}
	}
	task := parse(doc, kinds)
	if !reflect.DeepEqual(task.Inputs, p.inputs) {
		doc.Problems.Addf(strictyaml.Line(doc.Root, "inputs"),
			`Inputs are read before the rest is rendered. Write "inputs:" on a line of its own at the top level, outside any if or range, and indent all that belongs to it.`)
	}
	for i := range task.Stages {
		task.Stages[i].Line = out.origin(task.Stages[i].Line)
	}
	return trial{task: task, problems: out.relocate(doc.Problems)}
}

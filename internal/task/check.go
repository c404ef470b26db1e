package task

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/muster-ops/muster/internal/strictyaml"
)

// maxChoicesChecked bounds the extra renders that Check makes.
const maxChoicesChecked = 32

// Check finds the mistakes in a task before anyone runs it, with lines that
// refer to the template. It renders with each input's default, and again with
// each of its choices. Required inputs get stand-ins, which show in the returned
// task: that task describes the source and must not be run.
func Check(src Source, kinds []Kind) (*Task, error) {
	p, err := prepare(src)
	if err != nil {
		return nil, err
	}
	base := p.check(kinds, nil)
	problems, checked := base.problems, 0
	for _, in := range p.inputs {
		for _, choice := range in.Choices {
			if checked++; checked > maxChoicesChecked || len(problems) > 0 {
				break
			}
			if variant := p.check(kinds, map[string]string{in.Name: choice}); !variant.declined {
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

// trial is the outcome of one render and parse.
type trial struct {
	// task is nil if the text could not be rendered or read at all.
	task     *Task
	problems strictyaml.Problems
	declined bool
}

// check cannot know whether a required input is a number, a path or a URL. It
// tries a stand-in of each shape, and keeps the problems that all of them have:
// the others depend on the input, and are found when a run supplies it.
func (p *prepared) check(kinds []Kind, fixed map[string]string) trial {
	var result trial
	for i, standIn := range []string{"1", "1s", "true", "/example", "https://example.org/example", "example"} {
		values, guessed := map[string]string{}, false
		for _, in := range p.inputs {
			values[in.Name] = in.Default
			if in.Required {
				known := cmp.Or(in.Example, cmp.Or(in.Choices...))
				values[in.Name], guessed = cmp.Or(known, standIn), guessed || known == ""
			}
		}
		maps.Copy(values, fixed)
		next := p.try(kinds, values)
		switch {
		case i == 0 || result.task == nil && next.task != nil:
			result = next
		case next.task != nil:
			result.problems = slices.DeleteFunc(result.problems, func(problem strictyaml.Problem) bool {
				return !slices.Contains(next.problems, problem)
			})
		}
		if !guessed || len(result.problems) == 0 {
			return result
		}
	}
	if result.declined {
		result.problems.Addf(0, "The task was checked with made-up values for its required inputs. Give each an example that the template accepts.")
	}
	return result
}

func (p *prepared) try(kinds []Kind, values map[string]string) trial {
	out, err := p.render(values)
	if err != nil {
		return trial{problems: problemsOf(err), declined: out.declined}
	}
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

package task

import (
	"errors"
	"fmt"
	"maps"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
)

// Rendered is a task's text with its template filled in.
type Rendered struct {
	Text string
	// Inputs has a value for every declared input, defaults included.
	Inputs map[string]string
}

// Render fills in a template from its values and a caller's inputs. The same
// arguments always give the same text. An input that is free text is never
// given to the template, so nothing in a template can put it in the text.
func Render(src Source, inputs map[string]string) (Rendered, error) {
	prepared, err := prepare(src)
	if err != nil {
		return Rendered{}, err
	}
	bound, err := bind(prepared.inputs, inputs)
	if err != nil {
		return Rendered{}, err
	}
	out := newOutput()
	if err := out.execute(prepared.template, prepared.data(bound, out)); err != nil {
		return Rendered{}, err
	}
	return Rendered{Text: out.text.String(), Inputs: bound}, nil
}

// prepared is a source whose values and input declarations have been read.
type prepared struct {
	template string
	values   map[string]any
	inputs   []Input
	// spent is the work of Check's renders so far.
	spent int
}

func prepare(src Source) (*prepared, error) {
	if len(src.Template) > strictyaml.MaxBytes {
		return nil, refusal.TooLarge.Errorf("The template has %d bytes, and the limit is %d. Move large content to the files folder.", len(src.Template), strictyaml.MaxBytes)
	}
	p := &prepared{template: plain.Text(src.Template), values: map[string]any{}}
	if err := strictyaml.Unmarshal(src.Values, &p.values); err != nil {
		return nil, inValues(err)
	}
	block := inputsBlock(p.template)
	if block == "" {
		return p, nil
	}
	if _, taken := p.values["inputs"]; taken {
		return nil, refusal.Invalid.Errorf("The values have a key named inputs, which would hide the task's own inputs. Rename it.")
	}
	out := newOutput()
	if err := out.execute(block, p.values); err != nil {
		return nil, err
	}
	doc, err := strictyaml.Parse(out.text.String())
	if err != nil {
		return nil, out.relocate(problemsOf(err)).Err()
	}
	for _, pair := range doc.Pairs(doc.Root, "") {
		p.inputs = decodeInputs(doc, pair.Value)
	}
	return p, out.relocate(doc.Problems).Err()
}

// inValues marks problems as being in the values, whose lines are not the template's.
func inValues(err error) error {
	var marked strictyaml.Problems
	for _, problem := range problemsOf(err) {
		marked.Addf(0, "values: %v", strictyaml.Problems{problem})
	}
	return refusal.As(err).Kind.Errorf("%w", marked)
}

func problemsOf(err error) strictyaml.Problems {
	if problems, ok := errors.AsType[strictyaml.Problems](err); ok {
		return problems
	}
	return strictyaml.Problems{{Text: err.Error()}}
}

// data is what the template sees in one render: the values, and the inputs.
func (p *prepared) data(bound map[string]string, out *output) map[string]any {
	data := maps.Clone(p.values)
	if len(p.inputs) > 0 {
		visible := make(map[string]any, len(p.inputs))
		for _, in := range p.inputs {
			visible[in.Name] = withheld{name: in.Name, out: out}
			if in.renderable(bound[in.Name]) {
				visible[in.Name] = bound[in.Name]
			}
		}
		data["inputs"] = visible
	}
	return data
}

// withheld takes the place of a free-text input. It does not hold the text. A
// condition sees it as true, and any other use fails the render.
type withheld struct {
	name string
	out  *output
}

// String is what printing calls, also for the whole map of inputs.
func (w withheld) String() string {
	w.out.failure = w.refuse()
	return ""
}

func (w withheld) refuse() error {
	return fmt.Errorf(`input %s is not a plain word (letters, digits and ._/:@+=,- with no leading -), so it cannot be written into the task: pass a plain word, or have the command read "$%s"`,
		w.name, EnvName(inputPrefix, w.name))
}

package task

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/internal/suggest"
)

const (
	// maxWork bounds a render's time and memory alike on an idle server and a
	// busy one. The unit is a byte handled by a template function.
	maxWork = 64 << 20
	// stepWork is what a loop pass, an action or a function call costs.
	stepWork = 128
	// maxTime catches what maxWork underrates, such as a loop of huge lookups.
	maxTime = 10 * time.Second
)

var (
	errTooMuchWork = errors.New("the template does too much work: shorten its loops and lists")
	errBlank       = errors.New(`a key used here has nothing after it in the values: fill it in, or write "" if it is meant to be empty`)
	errTooLong     = fmt.Errorf("the template gives more than %d bytes: move large content to the files folder", strictyaml.MaxBytes)
)

// output is one render: the text so far, where each line came from, and the
// work that it may still do.
type output struct {
	text strings.Builder
	// origins holds the template line of each line of text.
	origins []int
	// textLines finds the line of a piece of literal text by its first byte,
	// since the template package writes those very slices.
	textLines map[*byte]int
	line      int
	work      int
	deadline  time.Time
	failure   error
	// declined is set when the template itself called fail.
	declined bool
	// missing holds the keys of the chain, such as .a.b, that had no value.
	missing []string
}

func newOutput() *output {
	return &output{origins: []int{0}, textLines: map[*byte]int{}, line: 1, deadline: time.Now().Add(maxTime)}
}

func (o *output) Write(p []byte) (int, error) {
	if o.text.Len()+len(p) > strictyaml.MaxBytes {
		return 0, errTooLong
	}
	if o.failure != nil || len(p) == 0 {
		return 0, o.failure
	}
	line, literal := o.textLines[&p[0]]
	if literal {
		o.line = line
	} else if string(p) == "<no value>" {
		// This is how the template package prints a null. Printing nothing instead
		// would turn /opt/{{ .name }} into /opt/.
		return 0, errBlank
	}
	for piece := range bytes.Lines(p) {
		if last := &o.origins[len(o.origins)-1]; *last == 0 && len(bytes.TrimSpace(piece)) > 0 {
			*last = o.line
		}
		if piece[len(piece)-1] == '\n' {
			o.origins = append(o.origins, 0)
			if literal {
				o.line++
			}
		}
	}
	return o.text.Write(p)
}

func (o *output) charge(work int) error {
	if o.work += work; o.work > maxWork {
		return errTooMuchWork
	}
	return nil
}

// pay is what each block of a template calls first. It prints nothing.
func (o *output) pay(steps int) (string, error) {
	if time.Now().After(o.deadline) {
		o.work = maxWork
	}
	// A template can call this too, and must not get a refund.
	return "", o.charge(min(max(steps, 0), maxWork) * stepWork)
}

// origin returns the template line that a line of the text came from.
func (o *output) origin(line int) int {
	for line = min(line, len(o.origins)); line > 0; line-- {
		if o.origins[line-1] > 0 {
			return o.origins[line-1]
		}
	}
	return 0
}

// relocate moves problems from lines of the text to lines of the template.
func (o *output) relocate(problems strictyaml.Problems) strictyaml.Problems {
	moved := slices.Clone(problems)
	for i := range moved {
		moved[i].Line = o.origin(moved[i].Line)
	}
	return moved
}

func (o *output) execute(source string, data map[string]any) error {
	functions := o.functions()
	tmpl, err := template.New("task").Option("missingkey=error").Funcs(functions).Parse(source)
	if err == nil {
		rewrite := rewriter{out: o}
		for offset, b := range []byte(source) {
			if b == '\n' {
				rewrite.lineEnds = append(rewrite.lineEnds, offset)
			}
		}
		for _, defined := range tmpl.Templates() {
			rewrite.list(defined.Root)
		}
		err = tmpl.Execute(o, data)
	}
	if err != nil {
		return strictyaml.Problems{o.explain(err, data, functions)}.Err()
	}
	return nil
}

var (
	templateError = regexp.MustCompile(`(?s)^template: task:(\d+)(?::\d+)?: (?:executing ".*?" at <(.*?)>: )?(?:error calling \w+: )?(.*)$`)
	missingKey    = regexp.MustCompile(`^map has no entry for key "(.*)"$`)
	unknownFunc   = regexp.MustCompile(`^function "(.*)" not defined$`)
)

// explain restates an error of the template package for the task's author.
func (o *output) explain(err error, data map[string]any, functions template.FuncMap) strictyaml.Problem {
	parts := templateError.FindStringSubmatch(err.Error())
	if parts == nil {
		return strictyaml.Problem{Line: o.line, Text: err.Error()}
	}
	line, _ := strconv.Atoi(parts[1]) // the pattern admits only digits
	expression, text := parts[2], parts[3]
	if key := missingKey.FindStringSubmatch(text); key != nil {
		fix := `Add it to the values, or write {{"{{"}} for braces that the command itself needs.`
		if strings.Contains(expression, ".inputs") {
			fix = "Declare it under inputs, at the top level of the task."
		}
		o.missing = strings.Split(expression, ".")[1:]
		text = fmt.Sprintf("%s has no value.%s %s", expression, suggest.Hint(key[1], keysBeside(data, o.missing, key[1])), fix)
	} else if name := unknownFunc.FindStringSubmatch(text); name != nil {
		text = fmt.Sprintf("There is no template function %q.%s A value is written with a dot, as in {{ .%s }}.",
			name[1], suggest.Hint(name[1], slices.Sorted(maps.Keys(functions))), name[1])
	} else if expression != "" && !strings.HasPrefix(expression, "_") {
		text = fmt.Sprintf("{{ %.80s }}: %s", expression, text)
	}
	return strictyaml.Problem{Line: line, Text: text}
}

// keysBeside returns the keys that exist where a chain such as .a.b missed one.
func keysBeside(data map[string]any, chain []string, missing string) []string {
	for _, key := range chain {
		inner, ok := data[key].(map[string]any)
		if !ok || key == missing {
			break
		}
		data = inner
	}
	return slices.Sorted(maps.Keys(data))
}

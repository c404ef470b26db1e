package task

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/internal/suggest"
)

const (
	// MaxInputBytes is the longest value that an input may have.
	MaxInputBytes = 32 << 10
	maxInputs     = 100
	inputPrefix   = "MUSTER_INPUT_"
)

// Input is something that a caller may pass to a task.
type Input struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Default     string `json:"default,omitempty"`
	// Required inputs have no default and cannot be empty.
	Required bool `json:"required,omitempty"`
	// Choices, if there are any, are the only values accepted.
	Choices []string `json:"choices,omitempty"`
	// Example is shown in forms, and stands in for the input in Check.
	Example string `json:"example,omitempty"`
}

var (
	inputName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)
	plainWord = regexp.MustCompile(`^[\pL\pN._/:@+=,][\pL\pM\pN._/:@+=,-]*$`)
)

// renderable reports whether value may appear in the task's text. A default or
// a choice may hold anything, because the author wrote it.
func (in Input) renderable(value string) bool {
	return value == in.Default || slices.Contains(in.Choices, value) || plainWord.MatchString(value)
}

func decodeInputs(doc *strictyaml.Document, node *yaml.Node) []Input {
	pairs := doc.Pairs(node, "inputs")
	if len(pairs) > maxInputs {
		doc.Problems.Addf(node.Line, "The task declares %d inputs, and the limit is %d.", len(pairs), maxInputs)
		return nil
	}
	var inputs []Input
	variables := map[string]string{}
	for _, pair := range pairs {
		name, line := pair.Key.Value, pair.Key.Line
		inputs = append(inputs, decodeInput(doc, pair))
		variable := EnvName(inputPrefix, name)
		if !inputName.MatchString(name) {
			doc.Problems.Addf(line, "%.80q cannot name an input. Use a letter, then up to 63 letters, digits, _ or -.", name)
		} else if other, taken := variables[variable]; taken {
			doc.Problems.Addf(line, "Inputs %s and %s would both be $%s. Rename one.", other, name, variable)
		}
		variables[variable] = name
	}
	return inputs
}

func decodeInput(doc *strictyaml.Document, pair strictyaml.Pair) Input {
	var file struct {
		Description string   `yaml:"description"`
		Default     *string  `yaml:"default"`
		Required    *bool    `yaml:"required"`
		Choices     []string `yaml:"choices"`
		Example     string   `yaml:"example"`
	}
	doc.Decode(pair.Value, "inputs."+pair.Key.Value, &file)
	in := Input{Name: pair.Key.Value, Description: file.Description, Required: file.Default == nil, Choices: file.Choices, Example: file.Example}
	if file.Default != nil {
		choice, _ := findFold(in.Choices, *file.Default)
		in.Default = cmp.Or(choice, *file.Default)
	}
	if file.Required != nil {
		in.Required = *file.Required
	}
	switch {
	case in.Default == "":
	case in.Required:
		doc.Problems.Addf(pair.Key.Line, "Input %s is required, so its default would never apply. Remove one of the two.", in.Name)
	case len(in.Choices) > 0 && !slices.Contains(in.Choices, in.Default):
		doc.Problems.Addf(pair.Key.Line, "The default of input %s is not among its choices. Add it to them.", in.Name)
	}
	return in
}

// bind checks what a caller passed, and returns a value for every declared
// input. An empty value, as a form sends, counts as not passed.
func bind(declared []Input, given map[string]string) (map[string]string, error) {
	var problems strictyaml.Problems
	var names []string
	values := make(map[string]string, len(declared))
	for _, in := range declared {
		names = append(names, in.Name)
		value := given[in.Name]
		choice, isChoice := findFold(in.Choices, value)
		switch {
		case value == "" && in.Required:
			problems.Addf(0, "Input %s is required. Pass it as %s=VALUE.", in.Name, in.Name)
		case value == "":
			value = in.Default
		case isChoice:
			value = choice
		case len(in.Choices) > 0:
			problems.Addf(0, "Input %s must be one of %s, not %.40q.%s", in.Name, strings.Join(in.Choices, ", "), value, suggest.Hint(value, in.Choices))
		case len(value) > MaxInputBytes:
			problems.Addf(0, "Input %s has %d bytes, and the limit is %d. Put long content in a file.", in.Name, len(value), MaxInputBytes)
		case strings.ContainsRune(value, 0) || !utf8.ValidString(value):
			problems.Addf(0, "Input %s is not text. Send UTF-8 with no NUL bytes.", in.Name)
		}
		values[in.Name] = value
	}
	for name := range given {
		if len(names) == 0 {
			problems.Addf(0, "The task takes no inputs, so it cannot take %.40q. Declare it under inputs in the task.", name)
		} else if !slices.Contains(names, name) {
			problems.Addf(0, "The task has no input %.40q.%s It takes %s.", name, suggest.Hint(name, names), strings.Join(names, ", "))
		}
	}
	return values, problems.Err()
}

// InputEnv returns inputs as MUSTER_INPUT_<NAME>=value entries, sorted by name.
func InputEnv(inputs map[string]string) []string {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		env = append(env, EnvName(inputPrefix, name)+"="+inputs[name])
	}
	return env
}

// EnvName returns the environment variable for name: EnvName("MUSTER_VAR_",
// "db-host") is MUSTER_VAR_DB_HOST. The prefix may leave out its last underscore.
func EnvName(prefix, name string) string {
	return strings.TrimSuffix(prefix, "_") + "_" + strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(name))
}

// stageList shows how far a task's top level is indented.
var stageList = regexp.MustCompile(`(?m)^( *)executionList *:`)

// inputsBlock cuts the top-level inputs block out of a template, which cannot be
// rendered, let alone parsed, until its inputs are known. Blank lines take the
// place of what comes before, so that line numbers stay true.
func inputsBlock(template string) string {
	var block strings.Builder
	margin, inside := 0, false
	if first := stageList.FindStringSubmatch(template); first != nil {
		margin = len(first[1])
	}
	for line := range strings.Lines(template) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t\u00a0"))
		filler := content == "" || content[0] == '#' || content == "---"
		if !filler && indent <= margin {
			if inside {
				break
			}
			key, _, _ := strings.Cut(content, ":")
			inside = strings.Trim(key, ` "'`) == "inputs"
		}
		if !inside || filler && indent <= margin {
			line = "\n"
		}
		block.WriteString(line)
	}
	if !inside {
		return ""
	}
	return block.String()
}

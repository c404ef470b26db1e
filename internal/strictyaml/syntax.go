package strictyaml

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// maxSearched is the largest file that is parsed over and over to place a
// syntax error.
const maxSearched = 256 << 10

func documents(text string) ([]*yaml.Node, error) {
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, err
		}
		nodes = append(nodes, &node)
	}
}

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)

// jsonEscapes finds the surrogate pairs of a JSON text. It takes an escaped backslash whole, so as to pass over it.
var jsonEscapes = regexp.MustCompile(`\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})`)

// joinSurrogates rewrites the one part of JSON that the YAML parser refuses.
func joinSurrogates(text string) string {
	if !json.Valid([]byte(text)) {
		return text
	}
	return jsonEscapes.ReplaceAllStringFunc(text, func(escape string) string {
		var decoded string
		_ = json.Unmarshal([]byte(`"`+escape+`"`), &decoded) // the pattern admits only valid escapes
		return strings.Trim(strconv.QuoteToASCII(decoded), `"`)
	})
}

// SyntaxProblem places and explains an error that the YAML parser gave for text.
// It never quotes the line, which may hold a password.
func SyntaxProblem(text string, err error) Problem {
	d := &Document{lines: strings.Split(text, "\n")}
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return Problem{Text: err.Error()}
	}
	line, _ := strconv.Atoi(parts[1]) // 0 when the parser names none
	if len(text) <= maxSearched {
		// The parser names no line, or the first of the enclosing block. The line
		// at fault is the first with which the text fails in this same way.
		line = 1 + sort.Search(len(d.lines)-1, func(last int) bool {
			_, other := documents(strings.Join(d.lines[:last+1], "\n") + "\n")
			return other != nil && other.Error() == err.Error()
		})
	}
	cause, fix := parts[2], "Check the indentation, brackets and quotes here and just above, and quote a value that starts with punctuation."
	switch {
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "control characters"):
		fix = "Save the file as UTF-8 text."
	case strings.Contains(cause, "tab character") || strings.HasPrefix(strings.TrimLeft(d.line(line), " "), "\t"):
		fix = "Indent with spaces, not tabs."
	case strings.HasPrefix(d.line(line), "```"):
		fix = "Remove the ``` lines that were copied with the text."
	case strings.Contains(d.line(line-1)+d.line(line), "\u00a0"):
		fix = "This line or the one before holds a non-breaking space. Type an ordinary space in its place."
	case strings.Contains(cause, "mapping values are not allowed"):
		fix = `Check the indentation, and quote a value that contains ": ".`
	case strings.Contains(cause, "exceeded max depth"):
		cause, fix = "nested more than "+strconv.Itoa(MaxDepth)+" deep", "Flatten the values."
	case strings.Contains(cause, "unknown escape"):
		fix = "Inside double quotes a backslash starts an escape. Use single quotes or a | block."
	case strings.Contains(cause, "unknown anchor"):
		cause, fix = "a value starts with * but names no anchor", "Put it in quotes."
	}
	return Problem{Line: line, Text: "This is not valid YAML (" + cause + "). " + fix}
}

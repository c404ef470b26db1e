package strictyaml

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

// SyntaxError says why a text is not YAML. It never quotes the text, which may
// hold a password.
type SyntaxError struct {
	// Line counts from 1. It is 0 if the parser names no place.
	Line       int
	Cause, Fix string
}

// Documents parses text into one node for each document. It stops where
// brackets or indents nest more than maxDepth deep. It follows no alias, so
// whoever does must bound that walk.
func Documents(text string, maxDepth int) ([]yaml.Node, *SyntaxError) {
	documents, _, bad := load(text, maxDepth)
	return documents, bad
}

// load also returns the text to which the nodes' columns refer.
func load(text string, maxDepth int) (documents []yaml.Node, parsed string, bad *SyntaxError) {
	limits := loaderlimits.New(loaderlimits.DepthValue(maxDepth))
	for reparsed := 0; ; reparsed += len(text) {
		err := yaml.Load([]byte(text), &documents, yaml.WithAllDocuments(), yaml.WithPlugin(limits, anchors{}))
		if err == nil {
			return documents, text, nil
		}
		failure, ok := errors.AsType[*yaml.LoadError](err)
		if !ok {
			failure = &yaml.LoadError{Message: err.Error()}
		}
		respelled, ok := respell(text, failure)
		if !ok || reparsed > maxReparsed {
			return nil, "", explain(failure, text, maxDepth)
		}
		text, documents = respelled, nil
	}
}

func explain(failure *yaml.LoadError, text string, maxDepth int) *SyntaxError {
	_, rest := splitAt(text, failure.Mark)
	source := lines(strings.Split(strings.TrimRight(text, "\n"), "\n"))
	line := min(faultyLine(failure, text, source), len(source))
	cause, fix := failure.Message, "Check the indentation, brackets and quotes here and just above, and quote a value that starts with punctuation."
	switch {
	case failure.Stage == yaml.ReaderStage:
		cause, _, _ = strings.Cut(cause, " (value")
		fix = "Save the file as UTF-8 text."
	case failure.Stage == yaml.ComposerStage:
		fix = "Put it in quotes."
	case strings.HasPrefix(failure.ContextMsg, "while increasing"):
		cause, fix = fmt.Sprintf("nested more than %d deep", maxDepth), "Flatten the values."
	case strings.HasSuffix(failure.ContextMsg, "a tag"):
		cause, fix = "a leading ! starts a tag", "Put the value in quotes."
	case strings.Contains(cause, "tab character") || strings.HasPrefix(strings.TrimLeft(source.at(line), " "), "\t"):
		fix = "Indent with spaces, not tabs."
	case strings.HasPrefix(source.at(line), "```"):
		fix = "Remove the ``` lines that were copied with the text."
	case strings.Contains(source.at(line-1)+source.at(line), "\u00a0"):
		fix = "This line or the one before holds a non-breaking space. Type an ordinary space in its place."
	case strings.Contains(cause, "mapping values are not allowed"):
		fix = `Check the indentation, and quote a value that contains ": ".`
		if key := source.keyWithoutColon(failure.Mark); key > 0 {
			line, cause, fix = key, "could not find expected ':'", "Put a colon after the key."
		}
	case strings.Contains(cause, "comment without preceding whitespace"):
		fix = "Put a space before the #, or the whole value in quotes."
	case strings.Contains(cause, "cannot start any token") && isLoneDash(rest):
		fix = "Put a lone - in quotes."
	case strings.HasPrefix(failure.ContextMsg, "while parsing a flow") && colonAtEnd.MatchString(rest):
		fix = "Inside brackets, put a value that ends in a colon in quotes."
	case strings.Contains(cause, "unknown escape"):
		fix = "Inside double quotes a backslash starts an escape. Use single quotes or a | block."
	}
	return &SyntaxError{Line: line, Cause: cause, Fix: fix}
}

var colonAtEnd = regexp.MustCompile(`^:[,\]}]`)

// goesOn matches a line after which a list or mapping in brackets is meant to continue.
var goesOn = regexp.MustCompile(`[\[{,]\s*(#.*)?$`)

// faultyLine returns the line to mend. The parser notices that a colon, quote or
// bracket is missing only further down, so those are placed where they began.
func faultyLine(failure *yaml.LoadError, text string, source lines) int {
	began := failure.ContextMark.Line
	switch {
	case failure.Stage == yaml.ReaderStage: // which counts only bytes
		return 1 + strings.Count(text[:min(failure.Mark.Index, len(text))], "\n")
	case failure.ContextMsg == "while scanning a simple key",
		failure.ContextMsg == "while scanning a quoted scalar" && strings.HasPrefix(failure.Message, "found unexpected"),
		strings.HasPrefix(failure.ContextMsg, "while parsing a flow") && !goesOn.MatchString(source.at(began)):
		return began
	}
	return failure.Mark.Line
}

// lines is a text's lines.
type lines []string

// at counts from 1. A line outside the text is empty.
func (l lines) at(number int) string {
	if number < 1 || number > len(l) {
		return ""
	}
	return l[number-1]
}

// keyWithoutColon returns the line of a key that lacks its colon and so ran on
// to the next key's, which is at colon. It returns 0 if that is not the case.
func (l lines) keyWithoutColon(colon yaml.Mark) int {
	key, _, _ := strings.Cut(l.at(colon.Line), ":")
	above := colon.Line - 1
	for above > 0 && strings.TrimSpace(l.at(above)) == "" {
		above--
	}
	if utf8.RuneCountInString(key)+1 != colon.Column || strings.Contains(l.at(above), ":") {
		return 0
	}
	return above
}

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

package strictyaml

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// maxReparsed bounds the bytes parsed again, since each respelling costs a parse.
	maxReparsed = 2 * MaxBytes
	// pastAnyIndent is how far a colon is moved to the right.
	pastAnyIndent = 4 * MaxDepth
)

// respell rewrites the place where the parser stopped, if YAML 1.1 allows what
// is there and it has one meaning. Ansible and Salt read such text, and the
// parser has no setting for it. No value changes, and nothing changes its line.
func respell(text string, failure *yaml.LoadError) (respelled string, ok bool) {
	before, rest := splitAt(text, failure.Mark)
	switch cause := failure.Message; {
	case strings.Contains(cause, "cannot start any token") && isLoneDash(rest):
		return before + "'-'" + rest[1:], true
	case strings.Contains(cause, "comment without preceding whitespace") && strings.HasPrefix(rest, "#"):
		// In [a,#ops] an item may be meant.
		closed := failure.ContextMsg == "while scanning a block scalar" || strings.TrimRight(before, `"']}`) != before
		return before + " " + rest, closed
	case strings.Contains(cause, "mapping values are not allowed") && strings.HasPrefix(rest, ":"):
		// Inside brackets, as in pasted JSON, a colon has to stand right of the
		// key that holds them. Outside brackets the spaces change nothing.
		return before + strings.Repeat(" ", pastAnyIndent) + rest, failure.Mark.Column <= pastAnyIndent
	}
	return "", false
}

// isLoneDash reports whether text starts with an item such as the last of [tar, -xf, -].
func isLoneDash(text string) bool {
	return len(text) > 1 && text[0] == '-' && strings.Contains(",]}", text[1:2])
}

// splitAt cuts text at a mark of the scanner or parser, which count characters.
func splitAt(text string, mark yaml.Mark) (before, rest string) {
	passed := 0
	for at := range text {
		if passed == mark.Index {
			return text[:at], text[at:]
		}
		passed++
	}
	return text, ""
}

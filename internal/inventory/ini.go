package inventory

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/suggest"
)

var (
	sectionLine = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$`)
	childLine   = regexp.MustCompile(`^([^:\]\s]+)\s*(?:#.*)?$`)
)

// iniReader is the state of reading an INI file from top to bottom.
type iniReader struct {
	*tree
	in   *group
	kind string // "hosts", "children" or "vars"
	// A group is declared by a hosts or children section, before or after the
	// places that mention it.
	declared map[string]bool
	mentions []mention
}

type mention struct {
	line   int
	name   string
	parent *group // nil for a :vars section
}

// eachLine calls read for the lines that are not blank or comments, trimmed.
func eachLine(text string, read func(number int, line string) error) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != ';' {
			if err := read(number, line); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tree) readINI(text string) error {
	r := &iniReader{tree: t, in: t.group(groupUngrouped), kind: "hosts", declared: map[string]bool{groupAll: true, groupUngrouped: true}}
	if err := eachLine(text, r.readLine); err != nil {
		return err
	}
	for _, m := range r.mentions {
		if !r.declared[m.name] {
			known := slices.Sorted(maps.Keys(r.declared))
			return mistake(m.line, "there is no group %s. Add a [%s] section, even an empty one.%s", m.name, m.name, suggest.Hint(m.name, known))
		}
		if m.parent != nil {
			t.group(m.name).parents[m.parent] = true
		}
	}
	return nil
}

func (r *iniReader) readLine(number int, line string) error {
	if m := sectionLine.FindStringSubmatch(line); m != nil {
		return r.startSection(number, m[1], m[2])
	}
	if line[0] == '[' && line[len(line)-1] == ']' {
		return mistake(number, "%.60q is not a section. Write [group], [group:vars] or [group:children], without spaces.", line)
	}
	switch r.kind {
	case "vars":
		name, text, found := strings.Cut(line, "=")
		if !found {
			return mistake(number, "a line of [%s:vars] must be name=value.", r.in.name)
		}
		return r.in.set(strings.TrimSpace(name), literal(number, strings.TrimSpace(text)))
	case "children":
		m := childLine.FindStringSubmatch(line)
		if m == nil {
			return mistake(number, "a line of [%s:children] must be one group's name.", r.in.name)
		}
		r.mentions = append(r.mentions, mention{line: number, name: m[1], parent: r.in})
		return nil
	}
	return r.readHost(number, line)
}

func (r *iniReader) startSection(number int, name, kind string) error {
	r.in, r.kind = r.group(name), kind
	switch kind {
	case "vars":
		r.mentions = append(r.mentions, mention{line: number, name: name})
	case "", "hosts", "children":
		r.declared[name] = true
	default:
		return mistake(number, "[%s:%s] is not a kind of section. After the colon comes vars or children, in lower case.", name, kind)
	}
	return nil
}

func (r *iniReader) readHost(number int, line string) error {
	words, complete := splitWords(line)
	if !complete || len(words) == 0 {
		return mistake(number, "a quote is not closed, or the line ends in a backslash.")
	}
	vars := map[string]value{}
	for i, word := range words[1:] {
		name, text, found := strings.Cut(word, "=")
		if !found {
			// The word is not shown, as it may be the rest of a password.
			return mistake(number, "word %d is not name=value. Put one host on a line, and quote values that hold spaces.", i+2)
		}
		vars[name] = literal(number, text)
	}
	return r.addPattern(number, r.in, words[0], vars)
}

// splitWords follows Python's shlex, which differs from a shell and from Go's
// shlex packages: a # starts a comment even inside a word.
func splitWords(line string) (words []string, complete bool) {
	var word strings.Builder
	var quote rune
	inWord, escaped := false, false
scan:
	for _, c := range line {
		switch {
		case escaped:
			if escaped = false; quote == '"' && c != '"' && c != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(c)
		case c == '\\' && quote != '\'':
			inWord, escaped = true, true
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(c)
		case c == '"' || c == '\'':
			inWord, quote = true, c
		case c == '#':
			break scan
		case c != ' ' && c != '\t':
			inWord = true
			word.WriteRune(c)
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, quote == 0 && !escaped
}

package bot

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/muster-ops/muster/internal/refusal"
)

// maxCommand bounds the text of one command, in bytes.
const maxCommand = 16 << 10

var (
	// slackControl matches what Slack wraps in angle brackets: mentions and links.
	slackControl = regexp.MustCompile(`<([@#!]|[a-zA-Z][a-zA-Z0-9+.-]*:(?://)?)([^<>|\s]+)(?:\|([^<>]*))?>`)
	entities     = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&")
	// keyboard undoes what phones and word processors do to punctuation.
	keyboard = strings.NewReplacer(
		"“", `"`, "”", `"`, "„", `"`, "«", `"`, "»", `"`,
		"‘", "'", "’", "'", "‚", "'",
		"—", "--", "–", "-", "‑", "-", "‐", "-", "−", "-", "…", "...",
	)
)

// asTyped undoes Slack's and the keyboard's changes to a piece of text.
func asTyped(text string) string {
	// Links come first: once entities are decoded, a typed "<" looks like Slack's.
	text = slackControl.ReplaceAllStringFunc(text, func(control string) string {
		parts := slackControl.FindStringSubmatch(control)
		prefix, target, label := parts[1], parts[2], parts[3]
		switch {
		case prefix == "!":
			return "@" + strings.TrimPrefix(target, "subteam^")
		case prefix == "@", prefix == "#", label == target:
			return target
		case prefix == "tel:" && label != "":
			return label
		}
		return prefix + target
	})
	return plainKeys(entities.Replace(text))
}

// plainKeys undoes the keyboard's changes, and drops what cannot be seen.
func plainKeys(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Cf, r):
			return -1
		case unicode.Is(unicode.Zs, r):
			return ' '
		}
		return r
	}, keyboard.Replace(text))
}

// splitWords turns a command's text, as Slack delivers it, into the words that
// were typed. A quote opens only at the start of a word or of a value after
// "=", and closes only at the end of one, so apostrophes need no care.
// Backticks and asterisks around words are styling, and are dropped.
func splitWords(text string) ([]string, error) {
	if len(text) > maxCommand {
		return nil, refusal.TooLarge.Errorf("That command is %d bytes long, and the limit is %d. Use a host range or a group.", len(text), maxCommand)
	}
	var words []string
	for rest := strings.TrimSpace(asTyped(text)); rest != ""; rest = strings.TrimSpace(rest) {
		word, after := cutWord(rest)
		if styled, ok := unstyle(rest); ok {
			rest = styled
			continue
		}
		start := 0 // where a quote may open
		if !isQuote(word[0]) {
			start = strings.IndexByte(word, '=') + 1
		}
		if start < len(word) && isQuote(word[start]) {
			mark := word[start : start+1]
			inside, following, closed := cutClosing(rest[start+1:], mark)
			if !closed {
				return nil, refusal.Invalid.Errorf("The quote in %s is never closed. End the value with %s and a space.", word, mark)
			}
			word, after = word[:start]+inside, following
		}
		words, rest = append(words, word), after
	}
	return words, nil
}

func isQuote(c byte) bool { return c == '"' || c == '\'' || c == '`' }

func cutWord(text string) (word, rest string) {
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

// cutClosing splits text at the first mark that ends a word.
func cutClosing(text, mark string) (inside, rest string, found bool) {
	for at := 0; ; at++ {
		next := strings.Index(text[at:], mark)
		if next < 0 {
			return "", "", false
		}
		at += next
		rest = text[at+len(mark):]
		if rest == "" || strings.TrimLeftFunc(rest, unicode.IsSpace) != rest {
			return text[:at], rest, true
		}
	}
}

// unstyle removes code or bold marks that open at the start of text.
func unstyle(text string) (string, bool) {
	for _, mark := range []string{"```", "`", "*"} {
		if opened, ok := strings.CutPrefix(text, mark); ok {
			if inside, rest, closed := cutClosing(opened, mark); closed && strings.TrimSpace(inside) != "" {
				return inside + rest, true
			}
		}
	}
	return "", false
}

// joinWords writes words so that splitWords would read them back, to show a
// user how a command was understood.
func joinWords(words []string) string {
	shown := make([]string, len(words))
	for i, word := range words {
		shown[i] = word
		if word == "" || strings.ContainsFunc(word, unicode.IsSpace) {
			key, value := "", word
			if match := option.FindStringSubmatch(word); match != nil {
				key, value = match[1]+"=", match[2]
			}
			shown[i] = key + `"` + value + `"`
		}
	}
	return strings.Join(shown, " ")
}

var (
	option = regexp.MustCompile(`(?s)^-{0,2}([A-Za-z_][\w.-]*)=(.*)$`)
	flag   = regexp.MustCompile(`^--?([A-Za-z][\w-]*)$`)
)

// arguments are the words after a verb.
type arguments struct {
	// words are those that stand alone, in order.
	words []string
	// options holds key=value and --key=value; a bare --key is "true".
	options map[string]string
}

func parseArguments(words []string) (arguments, error) {
	a := arguments{options: map[string]string{}}
	for _, word := range words {
		match := option.FindStringSubmatch(flag.ReplaceAllString(word, "$1=true"))
		if match == nil {
			a.words = append(a.words, word)
			continue
		}
		if _, twice := a.options[match[1]]; twice {
			return a, refusal.Invalid.Errorf("%s is given twice. Give it once.", match[1])
		}
		a.options[match[1]] = match[2]
	}
	return a, nil
}

// word returns the i'th word, or "" if there are fewer.
func (a arguments) word(i int) string {
	if i < len(a.words) {
		return a.words[i]
	}
	return ""
}

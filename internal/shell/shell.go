// Package shell writes text for a POSIX shell so that it stays text.
package shell

import "strings"

// Quote returns word in a form that a POSIX shell reads as exactly one word
// with that content. No shell can carry a NUL byte; package remote refuses a
// command that holds one.
func Quote(word string) string {
	if isPlain(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Join returns the command line that runs argv.
func Join(argv ...string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = Quote(word)
	}
	return strings.Join(words, " ")
}

// IsName reports whether name can be the name of a shell variable.
func IsName(name string) bool {
	for i, r := range name {
		if !isLetter(r) && (i == 0 || !isDigit(r)) {
			return false
		}
	}
	return name != ""
}

func isPlain(word string) bool {
	for _, r := range word {
		// Outside an option, "=" could make the word an assignment.
		inOption := r == '=' && word[0] == '-'
		if !isLetter(r) && !isDigit(r) && !inOption && !strings.ContainsRune("./:@+,-", r) {
			return false
		}
	}
	return word != ""
}

func isLetter(r rune) bool { return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }
func isDigit(r rune) bool  { return '0' <= r && r <= '9' }

// Compact drops the comments, empty lines and tab indentation of one of our own
// scripts, which a shell would otherwise parse once for each layer of quotes.
func Compact(script string) string {
	var b strings.Builder
	for line := range strings.Lines(script) {
		if line = strings.TrimLeft(line, "\t"); line != "\n" && !strings.HasPrefix(line, "#") {
			b.WriteString(line)
		}
	}
	return b.String()
}

// Package suggest finds the valid name that a mistyped one most likely meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// longestWord bounds the work: nobody mistypes a name this long.
const longestWord = 256

// Nearest returns the entry of valid closest to word, ignoring case. It
// reports false when none is close enough to be a likely slip: about one edit
// in three letters, or an abbreviation. Of equally close entries the first wins.
func Nearest(word string, valid []string) (string, bool) {
	if word == "" || len(word) > longestWord {
		return "", false
	}
	word = strings.ToLower(word)
	length := utf8.RuneCountInString(word)
	allowed := min((length+2)/3, length-1, 4)
	best, bestDistance := "", allowed+2
	for _, candidate := range valid {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if distance == 2 && sameLetters(word, lower) {
			distance = 1 // two letters swapped are one slip
		}
		if distance > allowed {
			if !abbreviates(word, lower) && !abbreviates(lower, word) {
				continue
			}
			distance = allowed + 1
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best, best != ""
}

func sameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b))))
}

func abbreviates(short, long string) bool {
	return len(short) >= 3 && strings.HasPrefix(long, short)
}

// Hint returns ` Did you mean "x"?`, to be appended to a sentence, or "" when
// Nearest finds nothing.
func Hint(word string, valid []string) string {
	nearest, ok := Nearest(word, valid)
	if !ok {
		return ""
	}
	return fmt.Sprintf(" Did you mean %q?", nearest)
}

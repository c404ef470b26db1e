// Package plain turns text as people save and paste it into text as muster keeps it.
package plain

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Text returns a file's text in UTF-8, without a byte order mark and with Unix line ends.
func Text(saved string) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), saved) // these decoders replace what they cannot read
	return lineEnds.Replace(text)
}

// Clip returns at most limit bytes of text, in whole characters.
func Clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// safeWriter passes text on with every control character but newline and tab
// spelled out, so that nothing a host said can drive the terminal. JSON stays
// valid and keeps its meaning. A write must hold whole characters.
type safeWriter struct {
	raw io.Writer

	mu sync.Mutex // guards raw and err
	// err is the first failure, so that output lost to a full disk fails the command.
	err error
}

func (w *safeWriter) Write(p []byte) (int, error) {
	if err := w.writeRaw(defuse(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// writeRaw is for muster's own escapes. Outside text in it must be defused already.
func (w *safeWriter) writeRaw(text string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := io.WriteString(w.raw, text)
	w.err = cmp.Or(w.err, err)
	return err
}

func defuse(text string) string {
	// Nearly all text is plain ASCII, and needs no copy.
	plain := 0
	for plain < len(text) && (' ' <= text[plain] && text[plain] <= '~' || text[plain] == '\n' || text[plain] == '\t') {
		plain++
	}
	if plain == len(text) {
		return text
	}
	var safe strings.Builder
	safe.Grow(len(text))
	for _, r := range text {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// decoration matches the escapes that only colour or erase a line.
var decoration = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")

// readable returns a host's output without colours, and with a line that was
// redrawn in place shown as several.
func readable(output []byte) []byte {
	if bytes.IndexByte(output, '\x1b') >= 0 {
		output = decoration.ReplaceAll(output, nil)
	}
	if bytes.IndexByte(output, '\r') >= 0 {
		output = bytes.ReplaceAll(bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return output
}

// hostLines splits a host's output into readable lines.
func hostLines(output []byte) []string {
	if len(output) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(readable(output)), "\n"), "\n")
}

// oneLine keeps outside text from starting a line or a column of its own.
func oneLine(text string) string {
	if isTidy(text) {
		return text
	}
	if strings.Contains(text, "\x1b") {
		text = decoration.ReplaceAllString(text, "")
	}
	return strings.Join(strings.Fields(text), " ")
}

// isTidy reports whether text is ASCII words with one space between each two, as nearly all is.
func isTidy(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == ' ' && (i == 0 || i == len(text)-1 || text[i-1] == ' ') {
			return false
		}
	}
	return true
}

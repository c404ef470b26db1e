package secret

import (
	"io"
	"strings"
)

// Mask is what output shows in place of a secret.
const Mask = "***"

const (
	// minLineLength keeps the "{" and "---" lines of a multi-line secret from
	// being masked all over ordinary output.
	minLineLength = 4
	// maxBreak is how many CR and LF bytes in a row may split a secret. It
	// bounds what a stream holds back.
	maxBreak = 8
)

// pattern is one text to hide. It holds no line breaks.
type pattern struct {
	text string
	// wraps lets line breaks in the output fall anywhere inside the text.
	wraps bool
}

// Masker hides a fixed set of secrets. It catches a secret wherever line
// breaks split it, and each line of a multi-line secret on its own. It cannot
// catch one that a command has encoded or otherwise rewritten.
//
// A Masker is safe for concurrent use; each of its Writers is not.
type Masker struct {
	byFirstByte [256][]pattern
	empty       bool
}

// NewMasker returns a masker for these secrets. Blank ones are ignored.
func NewMasker(secrets []string) *Masker {
	patterns := map[pattern]bool{}
	for _, secret := range secrets {
		lines := strings.FieldsFunc(strings.TrimSpace(secret), func(r rune) bool { return r == '\r' || r == '\n' })
		if len(lines) == 0 {
			continue
		}
		patterns[pattern{text: strings.Join(lines, ""), wraps: true}] = true
		if len(lines) == 1 {
			continue
		}
		for _, line := range lines {
			if line = strings.TrimSpace(line); len(line) >= minLineLength {
				patterns[pattern{text: line}] = true
			}
		}
	}
	m := &Masker{empty: len(patterns) == 0}
	for p := range patterns {
		m.byFirstByte[p.text[0]] = append(m.byFirstByte[p.text[0]], p)
	}
	return m
}

// String returns s with every secret replaced by Mask.
func (m *Masker) String(s string) string {
	if m.empty {
		return s
	}
	w := Stream{masker: m, held: []byte(s)}
	return string(w.release(true))
}

// Writer returns a writer that passes masked output on to w. The bytes passed
// on are the same however the input is cut into writes. Only a tail that could
// be the start of a secret is held back, until the next write settles it or
// Close is called. Close does not close w.
func (m *Masker) Writer(w io.Writer) *Stream {
	return &Stream{masker: m, out: w}
}

// Stream is the writer that [Masker.Writer] returns.
type Stream struct {
	masker *Masker
	out    io.Writer
	held   []byte
	// hidden is how many leading bytes of held lie inside a secret whose Mask
	// is already out. They are still searched, as secrets may overlap.
	hidden int
	masked bool
}

// Masked reports whether a secret has been found so far.
func (w *Stream) Masked() bool { return w.masked }

func (w *Stream) Write(p []byte) (int, error) {
	if w.masker.empty {
		return w.out.Write(p)
	}
	w.held = append(w.held, p...)
	if err := w.flush(false); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close passes on what is held back.
func (w *Stream) Close() error { return w.flush(true) }

// Skip notes that part of the input is missing, and goes on with rest. The gap
// may have cut a secret, so what could be its start before the gap, or its end
// after it, is masked too.
func (w *Stream) Skip(notice string, rest []byte) error {
	if len(w.held) > 0 {
		notice = Mask + notice
	}
	w.held, w.hidden = w.held[:0], w.masker.remnant(rest)
	if w.hidden > 0 {
		notice += Mask
	}
	if _, err := io.WriteString(w.out, notice); err != nil {
		return err
	}
	_, err := w.Write(rest)
	return err
}

// remnant returns how many leading bytes of data could be the end of a secret.
func (m *Masker) remnant(data []byte) (longest int) {
	for _, patterns := range m.byFirstByte {
		for _, p := range patterns {
			for cut := 1; cut < len(p.text); cut++ {
				length, _ := pattern{text: p.text[cut:], wraps: p.wraps}.match(data)
				longest = max(longest, length)
			}
		}
	}
	return longest
}

func (w *Stream) flush(final bool) error {
	masked := w.release(final)
	if len(masked) == 0 {
		return nil
	}
	_, err := w.out.Write(masked)
	return err
}

// release takes from held every byte whose fate is settled, and masks them.
func (w *Stream) release(final bool) []byte {
	masked := make([]byte, 0, len(w.held))
	at := 0
	for ; at < len(w.held); at++ {
		if at >= w.hidden {
			plain := w.masker.plainPrefix(w.held[at:])
			if masked, at = append(masked, plain...), at+len(plain); at == len(w.held) {
				break
			}
		}
		longest, undecided := 0, false
		for _, p := range w.masker.byFirstByte[w.held[at]] {
			length, needsMore := p.match(w.held[at:])
			longest, undecided = max(longest, length), undecided || needsMore
		}
		if undecided && !final {
			break
		}
		switch {
		case at < w.hidden:
		case longest > 0:
			masked, w.masked = append(masked, Mask...), true
		default:
			masked = append(masked, w.held[at])
		}
		w.hidden = max(w.hidden, at+longest)
	}
	w.held = append(w.held[:0], w.held[at:]...)
	w.hidden = max(w.hidden-at, 0)
	return masked
}

// plainPrefix returns the bytes before the first at which a secret could start.
func (m *Masker) plainPrefix(data []byte) []byte {
	for i, b := range data {
		if m.byFirstByte[b] != nil {
			return data[:i]
		}
	}
	return data
}

// match returns how many leading bytes of data spell the pattern, or that data
// ends before that can be told.
func (p pattern) match(data []byte) (length int, needsMore bool) {
	matched, gap := 0, 0
	for i, b := range data {
		switch {
		case b == p.text[matched]:
			matched, gap = matched+1, 0
			if matched == len(p.text) {
				return i + 1, false
			}
		case p.wraps && (b == '\n' || b == '\r') && gap < maxBreak:
			gap++
		default:
			return 0, false
		}
	}
	return 0, true
}

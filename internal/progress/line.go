package progress

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/store"
)

// AppendLines adds an event as lines of plain text, each starting with stamp, its
// host and its stage. They may hold anything that a host printed.
func AppendLines(to []byte, stamp string, e store.Event) []byte {
	prefix := ""
	switch {
	case e.Undo:
		prefix = e.Host + " [undo " + e.Stage + "] "
	case e.Stage != "":
		prefix = e.Host + " [" + e.Stage + "] "
	case e.Host != "":
		prefix = e.Host + " "
	}
	text := e.Text
	switch e.Type {
	case store.EventNote:
	case store.EventOutput:
		prefix, text = prefix+"| ", string(e.Output)
	case store.EventRunFinished:
		text = "run " + e.Name + ": " + text
	default:
		word := strings.ReplaceAll(strings.TrimPrefix(string(e.Type), "host."), ".", " ")
		text = strings.TrimSuffix(word+": "+text, ": ")
	}
	prefix = stamp + prefix
	to = slices.Grow(to, len(text)+(1+strings.Count(text, "\n"))*(len(prefix)+1))
	for line := range strings.Lines(text) {
		to = append(append(append(to, prefix...), strings.TrimRight(line, "\r\n")...), '\n')
	}
	return to
}

// WriteLines writes an event as a log file has it, each line with its time and run.
func WriteLines(w io.Writer, run int64, e store.Event) error {
	stamp := fmt.Sprintf("%s run %d ", e.Time.UTC().Format(time.RFC3339), run)
	_, err := w.Write(AppendLines(nil, stamp, e))
	return err
}

package progress

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/muster-ops/muster/store"
)

// Lines returns an event as lines of plain text, each starting with its host
// and stage. They may hold anything that a host printed.
func Lines(e store.Event) []string {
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
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, prefix+strings.TrimRight(line, "\r\n"))
	}
	return lines
}

// WriteLines writes an event as a log file has it, each line with its time and run.
func WriteLines(w io.Writer, run int64, e store.Event) error {
	for _, line := range Lines(e) {
		if _, err := fmt.Fprintf(w, "%s run %d %s\n", e.Time.UTC().Format(time.RFC3339), run, line); err != nil {
			return err
		}
	}
	return nil
}

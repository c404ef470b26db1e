package remote

import (
	"fmt"
	"io"
)

// How much of a step's output is kept: its first HeadBytes and last TailBytes.
const (
	HeadBytes = 1 << 20
	TailBytes = 64 << 10
)

// OutputMissing is the line that ends a step's output if the host could not store it all.
const OutputMissing = "[muster: the temporary folder of the host is full or was emptied, so output may be missing]"

// Skipper is an output that wants to know where a step's output has a gap.
type Skipper interface {
	// Skip is called in place of writing notice and then rest.
	Skip(notice string, rest []byte) error
}

// writeTail writes what followed the head. The host keeps one byte more than
// TailBytes, whose presence shows that something was left out.
func writeTail(output io.Writer, tail []byte) (err error) {
	if len(tail) > TailBytes {
		notice := fmt.Sprintf("\n[muster: output left out here; the first %d KiB and the last %d KiB are kept]\n", HeadBytes>>10, TailBytes>>10)
		if skipper, ok := output.(Skipper); ok {
			return skipper.Skip(notice, tail[1:])
		}
		tail = append([]byte(notice), tail[1:]...)
	}
	if len(tail) > 0 {
		_, err = output.Write(tail)
	}
	return err
}

// limitedWriter drops what passes its limit.
type limitedWriter struct {
	to   io.Writer
	left int
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	kept := p[:min(len(p), w.left)]
	if w.left -= len(kept); len(kept) > 0 {
		if _, err := w.to.Write(kept); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

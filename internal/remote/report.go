package remote

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"strings"
)

// marker starts a report: a line that our shell code puts among a command's raw
// output. It is random, so no output holds it by chance, and begins with a
// control character, so that text is never held back as its possible start.
type marker string

const markerStart = '\036'

func newMarker() marker { return marker(string(markerStart) + rand.Text()) }

// sayFunction defines _m_say, which prints a report.
func (m marker) sayFunction() string {
	return "_m_marker='" + string(m[:1]) + "''" + string(m[1:]) + `'; _m_say() { printf '%s%s\n' "$_m_marker" "$*"; }` + "\n"
}

// reportReader separates reports from the output around them.
type reportReader struct {
	in     *bufio.Reader
	marker []byte
}

func newReportReader(in io.Reader, m marker) *reportReader {
	return &reportReader{in: bufio.NewReader(in), marker: []byte(m)}
}

// next copies output as it arrives, up to the next report, and returns that.
func (r *reportReader) next(output io.Writer) (report string, err error) {
	for want := 1; ; {
		if _, err := r.in.Peek(want); err != nil {
			return "", err
		}
		data, _ := r.in.Peek(r.in.Buffered())
		plain, whole := r.find(data)
		if plain > 0 {
			if _, err := output.Write(data[:plain]); err != nil {
				return "", err
			}
		}
		_, _ = r.in.Discard(plain) // these bytes are buffered
		if whole {
			line, err := r.in.ReadSlice('\n')
			if err != nil {
				return "", err
			}
			return strings.TrimSuffix(string(line[len(r.marker):]), "\n"), nil
		}
		want = len(data) - plain + 1
	}
}

// find returns how much of data is surely output, and whether a whole marker follows.
func (r *reportReader) find(data []byte) (plain int, whole bool) {
	if at := bytes.Index(data, r.marker); at >= 0 {
		return at, true
	}
	if at := bytes.LastIndexByte(data, markerStart); at >= 0 && bytes.HasPrefix(r.marker, data[at:]) {
		return at, false
	}
	return len(data), false
}

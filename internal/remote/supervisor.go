package remote

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/muster-ops/muster/internal/shell"
)

// How much of a step's output is kept: its first HeadBytes and last TailBytes.
const (
	HeadBytes = 1 << 20
	TailBytes = 64 << 10
)

// OutputMissing is the line that ends a step's output if the host could not store it all.
const OutputMissing = "[muster: the temporary folder of the host is full or was emptied, so output may be missing]"

var (
	//go:embed journal.sh
	journalScript string
	//go:embed supervisor.sh
	supervisorScript string
	//go:embed quick.sh
	quickScript string
	//go:embed stop.sh
	stopScript string
)

// compact drops the comments and indentation of our scripts.
func compact(script string) string {
	var b strings.Builder
	for line := range strings.Lines(script) {
		if line = strings.TrimLeft(line, "\t"); line != "\n" && !strings.HasPrefix(line, "#") {
			b.WriteString(line)
		}
	}
	return b.String()
}

// supervisor is a session that runs supervisor.sh. It keeps nothing of a journal
// between requests, so any journal of the connection may use it, one at a time.
type supervisor struct {
	*session
	reports *reportReader
	// boot is sent ahead of the first request.
	boot string
	// Once it is ready, a supervisor says whether it can run a step without a
	// subshell, and which functions and aliases the login scripts have defined.
	offersInPlace bool
	defined       []string
}

func (c *Conn) startSupervisor(ctx context.Context) (*supervisor, error) {
	s, err := c.openSession(ctx)
	if err != nil {
		return nil, err
	}
	marker := newMarker()
	return &supervisor{session: s, reports: newReportReader(s, marker), boot: load(marker.sayFunction() + supervisorText())}, nil
}

// supervisorText is all that a supervisor runs. Only bash 4.4 or later with /proc gets
// to parse quickScript, whose process substitution is off before 5.1 when bash stands in for sh.
var supervisorText = sync.OnceValue(func() string {
	return findShells + fmt.Sprintf("_m_head=%d _m_tail=%d _m_missing=%s\n", HeadBytes, TailBytes, shell.Quote(OutputMissing)) + compact(journalScript+supervisorScript) +
		`_m_say ready
case $BASH_VERSION:$SHELLOPTS in :* | [23].* | 4.[0-3].* | 4.*posix* | 5.0.*posix*) ;; *) [ ! /proc/$$/fd/0 -ef /dev/fd/0 ] || eval ` + shell.Quote(compact(quickScript)) + ` ;; esac
_m_say "$_m_offer"
_m_serve`
})

// ask has a supervisor evaluate line, and returns what follows the word want in
// its last report. line must be safe to repeat: if an idle supervisor turns out
// to be dead before it has answered, a new one is asked.
func (c *Conn) ask(ctx context.Context, line, want string, output io.Writer) (string, error) {
	return c.askFor(ctx, func(*supervisor) string { return line }, want, output)
}

// askFor is ask with a line that suits the supervisor.
func (c *Conn) askFor(ctx context.Context, line func(*supervisor) string, want string, output io.Writer) (string, error) {
	for inDoubt := false; ; inDoubt = true {
		s, wasIdle, err := c.takeSupervisor(ctx)
		if err != nil {
			return "", notStartedIf(!inDoubt, err)
		}
		report, printed, err := c.askOnce(ctx, s, line(s), output)
		if err == nil {
			select {
			case s.link.shells <- s:
			default:
				s.end()
			}
			rest, err := c.expect(report, want)
			return rest, notStartedIf(!inDoubt && (report == "nojournal" || report == "unwritable"), err)
		}
		s.end()
		if !wasIdle || printed || !errors.Is(err, ErrDisconnected) {
			return "", notStartedIf(!inDoubt && errors.Is(err, ErrLoginRefused), err)
		}
	}
}

// notStarted adds ErrNotStarted to an error and leaves its text alone.
type notStarted struct{ error }

func (e notStarted) Unwrap() []error { return []error{e.error, ErrNotStarted} }

func notStartedIf(sure bool, err error) error {
	if sure {
		return notStarted{err}
	}
	return err
}

func (c *Conn) takeSupervisor(ctx context.Context) (s *supervisor, wasIdle bool, err error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	l, err := c.live(ctx)
	if err != nil {
		return nil, false, err
	}
	select {
	case s = <-l.shells:
		return s, true, nil
	default:
		s, err = c.startSupervisor(ctx)
		return s, false, err
	}
}

func (c *Conn) askOnce(ctx context.Context, s *supervisor, line string, output io.Writer) (report string, printed bool, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	head := &limitedWriter{to: output, left: HeadBytes}
	sink := &detachableWriter{to: head, fail: fail}
	var last string
	tail := boundedBuffer{limit: TailBytes + 1}
	err = s.await(ctx, func() (err error) {
		// A failed write shows as the end of the stream, along with any last words.
		_, _ = io.WriteString(s, s.boot+request(line))
		if err := c.awaitReady(s); err != nil {
			return err
		}
		for to := io.Writer(sink); ; {
			if last, err = s.reports.next(to); err != nil {
				return c.disconnected()
			}
			if last == "tail" {
				to = &tail
			} else if last != "running" {
				return nil
			}
		}
	})
	sink.detach()
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return "", head.left < HeadBytes, err
	}
	return last, true, writeTail(output, tail.data)
}

// awaitReady skips what the login scripts print before a new supervisor starts.
func (c *Conn) awaitReady(s *supervisor) error {
	if s.boot == "" {
		return nil
	}
	s.boot = ""
	var chatter, complaints headBuffer
	drained := make(chan struct{})
	go func() {
		_, _ = io.Copy(&complaints, s.Stderr())
		close(drained)
	}()
	if _, err := s.reports.next(&chatter); err == nil {
		names := boundedBuffer{limit: MaxOutput}
		offer, err := s.reports.next(&names)
		if err != nil {
			return c.disconnected()
		}
		s.offersInPlace, s.defined = offer == "inplace", strings.Fields(string(names.data))
		return nil
	}
	if _, exited := <-s.exit; !exited {
		return c.disconnected()
	}
	<-drained
	return c.noShell(append(chatter, complaints...))
}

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

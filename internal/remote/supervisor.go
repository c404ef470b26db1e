package remote

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/muster-ops/muster/internal/shell"
)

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
	return findShells + fmt.Sprintf("_m_head=%d _m_tail=%d _m_missing=%s\n", HeadBytes, TailBytes, shell.Quote(OutputMissing)) + shell.Compact(journalScript+supervisorScript) +
		`_m_say ready
case $BASH_VERSION:$SHELLOPTS in :* | [23].* | 4.[0-3].* | 4.*posix* | 5.0.*posix*) ;; *) [ ! /proc/$$/fd/0 -ef /dev/fd/0 ] || eval ` + shell.Quote(shell.Compact(quickScript)) + ` ;; esac
_m_say "$_m_offer"
_m_serve`
})

// question is a request to a supervisor. It must be safe to repeat: if an idle
// supervisor turns out to be dead before it has printed or begun anything, a new one is asked.
type question struct {
	line func(*supervisor) string
	// want is the first word of the report that answers it.
	want string
	// output gets what is printed, and tail what follows the report "tail".
	output, tail io.Writer
}

// ask has a supervisor evaluate a line that prints nothing, and returns what follows the word want in its report.
func (c *Conn) ask(ctx context.Context, line, want string) (string, error) {
	return c.put(ctx, question{func(*supervisor) string { return line }, want, io.Discard, io.Discard})
}

// put returns what follows the wanted word in the answer.
func (c *Conn) put(ctx context.Context, q question) (string, error) {
	for inDoubt := false; ; inDoubt = true {
		s, wasIdle, err := c.takeSupervisor(ctx)
		if err != nil {
			return "", notStartedIf(!inDoubt, err)
		}
		report, heard, err := c.putOnce(ctx, s, q)
		if err == nil {
			select {
			case s.link.shells <- s:
			default:
				s.end()
			}
			rest, err := c.expect(report, q.want)
			return rest, notStartedIf(!inDoubt && (report == "nojournal" || report == "unwritable"), err)
		}
		s.end()
		if !wasIdle || heard || !errors.Is(err, ErrDisconnected) {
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

func (c *Conn) putOnce(ctx context.Context, s *supervisor, q question) (report string, heard bool, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	output, tail := &detachableWriter{to: q.output, fail: fail}, &detachableWriter{to: q.tail, fail: fail}
	line := q.line(s)
	var last string
	var begun atomic.Bool
	err = s.await(ctx, func() (err error) {
		// A failed write shows as the end of the stream, along with any last words.
		_, _ = io.WriteString(s, s.boot+request(line))
		if err := c.awaitReady(s); err != nil {
			return err
		}
		for to := output; ; {
			if last, err = s.reports.next(to); err != nil {
				return c.disconnected()
			}
			switch last {
			case "running":
			case "begun":
				begun.Store(true)
			case "tail":
				to = tail
			default:
				return nil
			}
		}
	})
	tail.detach()
	if heard = output.detach() || begun.Load(); err == nil {
		return last, heard, nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return "", heard, err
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

package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/muster-ops/muster/internal/refusal"
)

// MaxOutput is how much of each stream Run accepts. Past it Run fails, since a
// caller that parses output must not take a part for the whole.
const MaxOutput = 64 << 20

// Output is what a command printed, without what the login scripts did.
type Output struct {
	Stdout, Stderr []byte
	Exit           int
}

// Run runs a command in a session of its own and waits for its end. A non-zero
// exit code is not an error. stdin may be nil. If ctx ends or the error is
// ErrDisconnected, the command may still be running: what must not be repeated
// belongs in a Journal.
func (c *Conn) Run(ctx context.Context, command Command, stdin io.Reader) (Output, error) {
	stdout := boundedBuffer{limit: MaxOutput}
	out, err := c.stream(ctx, command, stdin, &stdout)
	if err != nil {
		return Output{}, err
	}
	out.Stdout = stdout.data
	return out, nil
}

// stream is Run with stdout written as it arrives, and not after it returns.
func (c *Conn) stream(ctx context.Context, command Command, stdin io.Reader, stdout io.Writer) (Output, error) {
	marker := newMarker()
	input, err := c.runInput(ctx, command, marker)
	if err != nil {
		return Output{}, err
	}
	s, err := c.openSession(ctx)
	if err != nil {
		return Output{}, err
	}
	defer s.end()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	sink := &detachableWriter{to: stdout, fail: fail}
	defer sink.detach()

	go feed(s, input, stdin, fail)
	var out Output
	err = s.await(ctx, func() error {
		stderr := boundedBuffer{limit: MaxOutput}
		var chatter, complaints headBuffer
		var reading sync.WaitGroup
		reading.Go(func() {
			_ = copyAfterMarker(&detachableWriter{to: &stderr, fail: fail}, &complaints, s.Stderr(), marker)
		})
		started := copyAfterMarker(sink, &chatter, s, marker)
		reading.Wait()
		code, exited := <-s.exit
		switch {
		case !exited:
			return c.disconnected()
		case !started:
			return c.noShell(append(chatter, complaints...))
		}
		out = Output{Stderr: stderr.data, Exit: code}
		return nil
	})
	if ctx.Err() != nil {
		return Output{}, fmt.Errorf("run a command on %s: %w", c.target.label(), context.Cause(ctx))
	}
	return out, err
}

// runInput returns what makes a new session run the command.
func (c *Conn) runInput(ctx context.Context, command Command, marker marker) (string, error) {
	if err := command.check(); err != nil {
		return "", err
	}
	text, rootInput := command.text(), ""
	if command.Background {
		text = "exec >/dev/null 2>&1\n" + text // or the session would last as long as the script
	}
	if command.Sudo {
		line, input, err := c.asRoot(ctx, text)
		if err != nil {
			return "", err
		}
		if line != "" {
			text, rootInput = "exec "+line, input
		}
	}
	return load(findShells+marker.sayFunction()+"_m_say start; _m_say start >&2\n"+text) + rootInput, nil
}

// feed writes a session's stdin. If stdin itself fails, the command is given up.
func feed(s *session, input string, stdin io.Reader, fail func(error)) {
	if _, err := io.WriteString(s, input); err != nil {
		return
	}
	if stdin != nil {
		// A command may end without reading everything, which is no fault.
		sink := &detachableWriter{to: s, fail: func(error) {}}
		if _, err := io.Copy(sink, stdin); err != nil && !errors.Is(err, errDetached) {
			fail(err)
			return
		}
	}
	_ = s.CloseWrite()
}

// copyAfterMarker splits a stream at its first report, and says whether it had one.
func copyAfterMarker(after, before io.Writer, stream io.Reader, marker marker) bool {
	reports := newReportReader(stream, marker)
	if _, err := reports.next(before); err != nil {
		return false
	}
	_, _ = io.Copy(after, reports.in) // after reports its own failures
	return true
}

func (c *Conn) noShell(said []byte) error {
	return refusal.Forbidden.Errorf("%w: %s let %s in but ran no command (%q). Check that the account has a login shell, a valid password and no forced command",
		ErrLoginRefused, c.target.label(), c.target.Login.User, summary(said))
}

// summary fits the end of what a host said into one line of an error.
func summary(said []byte) string {
	const limit = 400
	said = bytes.TrimSpace(said)
	return strings.Join(strings.Fields(strings.ToValidUTF8(string(said[max(0, len(said)-limit):]), "")), " ")
}

// boundedBuffer fails when it would pass its limit.
type boundedBuffer struct {
	data  []byte
	limit int
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > b.limit {
		return 0, refusal.TooLarge.Errorf("it printed more than %d KiB", b.limit>>10)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// headBuffer keeps the start of what is written to it, for an error message.
type headBuffer []byte

func (b *headBuffer) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 4096-len(*b))]...)
	return len(p), nil
}

var errDetached = errors.New("nobody is listening")

// detachableWriter shields a caller's writer from a goroutine that may outlive
// the call, and tells the writer's failures apart from the connection's.
type detachableWriter struct {
	fail func(error)
	mu   sync.Mutex
	to   io.Writer // nil once detached
	used bool
}

func (w *detachableWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.to == nil {
		return 0, errDetached
	}
	w.used = true
	n, err := w.to.Write(p)
	if err != nil {
		w.fail(err)
		return n, errDetached
	}
	return n, nil
}

// detach reports whether anything had been written.
func (w *detachableWriter) detach() (used bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.to = nil
	return w.used
}

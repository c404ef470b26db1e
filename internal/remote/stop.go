package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

// Stop ends step id, with SIGTERM and five seconds later SIGKILL, and returns
// nil only once its process group and descendants are gone. A step that has not
// started can then never start, and one that has ended is left alone. A later
// Exec gives exit code 0 only for a step that had succeeded by itself. Every
// error but ErrFenced wraps ErrUnconfirmed.
func (j *Journal) Stop(ctx context.Context, id string) error {
	return j.conn.stop(ctx, "_m_stop "+j.admit()+" "+stepFile(id), false)
}

// Kill is Stop for process groups that the caller started through Run and
// knows to be its own still.
func (c *Conn) Kill(ctx context.Context, sudo bool, processGroups ...int) error {
	line := "_m_kill"
	for _, group := range processGroups {
		if group <= 1 { // kill gives these a wider meaning
			return fmt.Errorf("%w: %d is not a process group", ErrUnconfirmed, group)
		}
		line += fmt.Sprint(" ", group)
	}
	return c.stop(ctx, line, sudo)
}

func (c *Conn) stop(ctx context.Context, line string, sudo bool) error {
	report, err := c.runStopScript(ctx, line, sudo)
	if groups, found := strings.CutPrefix(report, "survivors "); found && !sudo {
		// The step ran under sudo, or called sudo itself.
		report, err = c.runStopScript(ctx, "_m_kill "+shell.Join(strings.Fields(groups)...), true)
	}
	if err == nil {
		_, err = c.expect(report, "stopped")
	}
	if err == nil || errors.Is(err, ErrFenced) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnconfirmed, err)
}

func (c *Conn) runStopScript(ctx context.Context, line string, sudo bool) (report string, err error) {
	marker := newMarker()
	script := marker.sayFunction() + shell.Compact(journalScript+stopScript) + line
	out, err := c.Run(ctx, Command{Script: script, POSIX: true, Sudo: sudo}, nil)
	if err != nil {
		return "", err
	}
	if report, err = newReportReader(bytes.NewReader(out.Stdout), marker).next(io.Discard); err != nil {
		return "", fmt.Errorf("%s said %q", c.target.label(), summary(out.Stderr))
	}
	return report, nil
}

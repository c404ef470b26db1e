package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/sleep"
	"github.com/muster-ops/muster/store"
)

const (
	// reconnectFor is how long a host may be out of reach, with a command
	// possibly running on it, before the step is unknown.
	reconnectFor   = 2 * time.Minute
	reconnectPause = time.Second
	stopWithin     = 30 * time.Second
)

// Result is how a command ended.
type Result struct {
	Exit int
	// Output is the end of what it printed, masked: at most [KeptOutput] bytes.
	Output string
}

// link is a host's connection and journalled shell, kept from step to step.
// The host's worker uses it; the run's loop does only while there is none.
type link struct {
	conn    *remote.Conn
	journal *remote.Journal
}

func (l *link) connect(ctx context.Context, f *fleet.Fleet, host string) (conn *remote.Conn, err error) {
	if l.conn == nil {
		if l.conn, err = f.Connect(ctx, host); err != nil {
			return nil, Unreached(err)
		}
	}
	return l.conn, nil
}

func (l *link) open(ctx context.Context, x *execution, host, resume string) error {
	if l.journal != nil {
		return nil
	}
	conn, err := l.connect(ctx, x.fleet, host)
	if err != nil {
		return err
	}
	l.journal, err = conn.OpenJournal(ctx, remote.JournalSpec{
		Name:   x.claimed.PlanID + "-" + host, // a restored store gives run numbers out again
		Fence:  x.claimed.Epoch,
		Resume: resume,
	})
	return err
}

func (l *link) close() {
	if l.journal != nil {
		_ = l.journal.Close() // the evidence stays on the host either way
	}
	if l.conn != nil {
		l.conn.Release()
	}
	*l = link{}
}

// Exec runs a command on the host at most once in this attempt. Called again
// with the same name, after a wait or a crash, it reattaches or returns the
// recorded result. name is a word that tells the stage's commands apart. The
// empty name is for a stage that is this one command: it costs one write less,
// and exit code 0 makes the stage succeed even if a cancel comes before it is
// collected. The output goes to the run's log.
func (s *Step) Exec(ctx context.Context, name string, command remote.Command) (Result, error) {
	var lostAt time.Time
	for {
		result, err := s.execOnce(ctx, name, command)
		if err == nil || ctx.Err() != nil || store.IsOutage(err) || errors.Is(err, remote.ErrFenced) {
			return result, err
		}
		s.member.link.close()
		switch {
		case errors.Is(err, remote.ErrJournalLost) && !s.exposed && s.journal != "":
			s.journal = "" // lost between steps, when nothing was in doubt
			continue
		case errors.Is(err, remote.ErrJournalLost), errors.Is(err, remote.ErrStepLost):
			return result, unknownError("the host has no record of how the command ended, as after a reboot")
		case !s.exposed && errors.Is(err, remote.ErrUnreachable):
			return result, Unreached(err)
		case !s.exposed && (!errors.Is(err, remote.ErrDisconnected) || !lostAt.IsZero()):
			return result, err
		case lostAt.IsZero():
			lostAt = time.Now()
			s.Note("lost contact, reconnecting: %v", err)
			continue
		}
		if lostAt = outOfReachSince(lostAt, err); time.Since(lostAt) > reconnectFor {
			return result, Unwatched(fmt.Sprintf("the command may still be running, but the host is out of reach: %v", err)).err
		}
		if err := sleep.For(ctx, reconnectPause); err != nil {
			return result, err
		}
	}
}

// outOfReachSince returns when contact was lost, given one more failure to
// reattach. A connection that broke shows that the host had answered in between.
func outOfReachSince(lostAt time.Time, err error) time.Time {
	if errors.Is(err, remote.ErrDisconnected) {
		return time.Now()
	}
	return lostAt
}

// openJournal also logs the journal's token: whoever takes over must know which journal to ask.
func (s *Step) openJournal(ctx context.Context) error {
	l := &s.member.link
	if err := l.open(ctx, s.x, s.Host, s.journal); err != nil || l.journal.Token() == s.journal {
		return err
	}
	s.journal = l.journal.Token()
	return s.record(ctx, store.Event{Type: store.EventJournal, Data: []byte(s.journal)})
}

// Guard returns the host's fence for a change that is not made through
// [Step.Exec]. A store with a single server has no old owners, and so no guard.
func (s *Step) Guard(ctx context.Context) (remote.Guard, error) {
	if !s.x.store.Shared() {
		return remote.Guard{}, nil
	}
	l := &s.member.link
	l.journal = nil // it is opened afresh, since an earlier stage may have deleted it
	err := s.openJournal(ctx)
	if errors.Is(err, remote.ErrJournalLost) {
		s.journal = ""
		err = s.openJournal(ctx)
	}
	if err != nil {
		return remote.Guard{}, err
	}
	return l.journal.Guard(), nil
}

func (s *Step) execOnce(ctx context.Context, name string, command remote.Command) (Result, error) {
	l := &s.member.link
	if err := s.openJournal(ctx); err != nil {
		return Result{}, err
	}
	// Collecting an earlier command again must not hide the one that may be running.
	if _, sent := s.stored[name]; !sent && name != s.sending {
		if err := s.record(ctx, store.Event{Type: store.EventSending, Name: name}); err != nil {
			return Result{}, err
		}
		s.sending = name
	}
	if err := context.Cause(ctx); err != nil {
		return Result{}, err
	}
	output := s.newOutputLog(name, s.stored[name])
	exit, err := l.journal.Exec(ctx, s.commandID(name), command, output)
	s.exposed = s.exposed || !errors.Is(err, remote.ErrNotStarted)
	kept, logged := output.finish(err == nil)
	if s.stored == nil {
		s.stored = map[string]int{}
	}
	s.stored[name], s.tail, s.tailMasked = logged, kept, output.Masked()
	return Result{Exit: exit, Output: string(kept)}, err
}

func (s *Step) commandID(name string) string {
	phase := "s"
	if s.at.undo {
		phase = "u"
	}
	return fmt.Sprintf("%s%d-%d-%s", phase, s.at.stage, s.Attempt, name)
}

// stop ends the command last sent, if there is one, and returns no error once
// the host has confirmed that it is not running and cannot start. done says
// that the stage's only command had already succeeded.
func (s *Step) stop(ctx context.Context) (done bool, err error) {
	if !s.exposed {
		return false, nil
	}
	l := &s.member.link
	for range 2 { // the first try may find that the connection has died
		if err = l.open(ctx, s.x, s.Host, s.journal); err == nil {
			err = l.journal.Stop(ctx, s.commandID(s.sending))
		}
		if err == nil {
			// A stopped command cannot start, so this only collects the rest of its output.
			result, err := s.execOnce(ctx, s.sending, remote.Command{Script: ":"})
			return err == nil && result.Exit == 0 && s.sending == "", nil
		}
		l.close()
	}
	return false, err
}

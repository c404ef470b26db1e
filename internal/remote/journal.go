package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/shell"
)

// Why a journal cannot say or do what was asked.
var (
	// ErrJournalLost means that nothing is known of the journal's steps.
	ErrJournalLost = errors.New("the host's record of this run is gone: it has rebooted, or its temporary files were deleted")
	// ErrStepLost means that a step started, is gone, and left no exit code.
	ErrStepLost = errors.New("the step started but left no exit code: the shell that watched it was killed")
	// ErrFenced means that the journal has been opened with a higher fence.
	ErrFenced = errors.New("a newer owner has taken over this run on the host")
	// ErrNotStarted accompanies an error of Exec when that call surely did not
	// start the step. It says nothing of earlier calls.
	ErrNotStarted = errors.New("the step was not started")
	// ErrUnconfirmed means that a step may still be running after Stop.
	ErrUnconfirmed = errors.New("the stop is unconfirmed: the step may still be running")
)

// staleDays is how long a journal that nobody removed is left untouched.
const staleDays = 30

// places are the folders that may hold a journal, as shell words, best first.
// Nothing is executed from them. /dev/shm is last because logind may empty it
// when the user's last session ends.
var places = [...]string{"/tmp", "/var/tmp", `"$HOME"`, "/dev/shm"}

var (
	tokenForm  = regexp.MustCompile(`^([0-3]):([A-Z2-7]+)$`)
	stepIDForm = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,100}$`)
)

// JournalSpec names a journal.
type JournalSpec struct {
	// Name is unique for each store, run and host.
	Name string
	// Fence rises with each new owner. The host refuses lower ones from then on.
	Fence int64
	// Resume is the Token of an earlier opening, or empty. Store the token
	// before the first Exec: without it, lost evidence looks like a new journal.
	Resume string
}

// Journal runs steps at most once, and keeps their results on the host until
// it is removed or the host reboots. It is safe for concurrent use.
type Journal struct {
	conn  *Conn
	token string
	// place and folder are shell words. The host adds its boot id to folder.
	place, folder string
	nonce         string
	fence         int64
}

// admit returns the arguments of _m_admit.
func (j *Journal) admit() string { return fmt.Sprintf("%s %s %d", j.folder, j.nonce, j.fence) }

// OpenJournal creates or resumes a journal, in one round trip on a pooled
// connection. It may return ErrFenced or, when resuming, ErrJournalLost.
func (c *Conn) OpenJournal(ctx context.Context, spec JournalSpec) (*Journal, error) {
	if spec.Resume != "" {
		j, err := c.journal(spec, spec.Resume)
		if err != nil {
			return nil, err
		}
		if _, err = j.conn.ask(ctx, "_m_resume "+j.admit(), "open"); err != nil {
			return nil, err
		}
		return j, nil
	}
	var line strings.Builder
	nonce := rand.Text()
	for i, place := range places {
		fmt.Fprintf(&line, "_m_create %s %s %s %d %d || ", place, folderName(spec.Name), nonce, spec.Fence, i)
	}
	token, err := c.ask(ctx, line.String()+"_m_say unwritable", "open")
	if err != nil {
		return nil, err
	}
	return c.journal(spec, token)
}

func (c *Conn) journal(spec JournalSpec, token string) (*Journal, error) {
	parts := tokenForm.FindStringSubmatch(token)
	if parts == nil {
		return nil, fmt.Errorf("%w (unreadable token %.40q)", ErrJournalLost, token)
	}
	place := places[parts[1][0]-'0']
	return &Journal{conn: c, token: token, place: place, folder: place + "/" + folderName(spec.Name), nonce: parts[2], fence: spec.Fence}, nil
}

func folderName(name string) string { return ".muster-journal." + shortHash(name) }

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:12])
}

// stepFile maps any id to a safe file name, and keeps a plain one readable.
func stepFile(id string) string {
	if stepIDForm.MatchString(id) {
		return id
	}
	return "+" + shortHash(id)
}

// Token identifies this journal's evidence, for JournalSpec.Resume.
func (j *Journal) Token() string { return j.token }

// Exec starts step id unless it has started before, writes its output (stdout
// and stderr together) from the first byte, and returns its exit code. The same
// step always gives the same bytes. Its stdin is /dev/null.
//
// If ctx ends, or the error is ErrDisconnected, the step goes on: call Exec
// again to collect it. The other errors to expect are ErrJournalLost,
// ErrStepLost, ErrFenced and those of Pool.Get. A step that was stopped before
// it started has exit code 143.
func (j *Journal) Exec(ctx context.Context, id string, command Command, output io.Writer) (exit int, err error) {
	text, asRoot, err := j.conn.subshellText(ctx, command, "")
	if err != nil {
		return 0, notStarted{err}
	}
	line := func(s *supervisor) string {
		text, how := text, ""
		if asRoot {
			how = "sudo"
		} else if s.offersInPlace {
			if line := command.inPlace(s.defined); line != "" {
				text, how = line, "inplace"
			}
		}
		return fmt.Sprintf("_m_journal=%s _m_nonce=%s _m_fence=%d _m_step=%s _m_how=%s _m_text=%s", j.folder, j.nonce, j.fence, stepFile(id), how, shell.Quote(text))
	}
	tail := boundedBuffer{limit: TailBytes + 1}
	code, err := j.conn.put(ctx, question{line, "exit", &limitedWriter{to: output, left: HeadBytes}, &tail})
	if err == nil || errors.Is(err, ErrStepLost) {
		err = cmp.Or(writeTail(output, tail.data), err)
	}
	if err != nil {
		return 0, err
	}
	if exit, err = strconv.Atoi(code); err != nil {
		return 0, ErrStepLost
	}
	return exit, nil
}

// Close lets go of the journal and keeps its evidence. Between calls a journal
// holds nothing of its own: its shell waits with the pooled connection.
func (j *Journal) Close() error { return nil }

// Remove deletes the journal, after which none of its steps can start. One that
// is already gone is no error. The first removal on a connection also deletes
// the user's journals that have been untouched for 30 days.
func (j *Journal) Remove(ctx context.Context) error {
	line := "_m_remove " + j.admit()
	if j.conn.held().swept.CompareAndSwap(false, true) {
		line += fmt.Sprintf("; _m_sweep %s %d", j.place, staleDays)
	}
	if _, err := j.conn.ask(ctx, line, "removed"); !errors.Is(err, ErrJournalLost) {
		return err
	}
	return nil
}

// expect returns the rest of a report that starts with want, or else its meaning.
func (c *Conn) expect(report, want string) (string, error) {
	host := c.target.label()
	switch word, rest, _ := strings.Cut(report, " "); word {
	case want:
		return rest, nil
	case "nojournal":
		return "", ErrJournalLost
	case "fenced":
		return "", ErrFenced
	case "lost":
		return "", ErrStepLost
	case "survivors":
		return "", fmt.Errorf("process group %s on %s outlived SIGKILL", rest, host)
	case "lingering":
		return "", fmt.Errorf("a process of the step outlived an earlier stop. End it on %s as root", host)
	case "unwritable":
		return "", refusal.Conflict.Errorf("%s cannot record steps: its temporary folders are full or read-only. Free some space in /tmp", host)
	}
	return "", fmt.Errorf("%s gave the unexpected report %.80q", host, report)
}

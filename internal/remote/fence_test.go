package remote_test

import (
	"context"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/remote"
)

func TestGuardStopsAnOldOwnerOutsideTheJournal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.host.AddUser(t, lab.User{Name: "sue", Sudo: lab.SudoWithoutPassword})
	s.host.Exec(t, "chmod 755 /tmp /var/tmp") // so that the journal is in her home, which sudo does not keep
	conn := s.connect(t, "sue")
	passes := func(j *remote.Journal) bool {
		guard := j.Guard()
		out, err := conn.Run(t.Context(), remote.Command{Script: guard.Define + "cd /\n" + guard.Check + "printf changed", POSIX: true, Sudo: true}, nil)
		must(t, err)
		equal(t, guard.Tripped(out), len(out.Stdout) == 0)
		return !guard.Tripped(out)
	}
	old := open(t, conn, 1, "")
	equal(t, passes(old), true)
	var next *remote.Journal
	_, err := conn.Send(t.Context(), remote.Upload{
		Folder: "/etc/late", Files: []remote.File{file("a", "stale")}, Sudo: true,
		Guard: func(context.Context) (remote.Guard, error) { return old.Guard(), nil },
		Confirm: func(ctx context.Context) (err error) { // the last moment at which an owner can stall
			next, err = conn.OpenJournal(ctx, remote.JournalSpec{Name: t.Name(), Fence: 2, Resume: old.Token()})
			return err
		},
	})
	wantError(t, err, remote.ErrFenced)
	equal(t, s.host.Exec(t, "ls -A /etc/late"), "")
	equal(t, passes(old), false)
	equal(t, passes(next), true)
	must(t, next.Remove(t.Context()))
	equal(t, passes(next), false)
}

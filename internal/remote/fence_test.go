package remote_test

import (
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
	next := open(t, conn, 2, old.Token())
	equal(t, passes(old), false)
	equal(t, passes(next), true)
	must(t, next.Remove(t.Context()))
	equal(t, passes(next), false)
}

package remote_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/remote"
)

// Bash collects output by itself, with dd or through a pipeline, as its amount and pace demand.
func TestEveryBashKeepsOutputWhole(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{})
	for _, version := range append([]string{""}, lab.OldBashes...) {
		t.Run(cmp.Or(version, "own"), func(t *testing.T) {
			t.Parallel()
			s := site{l, l.Add(t, lab.HostOptions{Name: "bash" + strings.ReplaceAll(version, ".", ""), Bash: version})}
			conn := s.connect(t, "root")
			j := open(t, conn, 1, "")
			wantStep(t, j, script("echo ${BASH_VERSION:0:"+fmt.Sprint(len(version))+"}"), version+"\n", 0)
			twice := func(id, text, output string, exit int) {
				t.Helper()
				wantStepAs(t, j, id, script(text), output, exit)
				wantStepAs(t, j, id, script("echo again"), output, exit)
			}

			all := sequence(200_000)
			for _, size := range []int{0, 1, 159, 160, 161, 162, 16383, 16384, 16385, 65536, 70_000, 200_000, remote.HeadBytes + 1} {
				twice(fmt.Sprint("text", size), fmt.Sprint("seq 200000 | head -c ", size), all[:size], 0)
			}
			for _, at := range []int{0, 1, 159, 160, 1000} {
				twice(fmt.Sprint("nul", at), fmt.Sprintf(`seq 999 | head -c %d; printf '\0\1\177\377\0\n'; exit 12`, at), all[:at]+"\x00\x01\x7f\xff\x00\n", 12)
			}
			twice("bytes", `printf '\1\177\\n\344 %.0s' {1..200}`, strings.Repeat("\x01\x7f\\n\xe4 ", 200), 0)
			twice("late nul", `seq 200; sleep 0.05; printf '\0x'`, sequence(200)+"\x00x", 0)
			twice("option", "printf -- -n", "-n", 0)
			twice("trickle", "for i in {1..6}; do seq 200; sleep 0.02; done; exit 123", strings.Repeat(sequence(200), 6), 123)
			twice("pause", "seq 200; sleep 1; seq 300; exit 45", sequence(200)+sequence(300), 45)
			twice("child", "seq 200; sleep 4201 &", sequence(200), 0)

			step := begin(t, j, "stopped", script("seq 1000; sleep 4202"))
			step.waitFor(t, sequence(1000))
			must(t, j.Stop(t.Context(), "stopped"))
			s.host.Exec(t, `! pgrep -fx 'sleep 4202'`)
			wantStepAs(t, j, "stopped", script(":"), sequence(1000), 143)
		})
	}
}

func TestAStepThatDeletesItsJournalEndsAndSaysThatOutputIsMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	conn := s.connect(t, "root")
	for _, lines := range []int{200, 1_000_000} {
		j, err := conn.OpenJournal(t.Context(), remote.JournalSpec{Name: fmt.Sprint(lines)})
		must(t, err)
		step := begin(t, j, "s", script(fmt.Sprintf("rm -r /tmp/.muster-journal.*; seq %d && exit 3", lines)))
		exit, err := step.wait()
		must(t, err)
		equal(t, exit, 3)
		if got := step.output.String(); !strings.Contains(got, "output may be missing") {
			t.Errorf("%d lines gave %d bytes and no notice: %.100q", lines, len(got), got)
		}
	}
}

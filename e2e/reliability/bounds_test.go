package reliability_test

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func sizeOf(t *testing.T, dir string) (size int64) {
	t.Helper()
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return size
}

func TestGigabyteOfOutputKeepsItsHeadAndTail(t *testing.T) {
	s := newScene(t, site.Options{})
	// Binary, with no newline anywhere. The next stage measures the journal while it still exists.
	run := s.StartText(t, site.Task("",
		site.Stage("flood", "node1", `printf HEAD; head -c 100000 /dev/urandom | tr -d '\n'; head -c 1G /dev/zero; printf TAIL`),
		site.Stage("measure", "node1", "du -sm /tmp | cut -f1 >/var/journal-mb")))
	s.Await(t, run, store.Succeeded)

	output := s.Output(t, run, "node1")
	if !strings.HasPrefix(output, "HEAD") || !strings.HasSuffix(output, "TAIL") || !strings.Contains(output, "left out") {
		t.Errorf("the output of %d bytes lacks its head, its tail or a word on the gap", len(output))
	}
	s.node1.Exec(t, `cat /var/journal-mb; [ "$(cat /var/journal-mb)" -le 8 ]`)
	memory, stored := s.PeakMemory(t)>>20, sizeOf(t, s.DataDir)>>20
	t.Logf("muster's peak memory is %d MB and its store %d MB; the host's journal was %s MB", memory, stored, s.node1.Exec(t, "cat /var/journal-mb"))
	if memory > 300 || stored > 32 {
		t.Error("the output was not bounded")
	}
}

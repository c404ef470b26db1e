//go:build bench

package bench_test

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

const sumOfFolder = `cd "$1" && find . -type f -exec cksum {} + | sort | cksum`

// fileRow sends count files of a size to one far host, connecting included, and then again unchanged.
func fileRow(t *testing.T, count, size int) {
	f := newFleet(t, 1, 1, *roundTrip)
	host, source := f.Nodes[0], filepath.Join(f.dir, "files", "payload")
	for i := range count {
		content := make([]byte, size)
		_, _ = rand.Read(content) // never fails
		f.write(fmt.Sprintf("files/payload/d%d/f%d", i/100, i), string(content))
	}
	want := f.tool("sh")("-c", sumOfFolder, "sh", source)
	empty := func() { host.Exec(t, "rm -rf /srv/payload") }
	arrived := func() {
		if got := host.Exec(t, "export LC_ALL=C; "+sumOfFolder, "/srv/payload") + "\n"; got != want {
			t.Fatalf("the host has %q, want %q", got, want)
		}
	}

	var contenders []contender
	musters := f.musters()
	for _, m := range musters {
		m.AddTask(t, "send", site.Task("", "  - stage: {hosts: [h1], mode: File, type: LocalFiles, describe: {from: payload, to: /srv}}\n"), "")
		first := m.contender("send", func() { empty(); m.dropConnections() }, func(string) { arrived() })
		again := m.contender("send", nil, func(string) { arrived() })
		again.name += ", unchanged"
		contenders = append(contenders, first, again)
	}
	scp := f.tool(lab.Tool(t, "scp"))
	contenders = append(contenders, contender{
		peer: "scp", name: "scp -r", slow: count > 1, prepare: empty, check: arrived,
		run: func() { scp("-F", f.sshConfig, "-qr", source, "h1:/srv") },
	})
	medians := race(fmt.Sprintf("%d x %d KiB to one host, %s round trip added", count, size>>10, *roundTrip), contenders)
	for _, m := range musters {
		fmt.Printf("  %s: an unchanged resend, over the open connection, takes %.2f of the first\n", m.name, ratio(medians[m.name+", unchanged"], medians[m.name]))
	}
}

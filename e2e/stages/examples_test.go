package stages_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

// exporter stands in for the node exporter's binary.
const exporter = `#!/usr/bin/python3
import http.server, sys
class Metrics(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'node_exporter_build_info{version="1.8.2"} 1')
http.server.HTTPServer(("", int(sys.argv[1].split(":")[1])), Metrics).serve_forever()
`

func TestExamples(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 1, Node: lab.HostOptions{Systemd: true}})
	s := site.New(t, site.Options{Lab: l})
	node := l.Nodes[0]
	must(t, os.CopyFS(filepath.Join(s.Home, "examples"), os.DirFS("../../examples")))

	t.Run("node-exporter", func(t *testing.T) {
		mirror := serve(t, l, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, exporter) })
		values := fmt.Sprintf("group: nodes\nmirror: %s\nport: 9100\n", mirror)
		writeFile(t, filepath.Join(s.Home, "lab.values.yaml"), values, 0o644)
		s.CLI(t, "run", "examples/node-exporter.yaml", "-f", "lab.values.yaml", "version=1.8.2").Want(t, 0)
		node.Exec(t, "systemctl is-enabled node-exporter && curl -s localhost:9100/metrics | grep 1.8.2")
		s.CLI(t, "check", "examples/node-exporter.yaml", "-f", "examples/node-exporter.values.yaml").Want(t, 0)
	})

	t.Run("collect-diagnostics", func(t *testing.T) {
		s.CLI(t, "run", "examples/collect-diagnostics.yaml", "--hosts", "node1", "ticket=case-1234").Want(t, 0)
		site.WantText(t, readFile(t, s.DataDir, "fetched/case-1234/node1/diagnostics/uname.txt"), "node1")
		equal(t, node.Exists(t, "/run/diagnostics"), false)
	})

	t.Run("prolog", func(t *testing.T) {
		must(t, os.CopyFS(filepath.Join(s.DataDir, "files"), os.DirFS("../../examples/files")))
		s.CLI(t, "run", "examples/prolog.yaml", "--hosts", "nodes").Want(t, 0)
		node.Exec(t, "SLURM_JOB_UID=4242 SLURM_JOB_ID=7 /etc/slurm/prolog.d/10-scratch && test -d /var/tmp/job-7")
	})

	t.Run("patch", func(t *testing.T) {
		stale, fresh := l.Add(t, lab.HostOptions{Name: "login1", Blank: true, Systemd: true}), l.Add(t, lab.HostOptions{Name: "login2", Blank: true})
		s.AddHosts(t, "login", stale, fresh)
		stale.Exec(t, "touch /run/reboot-required")
		fresh.Exec(t, "touch /run/same-boot")
		s.CLI(t, "run", "examples/patch.yaml", "--hosts", "login[1-2]").Want(t, 0)
		equal(t, stale.Exists(t, "/run/reboot-required"), false)
		equal(t, fresh.Exists(t, "/run/same-boot"), true)
	})
}

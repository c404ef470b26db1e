// Package saltlab puts a Salt master and minions on lab hosts.
//
// With salt-master on PATH they are real Salt, which must live in a folder of
// its own, as Salt's "onedir" packages do. Otherwise they are the program in
// the double folder. Tests are the same for both.
package saltlab

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
)

// The login that salt-api accepts, with eauth "file".
const (
	Username = "muster"
	Password = "lab-salt-password"
	Eauth    = "file"
)

// Prefix must come before the master's commands, which are not on its PATH.
const Prefix = "env PATH=/opt/saltstack-master:/usr/bin:/bin"

// Permissions is the least that scale-up and scale-down need in external_auth.
const Permissions = `test.ping, {'@wheel': [key.print, key.accept, key.delete, key.master_key_str]}, {'@runner': [manage.versions]}`

// jobPermissions is what Salt stages in tasks need as well.
const jobPermissions = `saltutil.find_job, saltutil.kill_job, state.apply, cmd.run, 'test.*', 'nope.*', {'@runner': [jobs.list_job]}`

// Real reports whether tests run real Salt.
func Real() bool {
	_, err := exec.LookPath("salt-master")
	return err == nil
}

// Options describe a master.
type Options struct {
	Name      string // of its host; "saltmaster" if empty
	Transport string // zeromq if empty
	NoJobs    bool   // the salt-api login has only Permissions
}

// Master is a Salt master with salt-api, on a host of its own.
type Master struct {
	*lab.Host
	// URL is salt-api's address for the test process and its children.
	URL string

	home string // where real Salt expects to be; empty for the double

	mu    sync.Mutex
	calls []string // the functions sent to URL
}

// Start adds a host that runs a master until the test ends.
func Start(t testing.TB, l *lab.Lab, options Options) *Master {
	t.Helper()
	m := &Master{home: provide(t, l)}
	m.Host = l.Add(t, lab.HostOptions{Name: cmp.Or(options.Name, "saltmaster")})
	for _, program := range []string{"salt-master", "salt-api", "salt-key", "salt", "salt-run"} {
		m.WriteFile(t, "/opt/saltstack-master/"+program, m.launcher(program), 0o755)
	}
	m.link(t, m.Host)
	permissions := Permissions
	if !options.NoJobs {
		permissions += ", " + jobPermissions
	}
	m.WriteFile(t, "/etc/salt/users", Username+":"+Password+"\n", 0o600)
	m.WriteFile(t, "/etc/salt/master", fmt.Sprintf(`transport: %s
worker_threads: 3
netapi_enable_clients: [local, local_async, wheel, runner]
rest_cherrypy: {port: 8000, disable_ssl: true}
external_auth:
  file:
    ^filename: /etc/salt/users
    %s: [%s]
`, cmp.Or(options.Transport, "zeromq"), Username, permissions), 0o644)
	m.URL = m.record(t)
	m.StartDaemon(t, "salt-master")
	m.StartDaemon(t, "salt-api")
	lab.Eventually(t, m.login)
	return m
}

// provide puts Salt in the lab's shared folder, and returns where it came from if it is real.
func provide(t testing.TB, l *lab.Lab) (home string) {
	t.Helper()
	target := filepath.Join(l.Shared, "salt")
	cmd := lab.WithNetwork("env", "CGO_ENABLED=0", "go", "build", "-o", target+"/double", "github.com/muster-ops/muster/internal/lab/saltlab/double")
	if program, err := exec.LookPath("salt-master"); err == nil {
		program, err = filepath.EvalSymlinks(program)
		must(t, err)
		if home = strings.TrimSuffix(filepath.Dir(program), "/bin"); slices.Contains([]string{"", "/usr", "/usr/local"}, home) {
			lab.Unavailable(t, "%s is spread over the system, so it cannot be copied to lab hosts; use a onedir package, or take it off PATH", program)
		}
		cmd = exec.Command("cp", "-a", home, target)
	}
	if _, err := os.Stat(target); err != nil {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("saltlab: %s: %v\n%s", cmd, err, out)
		}
	}
	return home
}

// launcher returns a script that notes each use of a program, and runs it.
func (m *Master) launcher(program string) string {
	script := fmt.Sprintf("#!/bin/sh\necho %s \"$@\" >>/var/log/salt-calls\n", program)
	if m.home == "" {
		return script + fmt.Sprintf("exec /shared/salt/double %s \"$@\"\n", program)
	}
	return script + fmt.Sprintf("exec \"$(PATH='%s:%[1]s/bin' command -v %s)\" \"$@\"\n", m.home, program)
}

func (m *Master) link(t testing.TB, h *lab.Host) {
	t.Helper()
	if m.home != "" {
		h.Exec(t, `mkdir -p "${1%/*}/"; ln -sfn /shared/salt "$1"`, m.home)
	}
}

// record serves a proxy to salt-api that notes each function called.
func (m *Master) record(t testing.TB) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: m.Address + ":8000"})
	proxy.Transport, proxy.ErrorLog = &http.Transport{DisableKeepAlives: true}, log.New(io.Discard, "", 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // salt-api will refuse a broken one
		var call struct{ Fun string }
		if json.Unmarshal(body, &call) == nil {
			m.mu.Lock()
			m.calls = append(m.calls, call.Fun)
			m.mu.Unlock()
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (m *Master) login() error {
	request, err := http.NewRequest(http.MethodPost, m.URL+"/login", strings.NewReader(
		fmt.Sprintf(`{"username": %q, "password": %q, "eauth": %q}`, Username, Password, Eauth)))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		logs, _ := m.Try("tail /var/log/salt-*.out") // only to explain
		return fmt.Errorf("login to salt-api: %s\n%s", response.Status, logs)
	}
	return nil
}

var daemonPorts = map[string]string{"salt-master": "4506", "salt-api": "8000"}

// StartDaemon starts salt-master or salt-api, and waits until it listens.
func (m *Master) StartDaemon(t testing.TB, name string) {
	t.Helper()
	m.Exec(t, `setsid -f "/opt/saltstack-master/$1" </dev/null &>"/var/log/$1.out"`, name)
	m.WaitFor(t, `ss -Hltn "sport = :$2" | grep -q . || { tail "/var/log/$1.out"; false; }`, name, daemonPorts[name])
}

// StopDaemon stops salt-master or salt-api.
func (m *Master) StopDaemon(t testing.TB, name string) {
	t.Helper()
	m.Exec(t, `kill "$(cat "/var/run/$1.pid")"`, name)
	m.WaitFor(t, `[ -z "$(ss -Hltn "sport = :$1")" ]`, daemonPorts[name])
}

// Deletes counts the requests to delete keys so far, through either transport.
func (m *Master) Deletes(t testing.TB) int {
	t.Helper()
	return m.count(t, "^salt-key -y -d ", "key.delete")
}

// Jobs counts the jobs of one function that have been published so far, through either transport.
func (m *Master) Jobs(t testing.TB, function string) int {
	t.Helper()
	return m.count(t, `^salt --async .* `+regexp.QuoteMeta(function), function)
}

func (m *Master) count(t testing.TB, command, function string) int {
	t.Helper()
	commands := regexp.MustCompile("(?m)"+command).FindAllString(m.ReadFile(t, "/var/log/salt-calls"), -1)
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(commands) + strings.Count(strings.Join(m.calls, " "), function)
}

// Run runs one of the master's commands, as an admin would.
func (m *Master) Run(t testing.TB, argv ...string) string {
	t.Helper()
	return m.Exec(t, Prefix+` "$@"`, argv...)
}

// Lists returns the key folders that hold id, such as "minions minions_denied", or "".
func (m *Master) Lists(t testing.TB, id string) string {
	t.Helper()
	return m.Exec(t, `cd /etc/salt/pki/master; echo $(for list in minions*; do [ ! -e "$list/$1" ] || echo "$list"; done)`, id)
}

// PlantKey files a new key under id in one of the key folders, and returns it.
func (m *Master) PlantKey(t testing.TB, list, id string) string {
	t.Helper()
	key := NewKey(t)
	m.WriteFile(t, "/etc/salt/pki/master/"+list+"/"+id, key, 0o644)
	return key
}

// NewKey returns a public key as Salt stores them.
func NewKey(t testing.TB) string {
	t.Helper()
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	der, err := x509.MarshalPKIXPublicKey(&private.PublicKey)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("saltlab: %v", err)
	}
}

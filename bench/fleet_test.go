//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// fleet is the hosts of a row, named h1, h2 and so on, with an OpenSSH config for the peers.
type fleet struct {
	*lab.Lab
	t         *testing.T
	hosts     []ops.HostSpec
	dir       string
	sshConfig string
}

// newFleet spreads count hosts over that many machines, behind proxies if delay is set.
func newFleet(t *testing.T, count, machines int, delay time.Duration) *fleet {
	options := lab.Options{Nodes: machines}
	if count > machines {
		options.Node.SSHD = []string{"MaxStartups 1000"}
	}
	l := lab.New(t, options)
	return fleetOf(t, l, l.Nodes, count, delay)
}

func fleetOf(t *testing.T, l *lab.Lab, machines []*lab.Host, count int, delay time.Duration) *fleet {
	f := &fleet{Lab: l, t: t}
	var err error
	f.dir, err = os.MkdirTemp("", "bench") // short, for the control sockets
	must(t, err)
	t.Cleanup(func() { f.closeMasters(); _ = os.RemoveAll(f.dir) })

	var config, known strings.Builder
	for m, machine := range machines {
		addresses := []string{machine.Address}
		if share := (count + len(machines) - 1 - m) / len(machines); share > 1 {
			addresses = append(addresses, machine.AddAddresses(t, share-1)...)
		}
		for _, address := range addresses {
			host := ops.HostSpec{Hostname: fmt.Sprint("h", len(f.hosts)+1), Address: address, HostKeys: []string{machine.HostKey}}
			host.Login.Username, host.Login.Port, host.Login.SSHKey = "root", 22, f.PrivateKey
			if delay > 0 {
				proxy := lab.NewProxy(t, address+":22", delay)
				host.Address, host.Login.Port = proxy.Address, proxy.Port
			}
			f.hosts = append(f.hosts, host)
			fmt.Fprintf(&config, "Host %s\n HostKeyAlias %[1]s\n HostName %s\n Port %d\n", host.Hostname, host.Address, host.Login.Port)
			fmt.Fprintln(&known, host.Hostname, machine.HostKey)
		}
	}
	// OpenSSH's default key exchange, sntrup761, costs far more than the one that muster uses.
	fmt.Fprintf(&config, "Host *\n User root\n IdentityFile %s\n IdentitiesOnly yes\n BatchMode yes\n UserKnownHostsFile %s\n KexAlgorithms ecdh-sha2-nistp256\n",
		f.KeyFile, f.write("known_hosts", known.String()))
	f.sshConfig = f.write("ssh_config", config.String())
	return f
}

func (f *fleet) write(name, content string) string {
	path := filepath.Join(f.dir, name)
	must(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(f.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// shared returns the ssh options that keep one connection per host open for a peer.
func (f *fleet) shared(peer string) string {
	return fmt.Sprintf("-F %s -o ControlMaster=auto -o ControlPersist=1h -o ControlPath=%s/master-%s-%%C", f.sshConfig, f.dir, peer)
}

func (f *fleet) closeMasters() {
	sockets, _ := filepath.Glob(filepath.Join(f.dir, "master-*"))
	for _, socket := range sockets {
		_ = exec.Command("ssh", "-F", "none", "-S", socket, "-O", "exit", "master").Run() // it may have ended already
	}
}

// tool returns a function that runs a peer's program and returns what it printed.
func (f *fleet) tool(path string, env ...string) func(args ...string) string {
	return func(args ...string) string {
		cmd := exec.Command(path, args...)
		cmd.Dir, cmd.Env = f.dir, append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.dir, "LC_ALL=C.UTF-8"}, env...)
		cmd.WaitDelay = time.Second
		out, err := cmd.CombinedOutput()
		if err != nil {
			f.t.Fatalf("%s: %v\n%.2000s", path, err, out)
		}
		return string(out)
	}
}

// muster is a server with default settings that knows a fleet's hosts.
type muster struct {
	*site.Site
	t    *testing.T
	name string
}

func engines(t *testing.T) (chosen []site.Store) {
	for name := range strings.SplitSeq(*storeNames, ",") {
		if name != string(site.SQLite) && name != string(site.MongoDB) {
			t.Fatalf("there is no store %q: use sqlite or mongodb", name)
		}
		chosen = append(chosen, site.Store(name))
	}
	return chosen
}

// newSite gives MongoDB a server of its own, since the tests' shared one keeps its data in memory.
func newSite(t *testing.T, engine site.Store, options site.Options) *site.Site {
	if engine == site.MongoDB {
		options.Mongo = lab.StartMongod(t).Database()
	}
	return site.New(t, options)
}

func (f *fleet) musters() []muster {
	var all []muster
	for _, engine := range engines(f.t) {
		s := newSite(f.t, engine, site.Options{Config: "filesDir: " + filepath.Join(f.dir, "files")})
		s.Do(f.t, http.MethodPost, "/api/v1/hosts", ops.HostsRequest{Hosts: f.hosts, SkipFacts: true}).WantOK(f.t)
		all = append(all, muster{s, f.t, "muster/" + string(engine)})
	}
	return all
}

// dropConnections restarts the server, which empties its pool.
func (m muster) dropConnections() {
	m.Stop(m.t)
	m.Start(m.t)
}

// contender runs a stored task, from the request to the end of its live log.
// check, if set, gets what the hosts printed.
func (m muster) contender(task string, prepare func(), check func(output string)) contender {
	var id int64
	return contender{
		name: m.name, prepare: prepare,
		run: func() {
			id = m.StartTask(m.t, task, nil)
			m.Do(m.t, http.MethodGet, site.RunPath(id, "/events"), nil).WantOK(m.t)
			m.Await(m.t, id, store.Succeeded) // at once, unless an overloaded store cut the stream short
		},
		check: func() {
			if check != nil {
				check(m.Output(m.t, id, ""))
			}
		},
	}
}

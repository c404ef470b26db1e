package lab

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
)

// MongoDB names an empty database on a real server.
type MongoDB struct{ URI, Database string }

// sharedMongod serves every test of the process, since starting one costs a second of CPU.
var sharedMongod struct {
	sync.Mutex
	server *Mongod
}

// Mongo returns a fresh database on the test process's mongod. It needs neither root nor Main.
// Under Main the data is kept in memory, so a benchmark must use StartMongod.
func Mongo(t testing.TB) MongoDB {
	t.Helper()
	sharedMongod.Lock()
	defer sharedMongod.Unlock()
	if sharedMongod.server == nil {
		parent := ""
		if sandbox := os.Getenv(sandboxEnv); sandbox != "" {
			parent = sandbox + "/labs"
		}
		dir, err := os.MkdirTemp(parent, "mongod")
		must(t, err)
		server := &Mongod{Address: FreeAddress(t), dir: dir, disposable: true}
		server.Start(t)
		sharedMongod.server = server
	}
	return sharedMongod.server.Database()
}

// Mongod is a server of a test's own, which the test may stop and start.
type Mongod struct {
	Address string // host:port, on loopback

	dir        string
	disposable bool // the data goes when the server does
	args       []string
	lifeline   io.Closer
	exited     chan struct{}
}

// StartMongod starts a server, with any further arguments, that lasts until the test ends.
func StartMongod(t testing.TB, args ...string) *Mongod {
	t.Helper()
	return startMongod(t, t.TempDir(), args)
}

// StartMongodInMemory is StartMongod with its files in memory, where a busy disk cannot stall it.
func StartMongodInMemory(t testing.TB, args ...string) *Mongod {
	t.Helper()
	dir, err := os.MkdirTemp(Dir(t)+"/labs", "mongod")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return startMongod(t, dir, args)
}

func startMongod(t testing.TB, dir string, args []string) *Mongod {
	t.Helper()
	m := &Mongod{Address: FreeAddress(t), dir: dir, args: args}
	t.Cleanup(m.Kill)
	m.Start(t)
	return m
}

// Database names a database that nobody has used yet.
func (m *Mongod) Database() MongoDB {
	return MongoDB{URI: "mongodb://" + m.Address, Database: "test_" + rand.Text()[:12]}
}

// superviseMongod kills the server when its standard input closes, so also when the test process dies.
const superviseMongod = `remove=$1; shift
exec 3<&0
"$@" & server=$!
(read -r _ <&3; kill -9 $server) >/dev/null 2>&1 &
wait $server
[ -z "$remove" ] || rm -rf "$remove"`

// Start starts a killed server again, on the same port and data, and waits until it listens.
func (m *Mongod) Start(t testing.TB) {
	t.Helper()
	_, port, err := net.SplitHostPort(m.Address)
	must(t, err)
	remove := ""
	if m.disposable {
		remove = m.dir
	}
	log, err := os.Create(m.dir + "/log")
	must(t, err)
	defer log.Close()
	cmd := exec.Command("sh", append([]string{
		"-c", superviseMongod, "mongod", remove, Tool(t, "mongod"), "--dbpath", m.dir, "--bind_ip", "127.0.0.1", "--port", port,
		"--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB", "0.5", "--setParameter", "diagnosticDataCollectionEnabled=false",
	}, m.args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	m.lifeline, err = cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	exited := make(chan struct{})
	m.exited = exited
	go func() {
		_ = cmd.Wait() // it only ever ends by being killed, or early, which is reported below
		close(exited)
	}()
	Eventually(t, func() error {
		select {
		case <-exited:
			text, _ := os.ReadFile(log.Name())
			t.Fatalf("mongod exited:\n%s", text)
		default:
		}
		return Listening(m.Address)
	})
}

// Kill ends the server as a crash would, and waits until it is gone.
func (m *Mongod) Kill() {
	if m.exited != nil {
		_ = m.lifeline.Close() // already closed if the server has exited
		<-m.exited
	}
}

// FreeAddress returns a loopback host:port that nothing listens on. The port lies below the range
// that outgoing connections use, so that a server can be restarted on it.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		var pick [2]byte
		_, _ = rand.Read(pick[:]) // never fails
		address := "127.0.0.1:" + strconv.Itoa(10000+(int(pick[0])<<8|int(pick[1]))%20000)
		if listener, err := net.Listen("tcp", address); err == nil {
			must(t, listener.Close())
			return address
		}
	}
	t.Fatal("lab: no free port")
	return ""
}

// Listening returns nil if something accepts connections at the address.
func Listening(address string) error {
	conn, err := net.DialTimeout("tcp", address, Patience)
	if err != nil {
		return fmt.Errorf("not listening: %w", err)
	}
	return conn.Close()
}

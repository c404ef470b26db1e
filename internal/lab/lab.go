package lab

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

// Release is a Debian release, and with it a version of Slurm and OpenSSH.
type Release string

// The releases that hosts can run.
const (
	Debian12 Release = "bookworm" // Slurm 22.05
	Debian13 Release = "trixie"   // Slurm 24.11
)

// DefaultRelease is Debian12, unless MUSTER_LAB_RELEASE names the other.
func DefaultRelease() Release { return cmp.Or(Release(os.Getenv("MUSTER_LAB_RELEASE")), Debian12) }

// Other returns the release that r is not, for a version mismatch.
func (r Release) Other() Release {
	if r == Debian12 {
		return Debian13
	}
	return Debian12
}

// Options say what a lab starts with. Add brings further hosts.
type Options struct {
	Nodes   int         // hosts named node1, node2, ...
	Node    HostOptions // what those hosts are like; the name is ignored
	Slurm   *Slurm      // starts a controller on a host named ctl
	Release Release     // of every host that does not name its own; DefaultRelease if empty
}

// Lab is a network of hosts. The test process is on it too, at Gateway. There is no DNS.
type Lab struct {
	Nodes      []*Host
	Controller *Host // nil without Options.Slurm
	Release    Release

	Gateway    string // the test process's address, as hosts reach it
	PrivateKey string // logs in as root, alice and every added user, on every host
	PublicKey  string // its public half, in authorized_keys form
	KeyFile    string // a file that holds PrivateKey
	Shared     string // a folder that every host sees as /shared

	number int // the second byte of the lab's addresses
	dir    string

	mu        sync.Mutex
	hosts     map[string]*Host
	addresses int
}

// New starts a lab that lasts until the test ends. Labs of one process run side by side.
func New(t testing.TB, options Options) *Lab {
	t.Helper()
	l := &Lab{Release: cmp.Or(options.Release, DefaultRelease()), hosts: map[string]*Host{}}
	l.claimNumber(t)
	l.Gateway = fmt.Sprintf("10.%d.0.1", l.number)
	l.Shared = filepath.Join(l.dir, "shared")
	l.KeyFile = filepath.Join(l.dir, "id_ed25519")
	l.PrivateKey, l.PublicKey = NewKey(t)
	must(t, os.WriteFile(l.KeyFile, []byte(l.PrivateKey), 0o600))
	must(t, os.Mkdir(l.Shared, 0o700))
	must(t, os.Chmod(l.Shared, os.ModeSticky|0o777))
	must(t, ip(nil,
		// Without an address of its own a bridge takes a port's, which changes as hosts come and go.
		fmt.Sprintf("link add %s address 02:00:00:%02x:00:01 type bridge", l.bridge(), l.number),
		"addr add "+l.Gateway+"/16 dev "+l.bridge(),
		"addr add "+ipv6(l.Gateway)+"/64 dev "+l.bridge()+" nodad",
		"link set "+l.bridge()+" up"))
	t.Cleanup(func() { must(t, ip(nil, "link delete "+l.bridge())) })

	if options.Slurm != nil {
		l.Controller = l.AddController(t, HostOptions{Name: "ctl"}, *options.Slurm)
	}
	for i := range options.Nodes {
		options.Node.Name = "node" + strconv.Itoa(i+1)
		l.Nodes = append(l.Nodes, l.Add(t, options.Node))
	}
	return l
}

// claimNumber takes the lowest subnet that is free. Whoever makes its folder has it.
func (l *Lab) claimNumber(t testing.TB) {
	t.Helper()
	for l.number = 1; l.number < 255; l.number++ {
		l.dir = filepath.Join(Dir(t), "labs", strconv.Itoa(l.number))
		if os.Mkdir(l.dir, 0o755) == nil {
			return // never given back, so that a stale connection cannot meet a later lab's host
		}
	}
	t.Fatal("lab: one test process can make 254 labs")
}

func (l *Lab) bridge() string { return "lab" + strconv.Itoa(l.number) }

// Host returns the host of that name, or nil.
func (l *Lab) Host(name string) *Host {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hosts[name]
}

// UnusedAddress returns an address of the lab's network that no host has or will be given.
func (l *Lab) UnusedAddress() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.addresses
	l.addresses++
	return fmt.Sprintf("10.%d.%d.%d", l.number, n/240, 10+n%240)
}

// Listen listens at Gateway until the test ends, for a server that hosts must reach. Port 0 picks one.
func (l *Lab) Listen(t testing.TB, port int) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(l.Gateway, strconv.Itoa(port)))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() }) // the server may have closed it
	return listener
}

// Mirror serves a flat, unsigned apt repository with munge, slurmd, slurm-client and lsof until
// the test ends, and returns its URL. The source line is "deb [trusted=yes] URL ./".
func (l *Lab) Mirror(t testing.TB, release Release) string {
	t.Helper()
	files := http.Dir(BlankRoot(t, release) + ".mirror")
	listener := l.Listen(t, 0)
	server := &http.Server{Handler: http.FileServer(files), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // ends with the listener
	return "http://" + listener.Addr().String() + "/"
}

// NewKey makes an SSH key pair, as a PEM file and an authorized_keys line with no newline.
func NewKey(t testing.TB) (private, public string) {
	t.Helper()
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(privateKey, "")
	must(t, err)
	wire, err := ssh.NewPublicKey(publicKey)
	must(t, err)
	return string(pem.EncodeToMemory(block)), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(wire)))
}

// ip runs ip(8) commands, behind a prefix that chooses the namespace.
func ip(prefix []string, commands ...string) error {
	argv := append(prefix, "ip", "-batch", "-") //nolint:gocritic // callers pass a fresh slice
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := output(cmd)
	return err
}

// ipv6 returns the IPv6 address that goes with a lab's IPv4 one.
func ipv6(address string) string {
	b := net.ParseIP(address).To4()
	return fmt.Sprintf("fd00:%x::%x", b[1], int(b[2])<<8|int(b[3]))
}

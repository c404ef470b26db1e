package lab

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// BlockIn silently drops what arrives for a TCP port of the host, until Unblock.
func (h *Host) BlockIn(t testing.TB, port int) {
	t.Helper()
	h.filter(t, "input", fmt.Sprintf("tcp dport %d drop", port))
}

// BlockOut silently drops what the host sends to a TCP port of any other machine, until Unblock.
func (h *Host) BlockOut(t testing.TB, port int) {
	t.Helper()
	h.filter(t, "output", fmt.Sprintf("oif eth0 tcp dport %d drop", port))
}

// Cut silently drops all of the host's traffic, until Unblock. Open connections hang.
func (h *Host) Cut(t testing.TB) {
	t.Helper()
	h.filter(t, "input", "iif eth0 drop")
	h.filter(t, "output", "oif eth0 drop")
}

// Unblock ends every BlockIn, BlockOut and Cut of the host.
func (h *Host) Unblock(t testing.TB) {
	t.Helper()
	h.Exec(t, "nft flush ruleset")
}

func (h *Host) filter(t testing.TB, hook, rule string) {
	t.Helper()
	h.Exec(t, `nft "add table inet lab; add chain inet lab $1 { type filter hook $1 priority 0; }; add rule inet lab $1 $2"`, hook, rule)
}

// DropSSH ends every SSH connection to the host by killing the sshd processes that serve them.
func (h *Host) DropSSH(t testing.TB) {
	t.Helper()
	h.Exec(t, `ss -Htnp state established 'sport = :22' | grep -o 'pid=[0-9]*' | cut -d= -f2 | xargs -r kill -9 2>/dev/null || :`)
}

// AddAddresses gives the host n further addresses, so that one sshd can stand for many hosts.
// Raise MaxStartups in HostOptions.SSHD to match.
func (h *Host) AddAddresses(t testing.TB, n int) []string {
	t.Helper()
	addresses, add, route := make([]string, n), make([]string, n), make([]string, n)
	for i := range addresses {
		addresses[i] = h.lab.UnusedAddress()
		add[i] = "addr add " + addresses[i] + "/32 dev eth0"
		// A route spares the kernel's neighbour table, which holds about a thousand entries.
		route[i] = "route add " + addresses[i] + " via " + h.Address
	}
	must(t, ip([]string{"nsenter", "--net=" + h.netns()}, add...))
	must(t, ip(nil, route...))
	return addresses
}

// Listen listens on a port of the host until the test ends, for a server that the test process
// plays there. Port 0 picks one.
func (h *Host) Listen(t testing.TB, port int) net.Listener {
	t.Helper()
	return listenIn(t, h.netns(), ":"+strconv.Itoa(port))
}

func listenIn(t testing.TB, namespaceFile, address string) net.Listener {
	t.Helper()
	namespace, err := os.Open(namespaceFile)
	must(t, err)
	defer namespace.Close()
	var listener net.Listener
	done := make(chan error)
	go func() {
		done <- inNamespace(namespace, func() (err error) {
			listener, err = net.Listen("tcp", address)
			return err
		})
	}()
	must(t, <-done)
	t.Cleanup(func() { _ = listener.Close() }) // the server may have closed it
	return listener
}

// inNamespace calls do on a thread that is in another network namespace. If the thread cannot
// return, it stays locked and so ends with the calling goroutine.
func inNamespace(namespace *os.File, do func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	result := do()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	runtime.UnlockOSThread()
	return result
}

package lab

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Proxy relays TCP connections with a delay, and can break them.
type Proxy struct {
	Address string
	Port    int

	mu   sync.Mutex
	open context.Context // ends when the present connections are to be dropped
	drop context.CancelFunc
}

// NewProxy relays from loopback to a host:port until the test ends, adding roundTrip to every exchange,
// the TCP handshake included. It does not limit bandwidth.
func NewProxy(t testing.TB, target string, roundTrip time.Duration) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return serveProxy(t, listener, "127.0.0.1", target, roundTrip)
}

// SlowSSH is a proxy to the host's sshd on another port of the host's own address, for when
// muster passes that address on, as it does to Slurm.
func (h *Host) SlowSSH(t testing.TB, roundTrip time.Duration) *Proxy {
	t.Helper()
	return serveProxy(t, h.Listen(t, 0), h.Address, h.Address+":22", roundTrip)
}

// Expose lets a person reach a host:port in the sandbox from the machine's own loopback.
func Expose(t testing.TB, target string) *Proxy {
	t.Helper()
	return serveProxy(t, listenIn(t, filepath.Join(Dir(t), "outside"), "127.0.0.1:0"), "127.0.0.1", target, 0)
}

func serveProxy(t testing.TB, listener net.Listener, address, target string, roundTrip time.Duration) *Proxy {
	p := &Proxy{Address: address, Port: listener.Addr().(*net.TCPAddr).Port}
	p.open, p.drop = context.WithCancel(context.Background())
	t.Cleanup(func() {
		_ = listener.Close()
		p.Drop()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.mu.Lock()
			go relay(p.open, client, target, roundTrip)
			p.mu.Unlock()
		}
	}()
	return p
}

// Drop closes the connections that are open. New ones still pass.
func (p *Proxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop()
	p.open, p.drop = context.WithCancel(context.Background())
}

func relay(ctx context.Context, client net.Conn, target string, roundTrip time.Duration) {
	defer client.Close()
	time.Sleep(roundTrip)
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, end := context.WithCancel(ctx)
	defer end()
	go func() { delay(server, client, roundTrip/2); end() }()
	go func() { delay(client, server, roundTrip/2); end() }()
	<-ctx.Done()
}

// delay copies until from ends, holding each chunk back without holding up the next.
func delay(to, from net.Conn, by time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 256<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(by)}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			_ = from.Close() // ends the reader, and so this loop
		}
	}
}

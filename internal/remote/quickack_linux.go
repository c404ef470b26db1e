package remote

import (
	"net"
	"syscall"
)

// ackNow acknowledges what has arrived without the usual delay. Until its first
// command, sshd holds a small packet back while an earlier one is unacknowledged,
// which stalls a login for 40 ms at two points.
func ackNow(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		// A failure costs only time.
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	}
}

//go:build !linux

package remote

import "net"

// ackNow does nothing: only Linux can switch off delayed acknowledgements.
func ackNow(net.Conn) {}

// Package remote runs commands and moves files on hosts over SSH.
//
// A [Pool] keeps one connection per host. [Conn.Run] is for commands that are
// safe to repeat. A [Journal] is for those that are not: it records each step
// on the host, so that a step starts at most once and its result can be
// collected after a crash. Hosts need sshd and a POSIX shell, and no agent.
package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Reasons why a host cannot be used. The errors that wrap them are refusals
// that name the cause and the fix.
var (
	ErrUnreachable    = errors.New("unreachable")
	ErrLoginRefused   = errors.New("login refused")
	ErrHostKeyChanged = errors.New("host key changed")
	ErrHostKeyUnknown = errors.New("host key unknown")
	ErrSudoRefused    = errors.New("sudo refused")
)

// ErrDisconnected means that the connection broke after a command was sent.
// The command may have run, or may still be running.
var ErrDisconnected = errors.New("the SSH connection was lost")

// Target is a host and the way to log in to it.
type Target struct {
	Name     string
	Address  string // a DNS name or an IP address; Name if empty
	Port     int    // 22 if zero
	Login    Login
	Jump     *Target
	HostKeys HostKeys
}

// Login holds what proves a user to a host. Keys are tried before the password.
type Login struct {
	User        string
	Password    string
	PrivateKey  string // the key's text
	Passphrase  string
	Certificate string // in authorized_keys form
	// SudoPassword is given to sudo if it asks for one; Password if empty.
	SudoPassword string
	// Agent offers the keys of the agent at Options.AgentSocket.
	Agent bool
}

// HostKeys says which keys may stand for a host, besides those that the pool's
// known_hosts files and certificate authorities vouch for.
type HostKeys struct {
	// Pinned keys are in authorized_keys form. They overrule known_hosts.
	Pinned []string
	// Pin records the key of a host that has none, before any credential is
	// sent. It may be called again with the same key, and must fail if another
	// key was recorded meanwhile. If nil, such a host is refused.
	Pin func(ctx context.Context, key string) error
}

func (t Target) endpoint() string {
	return t.endpointAt(cmp.Or(t.Address, t.Name))
}

func (t Target) endpointAt(host string) string {
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(cmp.Or(t.Port, 22)))
}

func (t Target) label() string { return cmp.Or(t.Name, t.Address) }

type digest = [sha256.Size]byte

// identity differs between targets that must not share a connection. Host keys
// are left out, because first contact changes them; they are checked again
// whenever a connection is reused.
func (t Target) identity() digest {
	var jump digest
	if t.Jump != nil {
		jump = t.Jump.identity()
	}
	return sha256.Sum256(fmt.Appendf(jump[:], "%q %q %#v", t.Name, t.endpoint(), t.Login))
}

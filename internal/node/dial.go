package node

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

const (
	// dialSeconds outlasts two lost SYN packets, and glanceSeconds none.
	dialSeconds   = "5"
	glanceSeconds = "0.5"
)

// Endpoint is a TCP port to try from a machine.
type Endpoint struct {
	Host string
	Port int
	// Listen waits up to a second for the peer to speak first.
	Listen bool
}

func (e Endpoint) String() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// PortState is how an attempt to connect ended.
type PortState string

// The ways an attempt to connect can end.
const (
	// PortUntested means that the machine has none of bash, python3 and nc.
	PortUntested    PortState = "untested"
	PortOpen        PortState = "open"
	PortRefused     PortState = "refused"
	PortTimeout     PortState = "timeout"
	PortUnresolved  PortState = "unresolved"
	PortUnreachable PortState = "unreachable"
)

// Reach is the outcome of trying one endpoint.
type Reach struct {
	Endpoint
	State PortState
	// Greeting holds up to ten bytes that the peer sent unasked.
	Greeting []byte
}

// Blocked reports whether the attempt was made and failed.
func (r Reach) Blocked() bool { return r.State != PortOpen && r.State != PortUntested }

// ZeroMQ reports whether the peer greeted as a ZeroMQ socket does.
func (r Reach) ZeroMQ() bool {
	return len(r.Greeting) == 10 && r.Greeting[0] == 0xff && r.Greeting[9] == 0x7f
}

// Why says in a few words how the attempt ended.
func (r Reach) Why() string {
	switch r.State {
	case PortRefused:
		return "the connection is refused"
	case PortTimeout:
		return "no answer in " + dialSeconds + " s"
	case PortUnresolved:
		return "the name does not resolve"
	case PortUnreachable:
		return "no route to it"
	default:
		return string(r.State)
	}
}

// Dial tries all the endpoints at once from the machine. The answers are in the same order.
func (h Host) Dial(ctx context.Context, endpoints ...Endpoint) ([]Reach, error) {
	return h.dial(ctx, endpoints, dialSeconds)
}

// Glance is Dial with little patience. Only [PortOpen] is a verdict: ask Dial about any other endpoint.
func (h Host) Glance(ctx context.Context, endpoints ...Endpoint) ([]Reach, error) {
	return h.dial(ctx, endpoints, glanceSeconds)
}

func (h Host) dial(ctx context.Context, endpoints []Endpoint, seconds string) ([]Reach, error) {
	out, err := h(ctx, shell.Compact(commonScript)+dialAll(endpoints, seconds)+"wait\n", "")
	if err != nil {
		return nil, err
	}
	return parseDials(out, endpoints), nil
}

func dialAll(endpoints []Endpoint, seconds string) string {
	script := shell.Compact(dialScript)
	for i, e := range endpoints {
		listen := "0"
		if e.Listen {
			listen = "1"
		}
		script += fmt.Sprintf("%s &\n", strings.TrimSpace(command("dial", strconv.Itoa(i), e.Host, strconv.Itoa(e.Port), seconds, listen)))
	}
	return script
}

func parseDials(out string, endpoints []Endpoint) []Reach {
	reaches := make([]Reach, len(endpoints))
	for i, e := range endpoints {
		reaches[i] = Reach{Endpoint: e, State: PortUntested}
	}
	for line := range strings.Lines(out) {
		words := strings.Fields(line)
		if len(words) < 3 || words[0] != "dial" {
			continue
		}
		i, err := strconv.Atoi(words[1])
		if err != nil || i < 0 || i >= len(reaches) {
			continue
		}
		reaches[i].State = portState(words[2], strings.ToLower(strings.Join(words[3:], " ")))
		if reaches[i].State == PortOpen {
			reaches[i].Greeting, _ = hex.DecodeString(strings.Join(words[3:], "")) // what decodes is the greeting
		}
	}
	return reaches
}

func portState(status, complaint string) PortState {
	switch {
	case status == "0":
		return PortOpen
	case status == "127":
		return PortUntested
	case status == "124", strings.Contains(complaint, "timed out"), strings.Contains(complaint, "timeout"):
		return PortTimeout
	case strings.Contains(complaint, "refused"):
		return PortRefused
	case strings.Contains(complaint, "name"), strings.Contains(complaint, "resolve"), strings.Contains(complaint, "bad address"):
		return PortUnresolved
	default:
		return PortUnreachable
	}
}

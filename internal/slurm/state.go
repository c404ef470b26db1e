package slurm

import (
	"slices"
	"strings"
)

// State is the set of words that Slurm uses for a node's state, in lower case.
// The first is the base state.
type State []string

// The state words that callers ask for.
const (
	Idle          = "idle"
	Allocated     = "allocated"
	Mixed         = "mixed"
	Down          = "down"
	Future        = "future"
	Unknown       = "unknown"
	Drain         = "drain"
	Fail          = "fail"
	Completing    = "completing"
	Reserved      = "reserved"
	NotResponding = "not_responding"
	InvalidReg    = "invalid_reg"
	Dynamic       = "dynamic_norm"
)

// ParseState reads a state such as "IDLE+DRAIN" or "idle*".
func ParseState(text string) State {
	var state State
	for word := range strings.SplitSeq(strings.ToLower(strings.TrimSpace(text)), "+") {
		word, silent := strings.CutSuffix(word, "*")
		state = append(state, word)
		if silent {
			state = append(state, NotResponding)
		}
	}
	return state
}

func (s State) String() string { return strings.Join(s, "+") }

// Has reports whether the state holds any of the words.
func (s State) Has(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(s, word) })
}

// Understood reports whether every word is one that this package knows. A node
// whose state is not understood is never changed.
func (s State) Understood() bool {
	for _, word := range s {
		switch word {
		case Idle, Allocated, Mixed, Down, Future, Unknown, Drain, Fail, Completing, Reserved, NotResponding, InvalidReg, Dynamic,
			"error", "dynamic", "dynamic_future", "cloud", "maintenance", "planned", "blocked", "perfctrs", "resume", "undrain",
			"power_down", "power_up", "powered_down", "powering_down", "powering_up", "power_drain",
			"reboot_requested", "reboot_issued", "reboot_canceled":
		default:
			return false
		}
	}
	return len(s) > 0
}

// Usable reports whether Slurm would start a job on a node in this state.
func (s State) Usable() bool {
	return s.Understood() && s.Has(Idle, Allocated, Mixed) &&
		!s.Has(Drain, Fail, NotResponding, InvalidReg, "powered_down", "powering_down", "reboot_issued")
}

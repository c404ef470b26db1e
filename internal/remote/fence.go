package remote

import (
	"fmt"
	"strings"
)

// Guard holds a script that runs outside a journal to that journal's fence. The
// zero Guard lets everything pass.
type Guard struct {
	// Define goes first in the script, which must be POSIX and may run as root.
	// Check goes just before the change, and ends the script if the fence is down.
	Define, Check string
}

const (
	fencedExit = 113
	fencedWord = "muster: fenced"
)

// Guard returns a guard that trips once the journal has a newer owner or is gone.
func (j *Journal) Guard() Guard {
	// sudo changes HOME, but not the folder in which a command starts.
	folder := strings.Replace(j.folder, `"$HOME"`, `"$_m_home"`, 1)
	return Guard{Check: "_m_guard\n", Define: fmt.Sprintf(`_m_home=$PWD
_m_guard() {
	cat %s.*/owners 2>/dev/null | {
		_m_ours=
		while read -r _m_a _m_b; do
			[ "$_m_a" -le %d ] || exit 1
			[ "$_m_b" != %s ] || _m_ours=1
		done
		[ -n "$_m_ours" ]
	} || { echo '%s' >&2; exit %d; }
}
`, folder, j.fence, j.nonce, fencedWord, fencedExit)}
}

// Tripped reports whether the guard ended the script, which then changed nothing.
func (Guard) Tripped(out Output) bool {
	return out.Exit == fencedExit && strings.Contains(string(out.Stderr), fencedWord)
}

package remote

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/shell"
)

// Command is shell text to run on a host. Script and Env travel on the
// session's stdin: they are in no process's arguments and on no disk.
type Command struct {
	// Script means what it means after "ssh host", unless POSIX is set.
	Script string
	// Env holds NAME=value pairs.
	Env []string
	// Sudo runs the script as root.
	Sudo bool
	// Background leaves the script running. The command fails only if the
	// script does so within a second.
	Background bool
	// POSIX runs the script in a POSIX shell whatever the login shell is.
	POSIX bool
}

// loginCommand is all that sshd is asked to run, and is valid in Bourne shells,
// csh and fish. It runs the loader in the login shell if that is bash, which
// keeps what .bashrc defined, and otherwise in a new bash or, lacking one, in sh.
const loginCommand = `test "$SHELL" -ef /bin/bash && eval '` + loader + `'; ` +
	`test -x /bin/bash && exec /bin/bash --norc -c '` + loader + `'; exec /bin/sh -c '` + loader + `'`

// loader evaluates what [load] wrote to its stdin. It skips a line before
// that, which is a password that sudo did not ask for.
const loader = `while read -r _m_line; do case $_m_line in _m_read*) break;; esac; done; eval "$_m_line"; exit`

// prepare undoes the login scripts' options and IFS, which would break our scripts
// or print the secrets in them. Under set -a, the loader has exported _m_line.
const prepare = `set +aeuvx; if [ -n "$BASH_VERSION" ]; then _m_nl=$'\n'; printf -v IFS ' \t\n'; export -n _m_line; else _m_nl=${IFS#??}; fi`

// readRequest reads one request into _m_line, and nothing beyond it. It fails
// on a request that was cut short, so half a command never runs. Bash reads a
// known length at once; other shells read line by line and byte by byte.
const readRequest = `_m_read() { read -r _m_a _m_b && case $BASH_VERSION in ""|[23].*) _m_line=; while [ $((_m_b -= 1)) -ge 0 ]; do ` +
	`IFS= read -r _m_a || return; _m_line=$_m_line$_m_a$_m_nl; done;; *) LC_ALL=C read -rN "$_m_a" _m_line;; esac; }`

// findShells sets _m_sh to the command that starts another shell like this one,
// and _m_login to the login shell if that is of another kind.
const findShells = `_m_sh=/bin/sh _m_login=
[ -z "$BASH_VERSION" ] || [ ! -x /bin/bash ] || _m_sh='/bin/bash --norc'
[ "$SHELL" -ef "${_m_sh%% *}" ] || _m_login=$SHELL
`

// inLoginShell hands _m_script to a login shell such as zsh or tcsh, through
// the environment. What its start-up files print is not the script's output.
const inLoginShell = `case $_m_login in
*csh) MUSTER_SCRIPT="unsetenv MUSTER_SCRIPT
$_m_script
" exec "$_m_login" -fc 'eval $MUSTER_SCRIPT:q' ;;
*fish) MUSTER_SCRIPT="set -e MUSTER_SCRIPT; $_m_script" exec "$_m_login" -c 'eval "$MUSTER_SCRIPT"' ;;
*) MUSTER_SCRIPT="unset MUSTER_SCRIPT; $_m_script" exec "$_m_login" -c 'exec >&8 2>&9 8>&- 9>&-; eval "$MUSTER_SCRIPT"' 8>&1 9>&2 >/dev/null 2>&1 ;;
esac
`

// quoteLine quotes text as one word of a request, with no line break in it.
// Shells other than bash take quadratic time over a request's lines.
func quoteLine(text string) string {
	return strings.ReplaceAll(shell.Quote(text), "\n", `'"$_m_nl"'`)
}

// request frames shell text for readRequest.
func request(text string) string {
	return fmt.Sprintf("%d %d\n%s\n", len(text)+1, strings.Count(text, "\n")+1, text)
}

// load returns what the loader needs on its stdin to evaluate text. Whatever
// follows on stdin is left for text to read.
func load(text string) string {
	return readRequest + "; " + prepare + `; _m_read && eval "$_m_line"` + "\n" + request("_m_relay="+shell.Quote(inLoginShell)+"\n"+text)
}

func (c Command) check() error {
	if strings.ContainsRune(c.Script, 0) {
		return refusal.Invalid.Errorf("the command holds a NUL byte, which no shell can carry. Remove it")
	}
	for _, pair := range c.Env {
		name, value, found := strings.Cut(pair, "=")
		if !found || !shell.IsName(name) {
			return refusal.Invalid.Errorf("%.40q cannot name an environment variable. Use letters, digits and _, and no digit first", name)
		}
		if strings.ContainsRune(value, 0) {
			return refusal.Invalid.Errorf("the value of %s holds a NUL byte, which no environment can carry. Encode it, for example as base64", name)
		}
	}
	return nil
}

// text returns one line that runs the command as the present user, in a shell
// that it may use up.
func (c Command) text() string {
	var b strings.Builder
	b.WriteString("_m_script=" + quoteLine(c.Script) + "; ")
	for _, pair := range c.Env {
		b.WriteString("export " + quoteLine(pair) + " || exit; ")
	}
	if !c.POSIX {
		b.WriteString(`[ -z "$_m_login" ] || eval "$_m_relay"; `)
	}
	b.WriteString(`set --; eval "$_m_script"`)
	if !c.Background {
		return b.String()
	}
	// The shell's report of a crash would quote the job, secrets and all.
	return "(" + b.String() + ") </dev/null & exec 2>/dev/null; sleep 1; kill -0 $! 2>/dev/null || wait $!"
}

// inPlace returns a line that runs the command and leaves its shell as it was,
// given the names of that shell's functions and aliases. Such a line needs no
// subshell, which saves one fork in two. It returns "" if there is none.
func (c Command) inPlace(defined []string) string {
	commands, ok := shell.SoleJob(c.Script)
	if !ok || c.Background || slices.ContainsFunc(commands, func(name string) bool { return slices.Contains(defined, name) }) {
		return ""
	}
	var b strings.Builder
	for _, pair := range c.Env {
		name, value, _ := strings.Cut(pair, "=")
		if !strings.HasPrefix(name, "MUSTER_") { // other names may mean something to bash
			return ""
		}
		b.WriteString(name + "=" + quoteLine(value) + " ")
	}
	return b.String() + "command eval " + quoteLine(c.Script)
}

// inNewShell returns a command line that starts a new shell under prefix, and
// the input that makes it evaluate text.
func inNewShell(prefix, text string) (line, input string) {
	return prefix + `$_m_sh -c '` + loader + `' sh "$_m_login"`, load("_m_login=$1\n" + text)
}

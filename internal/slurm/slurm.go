// Package slurm drives one Slurm cluster through its command-line tools.
//
// It works with releases from 22.05 on, by reading the delimited and key=value
// text that has kept its shape across them. Every change reads, acts and reads
// back, because Slurm's exit codes are not always true; so every call can be
// repeated after a crash.
package slurm

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/share"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/internal/sleep"
)

// Runner runs a script under sh where Slurm's commands work, with an
// administrator's rights, and returns its standard output. A script that exits
// non-zero is an error that carries its standard error.
type Runner func(ctx context.Context, script string) (string, error)

// Cluster is one Slurm cluster. It is safe for concurrent use, and callers that
// wait at the same time share their calls, so keep one for each cluster.
type Cluster struct {
	run, runOnce   Runner
	reads, changes *share.Sharer[*request, view]
	keys           *share.Sharer[keySource, map[keySource]Key]
	// sruns has an entry for each interactive test job.
	sruns chan struct{}
}

// New returns the cluster that the runners reach. run may repeat a script after
// a lost connection. runOnce, which starts jobs, must not.
func New(run, runOnce Runner) *Cluster {
	c := &Cluster{run: run, runOnce: runOnce, sruns: make(chan struct{}, maxSruns)}
	c.reads, c.changes, c.keys = share.New(0, c.send), share.New(0, c.send), share.New(0, c.readKeys)
	return c
}

// preamble pins down what would otherwise change the tools' output or choices.
const preamble = `set -eu
cd /
export LC_ALL=C SLURM_TIME_FORMAT=%s
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/slurm/bin
unset SLURM_CLUSTERS SQUEUE_USERS SQUEUE_STATES SQUEUE_PARTITION SQUEUE_ACCOUNT SQUEUE_QOS SQUEUE_NAMES
# ask runs a query to which "Node NAME not found" is an answer and not a failure.
ask() {
	if answer=$("$@" 2>&1); then printf '%s\n' "$answer"; return; fi
	case $answer in *"Node "*" not found"*) ;; *) printf '%s\n' "$answer" >&2; exit 1 ;; esac
}
# attempt runs a change whose outcome is read back, and prints only its complaint.
# Without a controller it ends the script, as each further change would wait for one too.
attempt() {
	if answer=$("$@" 2>&1); then return; fi
	case $answer in *"Unable to contact slurm controller"*) printf '%s\n' "$answer" >&2; exit 1 ;; esac
	printf '%s\n' "$answer"
}
as() {
	user=$1
	shift
	if [ -z "$user" ] || [ "$user" = "$(id -un)" ]; then "$@"; else runuser -u "$user" -- "$@"; fi
}
`

// callTimeout is only for a hang: Slurm's tools give up on a controller in ten
// seconds, and a call may first have to wait its turn behind those of other nodes.
const callTimeout = 3 * time.Minute

// separator stands between the outputs of a script's parts.
const separator = "--8<-- muster"

// call runs the parts as one script, which costs one round trip, and returns what each printed.
func (c *Cluster) call(ctx context.Context, action string, parts ...string) ([]string, error) {
	return c.run.call(ctx, action, parts...)
}

func (run Runner) call(ctx context.Context, action string, parts ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	mark := "\nprintf '\\n%s\\n' '" + separator + "'\n"
	out, err := run(ctx, shell.Compact(preamble)+mark+strings.Join(parts, mark)+mark)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", action, err)
	}
	// Whatever a login or a command prefix prints falls outside the marks.
	outputs := strings.Split(out, "\n"+separator+"\n")
	if len(outputs) != len(parts)+2 {
		return nil, fmt.Errorf("%s: the controller's answer is incomplete. Check the cluster's commandPrefix", action)
	}
	outputs = outputs[1 : len(parts)+1]
	for i := range outputs {
		outputs[i] = strings.TrimSpace(outputs[i])
	}
	return outputs, nil
}

// Run runs one command on the controller, as user if that is not empty, and
// returns its output. It is for commands that this package has no method for.
func (c *Cluster) Run(ctx context.Context, user string, argv ...string) (string, error) {
	out, err := c.call(ctx, "run "+argv[0], "as "+shell.Quote(user)+" "+shell.Join(argv...))
	if err != nil {
		return "", err
	}
	return out[0], nil
}

func scontrol(args ...string) string { return shell.Join(append([]string{"scontrol"}, args...)...) }

var nodeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// CheckName refuses a name that Slurm would read as several nodes or as none.
func CheckName(name string) error {
	if !nodeName.MatchString(name) || strings.EqualFold(name, "all") || strings.EqualFold(name, "default") {
		return fmt.Errorf("%q cannot be the name of a Slurm node. Give the host another name", name)
	}
	return nil
}

// pairs reads key=value words. The first of each key wins, because free text comes last.
func pairs(text string) map[string]string {
	values := map[string]string{}
	for word := range strings.FieldsSeq(text) {
		key, value, ok := strings.Cut(word, "=")
		if _, seen := values[key]; ok && !seen {
			values[key] = clean(value)
		}
	}
	return values
}

// clean turns Slurm's words for "no value" into the empty string.
func clean(value string) string {
	switch value = strings.TrimSpace(value); value {
	case "(null)", "N/A", "n/a", "None", "none", "Unknown":
		return ""
	default:
		return value
	}
}

func list(value string) []string {
	return strings.FieldsFunc(clean(value), func(r rune) bool { return r == ',' })
}

// number reads the digits that value starts with; without any it is 0.
func number(value string) int {
	n, _ := strconv.Atoi(value[:len(value)-len(strings.TrimLeft(value, "0123456789"))])
	return n
}

// moment reads a time printed under SLURM_TIME_FORMAT=%s; any other is the zero time.
func moment(value string) time.Time {
	seconds, err := strconv.ParseInt(value, 10, 64)
	if err != nil || seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}

// oneLine makes a tool's complaint fit into a sentence.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// poll calls check, often at first, until it is done or fails, or ctx ends.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := sleep.For(ctx, wait); err != nil {
			return err
		}
	}
}

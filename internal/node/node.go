// Package node reads and changes a machine that is becoming a compute node.
//
// It needs only a POSIX shell there. Every change is an Action that can be
// repeated safely, and says beforehand which files and services it touches, so
// that a caller can store that list first and revert it much later. What stood
// there before stays on the machine, under /var/lib/muster.
package node

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

var (
	//go:embed scripts/common.sh
	commonScript string
	//go:embed scripts/files.sh
	filesScript string
	//go:embed scripts/services.sh
	servicesScript string
	//go:embed scripts/dial.sh
	dialScript string
	//go:embed scripts/probe.sh
	probeScript string
	//go:embed scripts/install.sh
	installScript string
)

// Host runs a script under sh as root on one machine, and returns its standard
// output. A script that exits non-zero is an *ExitError.
type Host func(ctx context.Context, script, stdin string) (string, error)

// ExitError is a script that ran and failed.
type ExitError struct {
	Code   int
	Stderr string
}

// maxComplaint bounds how much of a failed script's output an error carries.
const maxComplaint = 1500

func (e *ExitError) Error() string {
	text := strings.TrimSpace(e.Stderr)
	if text == "" {
		return fmt.Sprintf("exit status %d", e.Code)
	}
	return strings.ToValidUTF8(text[max(0, len(text)-maxComplaint):], "")
}

// Exited reports whether err is a script that ran and failed, as opposed to a
// machine that gave no answer.
func Exited(err error) bool {
	_, ok := errors.AsType[*ExitError](err)
	return ok
}

// Action is one repeatable change to a machine.
type Action struct {
	script string
	// stdin carries what must not appear in a script: one line per secret.
	stdin   string
	changes Changes
}

// Sequence joins actions into one, which stops at the first failure and costs
// one round trip.
func Sequence(actions ...Action) Action {
	var all Action
	for _, action := range actions {
		all.script += action.script
		all.stdin += action.stdin
		all.changes = all.changes.With(action.changes)
	}
	return all
}

// Run is an action that runs a line of shell and touches nothing. The line can
// read input from its standard input, where it is seen by nobody.
func Run(line, input string) Action {
	return Action{script: "read -r input\nprintf '%s\\n' \"$input\" | " + line + "\n", stdin: strings.ReplaceAll(input, "\n", " ") + "\n"}
}

// Changes lists what the action touches. Store it before applying the action.
func (a Action) Changes() Changes { return a.changes }

// Script is the whole text that Apply runs, for callers that run it their own
// way. It holds no secret, so an action that writes one needs Apply.
func (a Action) Script() string {
	return shell.Compact(commonScript+filesScript+servicesScript) + a.script
}

// Apply runs the actions in order and returns what they printed.
func (h Host) Apply(ctx context.Context, actions ...Action) (string, error) {
	all := Sequence(actions...)
	if all.script == "" {
		return "", nil
	}
	out, err := h(ctx, all.Script(), all.stdin)
	return strings.TrimSpace(out), err
}

// Changes names the files and services that actions touched.
type Changes struct {
	Files    []string  `bson:"files,omitempty" json:"files,omitempty"`
	Services []Service `bson:"services,omitempty" json:"services,omitempty"`
}

// Empty reports whether nothing was touched.
func (c Changes) Empty() bool { return len(c.Files)+len(c.Services) == 0 }

// With returns both lists together, each file and service once.
func (c Changes) With(more Changes) Changes {
	all := Changes{Files: slices.Clone(c.Files), Services: slices.Clone(c.Services)}
	for _, file := range more.Files {
		if !slices.Contains(all.Files, file) {
			all.Files = append(all.Files, file)
		}
	}
	for _, service := range more.Services {
		if !slices.ContainsFunc(all.Services, func(s Service) bool { return s.Unit == service.Unit }) {
			all.Services = append(all.Services, service)
		}
	}
	return all
}

// Revert puts the files and services back as they were before the first action
// touched them. What was listed but never touched is left alone, as is a file
// that someone has edited since, unless it holds a secret.
func (c Changes) Revert() Action {
	var script strings.Builder
	for _, s := range slices.Backward(c.Services) {
		script.WriteString(s.use() + "if remembered; then stop; was enabled || disable; fi\n")
	}
	for _, file := range slices.Backward(c.Files) {
		script.WriteString(command("restore", file) + reloadAfter(file))
	}
	for _, s := range c.Services {
		script.WriteString(s.use() + "if was enabled; then enable; fi\nif was running; then\n" + s.start() + "fi\nforget\n")
	}
	return Action{script: script.String()}
}

// command renders one line of script in which every word stays a word.
func command(argv ...string) string {
	return shell.Join(argv...) + "\n"
}

func assign(name, value string) string {
	return name + "=" + shell.Quote(value) + "\n"
}

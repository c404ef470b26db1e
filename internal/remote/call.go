package remote

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

// Call is Run in a shell that the connection keeps, which saves a round trip and
// the login scripts. It is for muster's own scripts: they must be safe to repeat,
// and leave nothing behind that holds their stdout. stdin is text, and Stderr
// lacks its final newlines.
func (c *Conn) Call(ctx context.Context, command Command, stdin string) (Output, error) {
	text, _, err := c.subshellText(ctx, command, stdin)
	if err != nil {
		return Output{}, err
	}
	line := "_m_call " + shell.Quote(text)
	stdout, stderr := boundedBuffer{limit: MaxOutput}, boundedBuffer{limit: MaxOutput}
	code, err := c.put(ctx, question{func(*supervisor) string { return line }, "exit", &stdout, &stderr})
	if err != nil && ctx.Err() != nil {
		return Output{}, fmt.Errorf("run a command on %s: %w", c.target.label(), err)
	} else if err != nil {
		return Output{}, err
	}
	exit, err := strconv.Atoi(code)
	if err != nil {
		return Output{}, fmt.Errorf("%s gave the unexpected exit code %.80q", c.target.label(), code)
	}
	return Output{Stdout: stdout.data, Stderr: stderr.data, Exit: exit}, nil
}

// subshellText returns the line that runs the command in a subshell of a
// supervisor, and whether that goes through sudo.
func (c *Conn) subshellText(ctx context.Context, command Command, stdin string) (text string, asRoot bool, err error) {
	if err := command.check(); err != nil {
		return "", false, err
	}
	if strings.ContainsRune(stdin, 0) {
		return "", false, errors.New("the input holds a NUL byte, which no shell can carry")
	}
	text = command.text()
	alone := text
	if stdin == "" {
		alone = "exec </dev/null\n" + text
	}
	var line, input string
	if command.Sudo {
		if line, input, err = c.asRoot(ctx, alone); err != nil {
			return "", false, err
		}
	}
	switch asRoot = line != ""; {
	case asRoot:
	case strings.Contains(command.Script, "$$") || strings.Contains(command.Script, "${$}"):
		// In a subshell, $$ would be the supervisor.
		line, input = inNewShell("", alone)
	case stdin != "":
		line = "{ " + text + "; }"
	default:
		return text, false, nil
	}
	// A shell reports a job that a signal ended by its text, which holds secrets here.
	return "exec 3>&2 2>/dev/null; printf %s " + quoteLine(input+stdin) + " | " + line + " 2>&3 3>&-", asRoot, nil
}

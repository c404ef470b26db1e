package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/runner"
)

const maxScriptBytes = 1 << 20

// scriptStage runs a script with its own interpreter. The script is piped to it,
// so it is on no disk and works where /tmp is noexec.
type scriptStage struct {
	Script      string   `yaml:"script"`
	File        string   `yaml:"file"`
	Interpreter string   `yaml:"interpreter"`
	Args        []string `yaml:"args"`

	site  *Site
	text  perStage[string]
	first pin
}

func (s *scriptStage) Validate() error {
	if (strings.TrimSpace(s.Script) == "") == (s.File == "") {
		return errors.New("script or file is needed, and not both; write the script, or name one in the files folder")
	}
	return checkInFilesFolder(s.site, "file", s.File)
}

func (s *scriptStage) Describe() string {
	if s.File != "" {
		return strings.TrimSpace(s.Interpreter + " " + shell.Join(append([]string{s.File}, s.Args...)...))
	}
	if s.Interpreter == "" && len(s.Args) == 0 {
		return s.Script
	}
	return strings.TrimSpace(s.Interpreter+" SCRIPT "+shell.Join(s.Args...)) + ", where SCRIPT is:\n" + s.Script
}

func (s *scriptStage) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	text, err := s.text.get(ctx, step, func() (string, error) { return s.read(ctx, step) })
	if err != nil && step.Resumed {
		// The script may be running. Exec reattaches to it if so, and runs this in its place if not.
		return runner.Exited(step.Exec(ctx, "", remote.Command{Script: "printf '%s\\n' " + shell.Quote(err.Error()) + "; exit 1", POSIX: true}))
	} else if err != nil {
		return runner.Failed(err)
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	shebang, found := strings.CutPrefix(firstLine, "#!")
	if !found {
		shebang = ""
	}
	argv := strings.Fields(cmp.Or(strings.TrimSpace(s.Interpreter), strings.TrimSpace(shebang), "sh"))
	argv = append(append(argv, "/dev/fd/3"), s.Args...)
	cmd := step.Command("printf %s " + shell.Quote(text) + " 2>/dev/null | " + shell.Join(argv...) + " 3<&0 </dev/null")
	cmd.POSIX, cmd.Background = true, step.Stage.Background
	return runner.Exited(step.Exec(ctx, "", cmd))
}

func (s *scriptStage) read(ctx context.Context, step *runner.Step) (string, error) {
	if s.File == "" {
		return s.Script, nil
	}
	path, text, err := readInFilesFolder(s.site, s.File, maxScriptBytes+1)
	if err != nil {
		return "", err
	}
	if len(text) > maxScriptBytes {
		return "", fmt.Errorf("%s is larger than %d KiB. Send it with a File stage and run it with a command", s.File, maxScriptBytes>>10)
	}
	script := plain.Text(string(text))
	if strings.TrimSpace(script) == "" {
		return "", fmt.Errorf("%s is empty, so there is nothing to run. Check %s", s.File, path)
	}
	return script, s.first.hold(ctx, step, s.File, remote.Bytes([]byte(script)))
}

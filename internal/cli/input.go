package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
)

// readText returns a text file, or standard input for "-". An empty path gives "".
func (a *app) readText(path string) (string, error) {
	from := a.stdin
	switch path {
	case "":
		return "", nil
	case "-":
		if a.stdin = nil; from == nil {
			return "", refusal.Invalid.Errorf("Standard input can stand for only one file. Name the others.")
		}
		path = "Standard input"
	default:
		file, err := os.Open(path)
		if err != nil {
			return "", refusal.Invalid.Errorf("Cannot %w.", err)
		}
		defer file.Close()
		from = file
	}
	content, err := io.ReadAll(io.LimitReader(from, api.LargeBody+1))
	switch text := plain.Text(string(content)); {
	case err != nil:
		return "", refusal.Invalid.Errorf("Cannot %w.", err)
	case len(content) > api.LargeBody:
		return "", refusal.TooLarge.Errorf("%s is larger than the limit of %s.", path, humanize.IBytes(api.LargeBody))
	case !utf8.ValidString(text):
		return "", refusal.Invalid.Errorf("%s is not UTF-8 text. Save it as UTF-8.", path)
	default:
		return text, nil
	}
}

// readSecret is readText for a value that must not show: on a terminal, "-"
// asks for it without echo. A value of one line loses the line ends and blank
// lines around it.
func (a *app) readSecret(ctx context.Context, what, path string) (string, error) {
	if file, ok := a.stdin.(*os.File); ok && path == "-" && term.IsTerminal(int(file.Fd())) {
		fmt.Fprintf(a.errs, "%s: ", what)
		defer fmt.Fprintln(a.errs)
		return askQuietly(ctx, file)
	}
	text, err := a.readText(path)
	if err != nil || path == "" {
		return "", err
	}
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	switch {
	case len(lines) == 0:
		return "", refusal.Invalid.Errorf("%s is empty. Check the file or variable that it came from.", what)
	case len(lines) > 1:
		return text, nil
	case lines[0] != strings.TrimSpace(lines[0]):
		return "", refusal.Invalid.Errorf("%s starts or ends with a space. Remove it or, if it belongs there, type the value at the prompt.", what)
	}
	return lines[0], nil
}

// askQuietly reads a line in raw mode, where Ctrl-C is a key and not a signal
// that would leave the terminal without echo.
func askQuietly(ctx context.Context, terminal *os.File) (string, error) {
	before, err := term.MakeRaw(int(terminal.Fd()))
	if err != nil {
		return "", fmt.Errorf("turn off the terminal's echo: %w", err)
	}
	restore := func() { _ = term.Restore(int(terminal.Fd()), before) }
	defer restore()
	defer context.AfterFunc(ctx, restore)()
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{terminal, io.Discard}, "").ReadPassword("")
	if err != nil {
		return "", exitInterrupted
	}
	return line, nil
}

// inFile puts a file's name on the mistakes found in it.
func inFile(path string, err error) error {
	if refused := refusal.As(err); refused != nil {
		return refused.Kind.Errorf("%s:\n%w", path, err)
	}
	return err
}

// pairs reads arguments of the form name=value.
func pairs(args []string) (map[string]string, error) {
	values := map[string]string{}
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		if _, twice := values[name]; twice {
			return nil, refusal.Invalid.Errorf("%s is given twice. Give it once.", name)
		} else if !ok || name == "" {
			return nil, refusal.Invalid.Errorf("%.80q is not of the form name=value.", arg)
		}
		values[name] = value
	}
	return values, nil
}

// onRun returns a command whose first argument is a run's number. It takes as
// many arguments as use has words after the first.
func (a *app) onRun(use, short string, do func(ctx context.Context, id ops.RunID, rest []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(len(strings.Fields(use)) - 1), ValidArgsFunction: a.completeRuns,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := runID(args[0])
			if err != nil {
				return err
			}
			return do(cmd.Context(), id, args[1:])
		},
	}
}

func runID(arg string) (ops.RunID, error) {
	id, err := strconv.ParseInt(strings.TrimPrefix(arg, "#"), 10, 64)
	if err != nil || id < 1 {
		return ops.RunID{}, refusal.Invalid.Errorf("%.80q is not a run's number. `muster runs` lists them.", arg)
	}
	return ops.RunID{ID: id}, nil
}

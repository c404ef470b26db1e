package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/refusal"
)

// exitCode is an error that ends the program with that code and no further message.
type exitCode int

// The exit codes, as docs/cli.md lists them.
const (
	exitFailed      exitCode = 1
	exitInvalid     exitCode = 2
	exitDenied      exitCode = 3
	exitNotFound    exitCode = 4
	exitConflict    exitCode = 5
	exitUnavailable exitCode = 6
	exitCancelled   exitCode = 7
	exitUnknown     exitCode = 8
	exitInterrupted exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// exit reports err and returns the exit code that goes with it.
func (a *app) exit(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return int(exitInterrupted)
	}
	report := api.Error{Text: err.Error(), Kind: api.KindInternal}
	if refused := refusal.As(err); refused != nil {
		report.Kind = refused.Kind
	}
	if a.json {
		_ = writeJSON(a.errs, report) // there is nowhere left to report to
	} else {
		fmt.Fprintln(a.errs, "muster:", report.Text)
	}
	return int(exitCodeOf(report.Kind))
}

func exitCodeOf(kind refusal.Kind) exitCode {
	switch kind {
	case refusal.Invalid, refusal.TooLarge:
		return exitInvalid
	case refusal.Unauthenticated, refusal.Forbidden:
		return exitDenied
	case refusal.NotFound:
		return exitNotFound
	case refusal.Conflict:
		return exitConflict
	case refusal.Unavailable, refusal.TooMany:
		return exitUnavailable
	default:
		return exitFailed
	}
}

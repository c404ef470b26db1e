// Command muster runs staged jobs over SSH and scales Slurm clusters.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster-ops/muster/internal/cli"
)

// version is stamped in with -ldflags "-X main.version=...".
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, version, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// Command muster runs staged jobs over SSH and scales Slurm clusters.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/muster-ops/muster/internal/cli"
)

// version is stamped in with -ldflags "-X main.version=...".
var version string

// heapFloor is allocated and never touched, so it takes no pages but counts as
// live. muster's own heap is so small that the collector would otherwise run
// every few megabytes, all through a large list. Go has no setting for this.
const heapFloor = 16 << 20

func main() {
	floor := make([]byte, heapFloor)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second ends the process at once.
	context.AfterFunc(ctx, stop)
	code := cli.Run(ctx, version, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	runtime.KeepAlive(floor)
	os.Exit(code)
}

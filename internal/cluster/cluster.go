// Package cluster ties the config's clusters and pools to the stored hosts. It
// knows what makes a host a spare, and the moves by which one becomes a node
// and stops being one. The stages call those moves in order.
package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/kube"
	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
)

// Site is where clusters and pools are looked up.
type Site struct {
	Config *config.Config
	Store  *store.Store
	Fleet  *fleet.Fleet
	// Slinky returns the operator in one of the config's Kubernetes clusters.
	Slinky func(ctx context.Context, kubernetes string) (*kube.Slinky, error)
	// Known makes all who look a cluster up share their calls to it. It may be nil.
	Known *Known
}

// Known holds the clusters that have been looked up. The zero value is ready for use.
type Known struct{ byName sync.Map }

// Cluster is a configured Slurm cluster.
type Cluster struct {
	*slurm.Cluster
	Name     string
	Settings config.Cluster
	site     Site
	ports    ports
}

// Cluster returns the cluster of that name without connecting to it.
func (s Site) Cluster(name string) (*Cluster, error) {
	settings, found := s.Config.Clusters[name]
	if !found {
		return nil, notConfigured("cluster", name, slices.Sorted(maps.Keys(s.Config.Clusters)))
	}
	run := controllerRunner(settings, s.Fleet.Call)
	c := &Cluster{
		Cluster: slurm.New(run, controllerRunner(settings, s.Fleet.Run)), Name: name, Settings: settings, site: s,
		ports: newPorts(func(ctx context.Context, script, _ string) (string, error) { return run(ctx, script) }),
	}
	if s.Known != nil {
		first, _ := s.Known.byName.LoadOrStore(name, c)
		return first.(*Cluster), nil
	}
	return c, nil
}

func notConfigured(kind, name string, known []string) error {
	if len(known) == 0 {
		return refusal.NotFound.Errorf("There is no %s %.80q, for the config lists none. Add it under %[1]ss.", kind, name)
	}
	return refusal.NotFound.Errorf("There is no %s %.80q.%s The %[1]ss are %[4]s.", kind, name, suggest.Hint(name, known), strings.Join(known, ", "))
}

// controllerRunner runs scripts where Slurm's commands run: locally, or through onHost.
func controllerRunner(settings config.Cluster, onHost func(context.Context, string, remote.Command) (remote.Output, error)) slurm.Runner {
	return func(ctx context.Context, script string) (string, error) {
		if settings.CommandPrefix != "" {
			// As an argument, for a prefix such as "docker exec" passes no standard input.
			script = settings.CommandPrefix + " sh -c " + shell.Quote(script)
		}
		if settings.Local {
			return runLocally(ctx, script)
		}
		command := remote.Command{Script: script, POSIX: true, Sudo: settings.CommandPrefix == ""}
		out, err := onHost(ctx, settings.Controller, command)
		if refused := refusal.As(err); refused != nil && refused.Kind == refusal.NotFound {
			return "", fmt.Errorf("cannot reach the controller: %w Store it with muster host add, or correct the config's controller", err)
		} else if err != nil {
			return "", fmt.Errorf("cannot reach the controller: %w", err)
		}
		return result(out)
	}
}

func runLocally(ctx context.Context, script string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "sh", "-c", script)
	command.Stderr, command.WaitDelay = &stderr, time.Second
	stdout, err := command.Output()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && ctx.Err() == nil {
		return "", &node.ExitError{Code: exit.ExitCode(), Stderr: stderr.String()}
	}
	return string(stdout), err
}

// ShellOver returns the root shell of the host that connect reaches.
func ShellOver(connect func(context.Context) (*remote.Conn, error)) node.Host {
	return func(ctx context.Context, script, stdin string) (string, error) {
		conn, err := connect(ctx)
		if err != nil {
			return "", err
		}
		out, err := conn.Call(ctx, AsRoot(script), stdin)
		if err != nil {
			return "", err
		}
		return result(out)
	}
}

// AsRoot is the command that runs one of package node's scripts.
func AsRoot(script string) remote.Command {
	return remote.Command{Script: script, POSIX: true, Sudo: true}
}

func result(out remote.Output) (string, error) {
	if out.Exit != 0 {
		return "", &node.ExitError{Code: out.Exit, Stderr: string(out.Stderr)}
	}
	return string(out.Stdout), nil
}

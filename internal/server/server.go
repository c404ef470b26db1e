// Package server wires muster's parts together and runs them.
package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ops/muster/handlers"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/runner/stages"
	"github.com/muster-ops/muster/store"
)

// Options says how to serve.
type Options struct {
	Config  *config.Config
	Log     *slog.Logger
	Version string
	// Ready, if set, is called once requests are accepted.
	Ready func(url, adminToken string)
	// Private serves one command of the command line: on a free loopback port,
	// without TLS, and with nothing that starts or reports runs by itself.
	// It works only on the runs that begin meanwhile, and the one last sent on Carry.
	Private bool
	Carry   <-chan int64
}

// parts is what features plug into before anything starts.
type parts struct {
	Options
	site *stages.Site
	ops  *ops.Ops

	observer   runner.Observer
	mounts     []handlers.Mount
	collectors []prometheus.Collector
	// loops run until their context ends.
	loops []func(context.Context)
}

// Run serves until ctx ends, then hands its runs over and returns.
func Run(ctx context.Context, o Options) error {
	if o.Private {
		private := *o.Config
		private.Listen, private.Port, private.TLS = "127.0.0.1", 0, config.TLS{}
		o.Config = &private
	}
	s, err := OpenStore(ctx, o.Config)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }() // every write is durable already
	token, _, err := fileOnce(o.Config.DataDir, AdminTokenFile, func() string { return "muster_" + rand.Text() })
	if err != nil {
		return err
	}
	pool, err := remote.NewPool(remote.Options{KnownHostsFiles: o.Config.SSH.KnownHosts, HostCAs: o.Config.SSH.HostCAs})
	if err != nil {
		return err
	}
	defer pool.Close()
	p := &parts{Options: o, site: &stages.Site{Config: o.Config, Store: s, Fleet: fleet.New(s, pool, o.Config.SSH.Strict), Log: o.Log}}
	if err := p.assemble(token); err != nil {
		return err
	}
	return p.serve(ctx, token)
}

func (p *parts) assemble(adminToken string) error {
	if err := p.site.Connect(); err != nil {
		return err
	}
	kinds := stages.Table(p.site)
	p.ops = ops.New(p.site, kinds, adminToken)
	p.every("write log files", time.Second, p.ops.WriteLogFiles)
	if !p.Private {
		for _, add := range []func() error{p.addMetrics, p.addSlack, p.addTriggers, p.addPools, p.addRetention, p.addConsole} {
			if err := add(); err != nil {
				return err
			}
		}
	}
	options := runner.Options{
		Store: p.site.Store, Fleet: p.site.Fleet, Kinds: kinds, Log: p.Log,
		ApprovalTTL: p.Config.Approvals.ExpireAfter, Observer: p.observer,
	}
	if p.Private {
		options.Only = p.ownRuns()
	}
	p.loops = append(p.loops, runner.New(options).Run)
	return nil
}

// ownRuns keeps a command from carrying on, unasked, what a stopped server left unfinished.
func (p *parts) ownRuns() func(*store.Run) bool {
	began := time.Now().Truncate(time.Millisecond) // as the store keeps times
	var carried atomic.Int64
	p.loops = append(p.loops, func(ctx context.Context) {
		for {
			select {
			case id := <-p.Carry:
				carried.Store(id)
				p.site.Store.Announce(store.TopicLine)
			case <-ctx.Done():
				return
			}
		}
	})
	return func(run *store.Run) bool { return run.ID == carried.Load() || !run.Created.Before(began) }
}

func (p *parts) serve(ctx context.Context, adminToken string) error {
	web, err := handlers.New(handlers.Options{Config: p.Config, Ops: p.ops, Log: p.Log, Version: p.Version, Mounts: p.mounts, Collectors: p.collectors})
	if err != nil {
		return err
	}
	address := net.JoinHostPort(p.Config.Listen, strconv.Itoa(p.Config.Port))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return refusal.Conflict.Errorf("Cannot listen on %s: %w. Set another port or listen address in the config.", address, err)
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, loop := range p.loops {
		loops.Go(func() { loop(ctx) })
	}
	url := localURL(listener.Addr(), p.Config.TLS != config.TLS{})
	p.Log.Info("muster is ready", "url", url, "version", p.Version, "dataDir", p.Config.DataDir)
	if p.Ready != nil {
		p.Ready(url, adminToken)
	}
	return web.Serve(ctx, listener)
}

// localURL is where a client on this machine reaches the listener.
func localURL(listening net.Addr, secure bool) string {
	host, port, _ := net.SplitHostPort(listening.String()) // a TCP address always splits
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http"
	if secure {
		scheme = "https"
	}
	return fmt.Sprintf("%s://%s", scheme, net.JoinHostPort(host, port))
}

// every adds a loop that calls pass at once and then at each interval. A
// failure is logged when it begins, and a panic does not end the loop.
func (p *parts) every(what string, interval time.Duration, pass func(context.Context) error) {
	guarded := func(ctx context.Context) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
		}()
		return pass(ctx)
	}
	p.loops = append(p.loops, func(ctx context.Context) {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for failing := false; ctx.Err() == nil; {
			err := guarded(ctx)
			if err != nil && ctx.Err() == nil && (!failing || !store.IsOutage(err)) {
				p.Log.Warn("cannot "+what, "error", err)
			}
			failing = err != nil
			select {
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
	})
}

// Package handlers is muster's HTTP front end. Each handler parses a request,
// calls one method of ops and formats the answer.
package handlers

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"math"
	"net"
	"runtime/debug"
	"time"

	"github.com/gofiber/fiber/v3"
	recovery "github.com/gofiber/fiber/v3/middleware/recover"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/ops"
)

const (
	maxHeaderBytes = 32 << 10
	readTimeout    = time.Minute
	idleTimeout    = 2 * time.Minute
	// shutdownGrace is how long requests in flight get to finish.
	shutdownGrace = 3 * time.Second
)

// Options is what a Server is made from.
type Options struct {
	Config  *config.Config
	Ops     *ops.Ops
	Log     *slog.Logger
	Version string
	// Mounts add the routes that need more than Config and Ops, such as Slack's.
	Mounts []Mount
	// Collectors add figures to /metrics.
	Collectors []prometheus.Collector
}

// Server answers HTTP requests.
type Server struct {
	router *Router
	tls    *tls.Config
	// endStreams ends every event stream. An open one would hold up shutdown.
	endStreams context.CancelFunc
}

// New builds the route table. It starts nothing.
func New(options Options) (*Server, error) {
	secure, err := tlsConfig(options.Config.TLS.Cert, options.Config.TLS.Key, options.Log)
	if err != nil {
		return nil, err
	}
	r := &Router{
		Options:  options,
		requests: newLimiter(requestRate, requestBurst),
		failures: newLimiter(failureRate, failureBurst),
	}
	r.app = fiber.New(fiber.Config{
		ErrorHandler: r.sendError,
		// Fiber serves the route table and nothing else.
		DisableHeadAutoRegister: true,
		DisableFlashMessages:    true,
		// Without this, a string kept from one request turns into the next request's bytes.
		Immutable:     true,
		CaseSensitive: true,
		// Bodies stay on the wire until the caller is known and the route's own limit applies.
		StreamRequestBody: true,
		BodyLimit:         math.MaxInt32,
		ReadBufferSize:    maxHeaderBytes,
		ReadTimeout:       readTimeout,
		IdleTimeout:       idleTimeout,
		// Headers about the caller are believed only from a listed proxy.
		TrustProxy:         true,
		TrustProxyConfig:   fiber.TrustProxyConfig{Proxies: options.Config.Proxy.Trusted},
		ProxyHeader:        options.Config.Proxy.Header,
		EnableIPValidation: true,
	})
	r.app.Use(r.frame, recovery.New(recovery.Config{
		EnableStackTrace: true,
		StackTraceHandler: func(c fiber.Ctx, cause any) {
			r.Log.Error("handler panicked", "path", c.Path(), "cause", cause, "stack", string(debug.Stack()))
		},
	}))
	for _, mount := range append(features(), options.Mounts...) {
		mount(r)
	}
	server := &Server{router: r, tls: secure}
	r.streams, server.endStreams = context.WithCancel(context.Background())
	r.app.Hooks().OnPreShutdown(func() error { server.endStreams(); return nil })
	r.app.Hooks().OnPostShutdown(func(err error) error {
		if err != nil {
			r.Log.Warn("stopped with connections still open", "error", err)
		}
		return nil
	})
	return server, nil
}

// Serve answers requests on listener, over TLS if that is configured, until
// ctx ends. It closes the listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.endStreams()
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	err := s.router.app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true, GracefulContext: ctx, ShutdownTimeout: shutdownGrace})
	if err != nil || ctx.Err() == nil {
		return fmt.Errorf("serve HTTP on %s: %w", listener.Addr(), cmp.Or(err, net.ErrClosed))
	}
	return nil
}

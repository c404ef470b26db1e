package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/server"
)

// startingFor is how long a server started just before this command gets to appear.
const startingFor = 2 * time.Second

// connect returns the client for the server that this command talks to.
func (a *app) connect(ctx context.Context) (_ *api.Client, err error) {
	if a.client != nil {
		return a.client, nil
	}
	address, token := strings.TrimSpace(os.Getenv("MUSTER_URL")), strings.TrimSpace(os.Getenv("MUSTER_TOKEN"))
	if address != "" && token != "" && !a.local {
		a.client, err = api.NewClient(address, token, nil)
		return a.client, err
	}
	found, err := a.findServer()
	for waited := time.Now(); errors.Is(err, errNoServer) && !a.local && address == "" && time.Since(waited) < startingFor; {
		time.Sleep(startingFor / 20)
		found, err = a.findServer()
	}
	switch {
	case a.local && errors.Is(err, errNoServer):
		a.client, err = a.startPrivate(ctx)
	case !a.local && address != "" && strings.TrimRight(address, "/") != found.url:
		// The admin token goes to no address but its own server's.
		err = refusal.Unauthenticated.Errorf("MUSTER_URL is set and MUSTER_TOKEN is not. Set it to a token from `muster token create`.")
	case errors.Is(err, errNoServer):
		err = refusal.Unavailable.Errorf("No server is running on this machine. Start one with `muster serve`, set MUSTER_URL and MUSTER_TOKEN for one elsewhere, or add --local to work without one.")
	case err == nil:
		a.client, err = found.client(token)
	}
	return a.client, err
}

// configPath returns the config that --config or MUSTER_CONFIG names, or else
// the one that `muster init` left in this folder. It is empty if there is none.
func (a *app) configPath() (string, error) {
	if _, err := os.Lstat(defaultConfig); a.configFile != "" || err != nil {
		return a.configFile, nil
	}
	return defaultConfig, checkOwner(defaultConfig)
}

// loadConfig reads the config with one of the loaders of package config.
func (a *app) loadConfig[T any](load func(path string) (T, error)) (loaded T, err error) {
	path, err := a.configPath()
	if err != nil {
		return loaded, err
	}
	return load(path)
}

// findServer looks for a live server in the config's data folder and, unless
// --config or --local insists on that one, in the other usual places.
func (a *app) findServer() (localServer, error) {
	dataDir, err := a.loadConfig(config.DataDirOf)
	if refusal.Is(err, refusal.Invalid) && a.configFile == "" && !a.local {
		dataDir = config.DefaultDataDir // a config that is being edited must not stand in the way of `muster pause`
	} else if err != nil {
		return localServer{}, err
	}
	found, err := serverIn(dataDir)
	if err == nil && a.configFile == "" && dataDir == config.DefaultDataDir {
		err = checkOwner(dataDir)
	}
	for _, other := range []string{lastServerLink(), systemDataDir} {
		if errors.Is(err, errNoServer) && !a.local && a.configFile == "" && other != "" {
			found, err = serverIn(other)
		}
	}
	return found, err
}

// serverless reports whether there is no server to talk to.
func (a *app) serverless() bool {
	_, err := a.findServer()
	return errors.Is(err, errNoServer) && (a.local || os.Getenv("MUSTER_URL") == "")
}

// localIfNoServer turns on --local when there is no server. It does not make a
// store in whatever folder the user happens to be in.
func (a *app) localIfNoServer() error {
	if a.local || !a.serverless() {
		return nil
	}
	path, err := a.configPath()
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(config.DefaultDataDir, server.AdminTokenFile)); err != nil && path == "" {
		return refusal.Unavailable.Errorf("No server is running, and there is no store in ./data to take hosts from. Make one with `muster --local host add`, or name another with --config.")
	}
	a.local = true
	return nil
}

// privateServer is the server inside a command.
type privateServer struct {
	// carry takes the number of an earlier run that is to go on.
	carry chan<- int64
	stop  func() error
}

// startPrivate serves the store from this process until disconnect, so that a
// command means the same with and without a server.
func (a *app) startPrivate(ctx context.Context) (*api.Client, error) {
	cfg, err := a.loadConfig(config.Load)
	if err != nil {
		return nil, err
	}
	// It outlives an interrupt, so that the command can still cancel its run.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	ready, ended := make(chan [2]string, 1), make(chan error, 1)
	carry := make(chan int64, 1)
	go func() {
		ended <- server.Run(serving, server.Options{
			Config: cfg, Version: a.version, Private: true, Carry: carry,
			Log:   slog.New(slog.NewTextHandler(a.errs, &slog.HandlerOptions{Level: slog.LevelError})),
			Ready: func(url, token string) { ready <- [2]string{url, token} },
		})
	}()
	select {
	case at := <-ready:
		a.private = &privateServer{carry: carry, stop: func() error {
			stop()
			return <-ended
		}}
		return api.NewClient(at[0], at[1], nil)
	case err := <-ended:
		stop()
		return nil, cmp.Or(err, errNoServer)
	}
}

func (a *app) disconnect() error {
	if a.client != nil {
		a.client.Close()
	}
	if a.private != nil {
		return a.private.stop()
	}
	return nil
}

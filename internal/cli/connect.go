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

// findServer looks for a live server in the data folder that --config names or,
// without one, in the usual places. --local means this folder's store and no other.
func (a *app) findServer() (localServer, error) {
	places := []string{defaultDataDir, lastServerLink(), systemDataDir}
	if a.configFile != "" {
		dataDir, err := config.DataDirOf(a.configFile)
		if err != nil {
			return localServer{}, err
		}
		places = []string{dataDir}
	}
	for _, dataDir := range places {
		if dataDir == "" {
			continue
		}
		found, err := serverIn(dataDir)
		if err == nil && a.configFile == "" && dataDir == defaultDataDir {
			err = checkOwner(dataDir)
		}
		if a.local || !errors.Is(err, errNoServer) {
			return found, err
		}
	}
	return localServer{}, errNoServer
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
	if _, err := os.Stat(filepath.Join(defaultDataDir, server.AdminTokenFile)); err != nil && a.configFile == "" {
		return refusal.Unavailable.Errorf("No server is running, and there is no store in ./data to take hosts from. Make one with `muster --local host add`, or name another with --config.")
	}
	a.local = true
	return nil
}

// startPrivate serves the store from this process until disconnect, so that a
// command means the same with and without a server.
func (a *app) startPrivate(ctx context.Context) (*api.Client, error) {
	cfg, err := config.Load(a.configFile)
	if err != nil {
		return nil, err
	}
	// It outlives an interrupt, so that the command can still cancel its run.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	ready, ended := make(chan [2]string, 1), make(chan error, 1)
	go func() {
		ended <- server.Run(serving, server.Options{
			Config: cfg, Version: a.version, Private: true,
			Log:   slog.New(slog.NewTextHandler(a.errs, &slog.HandlerOptions{Level: slog.LevelError})),
			Ready: func(url, token string) { ready <- [2]string{url, token} },
		})
	}()
	select {
	case at := <-ready:
		a.stopPrivate = func() error {
			stop()
			return <-ended
		}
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
	if a.stopPrivate != nil {
		return a.stopPrivate()
	}
	return nil
}

package stages

import (
	"context"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
)

func saltKinds(site *Site) []task.Kind {
	// The two waits keep their own time, so that they can say why it ran out.
	stage := func(does string) saltStage { return saltStage{joinStage{site: site, does: does}} }
	wait := func(does string) saltStage {
		return saltStage{joinStage{site: site, does: does, timeout: runner.NoTimeout}}
	}
	return []task.Kind{
		{Mode: "Salt", Type: "Function", New: func() task.Action { return &saltFunction{site: site} }},
		{Mode: "Salt", Type: "State", New: func() task.Action { return &saltState{site: site} }},
		{Mode: "Salt", Type: "Preflight", New: func() task.Action {
			return &saltPreflight{stage("check that the host can become a minion of the Salt master")}
		}},
		{Mode: "Salt", Type: "Install", New: func() task.Action {
			return &saltInstall{stage("install salt-minion if it is missing")}
		}},
		{Mode: "Salt", Type: "Minion", New: func() task.Action {
			return &saltMinion{stage("set up the minion unless it is already, and start it")}
		}},
		{Mode: "Salt", Type: "Accept", New: func() task.Action {
			return &saltAccept{wait("accept the minion's key if it is the one on the host")}
		}},
		{Mode: "Salt", Type: "Ping", New: func() task.Action {
			return &saltPing{wait("wait for a true ping from the Salt master")}
		}},
		{Mode: "Salt", Type: "Leave", New: func() task.Action {
			return &saltLeave{stage("remove the minion's settings and key, where muster added them")}
		}},
	}
}

// connectSalt sets Salt from the config. It does not call the master.
func (s *Site) connectSalt() error {
	settings := s.Config.Salt
	switch {
	case settings == nil:
	case settings.API == nil:
		s.Salt = salt.OverCommands(func(ctx context.Context, script string) ([]byte, []byte, int, error) {
			out, err := s.Fleet.Run(ctx, settings.Host, cluster.AsRoot(script))
			return out.Stdout, out.Stderr, out.Exit, err
		}, settings.CommandPrefix)
	default:
		api := salt.API{URL: settings.API.URL, Username: settings.API.Username, Password: settings.API.Password, Eauth: settings.API.Eauth}
		if file := settings.API.CAFile; file != "" {
			certificates, err := os.ReadFile(file)
			if err != nil {
				return fmt.Errorf("read salt.api.caFile: %w", err)
			}
			if api.Roots = x509.NewCertPool(); !api.Roots.AppendCertsFromPEM([]byte(plain.Text(string(certificates)))) {
				return fmt.Errorf("salt.api.caFile %s holds no PEM certificate", file)
			}
		}
		s.Salt = salt.OverAPI(api)
	}
	return nil
}

package cluster

import (
	"context"
	"fmt"
	"sync"

	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/slurm"
)

// Part is the health of one of a cluster's daemons or hosts.
type Part struct {
	// Name is such as "controller" or "login host login1".
	Name string
	// Found says what was seen, unless Err says what is wrong and how to fix it.
	Found string
	Err   error
}

// Health checks the controller, and slurmrestd, accounting and the login hosts
// where the cluster has them. It changes nothing.
func (c *Cluster) Health(ctx context.Context) []Part {
	settings := sync.OnceValues(func() (slurm.Config, error) { return c.Config(ctx) })
	type check struct {
		name string
		do   func() (string, error)
	}
	checks := []check{
		{"controller", func() (string, error) { return c.Ping(ctx) }},
		{"accounting", func() (string, error) { return c.checkAccounting(ctx, settings) }},
	}
	if c.Settings.Slurmrestd != nil {
		checks = append(checks, check{"slurmrestd", func() (string, error) { return c.checkREST(ctx, settings) }})
	}
	for _, host := range c.Settings.LoginHosts {
		checks = append(checks, check{"login host " + host, func() (string, error) { return c.site.checkLoginHost(ctx, host) }})
	}
	parts := make([]Part, len(checks))
	var checking sync.WaitGroup
	for i, check := range checks {
		checking.Go(func() {
			parts[i].Name = check.name
			parts[i].Found, parts[i].Err = check.do()
		})
	}
	checking.Wait()
	return parts
}

func (c *Cluster) checkAccounting(ctx context.Context, settings func() (slurm.Config, error)) (string, error) {
	conf, err := settings()
	if err != nil {
		return "", fmt.Errorf("not checked, for the controller does not answer: %w", err)
	}
	if conf.Setting("AccountingStorageType") != "accounting_storage/slurmdbd" {
		return "Not in use.", nil
	}
	if _, err := c.Run(ctx, "", "sacctmgr", "-n", "show", "cluster", conf.Name); err != nil {
		return "", fmt.Errorf("%w. Start slurmdbd on %s, and check its database", err, conf.Setting("AccountingStorageHost"))
	}
	return "slurmdbd answers.", nil
}

func (c *Cluster) checkREST(ctx context.Context, settings func() (slurm.Config, error)) (string, error) {
	conf, err := settings()
	if err != nil {
		return "", fmt.Errorf("not checked, for the controller does not answer: %w", err)
	}
	rest, err := c.REST(ctx, conf.Release, "")
	if err != nil {
		return "", err
	}
	return "It serves " + rest.Version + " and takes muster's token.", rest.Check(ctx)
}

func (s Site) checkLoginHost(ctx context.Context, host string) (string, error) {
	// In a login shell, as a user would: that is where a site's own build is on the PATH.
	out, err := s.Fleet.Run(ctx, host, remote.Command{Script: "sh -lc 'sinfo -h -s' </dev/null", POSIX: true})
	if err != nil {
		return "", err
	}
	if _, err := result(out); err != nil {
		return "", fmt.Errorf("sinfo fails there: %w. Check its slurm.conf and its key", err)
	}
	return "It takes logins and reaches the controller.", nil
}

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// Pool is a configured pool and its cluster.
type Pool struct {
	config.Pool
	Name  string
	Slurm *Cluster
	site  Site
}

// Pool returns the pool of that name without connecting to anything.
func (s Site) Pool(name string) (*Pool, error) {
	settings, found := s.Config.Pools[name]
	if !found {
		return nil, notConfigured("pool", name, slices.Sorted(maps.Keys(s.Config.Pools)))
	}
	if settings.Slinky != nil {
		return nil, refusal.Invalid.Errorf("The pool %s is a Slinky set, whose pods its operator looks after. muster only scales it.", name)
	}
	cluster, err := s.Cluster(settings.Cluster)
	return &Pool{Pool: settings, Name: name, Slurm: cluster, site: s}, err
}

// UsesSalt reports whether the pool's nodes are enrolled with the Salt master.
func (p *Pool) UsesSalt() bool { return p.site.Config.Salt != nil && (p.Salt == nil || *p.Salt) }

// PackageMirror is where the pool's packages come from; zero means each host's own repositories.
func (p *Pool) PackageMirror() node.Mirror {
	if p.Mirror == nil {
		return node.Mirror{}
	}
	return node.Mirror{Apt: p.Mirror.Apt, Dnf: p.Mirror.Dnf, DnfKey: p.Mirror.DnfKey}
}

// Needs is what the pool asks of its controller.
func (p *Pool) Needs() slurm.Needs {
	return slurm.Needs{Partition: p.Partition, Features: p.Features, Gres: p.Gres, Static: p.Static, Nodes: p.Max}
}

// NodeName is what Slurm calls a host: its name up to the first dot. A host that
// is stored under an address is called by its own host name, so until it has
// been probed the answer is "".
func NodeName(host store.Host) string {
	if host.Node.Name != "" {
		return host.Node.Name
	}
	if net.ParseIP(host.Hostname) != nil {
		return ""
	}
	return shortName(host.Hostname)
}

func shortName(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}

// Setup is what a joining node must know about its controller. It holds no secret.
type Setup struct {
	ClusterName string
	Release     slurm.Release
	// Controllers are the addresses at which nodes reach slurmctld, the primary
	// first. Aliases adds the other names that the controllers go by.
	Controllers, Aliases     []string
	ControllerPort, NodePort int
	// SrunPort is one of the ports on which srun listens for a node.
	SrunPort                  int
	MaxNodes                  int
	User                      string
	UserID, MungeID           int
	Munge, Configless, Prolog bool
	// KeyFile and ConfFile are paths on the controller, and LogFile and PIDFile on a node.
	KeyFile, ConfFile, LogFile, PIDFile string
	Clock                               node.Clock
	// PartitionLines would put the pool's nodes into its partition.
	PartitionLines []string
}

// Setup reads the controller's settings, and fails with the exact lines that
// slurm.conf lacks if the pool's nodes could not join.
func (p *Pool) Setup(ctx context.Context) (Setup, error) {
	conf, err := p.Slurm.Config(ctx)
	if err != nil {
		return Setup{}, fmt.Errorf("%w. Check that slurmctld is running, and the settings of the cluster %s", err, p.Slurm.Name)
	}
	if conf.Release.Before(22, 5) {
		return Setup{}, fmt.Errorf("the controller runs Slurm %s, and muster needs 22.05 or later", conf.Release)
	}
	if auth := p.Slurm.Settings.Auth; auth != "" && conf.Setting("AuthType") != "auth/"+auth {
		return Setup{}, fmt.Errorf("the config says auth: %s, but the controller uses %s. Correct the config or leave auth out", auth, conf.Setting("AuthType"))
	}
	if lines := conf.Missing(p.Needs()); len(lines) > 0 {
		return Setup{}, fmt.Errorf("the controller is not set up for the pool %s. Put these lines into %s, in place of any with the same key, and restart slurmctld:\n%s",
			p.Name, conf.Setting("SLURM_CONF"), strings.Join(lines, "\n"))
	}
	setup := Setup{
		ClusterName: conf.Name, Release: conf.Release, ControllerPort: conf.ControllerPort, NodePort: conf.NodePort,
		SrunPort: conf.SrunPort(), MaxNodes: conf.MaxNodes(), User: conf.User, UserID: conf.UserID, MungeID: conf.MungeID, Munge: conf.UsesMunge(), Configless: conf.Configless(), Prolog: conf.HasProlog(),
		KeyFile: cmp.Or(p.Slurm.Settings.KeyFile, conf.KeyFile()), ConfFile: conf.Setting("SLURM_CONF"),
		LogFile: conf.Setting("SlurmdLogFile"), PIDFile: conf.Setting("SlurmdPidFile"),
		Clock: node.ReadClock(conf.Clock, conf.Asked, conf.Answered), PartitionLines: conf.PartitionLines(p.Needs()),
	}
	for _, controller := range conf.Controllers {
		setup.Controllers = append(setup.Controllers, controller.Address)
		setup.Aliases = append(setup.Aliases, controller.Name, controller.Address)
	}
	if address := p.Slurm.Settings.Address; address != "" {
		setup.Controllers, setup.Aliases = []string{address}, append(setup.Aliases, address)
	}
	return setup, nil
}

// Key is the one source of the key that the pool's nodes are given.
func (p *Pool) Key(ctx context.Context, setup Setup) (slurm.Key, error) {
	settings := p.Slurm.Settings.Slinky
	if settings == nil || settings.Controller == "" {
		return p.Slurm.Key(ctx, setup.KeyFile, setup.Munge)
	}
	if setup.Munge {
		return slurm.Key{}, errors.New("the cluster's slinky.controller holds a key for auth/slurm, but the controller uses munge. Correct the cluster's settings")
	}
	slinky, err := p.site.Slinky(ctx, settings.Kubernetes)
	if err != nil {
		return slurm.Key{}, err
	}
	secret, err := slinky.SlurmKey(ctx, settings.Controller)
	return slurm.Key{Secret: secret}, err
}

// confDir is where a node keeps Slurm's files: a packaged slurmd looks in
// /etc/slurm, and a site's own build where the controller's does.
func (s Setup) confDir(facts node.Facts) string {
	if packaged(facts.Slurmd) {
		return "/etc/slurm"
	}
	return path.Dir(s.ConfFile)
}

// packaged reports whether a program lies where distributions put theirs.
func packaged(program string) bool {
	return slices.Contains([]string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"}, path.Dir(program))
}

func (p *Pool) spec(name string, host store.Host, shape slurm.Shape) slurm.Spec {
	return slurm.Spec{Name: name, Address: host.DialAddress(), Shape: shape, Features: p.Features, Gres: p.Gres}
}

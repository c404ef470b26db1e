package config

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"
)

// Cluster says how to reach one Slurm cluster. Everything else about it is
// read from its controller.
type Cluster struct {
	// Controller is the stored host on which Slurm's commands run.
	Controller string `yaml:"controller"`
	// Local runs Slurm's commands on muster's own machine instead.
	Local bool `yaml:"local"`
	// CommandPrefix goes before each command, as in "docker exec -i slurmctld".
	CommandPrefix string `yaml:"commandPrefix"`
	// Address is the controller as the nodes reach it. The default is what
	// SlurmctldHost says.
	Address string `yaml:"address"`
	// Auth is "munge" or "slurm". The default is what AuthType says.
	Auth string `yaml:"auth"`
	// KeyFile is the cluster's key on the controller. The default is
	// /etc/munge/munge.key, or slurm.key beside slurm.conf.
	KeyFile string `yaml:"keyFile"`
	// LoginHosts are stored hosts whose health is reported with the cluster's.
	// They are never taken as spares.
	LoginHosts []string    `yaml:"loginHosts"`
	Slurmrestd *Slurmrestd `yaml:"slurmrestd"`
	// Slinky is set for a cluster whose controller runs under the Slinky operator.
	Slinky *SlinkyCluster `yaml:"slinky"`
}

// Slurmrestd says how to reach a cluster's REST daemon.
type Slurmrestd struct {
	URL string `yaml:"url"`
	// APIVersion is such as "v0.0.42". The default suits the controller's release.
	APIVersion string `yaml:"apiVersion"`
	// JWTKeyFile is a copy of the cluster's HS256 key on muster's machine.
	// Without it, tokens are minted on the controller.
	JWTKeyFile string `yaml:"jwtKeyFile"`
	// User is the Unix account for calls that are made for nobody in particular.
	User          string        `yaml:"user"`
	TokenLifetime time.Duration `yaml:"tokenLifetime"`
}

// Pool is a group of hosts that may be joined to one partition of a cluster.
type Pool struct {
	Cluster string `yaml:"cluster"`
	// Group holds the hosts this pool may use.
	Group     string   `yaml:"group"`
	Partition string   `yaml:"partition"`
	Features  []string `yaml:"features"`
	// Gres is written as in slurm.conf, such as "gpu:a100:4".
	Gres string `yaml:"gres"`
	// Slinky makes the pool a NodeSet or LoginSet. Only Group, for rights, Min, Max and Approval then apply.
	Slinky *SlinkySet `yaml:"slinky"`
	// Static says that the pool's nodes are written in slurm.conf.
	Static bool `yaml:"static"`
	// Salt turns the Salt stages on or off. They are on when a salt section exists.
	Salt *bool `yaml:"salt"`

	Timezone string   `yaml:"timezone"`
	NTP      []string `yaml:"ntp"`
	Packages []string `yaml:"packages"`
	Mirror   *Mirror  `yaml:"mirror"`

	Expect  Hardware `yaml:"expect"`
	Checks  []Check  `yaml:"checks"`
	TestJob TestJob  `yaml:"testJob"`

	Min int `yaml:"min"`
	// Max is the most nodes the pool may have; 0 means the whole group.
	Max       int        `yaml:"max"`
	Autoscale *Autoscale `yaml:"autoscale"`
	// MaxUnavailable is how many nodes maintenance may take out at once; 0 means 1.
	MaxUnavailable int `yaml:"maxUnavailable"`
	// Approval makes every change to the pool wait for a second person.
	Approval bool `yaml:"approval"`

	// Tasks names stored tasks that replace the built-in ones.
	Tasks PoolTasks `yaml:"tasks"`
	// Provision and Release name stored tasks that create and destroy machines.
	Provision string `yaml:"provision"`
	Release   string `yaml:"release"`
}

// Mirror is a package repository that replaces a host's own while muster installs.
type Mirror struct {
	// Apt is a sources.list line, such as "deb http://mirror.example.org/debian bookworm main".
	Apt string `yaml:"apt"`
	// Dnf is a repository's base URL.
	Dnf string `yaml:"dnf"`
	// DnfKey is the URL of the key that signs the packages at Dnf.
	DnfKey string `yaml:"dnfKey"`
}

// Hardware is the least that each node of a pool must have. Zero means no demand.
type Hardware struct {
	CPUs     int `yaml:"cpus"`
	MemoryMB int `yaml:"memoryMB"`
	GPUs     int `yaml:"gpus"`
}

// Check is a command that must exit 0 on a node before users get it.
type Check struct {
	Name    string `yaml:"name"`
	Command string `yaml:"command"`
}

// TestJob says who runs the job that proves a node. The default is root.
type TestJob struct {
	User    string `yaml:"user"`
	Account string `yaml:"account"`
	QOS     string `yaml:"qos"`
}

// Autoscale lets a pool follow its queue.
type Autoscale struct {
	PendingJobsPerNode int           `yaml:"pendingJobsPerNode"`
	IdleFor            time.Duration `yaml:"idleFor"`
	// ManualHold is how long a person's scale-up or scale-down stands before autoscaling may undo it; 0 means an hour.
	ManualHold time.Duration `yaml:"manualHold"`
}

// PoolTasks names a site's replacements for the built-in tasks.
type PoolTasks struct {
	ScaleUp   string `yaml:"scaleUp"`
	ScaleDown string `yaml:"scaleDown"`
	Maintain  string `yaml:"maintain"`
}

// These values end up in slurm.conf syntax, unit files and package managers'
// arguments, so each is held to the narrowest form that real ones take.
var (
	slurmWord    = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]*$`)
	gresList     = regexp.MustCompile(`^[A-Za-z][\w.-]*(:[\w.-]+)*(,[A-Za-z][\w.-]*(:[\w.-]+)*)*$`)
	networkName  = regexp.MustCompile(`^[A-Za-z0-9:][A-Za-z0-9_.:-]*$`)
	packageName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.+:~=-]*$`)
	timezoneName = regexp.MustCompile(`^[A-Za-z][\w+-]*(/[\w+-]+)*$`)
	aptSource    = regexp.MustCompile(`^deb +(\[[^\]\n]*\] +)?[a-z+]+:\S+( +\S+)+$`)
)

// complaints collects what is wrong with a section, each starting with its key.
type complaints []string

func (c *complaints) unless(ok bool, format string, args ...any) {
	if !ok {
		*c = append(*c, fmt.Sprintf(format, args...))
	}
}

// match complains about each value that is set and does not have the given form.
func (c *complaints) match(key string, form *regexp.Regexp, want string, values ...string) {
	for _, value := range values {
		c.unless(value == "" || form.MatchString(value), "%s: %q is not %s", key, value, want)
	}
}

func (c *complaints) url(key, value string, schemes ...string) {
	if value == "" {
		return
	}
	parsed, err := url.Parse(value)
	for _, scheme := range schemes {
		if err == nil && parsed.Scheme == scheme && !strings.Contains(value, " ") {
			return
		}
	}
	c.unless(false, "%s: %q must be a URL that starts with %s://", key, value, strings.Join(schemes, ":// or "))
}

func (c Cluster) problems() []string {
	var found complaints
	found.unless(c.Controller != "" || c.Local,
		"controller: name the stored host that runs slurmctld, or set local: true")
	found.unless(c.Controller == "" || !c.Local, "local: set either controller or local, not both")
	found.match("address", networkName, "a host name or address", c.Address)
	found.unless(c.Auth == "" || c.Auth == "munge" || c.Auth == "slurm", "auth: %q must be munge or slurm", c.Auth)
	found.unless(c.KeyFile == "" || path.IsAbs(c.KeyFile), "keyFile: %q must be an absolute path", c.KeyFile)
	if rest := c.Slurmrestd; rest != nil {
		found.unless(rest.URL != "", "slurmrestd.url: give the daemon's URL, such as http://ctl.example.org:6820")
		found.url("slurmrestd.url", rest.URL, "http", "https")
		found.match("slurmrestd.apiVersion", slurmWord, "a version such as v0.0.42", rest.APIVersion)
		found.match("slurmrestd.user", slurmWord, "a user name", rest.User)
		found.unless(rest.TokenLifetime >= 0, "slurmrestd.tokenLifetime: must not be negative")
	}
	return found
}

func (p Pool) problems(clusters map[string]Cluster, haveSalt bool) []string {
	if p.Slinky != nil {
		return p.setProblems()
	}
	var found complaints
	_, known := clusters[p.Cluster]
	found.unless(known, "cluster: %q is not listed under clusters", p.Cluster)
	found.unless(p.Group != "", "group: name the group of hosts that this pool may use")
	found.unless(p.Partition != "", "partition: name the Slurm partition that its nodes join")
	found.unless(haveSalt || p.Salt == nil || !*p.Salt, "salt: is true, but there is no salt section")

	found.match("partition", slurmWord, "a partition name", p.Partition)
	found.match("features", slurmWord, "a single feature name", p.Features...)
	found.match("gres", gresList, "of the form gpu:4 or gpu:a100:4", p.Gres)
	found.match("timezone", timezoneName, "a zone such as Europe/Berlin", p.Timezone)
	found.match("ntp", networkName, "a host name or address", p.NTP...)
	found.match("packages", packageName, "a single package name", p.Packages...)
	found.match("testJob", slurmWord, "a plain name", p.TestJob.User, p.TestJob.Account, p.TestJob.QOS)
	if mirror := p.Mirror; mirror != nil {
		found.unless(cmp.Or(mirror.Apt, mirror.Dnf) != "", "mirror: give apt, dnf or both")
		found.match("mirror.apt", aptSource, `a line such as "deb http://mirror.example.org/debian bookworm main"`, mirror.Apt)
		found.url("mirror.dnf", mirror.Dnf, "http", "https", "file")
		found.url("mirror.dnfKey", mirror.DnfKey, "http", "https", "file")
	}
	for i, check := range p.Checks {
		found.unless(check.Name != "" && check.Command != "", "checks: number %d needs both a name and a command", i+1)
	}

	found.unless(min(p.Expect.CPUs, p.Expect.MemoryMB, p.Expect.GPUs) >= 0, "expect: must not be negative")
	found.unless(p.Min >= 0, "min: must not be negative")
	found.unless(p.Max >= 0, "max: must not be negative")
	found.unless(p.Max <= 0 || p.Min <= p.Max, "min: %d is more than max, %d", p.Min, p.Max)
	found.unless(p.MaxUnavailable >= 0, "maxUnavailable: must not be negative")
	if auto := p.Autoscale; auto != nil {
		found.unless(auto.PendingJobsPerNode >= 0, "autoscale.pendingJobsPerNode: must not be negative")
		found.unless(auto.IdleFor >= 0, "autoscale.idleFor: must not be negative")
		found.unless(auto.ManualHold >= 0, "autoscale.manualHold: must not be negative")
	}
	return found
}

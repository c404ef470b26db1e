package config

import (
	"cmp"
	"regexp"
	"time"
)

// Kubernetes says how to reach one Kubernetes cluster.
type Kubernetes struct {
	// Kubeconfig is a file. Without one, muster uses its own pod's service account.
	Kubeconfig string `yaml:"kubeconfig"`
	Context    string `yaml:"context"`
	// Namespace holds the Slinky operator's resources.
	Namespace string `yaml:"namespace"`
}

// SlinkyNamespace returns Namespace or its default.
func (k Kubernetes) SlinkyNamespace() string { return cmp.Or(k.Namespace, "slurm") }

// SlinkySet makes a pool of a Slinky NodeSet or LoginSet instead of a group of hosts.
type SlinkySet struct {
	// Kubernetes names an entry of the kubernetes section.
	Kubernetes string `yaml:"kubernetes"`
	NodeSet    string `yaml:"nodeSet"`
	LoginSet   string `yaml:"loginSet"`
	// ReadyTimeout is how long new pods may take.
	ReadyTimeout time.Duration `yaml:"readyTimeout"`
}

// Patience returns ReadyTimeout or its default.
func (s *SlinkySet) Patience() time.Duration { return cmp.Or(s.ReadyTimeout, 10*time.Minute) }

// SlinkyCluster ties a cluster to the Slinky resources that hold its secrets.
type SlinkyCluster struct {
	// Kubernetes names an entry of the kubernetes section.
	Kubernetes string `yaml:"kubernetes"`
	// Controller names the Controller whose Slurm key joining hosts get.
	Controller string `yaml:"controller"`
	// Token names the Token whose JWT is used for slurmrestd.
	Token string `yaml:"token"`
}

var objectName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)

// setProblems checks a pool that is a Slinky set.
func (p Pool) setProblems() []string {
	var found complaints
	set := p.Slinky
	found.unless(set.Kubernetes != "", "slinky.kubernetes: name an entry of the kubernetes section")
	found.unless((set.NodeSet == "") != (set.LoginSet == ""), "slinky: give either nodeSet or loginSet")
	found.match("slinky", objectName, "the name of a Kubernetes object", set.NodeSet, set.LoginSet)
	found.unless(p.Autoscale == nil, "autoscale: is for pools of hosts; let KEDA scale a Slinky set")
	found.unless(p.Min >= 0 && p.Max >= 0 && (p.Max == 0 || p.Min <= p.Max), "min: must be from 0 to max")
	return found
}

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/slurm"
)

// maxSkew is well inside the five minutes after which munge refuses a credential.
const maxSkew = time.Minute

// Join is a member on its way into the cluster, with what is known of both.
type Join struct {
	*Member
	Findings
}

// Findings is what the steps of a join learn for the later ones. It holds no secret.
type Findings struct {
	Setup Setup
	Facts node.Facts
	// Controller is the address at which this host reached slurmctld.
	Controller string
	// Firewalled is set if the host cannot reach the ports that srun would listen on.
	Firewalled bool
}

// AtWorkError says that a host which was taken for a spare may be doing somebody's work.
type AtWorkError struct{ error }

func (e *AtWorkError) Unwrap() error { return e.error }

// CheckVacant returns an error unless Slurm says that no machine stands behind the host's name.
func (j *Join) CheckVacant(ctx context.Context) error {
	if j.Name() == "" {
		return nil
	}
	record, err := j.Pool.Slurm.Node(ctx, j.Name())
	if record != nil && !record.Vacant() {
		return slurm.NameInUse(*record)
	}
	return err
}

// Preflight makes sure that the host is spare and can reach the controller, and
// claims it in the store. It changes nothing on the host or in Slurm.
func (j *Join) Preflight(ctx context.Context) error {
	var endpoints []node.Endpoint
	for _, address := range j.Setup.Controllers {
		endpoints = append(endpoints, node.Endpoint{Host: address, Port: j.Setup.ControllerPort})
	}
	reaches, err := j.survey(ctx, endpoints...)
	if err != nil {
		return err
	}
	if err := j.checkSpare(); err != nil {
		return &AtWorkError{err}
	}
	reached := slices.IndexFunc(reaches, func(r node.Reach) bool { return !r.Blocked() })
	if reached < 0 {
		return controllerBlocked(reaches[0])
	}
	j.Controller = reaches[reached].Host

	name := cmp.Or(j.Name(), shortName(j.Facts.Hostname()))
	record, err := j.Pool.Slurm.Node(ctx, name)
	if err != nil {
		return err
	}
	if err := j.checkRecord(name, record); err != nil {
		return err
	}
	return j.claim(ctx, name)
}

// Survey reads the host's facts, and whether it can reach srun.
func (j *Join) Survey(ctx context.Context) error {
	_, err := j.survey(ctx)
	return err
}

// survey also tries other endpoints, in the same round trip.
func (j *Join) survey(ctx context.Context, others ...node.Endpoint) ([]node.Reach, error) {
	if len(j.Setup.Controllers) == 0 {
		return nil, errors.New("the controller names no SlurmctldHost. Set the cluster's address")
	}
	srun := node.Endpoint{Host: j.Setup.Controllers[0], Port: j.Setup.SrunPort}
	facts, reaches, err := j.Node.Probe(ctx, j.Setup.User, append([]node.Endpoint{srun}, others...)...)
	if err != nil {
		return nil, err
	}
	// Nothing listens on srun's port yet, so a refusal shows that the way is clear.
	j.Facts, j.Firewalled = facts, reaches[0].State != node.PortRefused && reaches[0].State != node.PortOpen
	return reaches[1:], nil
}

func (j *Join) checkSpare() error {
	for _, sign := range []struct{ process, means string }{
		{"slurmctld", "is a Slurm controller"},
		{"slurmdbd", "keeps a Slurm cluster's accounts"},
		{"salt-master", "is a Salt master"},
		{"slurmstepd", "is running a Slurm job"},
		{"slurmd", "is a Slurm node already"},
		{"sackd", "is a Slurm login host"},
	} {
		if j.Facts.Runs(sign.process) {
			return fmt.Errorf("this host is not spare: it %s (%s is running). Nothing was changed. Take it out of the group %s, or stop %[2]s there if nobody needs it",
				sign.means, sign.process, j.Pool.Group)
		}
	}
	if name := j.Facts.ClusterName; name != "" && !strings.EqualFold(name, j.Setup.ClusterName) {
		return fmt.Errorf("this host works for the cluster %q, says its %s. Nothing was changed. Remove that file if the host is spare", name, j.Facts.SlurmConf)
	}
	for _, servers := range j.Facts.ConfServers {
		server, _, _ := strings.Cut(servers, ",")
		if host, _, err := net.SplitHostPort(server); err == nil {
			server = host
		}
		if !slices.ContainsFunc(j.Setup.Aliases, func(alias string) bool { return sameMachine(alias, server) }) {
			return fmt.Errorf("this host works for another cluster: its slurmd is set to start with --conf-server %s. Nothing was changed. Remove that option if the host is spare", servers)
		}
	}
	return nil
}

// sameMachine takes "ctl" and "ctl.example.org" for one machine, but not "ctl.a.example.org" and "ctl.b.example.org".
func sameMachine(a, b string) bool {
	return strings.EqualFold(a, b) || strings.EqualFold(a, shortName(b)) || strings.EqualFold(shortName(a), b)
}

func controllerBlocked(first node.Reach) error {
	fix := fmt.Sprintf("Open TCP port %d from the nodes to the controller", first.Port)
	if first.State == node.PortUnresolved {
		fix = "Make the name resolve on the nodes, or give its address in slurm.conf, as in SlurmctldHost=NAME(ADDRESS)"
	}
	return fmt.Errorf("this host cannot reach slurmctld at %s: %s. %s", first.Endpoint, first.Why(), fix)
}

func (j *Join) checkRecord(name string, record *slurm.Node) error {
	switch {
	case record != nil && !record.Vacant():
		return slurm.NameInUse(*record)
	case j.Pool.Static && (record == nil || !record.Static()):
		shape, _ := slurm.ParseShape(j.Facts.Hardware) // without slurmd, the line comes without a size
		return fmt.Errorf("the pool is static, but slurm.conf has no line for %s. Add this one, put the node into the partition %s, and restart slurmctld:\n%s",
			name, j.Pool.Partition, j.Pool.spec(name, j.Host, shape).Line())
	case !j.Pool.Static && record != nil && record.Static():
		return fmt.Errorf("%s is written in slurm.conf. Join it through a pool with static: true", name)
	}
	return nil
}

// Packages returns what must be installed first: the pool's own packages, and
// whichever of munge and slurmd the host lacks.
func (j *Join) Packages() ([]node.Action, error) {
	var actions []node.Action
	install := func(p node.Packages) {
		p.Mirror = j.Pool.PackageMirror()
		actions = append(actions, node.Install(p))
	}
	if j.Facts.Slurmd == "" && j.Facts.Srun != "" && !packaged(j.Facts.Srun) {
		return nil, fmt.Errorf("this host has a site-built Slurm (%s) without slurmd, and muster installs no package beside one. Add slurmd to that build", j.Facts.Srun)
	}
	if j.Setup.Munge && j.Facts.Munged == "" {
		if j.Setup.MungeID > 0 {
			actions = append(actions, node.AddSystemUser("munge", j.Setup.MungeID))
		}
		install(node.Packages{Apt: []string{"munge"}, Dnf: []string{"munge"}, Units: []string{"munge"}})
	}
	if j.Facts.Slurmd == "" {
		var versions []string
		for _, release := range j.Setup.Release.NodeReleases() {
			versions = append(versions, release.String())
		}
		actions = append(actions, node.AddSystemUser(j.Setup.User, j.Setup.UserID))
		install(node.Packages{
			Apt: []string{"slurm-smd-slurmd slurm-smd-client", "slurmd slurm-client"}, Dnf: []string{"slurm-slurmd"},
			Versions: versions, Units: []string{"slurmd"},
		})
	}
	if names := strings.Join(j.Pool.Packages, " "); names != "" {
		install(node.Packages{Apt: []string{names}, Dnf: []string{names}})
	}
	return actions, nil
}

// Reprobe reads the host's facts again.
func (j *Join) Reprobe(ctx context.Context) error {
	facts, _, err := j.Node.Probe(ctx, j.Setup.User)
	if err == nil {
		j.Facts = facts
	}
	return err
}

// ClockSettings returns the actions that set the pool's time zone and NTP servers, if it has any.
func (j *Join) ClockSettings() ([]node.Action, error) {
	var actions []node.Action
	if j.Pool.Timezone != "" {
		actions = append(actions, node.SetTimezone(j.Pool.Timezone))
	}
	if len(j.Pool.NTP) == 0 {
		return actions, nil
	}
	ntp, err := node.SetNTP(j.Facts, j.Pool.NTP)
	return append(actions, ntp), err
}

// CheckClock compares the host's clock with the controller's.
func (j *Join) CheckClock() error {
	ahead, skewed := j.Facts.Clock.Skew(j.Setup.Clock, maxSkew)
	if !skewed {
		return nil
	}
	direction := "ahead of"
	if ahead < 0 {
		direction = "behind"
	}
	return fmt.Errorf("clock skew: this host's clock is %s %s the controller's, and Slurm needs them to agree. Set the pool's ntp servers, or correct the clock",
		ahead.Abs().Round(10*time.Second), direction)
}

// CheckSoftware compares the host's Slurm version and user ids with the
// controller's. The remark is about a difference that does no harm.
func (j *Join) CheckSoftware() (remark string, err error) {
	release, err := slurm.ParseRelease(j.Facts.SlurmdVersion)
	if err != nil {
		return "", fmt.Errorf("slurmd does not run on this host: %w. Repair its installation", err)
	}
	if accepted := j.Setup.Release.NodeReleases(); !j.Setup.Release.Accepts(release) {
		return "", fmt.Errorf("Slurm version mismatch: this host has %s and the controller %s, which works with nodes from %s to %[2]s. Install %[2]s on the host",
			release, j.Setup.Release, accepted[len(accepted)-1])
	}
	switch uid, exists := j.Facts.UserIDs[j.Setup.User]; {
	case !exists:
		return "", fmt.Errorf("this host has no user %s, which is the cluster's SlurmUser. Run there: useradd -r -u %d %[1]s", j.Setup.User, j.Setup.UserID)
	case uid != j.Setup.UserID:
		return "", fmt.Errorf("the user %s has id %d here and %d on the controller, so slurmd would refuse the controller's orders. Run there: usermod -u %[3]d %[1]s",
			j.Setup.User, uid, j.Setup.UserID)
	}
	switch uid, exists := j.Facts.UserIDs["munge"]; {
	case j.Setup.Munge && !exists:
		return "", errors.New("this host has munged but no user munge. Run there: useradd -r munge")
	case j.Setup.Munge && j.Setup.MungeID > 0 && uid != j.Setup.MungeID:
		return fmt.Sprintf("munge has id %d here and %d on the controller, which matters only if its files are shared", uid, j.Setup.MungeID), nil
	}
	return "", nil
}

// CheckHardware compares the host with what the pool expects.
func (j *Join) CheckHardware() error {
	shape, err := slurm.ParseShape(j.Facts.Hardware)
	if err != nil {
		return err
	}
	var short []string
	for _, item := range []struct {
		what       string
		have, want int
	}{
		{"CPUs", shape.CPUs, j.Pool.Expect.CPUs},
		{"MB of memory", shape.MemoryMB, j.Pool.Expect.MemoryMB},
		{"GPUs", j.Facts.GPUs, j.Pool.Expect.GPUs},
	} {
		if item.have < item.want {
			short = append(short, fmt.Sprintf("%d %s where the pool expects %d", item.have, item.what, item.want))
		}
	}
	if len(short) > 0 {
		return fmt.Errorf("this host has %s. Repair it, or lower the pool's expect", strings.Join(short, ", and "))
	}
	return nil
}

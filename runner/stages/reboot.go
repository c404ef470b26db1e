package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

const (
	defaultRebootWait = 15 * time.Minute
	// rebootPatience bounds each exchange with a host that may vanish without a word.
	rebootPatience = 30 * time.Second
	rebootPoll     = 2 * time.Second

	bootIDFile = "/proc/sys/kernel/random/boot_id"
	// readBoot prints the boot id, the host's own name, systemd's state or "-",
	// and the Slurm daemons that are running.
	readBoot = `cat ` + bootIDFile + ` && uname -n || exit
state=$(systemctl is-system-running 2>/dev/null); echo "${state:--}"
cat /proc/[0-9]*/stat 2>/dev/null | sed -nE 's/^[0-9]+ \((slurmd|slurmstepd)\) [^Z].*/\1/p' | sort -u`
)

// rebootHost reboots a host, as root, and waits until it is up with a new boot id.
type rebootHost struct {
	Command string `yaml:"command"`

	site *Site
}

// rebootState is saved before the command is sent, and again after.
type rebootState struct {
	Attempt int
	BootID  string
	Sent    bool
}

const rebootMemo = runner.Memo[rebootState]("")

// boot is what readBoot printed.
type boot struct {
	id, hostname, systemd string
	daemons               []string
}

func (*rebootHost) Validate() error { return nil }

func (r *rebootHost) Describe() string { return r.command() + ", then wait for a new boot id" }

func (*rebootHost) Traits() runner.Traits {
	return runner.Traits{Idempotent: true, Timeout: defaultRebootWait}
}

func (r *rebootHost) command() string { return cmp.Or(strings.TrimSpace(r.Command), "reboot") }

func (r *rebootHost) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	state, err := rebootMemo.Load(step)
	if err != nil {
		return runner.Failed(err)
	}
	begun := state.BootID != "" && state.Attempt == step.Attempt
	now, err := currentBoot(ctx, step)
	switch {
	case err != nil && (!begun || errors.Is(err, remote.ErrHostKeyChanged)):
		return runner.Failed(err)
	case err != nil:
		// A host that is going down or coming up may also refuse the login.
		return runner.CheckAgainIn(rebootPoll, "the host is not back yet: "+err.Error())
	case state.BootID != "" && now.id != state.BootID:
		if now.systemd == "initializing" || now.systemd == "starting" {
			return runner.CheckAgainIn(rebootPoll, "the host is still starting its services")
		}
		return runner.Done("")
	case !begun || !state.Sent:
		if err := r.begin(ctx, step, now); err != nil {
			return runner.Failed(err)
		}
	}
	return runner.CheckAgainIn(rebootPoll, "the host has not gone down yet")
}

func currentBoot(ctx context.Context, step *runner.Step) (boot, error) {
	patient, cancel := context.WithTimeout(ctx, rebootPatience)
	defer cancel()
	out, err := ask(patient, step, readBoot, true)
	if err != nil {
		return boot{}, err
	}
	words := strings.Fields(string(out.Stdout))
	if len(words) < 3 {
		return boot{}, fmt.Errorf("the host has no %s, so a reboot could not be confirmed. Reboot it with a command instead", bootIDFile)
	}
	return boot{id: words[0], hostname: words[1], systemd: words[2], daemons: words[3:]}, nil
}

// begin sends the command. It runs only in the boot that was checked, so
// sending it again after a crash cannot cause a second reboot.
func (r *rebootHost) begin(ctx context.Context, step *runner.Step, now boot) error {
	if !step.Plan.Force {
		if err := r.guard(ctx, step.Host, now); err != nil {
			return fmt.Errorf("not rebooted: %w. Drain the node and let its jobs end, or have an admin force the run", err)
		}
	}
	fence, err := step.Guard(ctx)
	if err != nil {
		return err
	}
	state := rebootState{Attempt: step.Attempt, BootID: now.id}
	if err := rebootMemo.Save(ctx, step, state); err != nil {
		return err
	}
	conn, err := step.Conn(ctx)
	if err != nil {
		return err
	}
	cmd := step.Command(fmt.Sprintf("[ \"$(cat %s)\" = %s ] || exit 0\n%sPATH=$PATH:/usr/sbin:/sbin\nexec 2>&1\n%s",
		bootIDFile, shell.Quote(now.id), fence.Define+fence.Check, r.command()))
	cmd.Sudo, cmd.POSIX = true, true
	patient, cancel := context.WithTimeout(ctx, rebootPatience)
	defer cancel()
	out, err := conn.Run(patient, cmd, nil)
	_, _ = step.Output().Write(out.Stdout) // the log takes everything
	// The reboot itself may kill the command, end the connection or silence the host.
	const firstSignalCode = 128
	switch {
	case err != nil && !errors.Is(err, remote.ErrDisconnected) && (patient.Err() == nil || ctx.Err() != nil):
		return err
	case fence.Tripped(out):
		return remote.ErrFenced
	case out.Exit != 0 && out.Exit < firstSignalCode:
		return fmt.Errorf("the reboot command ended with exit code %d", out.Exit)
	}
	conn.Reset()
	step.Reconnect()
	state.Sent = true
	return rebootMemo.Save(ctx, step, state)
}

// guard returns nil if the host is no Slurm node, or if its controller says just
// now that it is drained and empty.
func (r *rebootHost) guard(ctx context.Context, hostname string, now boot) error {
	host, err := r.site.Store.Hosts().Get(ctx, store.HostID(hostname))
	if err != nil {
		return err
	}
	ownName, _, _ := strings.Cut(now.hostname, ".")
	names := slices.DeleteFunc([]string{cluster.NodeName(host), ownName}, func(name string) bool { return slurm.CheckName(name) != nil })
	isNode, confirmed := len(now.daemons) > 0 || host.Node.State == store.NodeJoined, false
	var unanswered error
	for _, clusterName := range slices.Sorted(maps.Keys(r.site.Config.Clusters)) {
		c, err := r.site.Clusters().Cluster(clusterName)
		if err != nil {
			return err
		}
		for _, name := range slices.Compact(names) {
			occupancy, err := c.Occupancy(ctx, name)
			switch n := occupancy.Node; {
			case err != nil:
				unanswered = fmt.Errorf("the cluster %s gave no answer about this Slurm node (%w)", clusterName, err)
			case n == nil || n.Placeholder():
			case !n.State.Understood() || !n.State.Has(slurm.Drain):
				return fmt.Errorf("the Slurm node %s is %s, not drained", name, n.State)
			case !occupancy.Empty():
				return fmt.Errorf("the Slurm node %s still has jobs", name)
			default:
				confirmed = true
			}
		}
	}
	switch {
	case isNode && !confirmed && unanswered != nil:
		return unanswered
	case len(now.daemons) > 0 && !confirmed:
		return errors.New("slurmd runs on the host, and no cluster in muster's config lists it, so nothing shows that it is empty")
	}
	return nil
}

package node

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/shell"
)

// readIdentity sets $identity to a line that tells one running machine from any
// other, even from a clone with the same host name. Any user can run it.
const readIdentity = `read -r identity </proc/sys/kernel/hostname; read -r boot </proc/sys/kernel/random/boot_id; identity="$identity $boot"`

// IdentityCommand prints a machine's identity.
const IdentityCommand = readIdentity + `; echo "$identity"`

// Facts is what a probe found on a machine.
type Facts struct {
	// Identity is what IdentityCommand printed.
	Identity string `bson:"identity"`
	Clock    Clock  `bson:"clock"`
	Systemd  bool   `bson:"systemd"`
	// Processes names the Slurm, Salt master and time daemons that are running.
	Processes []string `bson:"processes"`
	// Slurmd, Srun and Munged are those programs' paths, where they are installed.
	Slurmd string `bson:"slurmd"`
	Srun   string `bson:"srun"`
	Munged string `bson:"munged"`
	// SlurmdVersion is what "slurmd -V" printed, and Hardware the node line of "slurmd -C".
	SlurmdVersion string `bson:"slurmdVersion"`
	Hardware      string `bson:"hardware"`
	SlurmdUnit    bool   `bson:"slurmdUnit"`
	GPUs          int    `bson:"gpus"`
	// FixedOptions is set if slurmd's unit does not pass it $SLURMD_OPTIONS.
	FixedOptions bool `bson:"fixedOptions,omitempty"`
	// SlurmConf is the path of the machine's own slurm.conf, and ClusterName the name in it.
	SlurmConf   string `bson:"slurmConf"`
	ClusterName string `bson:"clusterName"`
	// ConfServers are the controllers that slurmd's start-up options name.
	ConfServers []string `bson:"confServers"`
	// UserIDs holds the ids of Slurm's user and of munge, where they exist.
	UserIDs map[string]int `bson:"userIDs"`
	// TimeFiles are the files that show which time daemons are installed.
	TimeFiles []string `bson:"timeFiles"`
}

// Hostname is the machine's own name for itself.
func (f Facts) Hostname() string {
	name, _, _ := strings.Cut(f.Identity, " ")
	return name
}

// Runs reports whether a process of that name was seen.
func (f Facts) Runs(process string) bool { return slices.Contains(f.Processes, process) }

// Clock is how far a machine's clock is ahead of muster's, give or take Error.
type Clock struct {
	Offset time.Duration `bson:"offset"`
	Error  time.Duration `bson:"error"`
}

// ReadClock places a reading in whole seconds that was taken between sent and received.
func ReadClock(reading int64, sent, received time.Time) Clock {
	half := received.Sub(sent) / 2
	return Clock{Offset: time.Unix(reading, 0).Add(time.Second / 2).Sub(sent.Add(half)), Error: half + time.Second/2}
}

// Skew returns how far c is ahead of other, and whether that is certainly more than limit either way.
func (c Clock) Skew(other Clock, limit time.Duration) (ahead time.Duration, exceeded bool) {
	ahead = c.Offset - other.Offset
	return ahead, ahead.Abs() > limit+c.Error+other.Error
}

// Probe reads the machine's facts and tries the endpoints from it, in one round
// trip. It changes nothing. slurmUser is the cluster's SlurmUser.
func (h Host) Probe(ctx context.Context, slurmUser string, endpoints ...Endpoint) (Facts, []Reach, error) {
	script := shell.Compact(commonScript) + readIdentity + "\n" + assign("slurm_user", cmp.Or(slurmUser, "slurm")) +
		dialAll(endpoints, dialSeconds) + shell.Compact(probeScript) + "wait\necho end\n"
	sent := time.Now()
	out, err := h(ctx, script, "")
	if err != nil {
		return Facts{}, nil, err
	}
	facts, err := parseFacts(out, sent, time.Now())
	return facts, parseDials(out, endpoints), err
}

func parseFacts(out string, sent, received time.Time) (Facts, error) {
	said := map[string][]string{}
	for line := range strings.Lines(out) {
		key, value := keyOf(strings.TrimSpace(line))
		said[key] = append(said[key], value)
	}
	one := func(key string) string { return cmp.Or(said[key]...) }
	reading, err := strconv.ParseInt(one("clock"), 10, 64)
	if err != nil || said["end"] == nil {
		return Facts{}, errors.New("the host's answer to the probe is incomplete. Check that its login has an ordinary shell")
	}
	if one("uid") != "0" {
		return Facts{}, errors.New("muster is not root on this host. Log in as root, or give the login sudo")
	}
	facts := Facts{
		Identity: one("identity"), Clock: ReadClock(reading, sent, received), Systemd: said["systemd"] != nil,
		Processes: said["process"], Slurmd: one("slurmd"), Srun: one("srun"), Munged: one("munged"),
		SlurmdVersion: one("slurmd-version"), Hardware: one("hardware"), SlurmdUnit: said["slurmd-unit"] != nil, FixedOptions: one("slurmd-unit") == "fixed",
		SlurmConf: one("slurm-conf"), ClusterName: one("cluster"), ConfServers: said["conf-server"],
		UserIDs: map[string]int{}, TimeFiles: said["time-file"],
	}
	facts.GPUs, _ = strconv.Atoi(one("gpus")) // no count is no GPUs
	for _, user := range said["user"] {
		name, id, _ := strings.Cut(user, " ")
		if uid, err := strconv.Atoi(id); err == nil {
			facts.UserIDs[name] = uid
		}
	}
	return facts, nil
}

// keyOf splits one of the probe's lines.
func keyOf(line string) (key, value string) {
	switch account := strings.Split(line, ":"); {
	case path.IsAbs(line):
		return path.Base(line), line
	case strings.HasPrefix(line, "NodeName="):
		return "hardware", line
	case len(account) >= 7 && !strings.Contains(account[0], " "):
		return "user", account[0] + " " + account[2]
	}
	key, value, _ = strings.Cut(line, " ")
	return key, value
}

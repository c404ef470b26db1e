package slurm

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/shell"
)

// Config is how the controller is set up.
type Config struct {
	Name    string
	Release Release
	// Controllers are the primary and its backups.
	Controllers []Controller
	// ControllerPort and NodePort are slurmctld's and slurmd's.
	ControllerPort, NodePort int
	// User is SlurmUser, and UserID its id on the controller.
	User   string
	UserID int
	// MungeID is the munge user's id on the controller, or 0.
	MungeID    int
	Partitions []Partition
	// Clock is what the controller's clock said, in whole seconds, between Asked and Answered.
	Clock           int64
	Asked, Answered time.Time

	settings map[string]string
	// nodeSets holds each NodeSet's feature, as far as slurm.conf could be read.
	nodeSets map[string]string
	// partitionNodes holds each partition's Nodes, as written in slurm.conf.
	partitionNodes map[string][]string
	// maxWritten is whether MaxNodeCount was seen in slurm.conf.
	maxWritten bool
}

// Controller is one SlurmctldHost. Address is its name unless slurm.conf gives another.
type Controller struct{ Name, Address string }

// Partition is one of the cluster's partitions.
type Partition struct {
	Name, State string
	Default     bool
	// Nodes is a host list.
	Nodes string
}

// Setting returns a value that "scontrol show config" prints, or "".
func (c Config) Setting(key string) string { return c.settings[strings.ToLower(key)] }

// UsesMunge reports whether the cluster authenticates with munge, and not auth/slurm.
func (c Config) UsesMunge() bool { return c.Setting("AuthType") != "auth/slurm" }

// Configless reports whether the controller hands its config files to the nodes.
func (c Config) Configless() bool {
	return slices.Contains(list(strings.ToLower(c.Setting("SlurmctldParameters"))), "enable_configless")
}

// PrivateJobs reports whether users may not see one another's jobs.
func (c Config) PrivateJobs() bool { return slices.Contains(list(c.Setting("PrivateData")), "jobs") }

// HasProlog reports whether a script of the site's runs before each job.
func (c Config) HasProlog() bool {
	return c.Setting("Prolog")+c.Setting("Prolog[0]")+c.Setting("PrologSlurmctld")+c.Setting("PrologSlurmctld[0]") != ""
}

// MaxNodes is how many node records the controller has room for.
func (c Config) MaxNodes() int { return number(c.Setting("MaxNodeCount")) }

// SrunPort returns one of the ports on which srun may wait for a node.
func (c Config) SrunPort() int {
	const ephemeral = 50999
	return cmp.Or(number(c.Setting("SrunPortRange")), ephemeral)
}

// KeyFile is where the cluster's key is kept by default.
func (c Config) KeyFile() string {
	if c.UsesMunge() {
		return "/etc/munge/munge.key"
	}
	return path.Join(path.Dir(c.Setting("SLURM_CONF")), "slurm.key")
}

// readConf prints the lines of slurm.conf, and of the files it includes, that say
// more than the controller reports, such as which feature a NodeSet stands for.
const readConf = `conf=$(printf '%s\n' "$settings" | sed -n 's/^SLURM_CONF *= *//p')
cd "${conf%/*}" 2>/dev/null &&
	cat "$conf" $(sed -n 's/^[[:space:]]*[Ii]nclude[[:space:]][[:space:]]*//p' "$conf" 2>/dev/null | tr -d '\r') 2>/dev/null |
	sed -e :a -e '/\\$/{N;s/\\\n//;ba' -e '}' | grep -iE '^[[:space:]]*(NodeSet|PartitionName|MaxNodeCount)[[:space:]]*=' || :`

// Config reads the controller's settings and partitions.
func (c *Cluster) Config(ctx context.Context) (Config, error) {
	asked := time.Now()
	out, err := c.call(ctx, "read Slurm's settings", "settings=$(scontrol show config)\nprintf '%s\\n' \"$settings\"",
		"scontrol -a -o show partition", readConf, "id -u munge 2>/dev/null || :", "date +%s")
	if err != nil {
		return Config{}, err
	}
	config, err := parseConfig(out[0], out[1], out[2])
	config.MungeID = number(out[3])
	config.Clock, config.Asked, config.Answered = int64(number(out[4])), asked, time.Now()
	return config, err
}

func parseConfig(settings, partitions, conf string) (Config, error) {
	config := Config{settings: map[string]string{}, nodeSets: map[string]string{}, partitionNodes: map[string][]string{}}
	for line := range strings.Lines(settings) {
		key, value, _ := strings.Cut(line, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), clean(value)
		if _, seen := config.settings[key]; !seen {
			config.settings[key] = value
		}
		if strings.HasPrefix(key, "slurmctldhost[") {
			name, address := nameAndDetail(value)
			config.Controllers = append(config.Controllers, Controller{Name: name, Address: cmp.Or(address, name)})
		}
	}
	var userID string
	config.Name = config.Setting("ClusterName")
	config.User, userID = nameAndDetail(config.Setting("SlurmUser"))
	config.UserID = number(userID)
	config.ControllerPort, config.NodePort = number(config.Setting("SlurmctldPort")), number(config.Setting("SlurmdPort"))

	for line := range strings.Lines(partitions) {
		if values := pairs(line); strings.HasPrefix(line, "PartitionName=") {
			config.Partitions = append(config.Partitions, Partition{
				Name: values["PartitionName"], State: values["State"], Default: values["Default"] == "YES", Nodes: values["Nodes"],
			})
		}
	}
	for line := range strings.Lines(conf) {
		line, _, _ = strings.Cut(strings.ReplaceAll(line, `"`, ""), "#")
		values := map[string]string{}
		for key, value := range pairs(line) {
			values[strings.ToLower(key)] = value
		}
		if values["maxnodecount"] != "" {
			config.maxWritten = true
		}
		if name, ok := values["nodeset"]; ok {
			config.nodeSets[name] = values["feature"]
		} else if nodes, ok := values["nodes"]; ok {
			config.partitionNodes[values["partitionname"]] = list(nodes)
		}
	}
	var err error
	config.Release, err = ParseRelease(config.Setting("SLURM_VERSION"))
	return config, err
}

// nameAndDetail splits "slurm(64030)".
func nameAndDetail(value string) (name, detail string) {
	name, detail, _ = strings.Cut(strings.TrimSuffix(value, ")"), "(")
	return name, detail
}

// Needs is what a pool asks of its controller.
type Needs struct {
	Partition string
	Features  []string
	Gres      string
	Static    bool
	// Nodes is how many more records there must be room for.
	Nodes int
}

// Missing returns the lines that slurm.conf must have, in place of any it has
// for the same keys, before the pool's nodes can join.
func (c Config) Missing(needs Needs) []string {
	var lines []string
	if !needs.Static {
		if c.Setting("SelectType") != "select/cons_tres" {
			lines = append(lines, "SelectType=select/cons_tres")
		}
		// Without the setting, the controller reports the number of nodes in slurm.conf.
		if room := c.MaxNodes(); room == 0 || !c.maxWritten && room == c.partitionedNodes() {
			lines = append(lines, fmt.Sprintf("MaxNodeCount=%d", room+max(1024, needs.Nodes)))
		}
		if c.Release.Before(23, 11) && number(c.Setting("TreeWidth")) < 65533 {
			lines = append(lines, "TreeWidth=65533")
		}
		if !c.Configless() {
			lines = append(lines, c.adding("SlurmctldParameters", "enable_configless"))
		}
	}
	var types []string
	for _, item := range list(needs.Gres) {
		name, _, _ := strings.Cut(item, ":")
		if !slices.Contains(list(c.Setting("GresTypes")), name) && !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	if len(types) > 0 {
		lines = append(lines, c.adding("GresTypes", types...))
	}
	return append(lines, c.missingPartition(needs)...)
}

func (c Config) partitionedNodes() int {
	var names []string
	for _, partition := range c.Partitions {
		nodes, _ := hostlist.Expand(partition.Nodes) // an empty partition has none
		names = append(names, nodes...)
	}
	slices.Sort(names)
	return len(slices.Compact(names))
}

func (c Config) adding(key string, values ...string) string {
	return key + "=" + strings.Join(append(list(c.Setting(key)), values...), ",")
}

func (c Config) missingPartition(needs Needs) []string {
	exists := slices.ContainsFunc(c.Partitions, func(p Partition) bool { return p.Name == needs.Partition })
	nodes, written := c.partitionNodes[needs.Partition]
	takesPool := func(item string) bool {
		feature, known := c.nodeSets[item]
		return strings.EqualFold(item, "ALL") || known && slices.Contains(needs.Features, feature)
	}
	// What could not be read is not called missing: each node's partitions are read back anyway.
	if exists && (needs.Static || !written || slices.ContainsFunc(nodes, takesPool)) {
		return nil
	}
	return c.PartitionLines(needs)
}

// PartitionLines returns the slurm.conf lines that put the pool's nodes into its partition.
func (c Config) PartitionLines(needs Needs) []string {
	if len(needs.Features) == 0 {
		return []string{"PartitionName=" + needs.Partition + " Nodes=ALL"}
	}
	var lines []string
	set := needs.Features[0]
	if c.nodeSets[set] != set {
		set += "_nodes"
		if c.nodeSets[set] != needs.Features[0] {
			lines = append(lines, "NodeSet="+set+" Feature="+needs.Features[0])
		}
	}
	nodes := c.partitionNodes[needs.Partition]
	if !slices.Contains(nodes, set) {
		nodes = append(slices.Clone(nodes), set)
	}
	return append(lines, "PartitionName="+needs.Partition+" Nodes="+strings.Join(nodes, ","))
}

// Key is what a node needs to be trusted by the cluster. Whoever has it is root there.
type Key struct {
	Secret string
	// Credential was made by the controller's running munged. A node that can
	// decode it shares the key. It is empty under auth/slurm.
	Credential string
}

type keySource struct {
	file  string
	munge bool
}

// Key reads the cluster's key from file. It is not kept for later callers.
func (c *Cluster) Key(ctx context.Context, file string, munge bool) (Key, error) {
	keys, err := c.keys.Do(ctx, keySource{file, munge})
	return keys[keySource{file, munge}], err
}

func (c *Cluster) readKeys(ctx context.Context, sources []keySource) (_ map[keySource]Key, err error) {
	keys := map[keySource]Key{}
	for _, source := range sources {
		if _, read := keys[source]; read {
			continue
		}
		if keys[source], err = c.readKey(ctx, source.file, source.munge); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func (c *Cluster) readKey(ctx context.Context, file string, munge bool) (Key, error) {
	credential := ":"
	if munge {
		credential = "munge -n"
	}
	out, err := c.call(ctx, "read the cluster's key "+file, "base64 <"+shell.Quote(file), credential)
	if err != nil {
		return Key{}, fmt.Errorf("%w. If it is kept elsewhere, set the cluster's keyFile", err)
	}
	secret, err := base64.StdEncoding.DecodeString(out[0])
	if err != nil || len(secret) == 0 {
		return Key{}, fmt.Errorf("%s on the controller is empty or could not be read. Set the cluster's keyFile", file)
	}
	return Key{Secret: string(secret), Credential: out[1]}, nil
}

// ConfFile is one of the controller's config files.
type ConfFile struct{ Name, Content string }

// ConfFiles returns the files that a node needs when the cluster is not
// configless: those that a configless controller would hand out. conf is
// the path of slurm.conf.
func (c *Cluster) ConfFiles(ctx context.Context, conf string) ([]ConfFile, error) {
	out, err := c.call(ctx, "read Slurm's config files", "conf="+shell.Quote(conf)+`
cd "${conf%/*}"
printf 'slurm.conf '; base64 <"$conf" | tr -d '\n'; echo
for file in cgroup.conf gres.conf topology.conf plugstack.conf acct_gather.conf job_container.conf mpi.conf helpers.conf oci.conf \
	$(sed -n 's/^[[:space:]]*[Ii]nclude[[:space:]][[:space:]]*//p' "$conf"); do
	if [ -f "$file" ]; then printf '%s ' "$file"; base64 <"$file" | tr -d '\n'; echo; fi
done`)
	if err != nil {
		return nil, err
	}
	var files []ConfFile
	for line := range strings.Lines(out[0]) {
		name, encoded, _ := strings.Cut(strings.TrimSpace(line), " ")
		content, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, fmt.Errorf("read %s on the controller: %w", name, err)
		}
		files = append(files, ConfFile{Name: name, Content: string(content)})
	}
	return files, nil
}

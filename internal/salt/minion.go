package salt

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/internal/strictyaml"
)

// DropInFile holds the settings that muster gives a minion. Salt reads that
// folder in order of name, and the last value wins.
const DropInFile = "/etc/salt/minion.d/zz-muster.conf"

// NodeFunc runs a POSIX shell script as root on a node, and returns its output.
type NodeFunc = func(ctx context.Context, script, stdin string) (string, error)

// Link is how a minion reaches its master.
type Link struct {
	Master, Transport        string
	PublishPort, RequestPort int
}

// Minion is what a node's files say about its minion.
type Minion struct {
	Installed bool
	// ID is the id set in the config. CachedID is the one that Salt guessed at
	// its first start, which a cloned disk inherits.
	ID, CachedID string
	// Masters are the masters named in the config, without Salt's default.
	Masters []string
	// Link is how it reaches the first of them, Salt's defaults included.
	Link    Link
	PKIDir  string
	LogFile string
	// Key is the minion's own, and Pinned that of the master it trusts. Either may be zero.
	Key, Pinned Key
}

// PinFile is where the minion keeps the key of the master that it trusts.
func (m Minion) PinFile() string { return path.Join(m.PKIDir, "minion_master.pub") }

// minionConfig is the part of a minion's config that matters here.
type minionConfig struct {
	ID          string `yaml:"id"`
	Master      texts  `yaml:"master"`
	Include     texts  `yaml:"include"`
	Transport   string `yaml:"transport"`
	PublishPort string `yaml:"publish_port"`
	RequestPort string `yaml:"master_port"`
	PKIDir      string `yaml:"pki_dir"`
	LogFile     string `yaml:"log_file"`
}

// texts is a setting that Salt takes as one value or a list.
type texts []string

func (t *texts) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*t = texts{node.Value}
		return nil
	}
	return node.Decode((*[]string)(t))
}

// ReadMinion reads a node's minion config and keys, and changes nothing. It
// reads the files because salt-call takes seconds, makes keys, and can hang.
func ReadMinion(ctx context.Context, run NodeFunc) (Minion, error) {
	config := minionConfig{Transport: "zeromq", PublishPort: "4505", RequestPort: "4506", PKIDir: "/etc/salt/pki/minion", LogFile: "/var/log/salt/minion"}
	err := config.merge(ctx, run, "minion", "minion.d/*.conf")
	if err == nil && len(config.Include) > 0 {
		err = config.merge(ctx, run, config.Include...)
	}
	if err != nil {
		return Minion{}, err
	}
	m := Minion{ID: config.ID, PKIDir: config.PKIDir, LogFile: config.LogFile, Masters: config.Master}
	m.Link = Link{Master: cmp.Or(cmp.Or(m.Masters...), "salt"), Transport: config.Transport}
	if host, port, err := net.SplitHostPort(m.Link.Master); err == nil {
		m.Link.Master, config.RequestPort = host, port
	}
	if m.Link.PublishPort, err = strconv.Atoi(config.PublishPort); err == nil {
		m.Link.RequestPort, err = strconv.Atoi(config.RequestPort)
	}
	if err != nil {
		return Minion{}, refusal.Invalid.Errorf("A port in this host's minion config is not a number (%w). Correct it under /etc/salt.", err)
	}

	out, err := run(ctx, fmt.Sprintf(`PATH=$PATH:/usr/local/bin:/usr/bin; command -v salt-minion
		for file in %s; do printf '\0'; cat "$file" 2>/dev/null; done; :`,
		shell.Join("/etc/salt/minion_id", path.Join(m.PKIDir, "minion.pub"), m.PinFile())), "")
	if err != nil {
		return Minion{}, err
	}
	parts := strings.Split(out, "\x00")
	if len(parts) != 4 {
		return Minion{}, refusal.Invalid.Errorf("The minion's id or keys under /etc/salt are damaged. Delete them, and Salt makes new ones.")
	}
	m.Installed = parts[0] != ""
	m.CachedID = strings.TrimSpace(plain.Text(parts[1]))
	m.Key, _ = ParseKey(parts[2]) // missing, or the minion is writing it
	if m.Pinned, err = ParseKey(parts[3]); err != nil && strings.TrimSpace(parts[3]) != "" {
		return Minion{}, refusal.Invalid.Errorf("%s on this host is %w. Delete it if the host is meant for this Salt master.", m.PinFile(), err)
	}
	return m, nil
}

// merge reads the files that the globs match under /etc/salt. Later values win.
func (c *minionConfig) merge(ctx context.Context, run NodeFunc, globs ...string) error {
	out, err := run(ctx, `cd /etc/salt 2>/dev/null || exit 0; LC_ALL=C; IFS=
		for glob in `+shell.Join(globs...)+`; do for file in $glob; do
			[ ! -f "$file" ] || { printf '%s\0' "$file"; cat -- "$file" || exit; printf '\0'; }
		done; done`, "")
	if err != nil {
		return err
	}
	return c.parse(out)
}

// parse reads names and contents in turn, each ended by a zero byte.
func (c *minionConfig) parse(files string) error {
	for parts := strings.Split(files, "\x00"); len(parts) >= 2; parts = parts[2:] {
		if err := c.read(parts[1]); err != nil {
			return refusal.Invalid.Errorf("The minion config %q on this host cannot be read (%s). Correct it under /etc/salt.", excerpt(parts[0]), excerpt(err.Error()))
		}
	}
	return nil
}

func (c *minionConfig) read(text string) error {
	documents, bad := strictyaml.Documents(plain.Text(text), strictyaml.MaxDepth)
	switch {
	case bad != nil:
		return fmt.Errorf("line %d: %s", bad.Line, bad.Cause)
	case len(documents) == 0:
		return nil
	}
	return documents[0].Decode(c)
}

// Serves reports whether this is already a minion of the master that has this
// key and goes by these names. It refuses a minion of any other master. False
// means that the minion has never been given one.
func (m Minion) Serves(master Key, names ...string) (bool, error) {
	named := slices.ContainsFunc(m.Masters, func(configured string) bool {
		if host, _, err := net.SplitHostPort(configured); err == nil {
			configured = host
		}
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, configured) })
	})
	switch {
	case m.Pinned.Equal(master):
		return true, nil
	case !m.Pinned.IsZero():
		return false, refusal.Conflict.Errorf("This host is a minion of another Salt master: it trusts the key %s, at %s. "+
			"If it is meant for this one, or this master's key was replaced, delete %s on it and correct its master setting.",
			m.Pinned.Fingerprint(), excerpt(m.Link.Master), m.PinFile())
	case len(m.Masters) > 0 && !named:
		return false, refusal.Conflict.Errorf("This host is a minion of another Salt master, %s. "+
			"If that is a name of this master, add it to salt.aliases. Otherwise remove the master setting from its minion config.", excerpt(strings.Join(m.Masters, ", ")))
	}
	return named, nil
}

// DropIn returns the content of DropInFile.
func DropIn(id string, link Link) string {
	// A pending minion sleeps ten seconds by default, and accepting it does not
	// wake it. With a maximum the sleep doubles, which spares the master.
	return fmt.Sprintf(`# Written by muster, and removed when this host leaves its pool.
id: %s
master: %s
transport: %s
publish_port: %d
master_port: %d
acceptance_wait_time: 1
acceptance_wait_time_max: 10
`, JSON(id), JSON(link.Master), JSON(link.Transport), link.PublishPort, link.RequestPort)
}

// LogSize returns how long a minion's log is now, for LogFrom.
func LogSize(ctx context.Context, run NodeFunc, file string) (int64, error) {
	out, err := run(ctx, "wc -c 2>/dev/null <"+shell.Quote(file)+"; :", "")
	size, _ := strconv.ParseInt(strings.TrimSpace(out), 10, 64) // no log yet
	return size, err
}

// LogFrom returns the end of what a minion has logged since LogSize returned start.
func LogFrom(ctx context.Context, run NodeFunc, file string, start int64) (string, error) {
	return run(ctx, fmt.Sprintf("tail -c +%d 2>/dev/null <%s | tail -c 16384", start+1, shell.Quote(file)), "")
}

// Diagnose returns the cause and fix if a minion's log shows a fault that
// waiting will not mend, and otherwise nil.
func Diagnose(log string) error {
	const stranger = "The minion reached a Salt master with another key than the one muster talks to. Check that salt.master is the same master as salt.api or salt.host."
	for _, fault := range []struct{ sign, cause string }{
		{"master key has changed", stranger},
		{"signature did not validate", stranger},
		{"specified fingerprint", "The master_finger in this host's minion config is not this master's. Correct or remove it."},
		{"has rejected this minion", "The Salt master turned this minion's key away. Look for its id in `salt-key -L`, and check that salt.master is the same master as salt.api or salt.host."},
	} {
		if strings.Contains(log, fault.sign) {
			return refusal.Conflict.Errorf("%s", fault.cause)
		}
	}
	return nil
}

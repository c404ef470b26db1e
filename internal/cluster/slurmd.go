package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/internal/slurm"
)

const (
	mungeKey = "/etc/munge/munge.key"
	// optionsFile holds slurmd's options apart from the distribution's own file.
	optionsFile = "/etc/default/muster-slurmd"
	slurmdUnit  = "/etc/systemd/system/slurmd.service"
)

// slurmdService does not wait for systemd, because newer units are not ready
// until the controller has answered. The controller is asked instead.
func slurmdService(command ...string) node.Service {
	return node.Service{Unit: "slurmd", Process: "slurmd", Command: command, NoWait: true}
}

func (j *Join) mungeService() node.Service {
	return node.Service{Unit: "munge", Process: "munged", Command: []string{j.Facts.Munged}, User: "munge"}
}

// DeliverKey copies the cluster's key to the host, through memory alone, and
// proves with a credential from the controller that it has taken effect.
func (j *Join) DeliverKey(ctx context.Context) error {
	key, err := j.Pool.Key(ctx, j.Setup)
	if err != nil {
		return err
	}
	// A slurmd that started at boot must not find the key before its gate is closed.
	disarm := slurmdService().Disarm()
	if !j.Setup.Munge {
		file := node.File{Path: path.Join(j.Setup.confDir(j.Facts), "slurm.key"), Content: key.Secret, Mode: 0o600, Owner: j.Setup.User}
		_, err := j.Change(ctx, PartKey, disarm, node.WriteSecret(file))
		return err
	}
	out, err := j.Change(ctx, PartKey, disarm,
		node.MakeDirs("munge", "/etc/munge", "/run/munge", "/var/log/munge", "/var/lib/munge"),
		node.WriteSecret(node.File{Path: mungeKey, Content: key.Secret, Mode: 0o400, Owner: "munge"}),
		j.mungeService().Restart(),
		node.Run(`unmunge 2>&1 >/dev/null && echo decoded || echo "status $?"`, key.Credential))
	if err != nil {
		return fmt.Errorf("the munge key did not take effect: %w", err)
	}
	return mungeVerdict(out, j.Setup.KeyFile)
}

func mungeVerdict(out, keyFile string) error {
	switch {
	case strings.HasSuffix(out, "decoded"):
		return nil
	case strings.HasSuffix(out, "status 15"), strings.HasSuffix(out, "status 16"):
		return errors.New("clock skew: munge on this host takes the controller's credential for expired or early. Set the pool's ntp servers, or correct the clock")
	}
	return fmt.Errorf("the munge key did not take effect: this host cannot decode the controller's credential (%s). Check that munged here reads %s and no other --key-file, and that munged on the controller was started with %s",
		strings.Join(strings.Fields(out), " "), mungeKey, keyFile)
}

// options are slurmd's arguments.
func (j *Join) options() []string {
	options := []string{"-N", j.Name()}
	if j.Setup.Configless {
		options = append(options, "--conf-server", net.JoinHostPort(j.Controller, strconv.Itoa(j.Setup.ControllerPort)))
	}
	if j.Pool.Static {
		return options
	}
	options = append(options, "-Z")
	if traits := j.Pool.spec("", j.Host, slurm.Shape{}).Traits(); len(traits) > 0 {
		options = append(options, "--conf", strings.Join(traits, " "))
	}
	return options
}

// StartSlurmd configures slurmd and starts it, but does not enable it at boot.
// The node's gate must be closed.
func (j *Join) StartSlurmd(ctx context.Context) error {
	actions, err := j.confFiles(ctx)
	if err != nil {
		return err
	}
	// The config admits no character that is special between double quotes.
	actions = append(actions, node.WriteFile(node.File{
		Path: optionsFile, Mode: 0o644, Content: "# Written by muster.\nSLURMD_OPTIONS=\"" + shell.Join(j.options()...) + "\"\n",
	}))
	if j.Facts.Systemd {
		actions = append(actions, node.WriteFile(j.unitFile()))
	}
	actions = append(actions, node.MakeDirs("", path.Dir(j.onNode(j.Setup.LogFile)), path.Dir(j.onNode(j.Setup.PIDFile))))
	start := slurmdService(append([]string{j.Facts.Slurmd}, j.options()...)...).Start()
	_, err = j.Change(ctx, PartSlurmd, append(actions, start)...)
	return err
}

// onNode fills in a path from slurm.conf.
func (j *Join) onNode(file string) string {
	return strings.NewReplacer("%n", j.Name(), "%h", shortName(j.Facts.Hostname())).Replace(file)
}

func (j *Join) unitFile() node.File {
	start := "ExecStart=" + j.Facts.Slurmd + " -D $SLURMD_OPTIONS\n"
	if j.Facts.SlurmdUnit {
		// Some units start only if slurm.conf exists, and a configless node has none.
		content := "[Unit]\nConditionPathExists=\n\n[Service]\nEnvironmentFile=" + optionsFile + "\n"
		if j.Facts.FixedOptions {
			content += "Type=simple\nPIDFile=\nExecStart=\n" + start
		}
		return node.File{Path: slurmdUnit + ".d/muster.conf", Mode: 0o644, Content: content}
	}
	return node.File{Path: slurmdUnit, Mode: 0o644, Content: `[Unit]
Description=Slurm node daemon
After=munge.service network-online.target remote-fs.target
Wants=network-online.target

[Service]
EnvironmentFile=` + optionsFile + `
` + start + `ExecReload=/bin/kill -HUP $MAINPID
RuntimeDirectory=slurm
KillMode=process
Delegate=yes
LimitNOFILE=131072
LimitMEMLOCK=infinity
LimitSTACK=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`}
}

// confFiles copies the controller's files to a host that has no slurm.conf and
// cannot fetch one. A host's own is the site's business, and is kept.
func (j *Join) confFiles(ctx context.Context) ([]node.Action, error) {
	if j.Setup.Configless || j.Facts.ClusterName != "" {
		return nil, nil
	}
	files, err := j.Pool.Slurm.ConfFiles(ctx, j.Setup.ConfFile)
	var actions []node.Action
	for _, file := range files {
		if !path.IsAbs(file.Name) {
			file.Name = path.Join(j.Setup.confDir(j.Facts), file.Name)
		}
		actions = append(actions, node.WriteFile(node.File{Path: file.Name, Content: file.Content, Mode: 0o644}))
	}
	return actions, err
}

// SlurmdStatus says whether slurmd is running, and what it last logged. The
// node's gate must be closed.
func (j *Join) SlurmdStatus(ctx context.Context) (node.ServiceStatus, error) {
	status, err := j.Node.Status(ctx, slurmdService(), j.onNode(j.Setup.LogFile))
	if err == nil && !status.Running && status.Log == "" {
		// Newer releases say why they cannot start only in the foreground.
		foreground := append([]string{"timeout", "-k", "1", "3", j.Facts.Slurmd, "-D"}, j.options()...)
		status.Log, err = j.Node(ctx, shell.Join(foreground...)+" </dev/null 2>&1 || :", "")
	}
	return status, err
}

// EnableAtBoot makes the node come back after a reboot, where the host has systemd.
func (j *Join) EnableAtBoot(ctx context.Context) error {
	if !j.Facts.Systemd {
		return nil
	}
	actions := []node.Action{slurmdService().Enable()}
	if j.Setup.Munge {
		// Delivering the key has recorded munge's earlier state.
		actions = append(actions, j.mungeService().Enable())
	}
	_, err := j.Node.Apply(ctx, actions...)
	return err
}

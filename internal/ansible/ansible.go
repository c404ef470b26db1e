// Package ansible runs the real ansible-playbook on hosts that muster reaches.
//
// Ansible gets a connection plugin that hands each command back to muster. So
// logins, jump hosts and host keys work as for any other stage, no credential
// reaches Ansible or the disk, and a playbook can send nothing more to a host
// once muster is gone.
package ansible

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
)

const (
	program   = "ansible-playbook"
	termGrace = 3 * time.Second
)

// Playbook is one run of ansible-playbook.
type Playbook struct {
	// Path is the absolute path of the playbook. If it is empty, Content is the playbook.
	Path, Content string
	// Hosts is the whole inventory.
	Hosts []Host
	// ExtraVars are data: Ansible evaluates no template in them.
	ExtraVars      map[string]json.RawMessage
	Tags, SkipTags []string
	Check, Become  bool
	// Dry holds to check mode even the tasks that set check_mode: false.
	Dry   bool
	Forks int
	// Env holds NAME=value pairs for the ansible-playbook process. Of muster's
	// own environment it gets only the search path, home, user and ANSIBLE_*.
	Env []string
	// Connect returns a connection to one of Hosts.
	Connect func(ctx context.Context, host string) (*remote.Conn, error)
	// Stopping says, once the context has ended, whether commands that are
	// still running on hosts are to be killed or left to finish.
	Stopping func() bool
}

// Host is a host of the playbook's inventory.
type Host struct {
	Name, Address, User string
	Port                int
	Groups              []string
	// Variables are data, as ExtraVars are.
	Variables map[string]json.RawMessage
	// SudoAsks says that muster holds a password for sudo on this host.
	SudoAsks bool
	// Output gets the host's task results. A host without one is not played:
	// the playbook can only look it up and delegate to it.
	Output io.Writer
	// OffLimits forbids delegating to the host, whose lock the run does not hold.
	OffLimits bool
}

// Result is how a playbook went on one host.
type Result struct {
	// Tasks counts the tasks that the host came to, Changed those that made a
	// change, and Gatherings those that Ansible adds to gather facts.
	Tasks, Changed, Gatherings int
	// Err is nil only if the host was still in the playbook at its very end. It
	// wraps remote.ErrDisconnected if a task's outcome is not known, and
	// remote.ErrUnreachable if the host could not be reached.
	Err error
	// Unconfirmed is set if a command may have outlived a stop.
	Unconfirmed error
}

// Installed refuses unless ansible-playbook can be found.
func Installed() error {
	if _, err := exec.LookPath(program); err != nil {
		return refusal.Unavailable.Errorf("%s is not on the PATH of the muster server. Install ansible-core there, for example with: apt install ansible-core", program)
	}
	return nil
}

// Run plays the playbook and returns the result of each host that has an
// Output. An error means that Ansible was not started. When ctx ends, Ansible
// is stopped.
func (p *Playbook) Run(ctx context.Context) (map[string]*Result, error) {
	dir, err := os.MkdirTemp("", "muster-ansible-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for Ansible: %w", err)
	}
	defer func() { _ = os.RemoveAll(dir) }() // it is ours and private, so nothing can stop this
	bridge, err := listen(ctx, filepath.Join(dir, "socket"), p)
	if err != nil {
		return nil, err
	}
	tally := newTally(p.Hosts)
	var complaints tail
	err = p.writeWorkspace(dir, bridge)
	if err == nil {
		err = play(p.command(ctx, dir, bridge, &complaints), tally.read)
	}
	bridge.close(ctx)
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran && ctx.Err() == nil {
		return nil, err
	}
	cause := cmp.Or(complaints.reason(), "another host's failure ended it")
	return tally.results(bridge, cause), nil
}

func (p *Playbook) command(ctx context.Context, dir string, bridge *bridge, output io.Writer) *exec.Cmd {
	args := []string{
		"--inventory=" + filepath.Join(dir, inventoryFile), "--limit=@" + filepath.Join(dir, limitFile),
		"--extra-vars=@" + filepath.Join(dir, variablesFile), "--connection=muster", "--forks=" + strconv.Itoa(p.Forks),
	}
	if len(p.Tags) > 0 {
		args = append(args, "--tags="+strings.Join(p.Tags, ","))
	}
	if len(p.SkipTags) > 0 {
		args = append(args, "--skip-tags="+strings.Join(p.SkipTags, ","))
	}
	if p.Check {
		args = append(args, "--check")
	}
	if p.Become {
		args = append(args, "--become")
	}
	cmd := exec.CommandContext(ctx, program, append(args, filepath.Join(dir, mainFile))...)
	cmd.Dir = filepath.Dir(p.path(dir)) // where Ansible looks for ansible.cfg
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !strings.HasPrefix(name, "ANSIBLE_") && !slices.Contains([]string{"PATH", "HOME", "USER"}, name)
	})
	cmd.Env = slices.Concat(
		[]string{"LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=1"},
		inherited, p.Env,
		[]string{
			"MUSTER_ANSIBLE_SOCKET=" + bridge.listener.Addr().String(), "ANSIBLE_LOCAL_TEMP=" + filepath.Join(dir, "tmp"),
			"ANSIBLE_STDOUT_CALLBACK=muster", "ANSIBLE_NOCOLOR=1", "ANSIBLE_FORCE_COLOR=0", "ANSIBLE_RETRY_FILES_ENABLED=0",
			"ANSIBLE_INVENTORY_ENABLED=yaml", "ANSIBLE_INVENTORY_UNPARSED_FAILED=1", "MUSTER_ANSIBLE_DRY=" + strconv.FormatBool(p.Dry),
		})
	cmd.Stdout, cmd.Stderr = output, output
	// A session of its own has no terminal to prompt on, and one group to signal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = termGrace
	return cmd
}

// play runs cmd with the two pipes that the callback plugin expects, and
// returns when the process group is gone and its reports are read.
func play(cmd *exec.Cmd, read func(reports io.Reader)) error {
	lifeline, held, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("make a pipe: %w", err)
	}
	defer closeAll(lifeline, held)
	reports, reporter, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("make a pipe: %w", err)
	}
	defer closeAll(reports, reporter)
	cmd.ExtraFiles = []*os.File{lifeline, reporter}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", program, err)
	}
	closeAll(reporter)
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		read(reports)
	}()
	err = cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // usually nobody is left
	select {
	case <-finished:
	case <-time.After(10 * termGrace): // something that left the group holds the pipe
		closeAll(reports)
		<-finished
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	return err
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close() // a pipe has nothing to flush, and may be closed already
	}
}

// tail keeps the end of what Ansible itself prints.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const keep = 16 << 10
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(p), nil
}

// reason returns Ansible's error message, without the warnings before it.
func (t *tail) reason() string {
	return strings.TrimSpace(string(notJSON.ReplaceAll(ansibleError.Find(t.text), nil)))
}

// notJSON is how older Ansible begins every YAML error. It blames line 1, and
// would push the real cause out of a summary.
var notJSON = regexp.MustCompile(`^ERROR! We were unable to read either as JSON nor YAML.*\nJSON: Expecting value: line 1 column 1 .*`)

var ansibleError = regexp.MustCompile(`(?s)(ERROR[!:]|\[ERROR\]|Traceback).*`)

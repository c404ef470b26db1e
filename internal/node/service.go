package node

import (
	"context"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

// Service is a daemon. It is handled through systemd where the machine boots
// with that and has the unit, and directly otherwise.
type Service struct {
	// Unit is the systemd unit, without ".service".
	Unit string `bson:"unit" json:"unit"`
	// Process is the daemon's process name.
	Process string `bson:"process" json:"process"`
	// PIDFile finds a daemon whose process has another name, such as its interpreter's.
	PIDFile string `bson:"pidFile,omitempty" json:"pidFile,omitempty"`
	// Command starts the daemon without systemd. It must return once the daemon is in the background.
	Command []string `bson:"command,omitempty" json:"command,omitempty"`
	// User runs Command; root if empty.
	User string `bson:"user,omitempty" json:"user,omitempty"`
	// NoWait does not wait for systemd to call the unit ready.
	NoWait bool `bson:"noWait,omitempty" json:"noWait,omitempty"`
}

// Start starts the service unless it is running.
func (s Service) Start() Action { return s.change("if ! running; then\n" + s.start() + "fi\n") }

// Restart starts the service afresh, so that it reads its files again.
func (s Service) Restart() Action { return s.change("stop\n" + s.start()) }

// Revive starts the service afresh. It is not reverted.
func (s Service) Revive() Action { return Action{script: s.use() + "stop\n" + s.start()} }

// Enable makes the service start at boot. Without systemd it does nothing.
func (s Service) Enable() Action { return s.change("enable\n") }

// Shutdown stops the service, keeps it from starting at boot, and fails unless
// both are confirmed. It is not reverted.
func (s Service) Shutdown() Action { return Action{script: s.use() + "disable\nstop\n"} }

// Disarm keeps a stopped service from starting at boot. It fails, changing
// nothing, if the service is running. It is not reverted.
func (s Service) Disarm() Action {
	return Action{script: s.use() + `if running; then die "someone started $unit on this host meanwhile"; fi` + "\ndisable\n"}
}

func (s Service) change(script string) Action {
	return Action{script: s.use() + "remember\n" + script, changes: Changes{Services: []Service{s}}}
}

func (s Service) use() string { return command("use", s.Unit, s.Process, s.PIDFile) }

func (s Service) start() string {
	wait := ""
	if s.NoWait {
		wait = "--no-block"
	}
	return command(append([]string{"start", wait, s.User}, s.Command...)...)
}

// ServiceStatus is what a machine says of a service.
type ServiceStatus struct {
	Running bool
	// Log holds the last lines that the service wrote.
	Log string
}

// Status reads a service's state, with the ends of its own output and of logFiles.
func (h Host) Status(ctx context.Context, s Service, logFiles ...string) (ServiceStatus, error) {
	script := s.use() + "running && printf 'running '\necho .\nrecent\n"
	for _, file := range logFiles {
		script += "tail -n 8 " + shell.Quote(file) + " 2>/dev/null || :\n"
	}
	out, err := h.Apply(ctx, Action{script: script})
	flags, log, _ := strings.Cut(out, "\n")
	return ServiceStatus{Running: strings.Contains(flags, "running"), Log: log}, err
}

package stages

import (
	"context"
	"errors"
	"strings"

	"github.com/muster-ops/muster/runner"
)

// command runs a command in the host's login shell.
type command struct {
	Command string `yaml:"command"`
}

func (c *command) Validate() error {
	if strings.TrimSpace(c.Command) == "" {
		return errors.New("command is empty; write the command to run")
	}
	return nil
}

func (c *command) Describe() string { return c.Command }

func (c *command) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	cmd := step.Command(c.Command)
	cmd.Background = step.Stage.Background
	return runner.Exited(step.Exec(ctx, "", cmd))
}

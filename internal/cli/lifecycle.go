package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// onPool makes a command that starts a run on the pool named first.
func (a *app) onPool(cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = needsPool, a.completePools()
	return a.starter(cmd)
}

func (a *app) scaleDownCommand() *cobra.Command {
	cmd := a.scaler(api.ScaleDown, &cobra.Command{
		Use: "scale-down POOL [COUNT | HOSTS]", Short: "Drain nodes, wait for their jobs, and make their hosts spares",
		Example: "  muster scale-down gpu 2\n  muster scale-down gpu 'gpu[05-08]'",
	})
	cmd.Flags().Bool("force", false, "end the nodes' jobs instead of waiting for them (admins)")
	return cmd
}

func (a *app) maintainCommand() *cobra.Command {
	var once ops.Once
	cmd := a.onPool(&cobra.Command{
		Use:     "maintain POOL [HOSTS] [task=TASK] [reboot=true] [budget=N] [INPUT=VALUE...]",
		Short:   "Drain a pool's nodes in turn, work on each, and resume it after a test job",
		Example: "  muster maintain gpu task=patch reboot=true\n  muster maintain gpu 'gpu[01-04]' task=driver version=570.86",
		RunE: func(cmd *cobra.Command, args []string) error {
			isOption := func(arg string) bool { return strings.Contains(arg, "=") }
			options, err := pairs(slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return !isOption(arg) }))
			if err != nil {
				return err
			}
			req, err := ops.ParseMaintain(args[0], slices.DeleteFunc(args[1:], isOption), options)
			if err != nil {
				return err
			}
			req.Once = once
			return a.start(cmd.Context(), api.Maintain, req)
		},
	})
	onceFlag(cmd, &once)
	return cmd
}

func (a *app) adoptCommand() *cobra.Command {
	return a.onPool(&cobra.Command{
		Use: "adopt POOL [HOSTS]", Short: "Make running nodes part of a pool, changing nothing on them",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.start(cmd.Context(), api.Adopt, ops.AdoptRequest{Pool: args[0], Hosts: args[1:]})
		},
	})
}

func (a *app) poolCommand() *cobra.Command {
	verb := func(name, short string, run func(*cobra.Command, ops.PoolName) error) *cobra.Command {
		return &cobra.Command{
			Use: name + " POOL", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.completePools(),
			RunE: func(cmd *cobra.Command, args []string) error { return run(cmd, ops.PoolName{Pool: args[0]}) },
		}
	}
	return noun("pool", "Show a pool's state, or pause or resume its automatic scaling",
		verb("show", "Show a pool's load and drift, and whether it is paused", func(cmd *cobra.Command, pool ops.PoolName) error {
			return a.show(cmd.Context(), api.GetPool, pool, func(h ops.PoolHistory) { a.printLines(h.Lines()) })
		}),
		verb("pause", "Stop muster from scaling a pool by itself", func(cmd *cobra.Command, pool ops.PoolName) error {
			return a.show(cmd.Context(), api.PausePool, pool, func(s store.PoolState) { a.say("The pool %s is paused.", s.Name) })
		}),
		verb("resume", "Let muster scale a pool by itself again", func(cmd *cobra.Command, pool ops.PoolName) error {
			return a.show(cmd.Context(), api.ResumePool, pool, func(s store.PoolState) { a.say("The pool %s is resumed.", s.Name) })
		}),
	)
}

func (a *app) printLines(lines []string) {
	for _, line := range lines {
		a.say("%s", oneLine(line))
	}
}

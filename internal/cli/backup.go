package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/server"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy the whole store to a file, while the server runs or not", Args: cobra.ExactArgs(1),
		Example: "  muster backup --config muster.yaml muster.backup",
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.loadConfig(config.LoadStore)
			if err != nil {
				return err
			}
			summary, err := server.Backup(cmd.Context(), cfg, args[0])
			if err != nil {
				return err
			}
			return a.print(summary, func() {
				a.say("Wrote %d records from %s to %s.", summary.Records, server.DescribeStore(cfg), args[0])
				a.remark("The encryption key is not in the backup, and a restore needs it. Keep a copy of %s somewhere else.", server.DescribeKey(cfg))
			})
		},
	}
}

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use: "restore FILE", Short: "Fill an empty store, of either kind, from a backup", Args: cobra.ExactArgs(1),
		Example: "  muster restore --config muster.yaml muster.backup",
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.loadConfig(config.LoadStore)
			if err != nil {
				return err
			}
			summary, err := server.Restore(cmd.Context(), cfg, args[0])
			if err != nil {
				return err
			}
			return a.print(summary, func() {
				a.say("Restored %d records, as they were at %s, to %s.", summary.Records, clock(summary.Taken), server.DescribeStore(cfg))
				if reason := summary.PauseReason(); reason != "" {
					a.say("muster is paused: %s. Start the server, look at `muster status`, and then run `muster resume`.", reason)
				}
			})
		},
	}
}

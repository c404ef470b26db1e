package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
)

func (a *app) slinkyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "slinky", Short: "List the Slinky operator's resources and their broken references", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.show(cmd.Context(), api.Slinky, ops.None{}, func(list ops.SlinkyList) { a.printLines(list.Lines()) })
		},
	}
}

func (a *app) inventoryGenerateCommand() *cobra.Command {
	var req ops.GenerateRequest
	cmd := &cobra.Command{
		Use: "generate NAME KUBERNETES", Short: "Make an inventory from the nodes of a configured Kubernetes cluster", Args: cobra.ExactArgs(2),
		Example: "  muster inventory generate workers prod --selector pool=gpu --credential fleet --refresh-every 15m",
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name, req.Kubernetes = args[0], args[1]
			return a.show(cmd.Context(), api.GenerateInventory, req, a.printInventoryChanges)
		},
	}
	cmd.Flags().StringVarP(&req.Selector, "selector", "l", "", "a label `selector`; the default is every node")
	cmd.Flags().BoolVar(&req.ControlPlane, "control-plane", false, "include control-plane nodes")
	cmd.Flags().StringVar(&req.RefreshEvery, "refresh-every", "", "how often to refresh, as a `duration`")
	cmd.Flags().StringVar(&req.Credential, "credential", "", "the stored credential that the hosts log in with")
	cmd.Flags().StringVar(&req.Jump, "jump", "", "the `host` through which they are reached")
	cmd.Flags().StringVar(&req.Group, "group", "", "their `group`; the default is NAME")
	return cmd
}

func (a *app) inventoryRefreshCommand() *cobra.Command {
	return &cobra.Command{
		Use: "refresh NAME", Short: "Make a generated inventory again", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeInventories(),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.show(cmd.Context(), api.RefreshInventory, ops.InventoryName{Name: args[0]}, a.printInventoryChanges)
		},
	}
}

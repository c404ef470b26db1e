package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

func (a *app) scaleUpCommand() *cobra.Command {
	return a.scaler(api.ScaleUp, &cobra.Command{
		Use: "scale-up POOL [COUNT | HOSTS] [for=TIME]", Short: "Join spare hosts to a Slurm pool",
		Long:    "Join spare hosts to a Slurm pool: one, that many more, or the ones named. Users get\na node only after it has finished a test job. A host that fails is rolled back.",
		Example: "  muster scale-up gpu 4\n  muster scale-up gpu 'gpu[05-08]'\n  muster scale-up gpu 8 for=48h",
	})
}

// scaler makes cmd send its words to endpoint, and its --force if it has one.
func (a *app) scaler(endpoint api.Endpoint[ops.ScaleRequest, store.Run], cmd *cobra.Command) *cobra.Command {
	var once ops.Once
	onceFlag(cmd, &once)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req, err := ops.ParseScale(args[0], args[1:]...)
		if err != nil {
			return err
		}
		force, _ := cmd.Flags().GetBool("force")
		req.Once, req.Force = once, req.Force || force
		return a.start(cmd.Context(), endpoint, req)
	}
	return a.onPool(cmd)
}

func needsPool(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return refusal.Invalid.Errorf("Name a pool, as in `muster %s gpu 2`. `muster pools` lists them.", cmd.Name())
	}
	return nil
}

// completePools completes a first argument that is a pool.
func (a *app) completePools() cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			list, _ := a.call(cmd.Context(), api.ListPools, ops.None{}) // with no server there is nothing to offer
			for _, pool := range list.Items {
				names = append(names, pool.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) poolsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "pools", Short: "List the pools with their nodes and spares", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := a.call(cmd.Context(), api.ListPools, ops.None{})
			if err != nil {
				return err
			}
			for _, pool := range list.Items {
				if pool.Problem != "" {
					a.remark("%s: %s", pool.Name, pool.Problem)
				}
			}
			const none = "There are no pools. Add one under pools in the config."
			return a.printList(list.Items, none, "POOL CLUSTER PARTITION SIZE MAX NODES SPARES BUSY STUCK SET-ASIDE", func(p ops.PoolInfo) []string {
				limit := ""
				if p.Max > 0 {
					limit = strconv.Itoa(p.Max)
				}
				return []string{p.Name, p.Cluster, p.Partition, strconv.Itoa(p.NodeCount), limit, p.Nodes, p.Spares, p.Joining, p.Stuck, p.SetAside}
			})
		},
	}
}

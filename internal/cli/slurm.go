package cli

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
)

// onCluster gives a command the flag that chooses among several clusters.
func onCluster(on *ops.OnCluster, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&on.Cluster, "cluster", "", "the cluster's `name`, if the config has several")
	return cmd
}

func (a *app) infoCommand() *cobra.Command {
	var req ops.OnCluster
	return onCluster(&req, &cobra.Command{
		Use: "info", Short: "Show a Slurm cluster's version and partitions", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.show(cmd.Context(), api.ClusterInfo, req, func(info ops.ClusterInfo) {
				a.say("%s runs Slurm %s.", info.Name, oneLine(info.Version))
				a.table(info.Table())
			})
		},
	})
}

func (a *app) healthCommand() *cobra.Command {
	var req ops.OnCluster
	return onCluster(&req, &cobra.Command{
		Use: "health", Short: "Check a cluster's controller, slurmrestd, accounting and login hosts", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			diagnosis, err := a.call(cmd.Context(), api.ClusterHealth, req)
			if err != nil {
				return err
			}
			return a.printDiagnosis(diagnosis)
		},
	})
}

func (a *app) nodesCommand() *cobra.Command {
	var req ops.NodesRequest
	return onCluster(&req.OnCluster, &cobra.Command{
		Use: "nodes [POOL]", Short: "List Slurm's nodes, the unavailable ones by reason", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completePools(),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Pool = cmp.Or(args...)
			return a.show(cmd.Context(), api.ListNodes, req, func(list ops.NodeList) {
				rows := [][]string{strings.Fields("NODES COUNT STATE BY SINCE REASON")}
				for _, g := range list.Groups {
					rows = append(rows, []string{g.Nodes, strconv.Itoa(g.Count), g.State, g.By, clock(g.Since), g.Reason})
				}
				a.table(rows)
			})
		},
	})
}

func (a *app) nodeCommand() *cobra.Command {
	var req ops.NodeRequest
	return onCluster(&req.OnCluster, &cobra.Command{
		Use: "node NAME", Short: "Show a Slurm node with its jobs and history", Args: cobra.ExactArgs(1),
		ValidArgsFunction: a.completeHosts(),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			return a.show(cmd.Context(), api.GetNode, req, func(n ops.NodeDetail) {
				a.fields("Node", n.Name, "State", n.State, "Reason", n.Reason, "By", n.By, "Since", clock(n.Since), "Host", n.Host,
					"Pool", n.Member.Pool, "Partitions", strings.Join(n.Partitions, ","), "CPUs", number(n.CPUs), "Memory (MB)", number(n.MemoryMB), "GRES", n.Gres)
				if len(n.Jobs) > 0 {
					a.say("")
					a.table(jobRows(n.Jobs))
				}
				rows := [][]string{strings.Fields("RUN WHEN TASK BY STATUS SUMMARY")}
				for _, run := range n.History {
					rows = append(rows, []string{number(run.ID), clock(run.Created), run.Task, run.Requester.ID, string(run.Status), run.Summary})
				}
				if len(rows) > 1 {
					a.say("")
					a.table(rows)
				}
			})
		},
	})
}

func jobRows(jobs []ops.JobInfo) [][]string {
	rows := [][]string{strings.Fields("JOB USER PARTITION STATE ENDS NODES/REASON NAME")}
	for _, j := range jobs {
		rows = append(rows, []string{j.ID, j.User, j.Partition, j.State, clock(j.Ends), cmp.Or(j.Nodes, j.Reason), j.Name})
	}
	return rows
}

func (a *app) queueCommand() *cobra.Command {
	var req ops.QueueRequest
	cmd := onCluster(&req.OnCluster, &cobra.Command{
		Use: "queue", Short: "List Slurm's jobs", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.show(cmd.Context(), api.ListJobs, req, func(list ops.JobList) { a.table(jobRows(list.Items)) })
		},
	})
	cmd.Flags().StringVar(&req.User, "user", "", "only this `user`'s jobs")
	cmd.Flags().StringVar(&req.Partition, "partition", "", "only this `partition`'s jobs")
	return cmd
}

func (a *app) submitCommand() *cobra.Command {
	var req ops.SubmitRequest
	cmd := onCluster(&req.OnCluster, &cobra.Command{
		Use: "submit FILE | -- COMMAND...", Short: "Submit a Slurm job as your own Unix account",
		Example: "  muster submit train.sh --gpus 2\n  muster submit --partition batch -- nvidia-smi -L",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch dash := cmd.ArgsLenAtDash(); {
			case dash == 0 && len(args) > 0:
				req.Script = commandLine(args)
			case dash < 0 && len(args) == 1:
				if req.Script, err = a.readText(args[0]); err != nil {
					return err
				}
			default:
				return refusal.Invalid.Errorf("Give one script file, or -- and a command, as in `muster submit -- hostname`.")
			}
			return a.show(cmd.Context(), api.SubmitJob, req, func(job ops.Submitted) {
				a.say("Job %s is queued on %s as %s.", job.ID, job.Cluster, job.User)
			})
		},
	})
	flags := cmd.Flags()
	flags.StringVar(&req.Name, "name", "", "the job's `name`")
	flags.StringVar(&req.Partition, "partition", "", "the `partition`")
	flags.StringVar(&req.Account, "account", "", "the `account` to charge")
	flags.StringVar(&req.QOS, "qos", "", "the `QOS`")
	flags.StringVar(&req.Dir, "dir", "", "the `folder` to run in (default: your home on the cluster)")
	flags.IntVar(&req.Minutes, "minutes", 0, "the time limit")
	flags.IntVar(&req.Nodes, "nodes", 0, "how many nodes")
	flags.IntVar(&req.CPUs, "cpus", 0, "CPUs for each task")
	flags.IntVar(&req.GPUs, "gpus", 0, "GPUs on each node")
	flags.IntVar(&req.MemoryMB, "memory-mb", 0, "memory on each node")
	onceFlag(cmd, &req.Once)
	return cmd
}

func (a *app) slurmTokenCommand() *cobra.Command {
	var req ops.OnCluster
	return onCluster(&req, &cobra.Command{
		Use: "slurm-token", Short: "Print a short-lived Slurm JWT for your own Unix account", Args: cobra.NoArgs,
		Example: `  export "$(muster slurm-token)"`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.show(cmd.Context(), api.SlurmToken, req, func(token ops.SlurmToken) {
				a.say("SLURM_JWT=%s", token.Token)
				a.remark("It acts as %s until %s.", token.User, clock(token.Expires))
			})
		},
	})
}

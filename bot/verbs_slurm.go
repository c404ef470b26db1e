package bot

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
)

// slurmRows is the most jobs, node groups or runs that one answer lists.
const slurmRows = 20

func (b *Bot) slurmVerbs() []verb {
	cluster := []string{"cluster"}
	return []verb{
		{name: "info", about: "show a Slurm cluster's partitions", effect: readsOnly, options: cluster, do: b.clusterInfo},
		{name: "nodes", usage: "[POOL]", example: "gpu", about: "list nodes, the unavailable ones by reason", effect: readsOnly, words: 1, options: cluster, do: b.nodes},
		{name: "node", usage: "NAME", example: "gpu07", about: "show a node with its jobs and history", effect: readsOnly, words: 1, options: cluster, do: b.node},
		{name: "queue", usage: "[user=NAME] [partition=NAME]", example: "user=alice", about: "list Slurm's jobs", effect: readsOnly,
			options: []string{"cluster", "user", "partition"}, do: b.queue},
		{name: "submit", usage: `"COMMAND" [partition=NAME] [gpus=N] …`, example: `"nvidia-smi -L" gpus=1`, about: "submit a job as your own Unix account",
			effect: startsRun, listedBy: "queue", words: 1, literal: true,
			options: strings.Fields("cluster name partition account qos dir minutes nodes cpus gpus memoryMB"), do: b.submit},
		// Nothing is stored of a verb that only reads, and the answer is the caller's alone.
		{name: "slurm-token", about: "get a short-lived Slurm token, shown only to you", effect: readsOnly, options: cluster, do: b.slurmToken},
		{name: "health", about: "check a cluster's controller, slurmrestd, accounting and login hosts", effect: readsOnly, options: cluster, do: b.clusterHealth},
	}
}

func (c command) cluster() ops.OnCluster { return ops.OnCluster{Cluster: c.options["cluster"]} }

// firstOf lists the first items, and says how many are left out.
func firstOf[T any](items []T, line func(T) markup) markup {
	var shown []markup
	for _, item := range items[:min(len(items), slurmRows)] {
		shown = append(shown, line(item))
	}
	if len(items) > slurmRows {
		shown = append(shown, markupf("…and %d more, which the command line lists.", len(items)-slurmRows))
	}
	return lines(shown...)
}

func (b *Bot) clusterInfo(ctx context.Context, c command) (message, error) {
	info, err := b.ops.ClusterInfo(ctx, c.caller, c.cluster())
	return say(markupf("*%s* runs Slurm %s", info.Name, info.Version), table(info.Table())), err
}

func (b *Bot) nodes(ctx context.Context, c command) (message, error) {
	list, err := b.ops.Nodes(ctx, c.caller, ops.NodesRequest{OnCluster: c.cluster(), Pool: b.pool(c.word(0))})
	return say(count(len(list.Items), "node"), firstOf(list.Groups, nodeGroupLine)), err
}

func nodeGroupLine(g ops.NodeGroup) markup {
	line := markupf("%s %s", code(shorten(g.Nodes, 80)), g.State)
	if g.Reason != "" {
		line = markupf("⚠️ %s: %s", line, code(shorten(g.Reason, 100)))
	}
	if g.By != "" {
		line += markupf(", by %s since %s", g.By, localTime(g.Since))
	}
	return line
}

func (b *Bot) node(ctx context.Context, c command) (message, error) {
	if c.word(0) == "" {
		return message{}, refusal.Invalid.Errorf("Say which node. `/muster nodes` lists them.")
	}
	n, err := b.ops.Node(ctx, c.caller, ops.NodeRequest{Name: c.word(0), OnCluster: c.cluster()})
	var history [][]string
	for _, run := range n.History {
		history = append(history, []string{string(markupf("%d", run.ID)), run.Created.UTC().Format("2006-01-02 15:04"), run.Task, string(run.Status)})
	}
	return say(
		nodeGroupLine(ops.NodeGroup{Nodes: n.Name, State: n.State, Reason: n.Reason, By: n.By, Since: n.Since}),
		markupf("%d of %d CPUs in use · %d MB %s", n.AllocatedCPUs, n.CPUs, n.MemoryMB, n.Gres),
		firstOf(n.Jobs, jobLine), table(history)), err
}

func jobLine(j ops.JobInfo) markup {
	line := markupf("%s %s of %s · %s %s", code(j.ID), code(shorten(j.Name, 30)), j.User, strings.ToLower(j.State), code(shorten(cmp.Or(j.Nodes, j.Reason), 40)))
	if !j.Ends.IsZero() && j.Nodes != "" {
		line += " until " + localTime(j.Ends)
	}
	return line
}

func (b *Bot) queue(ctx context.Context, c command) (message, error) {
	list, err := b.ops.Queue(ctx, c.caller, ops.QueueRequest{OnCluster: c.cluster(), User: c.options["user"], Partition: c.options["partition"]})
	return say(count(len(list.Items), "job"), firstOf(list.Items, jobLine)), err
}

func (b *Bot) submit(ctx context.Context, c command) (message, error) {
	job := slurm.Submission{
		Script: c.word(0), Name: c.options["name"], Partition: c.options["partition"], Account: c.options["account"], QOS: c.options["qos"], Dir: c.options["dir"],
	}
	var mistakes error
	for key, field := range map[string]*int{"minutes": &job.Minutes, "nodes": &job.Nodes, "cpus": &job.CPUs, "gpus": &job.GPUs, "memoryMB": &job.MemoryMB} {
		n, err := c.number(key)
		*field, mistakes = n, errors.Join(mistakes, err)
	}
	if mistakes != nil {
		return message{}, mistakes
	}
	queued, err := b.ops.Submit(ctx, c.caller, ops.SubmitRequest{OnCluster: c.cluster(), Submission: job, Once: c.once})
	return say(markupf("Job %s is queued on %s as %s.", code(queued.ID), queued.Cluster, code(queued.User))), err
}

func (b *Bot) slurmToken(ctx context.Context, c command) (message, error) {
	token, err := b.ops.SlurmToken(ctx, c.caller, c.cluster())
	return say(markupf("This token acts as %s on %s until %s. Only you can see it.", code(token.User), token.Cluster, localTime(token.Expires)),
		codeBlock("export SLURM_JWT="+token.Token)), err
}

func (b *Bot) clusterHealth(ctx context.Context, c command) (message, error) {
	diagnosis, err := b.ops.ClusterHealth(ctx, c.caller, c.cluster())
	return say(firstOf(diagnosis.Findings, func(f ops.Finding) markup {
		if f.Health == ops.Healthy {
			return markupf("✅ %s: %s", f.Check, f.Text)
		}
		return markupf("❌ %s: %s", f.Check, shorten(f.Text, 400))
	})), err
}

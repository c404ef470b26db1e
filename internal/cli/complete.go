package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// Bounds on what a press of Tab may cost.
const (
	completeWithin = 3 * time.Second
	maxCompletions = 5000
)

// completer offers the items of a list for a command's first argument. With no
// server at hand it offers nothing.
func (a *app) completer[Req, Item any](list api.Endpoint[Req, store.Page[Item]], limit int, request func(store.Paging) Req, word func(Item) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (words []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 || a.serverless() {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completeWithin)
		defer cancel()
		items, _ := a.fetch(ctx, list, limit, request)
		for _, item := range items {
			words = append(words, word(item))
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) completeRuns(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.completer(api.ListRuns, recentRuns,
		func(p store.Paging) ops.RunsRequest { return ops.RunsRequest{Paging: p} },
		func(run store.Run) string { return fmt.Sprintf("%d\t%s, %s", run.ID, oneLine(run.Task), run.Status) })(cmd, args, typed)
}

func (a *app) completeHosts() cobra.CompletionFunc {
	return a.completer(api.ListHostBriefs, maxCompletions,
		func(p store.Paging) ops.HostListRequest { return ops.HostListRequest{Paging: p} },
		func(host store.HostBrief) string { return host.Hostname })
}

func (a *app) completeTasks() cobra.CompletionFunc {
	return a.completer(api.ListTasks, maxCompletions, everything, func(task ops.TaskSummary) string { return task.Name })
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func (a *app) hookCommand() *cobra.Command {
	var limit int
	list := &cobra.Command{
		Use: "list", Aliases: []string{"ls", "deliveries"}, Short: "List git events and what became of each, newest first",
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := a.fetch(cmd.Context(), api.ListDeliveries, limit, everything)
			if err != nil {
				return err
			}
			return a.printList(all, "No webhook has arrived.", "DELIVERY RECEIVED PROJECT REF COMMIT RESULT", func(d store.Delivery) []string {
				e := d.Event
				return []string{d.ID, clock(d.Received), e.Project, cmp.Or(e.Branch(), e.Tag()), fmt.Sprintf("%.8s", e.SHA), ops.DeliverySummary(d)}
			})
		},
	}
	list.Flags().IntVar(&limit, "limit", 20, "the most to list; 0 for all")
	replay := &cobra.Command{
		Use: "replay DELIVERY", Short: "Put a git event to the rules again", Args: cobra.ExactArgs(1),
		ValidArgsFunction: a.completer(api.ListDeliveries, 20, everything, func(d store.Delivery) string { return d.ID }),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.replay(cmd.Context(), args[0]) },
	}
	return noun("hook", "List and replay git webhooks", list, replay)
}

// replay waits for the rules' verdict, and fails unless one started a run.
func (a *app) replay(ctx context.Context, id string) error {
	d, err := a.call(ctx, api.ReplayDelivery, ops.DeliveryID{ID: id})
	for deadline := time.Now().Add(time.Minute); err == nil && d.Pending && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
		d, err = a.call(ctx, api.GetDelivery, ops.DeliveryID{ID: d.ID})
	}
	if err == nil {
		err = a.print(d, func() { a.fields("Delivery", d.ID, "Result", ops.DeliverySummary(d)) })
	}
	if err == nil && !slices.ContainsFunc(d.Outcomes, func(o store.HookOutcome) bool { return o.Run != 0 }) {
		err = exitFailed
	}
	return err
}

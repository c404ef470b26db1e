package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// catalogue is a kind of thing that is stored by name.
type catalogue[Item any] struct {
	noun   string
	list   api.Endpoint[store.Paging, store.Page[Item]]
	remove api.Endpoint[ops.Named, ops.None]
	// header and row make the list's table, whose first column is the name.
	header string
	row    func(Item) []string
	// empty says what to do when nothing is stored.
	empty string
}

// command returns the noun with its list and delete verbs, and further ones.
func (c catalogue[Item]) command(a *app, short string, verbs ...*cobra.Command) *cobra.Command {
	list := &cobra.Command{
		Use: "list", Short: "List the " + c.noun + "s",
		RunE: func(cmd *cobra.Command, _ []string) error {
			items, err := a.fetch(cmd.Context(), c.list, 0, everything)
			if err != nil {
				return err
			}
			return a.printList(items, c.empty, c.header, c.row)
		},
	}
	remove := &cobra.Command{
		Use: "delete NAME", Aliases: []string{"revoke"}, Short: "Delete a " + c.noun, Args: cobra.ExactArgs(1),
		ValidArgsFunction: a.completer(c.list, maxCompletions, everything, func(item Item) string { return c.row(item)[0] }),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.show(cmd.Context(), c.remove, ops.Named{Name: args[0]}, func(ops.None) { a.say("Deleted the %s %s.", c.noun, args[0]) })
		},
	}
	return listed(c.noun, short, list, append(verbs, remove)...)
}

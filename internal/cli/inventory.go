package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func (a *app) inventoryCommand() *cobra.Command {
	return noun("inventory", "Import, export, list and delete inventories",
		a.inventoryImportCommand(),
		a.inventoryGenerateCommand(),
		a.inventoryRefreshCommand(),
		a.inventoryExportCommand(),
		a.inventoryListCommand(),
		a.inventoryDeleteCommand(),
	)
}

func (a *app) completeInventories() cobra.CompletionFunc {
	return a.completer(api.ListInventories, 0, everything, func(i store.Inventory) string { return i.Name })
}

func (a *app) inventoryImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import NAME FILE", Short: "Import an Ansible inventory or a list of hosts, or a new version of one", Args: cobra.ExactArgs(2),
		Example: "  muster inventory import site hosts.ini --credential fleet\n  ansible-inventory -i inventory/ --list | muster inventory import site -",
		RunE: func(cmd *cobra.Command, args []string) error {
			content, err := a.readText(args[1])
			if err != nil {
				return err
			}
			given := func(name string) *string {
				if flag := cmd.Flag(name); flag.Changed {
					return new(flag.Value.String())
				}
				return nil
			}
			request := ops.InventoryRequest{Name: args[0], Content: content, Credential: given("credential"), Jump: given("jump"), Group: given("group")}
			return a.show(cmd.Context(), api.ImportInventory, request, a.printInventoryChanges)
		},
	}
	cmd.Flags().String("credential", "", "the stored credential that the hosts log in with")
	cmd.Flags().String("jump", "", "the `host` through which the others are reached")
	cmd.Flags().String("group", "", "a further `group` for all of the hosts")
	return cmd
}

func (a *app) printInventoryChanges(c ops.InventoryChanges) {
	a.fields("Inventory", c.Name, "Hosts", fmt.Sprint(c.Hosts), "Added", c.Added, "Changed", c.Changed, "Removed", c.Removed, "Skipped", c.Skipped)
	if c.Skipped != "" {
		a.remark("The skipped hosts were added by hand or by another inventory, and were not touched.")
	}
	for _, note := range c.Ignored {
		a.remark("%s on %s is %s", note.Variable, note.Hosts, note.Text)
	}
	for _, note := range c.Notes {
		a.remark("%s", note)
	}
}

func (a *app) inventoryExportCommand() *cobra.Command {
	var request ops.ExportRequest
	cmd := &cobra.Command{
		Use: "export [NAME]", Short: "Print all hosts, or an inventory's, in Ansible's INI form", Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeInventories(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				request.Inventory = args[0]
			}
			return a.show(cmd.Context(), api.ExportInventory, request, func(text ops.InventoryText) { fmt.Fprint(a.out, text.Content) })
		},
	}
	cmd.Flags().StringVar(&request.Target, "hosts", "", "export only this `target`")
	return cmd
}

func (a *app) inventoryListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the inventories",
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := a.fetch(cmd.Context(), api.ListInventories, 0, everything)
			if err != nil {
				return err
			}
			return a.printList(all, "There are no inventories. Add one with `muster inventory import`.", "NAME FORMAT HOSTS CREDENTIAL UPDATED",
				func(i store.Inventory) []string {
					return []string{i.Name, i.Format, fmt.Sprint(i.Hosts), i.Credential, clock(i.Updated)}
				})
		},
	}
}

func (a *app) inventoryDeleteCommand() *cobra.Command {
	var request ops.InventoryDeletion
	cmd := &cobra.Command{
		Use: "delete NAME", Aliases: []string{"rm"}, Short: "Delete an inventory and its hosts; run history stays", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeInventories(),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[0]
			return a.show(cmd.Context(), api.DeleteInventory, request, func(changed ops.HostsChanged) {
				fate := "Hosts deleted"
				if request.KeepHosts {
					fate = "Hosts kept"
				}
				a.fields("Inventory deleted", request.Name, fate, changed.Hosts)
			})
		},
	}
	cmd.Flags().BoolVar(&request.KeepHosts, "keep-hosts", false, "leave its hosts stored")
	return cmd
}

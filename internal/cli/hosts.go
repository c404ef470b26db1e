package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/store"
)

func (a *app) hostCommand() *cobra.Command {
	return listed("host", "Add, list, change and delete hosts", a.hostListCommand(),
		a.hostAddCommand(), a.hostShowCommand(), a.hostEditCommand(), a.hostDeleteCommand(), a.hostTrustCommand(), a.hostRebuiltCommand(), a.hostFactsCommand())
}

func (a *app) hostListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list [TARGET...]", Short: "List all hosts, or those of a target", Args: cobra.ArbitraryArgs, ValidArgsFunction: a.completeHosts(),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := func(p store.Paging) ops.HostListRequest {
				return ops.HostListRequest{Target: strings.Join(args, ","), Paging: p}
			}
			if a.json {
				hosts, err := a.fetch(cmd.Context(), api.ListHosts, 0, request)
				if err != nil {
					return err
				}
				slices.SortFunc(hosts, func(x, y store.Host) int { return hostlist.Compare(x.Hostname, y.Hostname) })
				return writeJSON(a.out, hosts)
			}
			// The server resolves a target anew for each page.
			size := store.MaxPageSize
			if len(args) == 0 {
				size = overlappedPage
			}
			return a.printHosts(cmd.Context(), size, request)
		},
	}
}

// overlappedPage is small enough for the server and the command to share the
// time of a large list, and large enough to add few round trips.
const overlappedPage = 3000

func (a *app) printHosts(ctx context.Context, pageSize int, request func(store.Paging) ops.HostListRequest) error {
	client, err := a.connect(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	err = api.EachPage(ctx, client, api.ListHostBriefs, pageSize, request, func(hosts []store.HostBrief) {
		for _, h := range hosts {
			rows = append(rows, []string{h.Hostname, h.Address, strings.Join(h.Groups, ","), h.Login, h.Pool, factsInBrief(h)})
		}
	})
	if err != nil {
		return err
	}
	slices.SortFunc(rows, func(x, y []string) int { return hostlist.Compare(x[0], y[0]) })
	return a.printList(rows, "There are no hosts. Add one with `muster host add`.", "NAME ADDRESS GROUPS LOGIN POOL FACTS", func(row []string) []string { return row })
}

func (a *app) hostShowCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show NAME", Short: "Show a host with its facts and pinned keys", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeHosts(),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.show(cmd.Context(), api.GetHost, ops.Named{Name: args[0]}, func(h store.Host) {
				a.fields(append([]string{
					"Name", h.Hostname, "Address", h.Address, "Description", h.Describe, "Groups", strings.Join(h.Groups, ","), "Labels", joinPairs(h.Labels),
					"User", h.Login.Username, "Port", number(h.Login.Port), "Credential", h.Credential, "Jump host", h.Jump, "Host key", fingerprints(h),
					"Inventory", h.Source, "Pool", h.Node.Pool, "Lent until", clock(h.Node.Until), "Added", clock(h.Added),
				}, factsInFull(h.Facts)...)...)
			})
		},
	}
}

func fingerprints(host store.Host) string {
	var prints []string
	for _, key := range host.HostKeys {
		fingerprint, _ := remote.Fingerprint(key) // checked when it was pinned
		prints = append(prints, fingerprint)
	}
	return strings.Join(prints, " ")
}

func (a *app) hostEditCommand() *cobra.Command {
	var req ops.HostEdit
	var labels []string
	var jump string
	cmd := &cobra.Command{
		Use: "edit TARGET...", Short: "Change the groups, labels, credential or jump host of hosts", Args: cobra.MinimumNArgs(1), ValidArgsFunction: a.completeHosts(),
		Example: "  muster host edit 'gpu[01-04]' --add-group canary --label rack=a1",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Labels, err = pairs(labels); err != nil {
				return err
			}
			if req.Hosts = args; cmd.Flag("jump").Changed {
				req.Jump = &jump
			}
			return a.show(cmd.Context(), api.EditHosts, req, func(changed ops.HostsChanged) { a.say("Changed %s.", changed.Hosts) })
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&req.AddGroups, "add-group", nil, "put them in these `groups`")
	flags.StringSliceVar(&req.RemoveGroups, "remove-group", nil, "take them out of these `groups`")
	flags.StringArrayVar(&labels, "label", nil, "set a label, as `name=value`")
	flags.StringSliceVar(&req.RemoveLabels, "remove-label", nil, "remove the labels with these `names`")
	flags.StringVar(&req.Credential, "credential", "", "log in with this stored `credential`, in place of their own login")
	flags.StringVar(&jump, "jump", "", "reach them through this stored `host`; empty means directly")
	cmd.MarkFlagsOneRequired("add-group", "remove-group", "label", "remove-label", "credential", "jump")
	return cmd
}

func (a *app) hostDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use: "delete NAME...", Short: "Delete hosts by name or range, keeping their run history", Args: cobra.MinimumNArgs(1), ValidArgsFunction: a.completeHosts(),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.show(cmd.Context(), api.DeleteHosts, ops.Named{Name: strings.Join(args, ",")},
				func(changed ops.HostsChanged) { a.say("Deleted %s.", changed.Hosts) })
		},
	}
}

func (a *app) hostTrustCommand() *cobra.Command {
	var req ops.TrustRequest
	var keyFile string
	cmd := &cobra.Command{
		Use: "trust NAME [FINGERPRINT]", Short: "Pin a host's new SSH key", Args: cobra.RangeArgs(1, 2), ValidArgsFunction: a.completeHosts(),
		Long: "Pin a host's new SSH key, given as its fingerprint or its .pub file. With\nneither, this prints the fingerprint that the host shows and changes nothing.",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Key, err = a.readText(keyFile); err != nil {
				return err
			}
			req.Name, req.Fingerprint = args[0], strings.Join(args[1:], "")
			return a.show(cmd.Context(), api.TrustHost, req, func(h store.Host) {
				a.say("Pinned %s for %s.", fingerprints(h), h.Hostname)
				if h.Node.Pool != "" {
					a.say("If it was rebuilt, `muster scale-down %s %s` and then `muster scale-up %[1]s %[2]s` make it a node again.", h.Node.Pool, h.Hostname)
				}
			})
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "the `file` with the host's public key")
	return cmd
}

func (a *app) hostFactsCommand() *cobra.Command {
	var req ops.FactsRequest
	cmd := a.starter(&cobra.Command{
		Use: "facts [TARGET...]", Short: "Read the facts of all hosts, or a target's, again", Args: cobra.ArbitraryArgs, ValidArgsFunction: a.completeHosts(),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Hosts = args
			return a.start(cmd.Context(), api.RefreshFacts, req)
		},
	})
	cmd.Flags().BoolVar(&req.Scheduled, "scheduled", false, "for timers: leave out hosts never contacted, and those that refused their login")
	return cmd
}

package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func (a *app) tokenCommand() *cobra.Command {
	var req ops.TokenRequest
	create := &cobra.Command{
		Use: "create NAME", Aliases: []string{"add"}, Short: "Make an API token and print it, this once", Args: cobra.ExactArgs(1),
		Example: "  muster token create ci --role operator --group gpu --task deploy",
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			return a.show(cmd.Context(), api.CreateToken, req, func(token ops.NewToken) {
				a.say("%s", token.Text)
				a.remark("That is the %s token %s. It cannot be shown again.", token.Role, token.Name)
			})
		},
	}
	flags := create.Flags()
	flags.StringVar((*string)(&req.Role), "role", string(store.Viewer), "viewer, operator or admin")
	// Not StringSlice, which would take an unset shell variable for no limit at all.
	flags.StringArrayVar(&req.Groups, "group", nil, "limit an operator to this host `group`; may be repeated")
	flags.StringArrayVar(&req.Tasks, "task", nil, "limit an operator to this `task`; may be repeated")
	flags.StringVar(&req.UnixUser, "unix-user", "", "the `account` that the token's Slurm jobs run as")
	flags.StringVar(&req.SlackUser, "slack-user", "", "the owner's Slack `id`, so that approvals count the two as one person")
	return catalogue[store.Token]{
		noun: "token", list: api.ListTokens, remove: api.RevokeToken,
		empty: "There are no tokens. Make one with `muster token create`.", header: "NAME ROLE GROUPS TASKS UNIX-USER CREATED BY",
		row: func(t store.Token) []string {
			return []string{t.Name, string(t.Role), strings.Join(t.Groups, ","), strings.Join(t.Tasks, ","), t.UnixUser, clock(t.Created), t.CreatedBy}
		},
	}.command(a, "Make, list and revoke API tokens", create)
}

func (a *app) whoamiCommand() *cobra.Command {
	return &cobra.Command{
		Use: "whoami", Short: "Show which server commands go to, and as whom",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.show(cmd.Context(), api.WhoAmI, ops.None{}, func(me ops.Identity) {
				lines := []string{"Server", a.client.URL(), "Caller", me.ID, "Unix user", me.UnixUser}
				for _, grant := range me.Grants {
					lines = append(lines, "Role", string(grant.Role), "Groups", strings.Join(grant.Groups, ","), "Tasks", strings.Join(grant.Tasks, ","))
				}
				a.fields(lines...)
			})
		},
	}
}

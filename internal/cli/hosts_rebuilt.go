package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
)

func (a *app) hostRebuiltCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rebuilt NAME [FINGERPRINT]", Short: "Replace a reinstalled host's SSH key and Salt key", Args: cobra.RangeArgs(1, 2), ValidArgsFunction: a.completeHosts(),
		Long: "Pin a reinstalled host's new SSH key, and replace its key on the Salt master.\nWithout a fingerprint, this prints the one that the host shows and changes nothing.",
		RunE: func(cmd *cobra.Command, args []string) error {
			req := ops.TrustRequest{Name: args[0], Fingerprint: strings.Join(args[1:], "")}
			return a.show(cmd.Context(), api.HostRebuilt, req, func(r ops.Rebuilt) { a.say("%s", r.Summary) })
		},
	}
}

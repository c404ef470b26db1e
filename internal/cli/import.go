package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
)

func (a *app) importCommand() *cobra.Command {
	var from, database string
	gslave := &cobra.Command{
		Use: "gslave", Short: "Copy hosts, tasks, history and the run counter from gslave's database",
		Long: "Copy hosts, tasks, history and the run counter from gslave's database.\n\n" +
			"gslave's collections are only read, and nothing in muster is overwritten, so the\nimport can be repeated. It works with or without a running server.",
		Example: "  muster import gslave --config config.yaml\n  muster import gslave --from /etc/gslave/config.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := gslaveSource(from)
			if err != nil {
				return err
			}
			if database != "" {
				request.Database = database
			}
			if err := a.localIfNoServer(); err != nil {
				return err
			}
			return a.importGslave(cmd.Context(), request)
		},
	}
	gslave.Flags().StringVar(&from, "from", "", "gslave's config `file`, or a mongodb:// address (default: muster's own database)")
	gslave.Flags().StringVar(&database, "database", "", "the `name` of gslave's database (default: the config's basename, else mncet)")
	return noun("import", "Move in from another tool", gslave)
}

func gslaveSource(from string) (ops.GslaveImportRequest, error) {
	if from == "" || strings.Contains(from, "://") {
		return ops.GslaveImportRequest{URI: from}, nil
	}
	cfg, err := config.LoadStore(from)
	if err != nil {
		return ops.GslaveImportRequest{}, err
	}
	m, configured := cfg.Mongo()
	if !configured {
		err = refusal.Invalid.Errorf("%s has no database section. Give the config file that gslave runs with.", from)
	}
	return ops.GslaveImportRequest{URI: m.URI, Database: m.Database, Username: m.Username, Password: m.Password, AuthSource: m.AuthSource}, err
}

func (a *app) importGslave(ctx context.Context, request ops.GslaveImportRequest) error {
	total := ops.GslaveImport{Problems: []string{}}
	for {
		part, err := a.call(ctx, api.ImportGslave, request)
		if err != nil {
			return err
		}
		total.Hosts, total.Tasks, total.Runs, total.Known = total.Hosts+part.Hosts, total.Tasks+part.Tasks, total.Runs+part.Runs, total.Known+part.Known
		total.LastRun, total.Problems = part.LastRun, append(total.Problems, part.Problems...)
		if request.After = part.Next; part.Next == 0 {
			break
		}
	}
	return a.print(total, func() {
		a.fields("Hosts added", number(total.Hosts), "Tasks added", number(total.Tasks), "Runs added", number(total.Runs),
			"Already here", number(total.Known), "Run counter", number(total.LastRun), "Problems", number(len(total.Problems)))
		for _, problem := range total.Problems {
			a.say("%s", problem)
		}
	})
}

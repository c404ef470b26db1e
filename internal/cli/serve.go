package cli

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/server"
)

func (a *app) serveCommand() *cobra.Command {
	var verbosity int
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the server",
		Long: "Run the server. With no config it listens on 127.0.0.1:8000 and keeps its store\nand admin token in ./data. The log goes to standard error, as JSON under --json.",
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), verbosity) },
	}
	cmd.Flags().IntVarP(&verbosity, "v", "v", 0, "log `level`: above 0 adds debug lines")
	return cmd
}

// allowGslaveStart makes --config FILE --v=N with no command, which is how gslave starts, mean serve.
func (a *app) allowGslaveStart(root *cobra.Command) {
	verbosity := root.Flags().Int("v", 0, "")
	root.Flag("v").Hidden = true
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flag("config").Changed {
			return cmd.Help()
		}
		return a.serve(cmd.Context(), *verbosity)
	}
}

func (a *app) serve(ctx context.Context, verbosity int) error {
	cfg, err := a.loadConfig(config.Load)
	if err != nil {
		return err
	}
	level := slog.LevelDebug
	if verbosity <= 0 {
		_ = level.UnmarshalText([]byte(cmp.Or(cfg.Log.Level, "info"))) // Load has checked it
	}
	options := &slog.HandlerOptions{Level: level}
	log := slog.New(slog.NewTextHandler(a.errs, options))
	if a.json || cfg.Log.Format == "json" {
		log = slog.New(slog.NewJSONHandler(a.errs, options))
	}
	withdraw := func() {}
	defer func() { withdraw() }()
	return server.Run(ctx, server.Options{Config: cfg, Log: log, Version: a.version, Ready: func(url, _ string) {
		if undo, err := announce(ctx, cfg, url); err == nil {
			withdraw = undo
		} else {
			log.Warn("commands on this machine will need MUSTER_URL and MUSTER_TOKEN", "error", err)
		}
	}})
}

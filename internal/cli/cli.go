// Package cli is the muster command. Apart from serve, init and check, every
// command is a client of the HTTP API.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
)

// app is what the commands share.
type app struct {
	version string
	stdin   io.Reader
	// out takes results and errs takes remarks. Both defuse terminal escapes.
	out, errs *safeWriter

	// Set by the global flags.
	json, local bool
	configFile  string
	// detach is set by the flag that starter adds.
	detach bool

	// client is set by connect, and so is private if the command serves itself.
	client  *api.Client
	private *privateServer
}

// Run runs the command that args name and returns its exit code.
func Run(ctx context.Context, version string, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{version: cmp.Or(version, builtVersion()), stdin: stdin, out: &safeWriter{raw: stdout}, errs: &safeWriter{raw: stderr}}
	root := a.rootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	return a.exit(ctx, cmp.Or(err, a.disconnect(), a.out.err))
}

// builtVersion is the module version that the Go tool recorded.
func builtVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// section is the commands under one heading of the help.
type section struct {
	title    string
	commands []*cobra.Command
}

func (a *app) rootCommand() *cobra.Command {
	root := noun("muster", "Run staged jobs over SSH and scale Slurm clusters")
	for _, section := range a.commands() {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
		for _, cmd := range section.commands {
			cmd.GroupID = section.title
			root.AddCommand(cmd)
		}
	}
	root.Long = root.Short + ".\n\nCommands find the server through MUSTER_URL and MUSTER_TOKEN, or by themselves\non the server's own machine."
	root.Version = a.version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(a.stdin)
	root.SetOut(a.out)
	root.SetErr(a.errs)
	root.SetFlagErrorFunc(usageError)
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print JSON")
	flags.StringVar(&a.configFile, "config", os.Getenv("MUSTER_CONFIG"), "the server's config `file` (default: MUSTER_CONFIG, else ./muster.yaml if it exists)")
	flags.BoolVar(&a.local, "local", false, "work on the store directly, with no server running")
	a.allowGslaveStart(root)
	markUsageErrors(root)
	return root
}

// noun returns a command that only holds other commands.
func noun(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short,
		// Left to itself, cobra answers a misspelt verb with help and exit code 0.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			var valid []string
			for _, verb := range cmd.Commands() {
				valid = append(valid, verb.Name())
			}
			return refusal.Invalid.Errorf("There is no command %q.%s See `%s --help`.", args[0], suggest.Hint(args[0], valid), cmd.CommandPath())
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(verbs...)
	return cmd
}

// listed returns a noun that also goes by its plural, and that runs list when given no verb.
func listed(name, short string, list *cobra.Command, verbs ...*cobra.Command) *cobra.Command {
	cmd := noun(name, short, append(verbs, list)...)
	cmd.Aliases, cmd.RunE = []string{name + "s"}, list.RunE
	cmd.Flags().AddFlagSet(list.Flags())
	return cmd
}

// markUsageErrors makes cobra's complaints about arguments and flags refusals.
func markUsageErrors(cmd *cobra.Command) {
	check := cmd.Args
	if check == nil {
		check = cobra.NoArgs
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		return usageError(cmd, cmp.Or(check(cmd, args), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()))
	}
	for _, verb := range cmd.Commands() {
		markUsageErrors(verb)
	}
}

func usageError(cmd *cobra.Command, err error) error {
	if err == nil || refusal.As(err) != nil {
		return err
	}
	return refusal.Invalid.Errorf("%w\nUsage: %s\nSee `%s --help`.", err, cmd.UseLine(), cmd.CommandPath())
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version of this binary",
		RunE: func(*cobra.Command, []string) error {
			return a.print(struct {
				Version string `json:"version"`
			}{a.version}, func() { fmt.Fprintln(a.out, "muster", a.version) })
		},
	}
}

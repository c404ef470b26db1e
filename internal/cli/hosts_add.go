package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
)

func (a *app) hostAddCommand() *cobra.Command {
	var (
		spec            ops.HostSpec
		login           loginFlags
		labels          []string
		file            string
		skipFacts, wait bool
	)
	cmd := &cobra.Command{
		Use: "add NAME... | -f FILE", Short: "Add hosts, or change those of the same name", Args: cobra.ArbitraryArgs,
		Example: "  muster host add login1.example.org --user ops --key ~/.ssh/id_ed25519\n" +
			"  muster host add 'gpu[01-16]' --address '192.0.2.[101-116]' --group gpu --credential fleet\n" +
			"  muster host add -f hosts.yaml",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if (file == "") == (len(args) == 0) {
				return refusal.Invalid.Errorf("Give either host names or -f FILE. See `muster host add --help`.")
			}
			req := ops.HostsRequest{SkipFacts: skipFacts, Merge: file == ""}
			if file != "" {
				req.Hosts, err = a.readHosts(file)
			} else if spec.Labels, err = pairs(labels); err == nil {
				spec.Hostname = strings.Join(args, ",")
				spec.Login, err = login.read(cmd.Context(), a)
				req.Hosts = []ops.HostSpec{spec}
			}
			if err != nil {
				return err
			}
			return a.addHosts(cmd.Context(), req, wait)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&spec.Address, "address", "", "the `address` to dial, or a range with one for each name (default: the name)")
	flags.StringSliceVarP(&spec.Groups, "group", "g", nil, "the host's `groups`")
	flags.StringArrayVar(&labels, "label", nil, "a label, as `name=value`")
	flags.StringVar(&spec.Describe, "describe", "", "a note on the host")
	flags.StringVar(&spec.Credential, "credential", "", "log in with this stored `credential`")
	flags.StringVarP(&spec.Jump, "jump", "J", "", "reach it through this stored `host`")
	flags.StringArrayVar(&spec.HostKeys, "host-key", nil, "pin this public `key` in advance of first contact")
	login.addTo(cmd)
	var ofOneHost []string
	flags.VisitAll(func(flag *pflag.Flag) { ofOneHost = append(ofOneHost, flag.Name) })
	flags.StringVarP(&file, "file", "f", "", "a YAML or JSON `file` with a list of hosts")
	flags.BoolVar(&skipFacts, "skip-facts", false, "do not connect to the hosts now")
	flags.BoolVar(&wait, "wait", false, "wait for the facts, and fail if a host cannot be reached")
	for _, name := range ofOneHost {
		cmd.MarkFlagsMutuallyExclusive("file", name)
	}
	cmd.MarkFlagsMutuallyExclusive("skip-facts", "wait")
	return cmd
}

func (a *app) readHosts(file string) (hosts []ops.HostSpec, err error) {
	text, err := a.readText(file)
	if err != nil {
		return nil, err
	}
	err = strictyaml.Unmarshal(text, &hosts)
	return hosts, inFile(file, err)
}

func (a *app) addHosts(ctx context.Context, req ops.HostsRequest, wait bool) error {
	stored, err := a.call(ctx, api.PutHosts, req)
	if err != nil {
		return err
	}
	err = a.print(stored, func() {
		a.fields("Added", stored.Added, "Replaced", stored.Replaced)
		for _, note := range stored.Notes {
			a.remark("%s", oneLine(note))
		}
	})
	switch {
	case err != nil:
		return err
	case stored.FactsRun == 0 && wait:
		return exitFailed // a note has said why
	case stored.FactsRun == 0:
		return nil
	case !wait && a.private == nil:
		a.remark("Run %d is logging in to gather facts. See `muster watch %[1]d`.", stored.FactsRun)
		return nil
	}
	t := tracker{app: a, id: ops.RunID{ID: stored.FactsRun}, showOn: a.out}
	if err := t.track(ctx); err != nil {
		return err
	}
	if !a.json {
		a.report(t.run, t.board.Trouble())
	}
	if !wait {
		return nil
	}
	return exitFor(t.run)
}

package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/store"
)

func (a *app) execCommand() *cobra.Command {
	var req ops.ExecRequest
	cmd := a.starter(&cobra.Command{
		Use: "exec TARGET -- COMMAND...", Short: "Run one command on hosts, and fold identical output",
		Long:    "Run one command on hosts, and fold identical output. The host's login shell reads\nthe command. Of several words, one that holds a space stays one word.",
		Example: "  muster exec gpu -- uname -r\n  muster exec 'gpu[01-16],!gpu07' --sudo -- 'dmesg | tail -n 3'",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash < 1 || dash == len(args) {
				return refusal.Invalid.Errorf("Give a target, then --, then the command, as in `muster exec gpu -- uptime`.")
			}
			return nil
		},
		ValidArgsFunction: a.completeHosts(),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Hosts, req.Command = args[:cmd.ArgsLenAtDash()], commandLine(args[cmd.ArgsLenAtDash():])
			run, err := a.launch(cmd.Context(), api.Exec, req)
			if err != nil || a.detach {
				return err
			}
			outputs := map[string][]byte{}
			t := tracker{app: a, id: ops.RunID{ID: run.ID}, each: func(e store.Event) { outputs[e.Host] = append(outputs[e.Host], e.Output...) }}
			if terminalOf(a.errs) != nil {
				t.showOn = a.errs
			}
			if err := t.track(cmd.Context()); err != nil {
				return err
			}
			return a.reportExec(t.run, t.board, outputs)
		},
	})
	cmd.Flags().BoolVar(&req.Sudo, "sudo", false, "run it as root")
	cmd.Flags().StringVar(&req.Timeout, "timeout", "", "stop it after this `duration`, such as 90s (default 1h)")
	onceFlag(cmd, &req.Once)
	return cmd
}

// commandLine joins words for a shell, as ssh does. Unlike ssh it does not let
// `rm "my file"` become two names.
func commandLine(words []string) string {
	line := slices.Clone(words)
	for i, word := range words {
		if len(words) > 1 && (word == "" || strings.ContainsAny(word, " \t\n")) {
			line[i] = shell.Quote(word)
		}
	}
	return strings.Join(line, " ")
}

// execResult is the hosts on which a command ended the same way.
type execResult struct {
	Hosts string         `json:"hosts"`
	Count int            `json:"count"`
	State progress.State `json:"state"`
	Exit  *int           `json:"exit,omitempty"`
	// Text is the cause of a failure.
	Text   string `json:"text,omitempty"`
	Output string `json:"output"`
}

func foldResults(board *progress.Board, outputs map[string][]byte) []execResult {
	var results []execResult
	var hosts [][]string
	seen := map[execResult]int{}
	for _, host := range board.Hosts {
		step := host.Steps[0]
		like := execResult{State: step.State, Text: step.Text, Output: string(outputs[host.Name])}
		if step.State == progress.Pending {
			like.State = progress.Stopped
		}
		i, found := seen[like]
		if !found {
			i, seen[like] = len(results), len(results)
			like.Exit = step.Exit
			results, hosts = append(results, like), append(hosts, nil)
		}
		hosts[i] = append(hosts[i], host.Name)
	}
	for i := range results {
		results[i].Hosts, results[i].Count = hostlist.Fold(hosts[i]), len(hosts[i])
	}
	return results
}

func (a *app) reportExec(run store.Run, board *progress.Board, outputs map[string][]byte) error {
	results := foldResults(board, outputs)
	err := a.print(struct {
		Run     store.Run    `json:"run"`
		Results []execResult `json:"results"`
	}{run, results}, func() {
		for _, result := range results {
			if result.State == progress.Succeeded {
				a.say("%s (%d)", result.Hosts, result.Count)
			} else {
				a.say("%s (%d) %s", result.Hosts, result.Count, strings.TrimSuffix(string(result.State)+": "+oneLine(result.Text), ": "))
			}
			// Indented, so that no host can print what looks like another's heading.
			for _, line := range hostLines([]byte(result.Output)) {
				a.say("  %s", line)
			}
		}
		if run.Status != store.Succeeded {
			a.remark("%s", verdict(run, board.Trouble()))
			a.adviseOn(run)
		}
	})
	if err != nil {
		return err
	}
	return exitFor(run)
}

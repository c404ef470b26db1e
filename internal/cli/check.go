package cli

import (
	"cmp"
	"crypto/tls"
	_ "embed" // for the starter config
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner/stages"
)

//go:embed starter.yaml
var starterConfig string

// taskKey matches a key that only a task has.
var taskKey = regexp.MustCompile(`(?im)^[^#\n]*\b(taskName|executionList|stage)["']?\s*:`)

// fileReport is what check and init print under --json.
type fileReport struct {
	File string `json:"file"`
	Kind string `json:"kind"`
}

func (a *app) checkCommand() *cobra.Command {
	var values string
	cmd := &cobra.Command{
		Use: "check [FILE]", Short: "Find the mistakes in a task or a config file, with no server", Args: cobra.MaximumNArgs(1),
		Example: "  muster check patch.yaml -f values.yaml\n  muster check muster.yaml",
		RunE: func(_ *cobra.Command, args []string) error {
			path := cmp.Or(strings.Join(args, ""), a.configFile, defaultConfig)
			kind, err := a.check(path, values)
			if err != nil {
				return err
			}
			return a.print(fileReport{File: path, Kind: kind}, func() { a.say("%s is a valid %s.", path, kind) })
		},
	}
	cmd.Flags().StringVarP(&values, "values", "f", "", "the task's values `file`")
	return cmd
}

func (a *app) check(path, valuesPath string) (kind string, err error) {
	var source task.Source
	if source.Template, err = a.readText(path); err != nil {
		return "", err
	}
	if valuesPath == "" && path != "-" && !taskKey.MatchString(source.Template) {
		return "config", checkConfig(path)
	}
	if source.Values, err = a.readText(valuesPath); err != nil {
		return "", err
	}
	_, err = task.Check(source, stages.Table(&stages.Site{}))
	return "task", inFile(path, err)
}

func checkConfig(path string) error {
	settings, err := config.Load(path)
	if err != nil || settings.TLS == (config.TLS{}) {
		return err
	}
	if _, err := tls.LoadX509KeyPair(settings.TLS.Cert, settings.TLS.Key); err != nil {
		return refusal.Invalid.Errorf("%s: tls.cert and tls.key must name a certificate and its key, in PEM form: %w.", path, err)
	}
	return nil
}

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init [FILE]", Short: "Write a commented starter config (default muster.yaml)", Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			path := cmp.Or(strings.Join(args, ""), a.configFile, defaultConfig)
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if errors.Is(err, fs.ErrExist) {
				return refusal.Conflict.Errorf("%s already exists and was left as it is. Name another file.", path)
			} else if err != nil {
				return refusal.Invalid.Errorf("Cannot %w.", err)
			}
			_, err = file.WriteString(starterConfig)
			if err := errors.Join(err, file.Close()); err != nil {
				return fmt.Errorf("write the config: %w", err)
			}
			return a.print(fileReport{File: path, Kind: "config"}, func() { a.say("Wrote %s. Edit it, then run: muster serve --config %[1]s", path) })
		},
	}
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Have the server check every system that its config names",
		RunE: func(cmd *cobra.Command, _ []string) error {
			diagnosis, err := a.call(cmd.Context(), api.Doctor, ops.None{})
			if err != nil {
				return err
			}
			return a.printDiagnosis(diagnosis)
		},
	}
}

// printDiagnosis prints the findings. The error carries the exit code.
func (a *app) printDiagnosis(diagnosis ops.Diagnosis) error {
	err := a.print(diagnosis, func() {
		for _, finding := range diagnosis.Findings {
			// A fix may be lines to copy, so they are kept.
			a.say("%-7s  %s: %s", finding.Health, oneLine(finding.Check), strings.Join(hostLines([]byte(finding.Text)), "\n           "))
		}
	})
	if err == nil && !diagnosis.Healthy {
		return exitFailed
	}
	return err
}

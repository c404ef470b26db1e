package task

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
)

type command struct {
	Command string `yaml:"command"`
}

func (c *command) Describe() string { return c.Command }

func (c *command) Validate() error {
	if c.Command == "" {
		return errors.New("command is missing")
	}
	return nil
}

type download struct {
	URL string `yaml:"url"`
	To  string `yaml:"to"`
}

func (d *download) Describe() string { return d.URL }

func (d *download) Validate() error {
	var errs []error
	if !strings.HasPrefix(d.URL, "https://") {
		errs = append(errs, errors.New("url must start with https://"))
	}
	if !strings.HasPrefix(d.To, "/") {
		errs = append(errs, errors.New("to must be absolute"))
	}
	return errors.Join(errs...)
}

var kinds = []Kind{
	{"Command", "ExecuteCommand", func() Action { return &command{} }},
	{"File", "Local", func() Action { return &download{} }},
	{"File", "RemoteFile", func() Action { return &download{} }},
}

const everyKey = `taskName: roll out
description: All of it.
recordLog: {file: /var/log/../../etc/rollout}
inputs:
  version: {default: 1.10, description: What to install}
  why:
strategy: Free
batch: 25%
canary: 1
failureBudget: "2"
rollback: yes
readOnly: true
approval: true
executionList:
  - stage:
      name: init
      hosts: ["login1", "gpu[01-04]"]
      group: gpu
      mode: command
      encounteredAnError: true
      timeout: 10m
      retries: 2
      retryDelay: 5s
      sudo: true
      idempotent: true
      approval: true
      env: {UMASK: 0022, LANG: C}
      secrets: [db-password]
      when: "! test -e /done"
      capture: result
      describe:
        command: ./serve
        hostConcurrentMode: serial
        stepMode: "serial|background"
onFailure:
  - stage: {name: init, mode: File, type: local, describe: {url: "https://example.org/x", to: /x}}
`

func TestParseReadsEveryKey(t *testing.T) {
	got, err := Parse(everyKey, kinds)
	if err != nil {
		t.Fatal(err)
	}
	want := &Task{
		Name: "roll out", Description: "All of it.", LogFile: "rollout",
		Inputs:   []Input{{Name: "version", Default: "1.10", Description: "What to install"}, {Name: "why", Required: true}},
		Strategy: Free, Batch: Amount{Percent: 25}, Canary: 1, FailureBudget: Amount{Count: 2}, BudgetSet: true,
		Rollback: true, ReadOnly: true, Approval: true,
		Stages: []Stage{{
			Name: "init", Line: 15, Hosts: []string{"login1", "gpu[01-04]"}, Groups: []string{"gpu"},
			Mode: "Command", Type: "ExecuteCommand", Action: &command{"./serve"},
			CarryOn: true, Window: Amount{Count: 1}, Background: true,
			Timeout: 10 * time.Minute, Retries: 2, RetryDelay: 5 * time.Second, Sudo: true, Idempotent: true, Approval: true,
			Env: []string{"LANG=C", "UMASK=0022"}, Secrets: []string{"db-password"}, When: "! test -e /done", Capture: "result",
		}, {
			Name: "init#2", Line: 36, Mode: "File", Type: "Local", Action: &download{"https://example.org/x", "/x"}, OnFailure: true,
		}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func stagesNamed(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		text.WriteString("  - stage: {name: '" + name + "', mode: Command, describe: {command: x}}\n")
	}
	return text.String()
}

func TestConcurrencyWordsBecomeAWindow(t *testing.T) {
	for keys, want := range map[string]Amount{
		"":                                       {},
		"hostConcurrentMode: batch":              {Count: 5},
		"hostConcurrentMode: Batch, betchNum: 3": {Count: 3},
		"hostConcurrentMode: concurrent, betchNum: 3": {},
		"batchSize: 10%": {Percent: 10},
	} {
		task, err := Parse("executionList: [stage: {mode: Command, describe: {command: x, "+keys+"}}]", kinds)
		if err != nil || task.Stages[0].Window != want || task.Stages[0].Background {
			t.Errorf("%s: got %+v, %v; want a window of %v", keys, task, err, want)
		}
	}
}

func TestSpanStartsAtOneNameAndStopsBeforeAnother(t *testing.T) {
	task, err := Parse("executionList:\n"+stagesNamed("init", "init#2", "init", "end")+"onFailure:\n"+stagesNamed("tidy"), kinds)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ start, stop, want string }{
		{"", "", "init init#2 init#2#2 end"},
		{"init#2", "end", "init#2 init#2#2"},
		{"", "init#2", "init"},
		{"end", "", "end"},
	} {
		from, to, err := task.Span(c.start, c.stop)
		var names []string
		for _, stage := range task.Stages[from:to] {
			names = append(names, stage.Name)
		}
		if got := strings.Join(names, " "); err != nil || got != c.want {
			t.Errorf("Span(%q, %q) = %s, %v; want %s", c.start, c.stop, got, err, c.want)
		}
	}
	for _, c := range []struct{ start, stop, want string }{
		{"inti", "", `Did you mean "init"?`},
		{"", "tidy", "names no stage"},
		{"end", "end", "Nothing would run"},
		{"end", "init", "Nothing would run"},
	} {
		_, _, err := task.Span(c.start, c.stop)
		wantRefusal(t, err, c.want)
	}
}

func TestAPercentageRoundsDown(t *testing.T) {
	if a, b, c := (Amount{Percent: 25}).Of(7), (Amount{Percent: 10}).Of(9), (Amount{Count: 3}).Of(100); a != 1 || b != 0 || c != 3 {
		t.Errorf("got %d, %d and %d; want 1, 0 and 3", a, b, c)
	}
}

func TestEveryMistakeIsReportedAtOnce(t *testing.T) {
	text, want := marked(`strategy: fre                         <- Did you mean "free"?
batch: 150%                               <- neither a count
canary: -1                                <- 0 or more
recordLog: {file: /var/..}                <- must end in a file name
inputs:
  a-b: {default: x, choices: [y]}         <- not among its choices
  a_b:                                    <- would both be $MUSTER_INPUT_A_B
  9: {}                                   <- cannot name an input
  c: {default: x, required: true}         <- would never apply
executionList:
  - stage:                                <- indent name, mode
    name: flat
  - stage:
      hosts: ["gpu[4-1]"]                 <- runs backwards
      group: [""]                         <- empty name
      mode: Comand                        <- Did you mean "Command"?
      retries: -1                         <- between 0 and
      capture: two words                  <- must be a name
      env:
        1X: y                             <- cannot name an environment variable
        MUSTER_HOST: y                    <- set by muster
    sudo: true                            <- outside its stage
  - stage: {mode: File}                   <- needs a type: one of Local, RemoteFile
  - stage: {mode: File, type: Remote}     <- Did you mean "RemoteFile"?
  - stage: {name: x}                      <- needs a mode
  - stage:
      mode: Command
      describe:
        comand: x                         <- Did you mean "command"?
        timeout: 1m                       <- one level up
        batchSize: 2
        betchNum: 3                       <- the two differ
        stepMode: serial|backgrund        <- Did you mean "background"?
        hostConcurrentMode: parallel      <- one of concurrent, serial, batch
  - stage:
      mode: File
      type: Local
      describe:
        url: ftp://example.org            <- must start with https://
        to: here                          <- must be absolute
`)
	_, err := Parse(text, kinds)
	wantProblems(t, err, want)
}

func TestATaskNeedsStagesButNotTooMany(t *testing.T) {
	_, err := Parse("", kinds)
	wantRefusal(t, err, "has no stages")
	_, err = Parse("executionList:\n"+strings.Repeat(stagesNamed("x"), MaxStages+1), kinds)
	wantRefusal(t, err, "the limit is 1000")
}

func BenchmarkParseTwentyStages(b *testing.B) {
	text := "executionList:\n" + strings.Repeat(stagesNamed("x"), 20)
	for b.Loop() {
		if _, err := Parse(text, kinds); err != nil {
			b.Fatal(err)
		}
	}
}

// marked splits a file whose faulty lines end in "<- what must be said".
func marked(file string) (text string, want strictyaml.Problems) {
	lines := strings.Split(file, "\n")
	for i, line := range lines {
		if code, message, found := strings.Cut(line, " <- "); found {
			lines[i] = code
			want.Addf(i+1, "%s", message)
		}
	}
	return strings.Join(lines, "\n"), want
}

func wantProblems(t *testing.T, err error, want strictyaml.Problems) {
	t.Helper()
	got, _ := errors.AsType[strictyaml.Problems](err)
	for i := range want {
		if len(got) != len(want) || got[i].Line != want[i].Line || !strings.Contains(got[i].Text, want[i].Text) {
			t.Fatalf("got:\n%v\nwant:\n%v", err, want)
		}
	}
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if refusal.As(err) == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %.300v, want a refusal with %q", err, want)
	}
}

package stages

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/runner"
)

const defaultWait = 5 * time.Minute

// polling is what the kinds that wait have in common. The stage's timeout is
// how long they wait.
type polling struct {
	Interval time.Duration `yaml:"interval"`
}

func (polling) Traits() runner.Traits { return runner.Traits{Idempotent: true, Timeout: defaultWait} }

// again waits for the interval, or else for a tenth of the time waited so far.
func (p polling) again(step *runner.Step, waitingFor string) runner.Outcome {
	pause := p.Interval
	if pause == 0 {
		pause = min(max(time.Since(step.Started)/10, time.Second), 5*time.Minute)
	}
	return runner.CheckAgainIn(pause, waitingFor)
}

// failed goes on waiting if the fault is that the host is not up.
func (p polling) failed(step *runner.Step, err error) runner.Outcome {
	if errors.Is(err, remote.ErrUnreachable) || errors.Is(err, remote.ErrDisconnected) {
		return p.again(step, err.Error())
	}
	return runner.Failed(err)
}

// ask runs a POSIX script that changes nothing.
func ask(ctx context.Context, step *runner.Step, script string, sudo bool) (remote.Output, error) {
	conn, err := step.Conn(ctx)
	if err != nil {
		return remote.Output{}, err
	}
	return conn.Run(ctx, remote.Command{Script: script, POSIX: true, Sudo: sudo, Env: step.Stage.Env}, nil)
}

// waitForPort waits until a TCP port accepts a connection from the host.
type waitForPort struct {
	Port int    `yaml:"port"`
	Host string `yaml:"host"`
	// Closed waits for the port to refuse connections instead.
	Closed  bool `yaml:"closed"`
	polling `yaml:",inline"`
}

func (w *waitForPort) Validate() error {
	if w.Port < 1 || w.Port > 65535 {
		return errors.New("port must be between 1 and 65535")
	}
	return checkGiven("host", w.Host, "a name or an address, or leave it out for the host itself")
}

func (w *waitForPort) endpoint() node.Endpoint {
	return node.Endpoint{Host: strings.Trim(w.Host, "[]"), Port: w.Port}
}

func (w *waitForPort) Describe() string {
	if w.Closed {
		return fmt.Sprintf("wait for %s to close", w.endpoint())
	}
	return fmt.Sprintf("wait for %s to open", w.endpoint())
}

func (w *waitForPort) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	reaches, err := node.Host(func(ctx context.Context, script, _ string) (string, error) {
		out, err := ask(ctx, step, script, false)
		return string(out.Stdout), err
	}).Dial(ctx, w.endpoint())
	if err != nil {
		return w.failed(step, err)
	}
	switch reach := reaches[0]; {
	case reach.State == node.PortUntested:
		return runner.Failedf("the host has no way to try a port. Install bash, python3 or nc there")
	case w.Closed && reach.State == node.PortRefused, !w.Closed && reach.State == node.PortOpen:
		return runner.Done("")
	default:
		return w.again(step, fmt.Sprintf("%s: %s", w.endpoint(), reach.Why()))
	}
}

// waitForURL waits until a URL, as the host sees it, answers with success.
type waitForURL struct {
	URL       string `yaml:"url"`
	Contains  string `yaml:"contains"`
	SSLVerify bool   `yaml:"sslVerify"`
	polling   `yaml:",inline"`
}

// getURL prints the start of the body at $url and then the tool's exit code. curl
// takes the URL on stdin, which keeps a token in it out of the process list.
const getURL = `{
if command -v curl >/dev/null; then
	printf 'url = "%s"\n' "$url" | curl -gfsSL -m 10 ${insecure:+-k} -K -
elif command -v wget >/dev/null; then
	timeout 10 wget -q -O - ${insecure:+--no-check-certificate} "$url"
else
	exit
fi
echo "exit $?" >&2
} | { head -c 1048576; cat >/dev/null; }`

func (w *waitForURL) Validate() error { return checkURL("url", w.URL) }

func (w *waitForURL) Describe() string {
	if w.Contains != "" {
		return fmt.Sprintf("wait for %s to answer with %q", shownURL(w.URL), w.Contains)
	}
	return "wait for " + shownURL(w.URL) + " to answer"
}

func (w *waitForURL) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	settings := "insecure= url=" + shell.Quote(strings.NewReplacer(`"`, url.QueryEscape(`"`), `\`, url.QueryEscape(`\`)).Replace(w.URL))
	if !w.SSLVerify {
		settings += " insecure=1"
	}
	out, err := ask(ctx, step, settings+"\n"+getURL, false)
	if err != nil {
		return w.failed(step, err)
	}
	switch complaint := strings.TrimSpace(string(out.Stderr)); {
	case complaint == "":
		return runner.Failedf("the host has no way to try a URL. Install curl or wget there")
	case !strings.HasSuffix(complaint, "exit 0"):
		cause, _, _ := strings.Cut(complaint, "\n")
		return w.again(step, shownURL(w.URL)+": "+cause)
	case !strings.Contains(string(out.Stdout), w.Contains):
		return w.again(step, fmt.Sprintf("%s answers without %q", shownURL(w.URL), w.Contains))
	}
	return runner.Done("")
}

// waitForCommand repeats a command until it exits with 0.
type waitForCommand struct {
	Command string `yaml:"command"`
	polling `yaml:",inline"`
}

func (w *waitForCommand) Validate() error {
	return checkGiven("command", w.Command, "the command to try")
}

func (w *waitForCommand) Describe() string { return "wait for success of: " + w.Command }

func (w *waitForCommand) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	// Each try is a journalled command of its own, so that one that hangs can be stopped.
	const failures = runner.Memo[int]("")
	tries, err := failures.Load(step)
	if err != nil {
		return runner.Failed(err)
	}
	if _, err := step.Conn(ctx); err != nil {
		return w.failed(step, err)
	}
	result, err := step.Exec(ctx, fmt.Sprint("try", tries), step.Command(w.Command))
	if err != nil {
		return w.failed(step, err)
	}
	if result.Exit == 0 {
		return runner.Exited(result, nil)
	}
	if err := failures.Save(ctx, step, tries+1); err != nil {
		return runner.Failed(err)
	}
	return w.again(step, fmt.Sprintf("the command ends with exit code %d", result.Exit))
}

package salt

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/shell"
)

// RunFunc runs a POSIX shell script on the master's machine, as a user who may
// manage keys. It returns an error only if it could not learn the exit code.
type RunFunc func(ctx context.Context, script string) (stdout, stderr []byte, exit int, err error)

// OverCommands returns the master whose salt-key, salt and salt-run are run by
// run. prefix is shell text to put before each, such as "docker exec saltstack".
func OverCommands(run RunFunc, prefix string) *Master {
	via := &commands{run: run, prefix: prefix}
	// Each command costs the master a second of CPU just to start.
	return newMaster(via, newPinger(via, time.Second, 3))
}

type commands struct {
	run    RunFunc
	prefix string
}

// maxCommand stays under Linux's limit of 128 KiB for one argument.
const maxCommand = 120_000

// exec returns the command's standard output, even along with an error.
func (c *commands) exec(ctx context.Context, argv ...string) ([]byte, error) {
	script := strings.TrimSpace(c.prefix + " " + shell.Join(argv...))
	if len(script) > maxCommand {
		return nil, refusal.TooLarge.Errorf("The %s command would be %d bytes long, and the limit is %d. Target fewer minions at once, or use salt.api.", argv[0], len(script), maxCommand)
	}
	bounded, cancel := context.WithTimeoutCause(ctx, slowCall, fmt.Errorf("%s gave no answer in %s", argv[0], slowCall))
	defer cancel()
	stdout, stderr, exit, err := c.run(bounded, script)
	said := lastLine(string(stdout) + "\n" + string(stderr))
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		if bounded.Err() != nil {
			err = context.Cause(bounded)
		}
		return nil, refusal.Unavailable.Errorf("The Salt master is unreachable from muster. Check the host that salt.host names: %w", err)
	case exit == 0:
		return stdout, nil
	case exit == 126 || exit == 127:
		return stdout, refusal.Invalid.Errorf("%s cannot be run on the Salt master's host: %s. Check salt.host and salt.commandPrefix.", argv[0], said)
	}
	// A stopped master, a stopped container and a crash halfway all look like this.
	return stdout, refusal.Unavailable.Errorf("The Salt master is unreachable from muster: %s exited with %d: %s. Check that salt-master is running, and salt.commandPrefix.", argv[0], exit, said)
}

// query runs a command that prints one JSON value, on its last line: Salt may put sentences before it.
func (c *commands) query(ctx context.Context, program string, args ...string) (json.RawMessage, error) {
	stdout, err := c.exec(ctx, append([]string{program, "--out=json", "--out-indent=-1"}, args...)...)
	stdout = bytes.TrimSpace(stdout)
	return stdout[bytes.LastIndexByte(stdout, '\n')+1:], err
}

func (c *commands) printKeys(ctx context.Context, match string) (json.RawMessage, error) {
	return c.query(ctx, "salt-key", "-p", match)
}

func (c *commands) acceptKeys(ctx context.Context, match string) error {
	_, err := c.exec(ctx, "salt-key", "-y", "-a", match)
	return err
}

func (c *commands) deleteKeys(ctx context.Context, match string) error {
	_, err := c.exec(ctx, "salt-key", "-y", "-d", match)
	return err
}

// masterKey reads the file, since salt-key prints only its fingerprint.
func (c *commands) masterKey(ctx context.Context) (string, error) {
	reply, err := c.query(ctx, "salt-run", "config.get", "pki_dir")
	if err != nil {
		return "", err
	}
	var dir string
	if err := decode("config.get", reply, &dir); err != nil {
		return "", err
	}
	text, err := c.exec(ctx, "cat", path.Join(dir, "master.pub"))
	return string(text), err
}

func (c *commands) version(ctx context.Context) (string, error) {
	text, err := c.exec(ctx, "salt-key", "--version")
	return string(text), err
}

// ask goes through the salt.execute runner. The salt command cannot be told
// gather_job_timeout, so one silent minion would hold up the rest for 11 seconds.
func (c *commands) ask(ctx context.Context, ids []string, patience time.Duration, function string, args ...string) (map[string]json.RawMessage, error) {
	seconds := fmt.Sprint(int(patience.Seconds()))
	reply, err := c.query(ctx, "salt-run", "salt.execute", word(JSON(ids)), function, "arg="+word(JSON(append([]string{}, args...))),
		"tgt_type=list", "timeout="+seconds, "gather_job_timeout="+seconds)
	if err != nil {
		return nil, err
	}
	var replies map[string]json.RawMessage
	err = decode(function, reply, &replies)
	return replies, err
}

var publishedJID = regexp.MustCompile(`job ID: (\S+)`)

func (c *commands) publish(ctx context.Context, ids []string, job Job) (string, error) {
	argv := []string{"salt", "--async", "-L", "--", strings.Join(ids, ","), job.Function}
	for _, arg := range job.Args {
		argv = append(argv, word(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(job.Kwargs)) {
		argv = append(argv, name+"="+word(job.Kwargs[name]))
	}
	stdout, err := c.exec(ctx, argv...)
	if found := publishedJID.FindSubmatch(stdout); found != nil {
		return string(found[1]), nil
	} else if err != nil {
		return "", err
	}
	return "", refusal.Unavailable.Errorf("salt printed no job id: %s", excerpt(string(stdout)))
}

func (c *commands) listJob(ctx context.Context, jid string) (json.RawMessage, error) {
	reply, err := c.query(ctx, "salt-run", "jobs.list_job", jid)
	if bytes.HasPrefix(reply, []byte("{")) {
		return reply, nil // whatever the exit code, which may echo the job's
	}
	return reply, err
}

// word writes a JSON value so that Salt's command line, which reads each
// argument as YAML, gets the same value back. It does not parse a word with
// "#" in it; that can stand only inside a string, where it has an escape.
func word(value json.RawMessage) string {
	var line bytes.Buffer
	_ = json.Compact(&line, value) // callers pass encoded JSON
	return strings.ReplaceAll(line.String(), "#", `\u0023`)
}

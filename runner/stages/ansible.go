package stages

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/ansible"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

const (
	defaultForks     = 20
	maxForks         = 500
	maxPlaybookBytes = 16 << 20
)

// playbookStarted holds the attempt in which Ansible was last started on a host.
const playbookStarted = runner.Memo[int]("")

// playbook runs ansible-playbook once for all the hosts that have reached the stage.
type playbook struct {
	// Playbook is a path in the server's files folder. Content is the playbook itself.
	Playbook  string         `yaml:"playbook"`
	Content   string         `yaml:"content"`
	ExtraVars map[string]any `yaml:"extraVars"`
	Tags      []string       `yaml:"tags"`
	SkipTags  []string       `yaml:"skipTags"`
	Check     bool           `yaml:"check"`
	Forks     int            `yaml:"forks"`

	site  *Site
	first pin
}

func (p *playbook) Validate() error {
	problems := []error{checkInFilesFolder(p.site, "playbook", p.Playbook)}
	if (p.Playbook == "") == (strings.TrimSpace(p.Content) == "") {
		problems = append(problems, errors.New("playbook or content is needed, and only one: a path in the server's files folder, or the playbook's text"))
	}
	if slices.ContainsFunc(strings.Split(strings.Join(p.SkipTags, ","), ","), func(tag string) bool {
		return slices.Contains([]string{"always", "tagged"}, strings.TrimSpace(tag))
	}) {
		problems = append(problems, errors.New("skipTags cannot hold always or tagged, since muster confirms the playbook's end with such a task; name the tags to skip"))
	}
	if p.Forks < 1 || p.Forks > maxForks {
		problems = append(problems, fmt.Errorf("forks is %d; write 1 to %d", p.Forks, maxForks))
	}
	if _, err := asJSON(p.ExtraVars); err != nil {
		problems = append(problems, fmt.Errorf("extraVars must be text, numbers, lists and mappings: %w", err))
	}
	return errors.Join(problems...)
}

func (p *playbook) Describe() string {
	words := []string{"ansible-playbook", p.Playbook}
	if len(p.Tags) > 0 {
		words = append(words, "--tags", strings.Join(p.Tags, ","))
	}
	if len(p.SkipTags) > 0 {
		words = append(words, "--skip-tags", strings.Join(p.SkipTags, ","))
	}
	if variables, err := json.Marshal(p.ExtraVars); err == nil && len(p.ExtraVars) > 0 {
		words = append(words, "--extra-vars", string(variables))
	}
	if p.Check {
		words = append(words, "--check")
	}
	return strings.TrimSpace(strings.Join(words, " ") + "\n" + p.Content)
}

func (p *playbook) Traits() runner.Traits { return runner.Traits{Checks: true} }

func (p *playbook) RunAll(ctx context.Context, steps []*runner.Step) []runner.Outcome {
	outcomes := make([]runner.Outcome, len(steps))
	fresh := map[string]*runner.Step{}
	for i, step := range steps {
		if attempt, err := playbookStarted.Load(step); err != nil || attempt == step.Attempt {
			outcomes[i] = runner.Unknown("muster stopped while the playbook was running, so it may have done only part of its work")
		} else {
			fresh[step.Host] = step
		}
	}
	results, whole, err := p.play(ctx, fresh)
	idle := whole
	for _, result := range results {
		// Ansible gathers facts whatever the tags, so that is no sign that a tag matched.
		idle = idle && (result.Tasks == 0 || len(p.Tags) > 0 && result.Tasks == result.Gatherings)
	}
	for i, step := range steps {
		switch result := results[step.Host]; {
		case fresh[step.Host] == nil:
		case err != nil:
			outcomes[i] = runner.Failed(err)
		case result.Err == nil && idle:
			outcomes[i] = runner.Failedf("the playbook ran no task on any of the stage's hosts; check its hosts: lines and the stage's tags")
		default:
			outcomes[i] = p.outcome(step, result)
		}
	}
	return outcomes
}

// Stop has nothing to do for a call that was interrupted, which stops Ansible's
// commands itself. Those of an earlier call cannot be found again.
func (p *playbook) Stop(_ context.Context, step *runner.Step) error {
	attempt, err := playbookStarted.Load(step)
	if err == nil && step.Resumed && attempt == step.Attempt {
		err = errors.New("muster has lost track of the playbook's commands on the host")
	}
	return err
}

func (p *playbook) outcome(step *runner.Step, result *ansible.Result) runner.Outcome {
	switch {
	case result.Unconfirmed != nil:
		return runner.Failed(fmt.Errorf("%w: %w", remote.ErrUnconfirmed, result.Unconfirmed))
	case errors.Is(result.Err, remote.ErrDisconnected):
		return runner.Unknown(result.Err.Error())
	case errors.Is(result.Err, remote.ErrUnreachable):
		return runner.Failed(runner.Unreached(result.Err))
	case result.Err != nil:
		return runner.Failed(result.Err)
	case result.Tasks == 0:
		return runner.Skipped("no task of the playbook is for this host")
	case p.checks(step):
		return runner.Done(fmt.Sprintf("check mode: %d of %d tasks would make a change", result.Changed, result.Tasks))
	}
	return runner.Done(fmt.Sprintf("%d of %d tasks made a change", result.Changed, result.Tasks))
}

func (p *playbook) checks(step *runner.Step) bool { return p.Check || step.Plan.Check }

// play runs the playbook on the steps' hosts, and says whether they are all of the stage's.
func (p *playbook) play(ctx context.Context, steps map[string]*runner.Step) (results map[string]*ansible.Result, whole bool, err error) {
	var first *runner.Step
	for _, step := range steps {
		first = step
	}
	if first == nil {
		return nil, false, nil
	}
	if err := ansible.Installed(); err != nil {
		return nil, false, err
	}
	run := ansible.Playbook{
		Content: p.Content, Tags: p.Tags, SkipTags: p.SkipTags, Forks: p.Forks, Check: p.checks(first), Dry: first.Plan.Check, Become: first.Stage.Sudo,
		Connect: p.site.Fleet.Connect, Stopping: func() bool { return runner.Stopping(ctx) },
	}
	run.Env, _ = splitEnv(first)
	if run.ExtraVars, err = asJSON(p.ExtraVars); err != nil {
		return nil, false, err
	}
	run.ExtraVars["muster_inputs"], _ = json.Marshal(first.Run.Inputs) // text always encodes
	if p.Playbook != "" {
		if run.Path, err = p.locate(ctx, first); err != nil {
			return nil, false, err
		}
	}
	if run.Hosts, err = p.inventory(ctx, first, steps); err != nil {
		return nil, false, err
	}
	var saving errgroup.Group
	for _, step := range steps {
		saving.Go(func() error { return playbookStarted.Save(ctx, step, step.Attempt) })
	}
	if err := saving.Wait(); err != nil {
		return nil, false, err
	}
	results, err = run.Run(ctx)
	whole = !slices.ContainsFunc(run.Hosts, func(h ansible.Host) bool { return h.Output == nil && !h.OffLimits })
	return results, whole, err
}

// locate returns the playbook's absolute path, if it is a file in the files folder and is as the first hosts had it.
func (p *playbook) locate(ctx context.Context, step *runner.Step) (string, error) {
	path, text, err := readInFilesFolder(p.site, p.Playbook, maxPlaybookBytes+1)
	if err != nil {
		return "", err
	}
	if len(text) > maxPlaybookBytes {
		return "", fmt.Errorf("%s is larger than %d MiB. Move its data to files of their own", p.Playbook, maxPlaybookBytes>>20)
	}
	beside, err := ansible.Sources(os.DirFS(filepath.Dir(path)))
	if err != nil {
		return "", fmt.Errorf("read what lies beside %s: %w", p.Playbook, err)
	}
	return path, p.first.hold(ctx, step, p.Playbook+", or a role or variable beside it,", remote.Bytes(append(text, beside...)))
}

// inventory holds all the hosts that the stage had in the run first asked for,
// so that a playbook sees the same groups in every batch and in a retry.
func (p *playbook) inventory(ctx context.Context, first *runner.Step, steps map[string]*runner.Step) ([]ansible.Host, error) {
	original, err := p.originalPlan(ctx, *first.Run, *first.Plan)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(original.Stages, func(s store.PlanStage) bool { return s.Name == first.Stage.Name })
	locked := map[string]bool{}
	for _, name := range store.Names(first.Plan.Stages[at].Hosts) {
		locked[name] = true
	}
	var hosts []ansible.Host
	for _, name := range store.Names(hostlist.Fold(append(store.Names(original.Stages[at].Hosts), slices.Collect(maps.Keys(locked))...))) {
		host, err := p.host(ctx, name, steps[name])
		if host.OffLimits = !locked[name]; err == nil {
			hosts = append(hosts, host)
		} else if !host.OffLimits || !refusal.Is(err, refusal.NotFound) {
			return nil, err
		}
	}
	return hosts, nil
}

// originalPlan follows a retry back as far as the runs are still stored.
func (p *playbook) originalPlan(ctx context.Context, run store.Run, plan store.Plan) (_ store.Plan, err error) {
	for run.RetryOf != 0 && err == nil {
		if run, err = p.site.Store.Run(ctx, run.RetryOf); refusal.Is(err, refusal.NotFound) {
			return plan, nil
		} else if err == nil {
			plan, err = p.site.Store.PlanOf(ctx, run)
		}
	}
	return plan, err
}

// host describes a stored host to Ansible. step is nil if it is not to be played.
func (p *playbook) host(ctx context.Context, name string, step *runner.Step) (ansible.Host, error) {
	stored, err := p.site.Store.Hosts().Get(ctx, store.HostID(name))
	if err != nil {
		return ansible.Host{}, err
	}
	target, err := p.site.Fleet.Target(ctx, name)
	if err != nil {
		return ansible.Host{}, err
	}
	host := ansible.Host{
		Name: name, Address: target.Address, Port: target.Port, User: target.Login.User, Groups: stored.Groups,
		SudoAsks: target.Login.SudoPassword != "" || target.Login.Password != "",
	}
	if host.Variables, err = p.site.Store.UnsealVariables(stored); err != nil {
		return host, err
	}
	if step != nil {
		_, captured := splitEnv(step)
		host.Variables["muster_captured"], _ = json.Marshal(captured) // text always encodes
		host.Output = step.Output()
	}
	return host, nil
}

// splitEnv parts a step's environment into what all hosts share, and what its
// host's earlier stages captured, by name in lower case.
func splitEnv(step *runner.Step) (shared []string, captured map[string]string) {
	captured = map[string]string{}
	for _, pair := range step.Env() {
		name, value, _ := strings.Cut(pair, "=")
		if variable, isCaptured := strings.CutPrefix(name, "MUSTER_VAR_"); isCaptured {
			captured[strings.ToLower(variable)] = value
		} else if name != "MUSTER_HOST" {
			shared = append(shared, pair)
		}
	}
	return shared, captured
}

func asJSON(variables map[string]any) (map[string]json.RawMessage, error) {
	encoded := map[string]json.RawMessage{}
	for name, value := range variables {
		var err error
		if encoded[name], err = json.Marshal(value); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

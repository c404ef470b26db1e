package stages

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// saltFunction runs an execution function on the hosts' minions.
type saltFunction struct {
	Function string         `yaml:"function"`
	Args     []any          `yaml:"args"`
	Kwargs   map[string]any `yaml:"kwargs"`
	site     *Site
}

func (f *saltFunction) job() (job salt.Job, err error) {
	encoded, err := json.Marshal(f) // its fields have the names of the job's
	if err == nil {
		err = json.Unmarshal(encoded, &job)
	}
	if err != nil {
		return job, fmt.Errorf("args and kwargs must be values that JSON can hold: %w", err)
	}
	return job, job.Validate()
}

func (f *saltFunction) Validate() error {
	if f.Function == "" {
		return errors.New("function is missing; name a Salt function, such as pkg.upgrade")
	}
	_, err := f.job()
	return err
}

func (f *saltFunction) Describe() string {
	job, _ := f.job() // Validate has passed
	words := []string{"salt", job.Function}
	for _, arg := range job.Args {
		words = append(words, string(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(job.Kwargs)) {
		words = append(words, name+"="+string(job.Kwargs[name]))
	}
	return strings.Join(words, " ")
}

// saltState applies states: the given SLS files, or else the top file's.
type saltState struct {
	SLS     []string       `yaml:"sls"`
	Pillar  map[string]any `yaml:"pillar"`
	Saltenv string         `yaml:"saltenv"`
	Test    bool           `yaml:"test"`
	site    *Site
}

func (s *saltState) function() *saltFunction {
	f := &saltFunction{site: s.site, Function: "state.apply", Kwargs: map[string]any{}}
	if len(s.SLS) > 0 {
		f.Kwargs["mods"] = strings.Join(s.SLS, ",")
	}
	if len(s.Pillar) > 0 {
		f.Kwargs["pillar"] = s.Pillar
	}
	if s.Saltenv != "" {
		f.Kwargs["saltenv"] = s.Saltenv
	}
	if s.Test {
		f.Kwargs["test"] = true
	}
	return f
}

func (s *saltState) Validate() error {
	if slices.ContainsFunc(s.SLS, func(name string) bool { return strings.TrimSpace(name) == "" }) {
		return errors.New("sls has an empty name, which would apply the whole top file; leave sls out if that is meant")
	}
	return s.function().Validate()
}

func (s *saltState) Describe() string { return s.function().Describe() }

func (s *saltState) RunAll(ctx context.Context, steps []*runner.Step) []runner.Outcome {
	return s.function().RunAll(ctx, steps)
}

func (s *saltState) Stop(ctx context.Context, step *runner.Step) error {
	return s.function().Stop(ctx, step)
}

// sentJob is saved before a job is published, and again once it has an id.
type sentJob struct {
	Attempt     int
	Minion, JID string
}

const sentJobMemo = runner.Memo[sentJob]("")

// jobTarget is one host of a Salt job.
type jobTarget struct {
	sentJob
	step    *runner.Step
	outcome *runner.Outcome
}

// RunAll publishes one job to every host that has not had it, and follows it
// to its end. After a restart it follows the job that was published before.
func (f *saltFunction) RunAll(ctx context.Context, steps []*runner.Step) []runner.Outcome {
	outcomes := make([]runner.Outcome, len(steps))
	job, err := f.job()
	if f.site.Salt == nil {
		err = errNoSalt
	}
	var unsent []jobTarget
	byJID := map[string][]jobTarget{}
	for i, step := range steps {
		sent, unreadable := sentJobMemo.Load(step)
		target := jobTarget{sent, step, &outcomes[i]}
		switch {
		case err != nil || unreadable != nil:
			outcomes[i] = runner.Failed(cmp.Or(err, unreadable))
		case sent.Attempt != step.Attempt:
			unsent = append(unsent, target)
		case sent.JID == "":
			outcomes[i] = runner.Unknown("muster stopped while it was publishing the Salt job. `salt-run jobs.list_jobs` on the master shows whether it ran")
		default:
			byJID[sent.JID] = append(byJID[sent.JID], target)
		}
	}
	if sent := f.publish(ctx, job, f.reachable(ctx, unsent)); len(sent) > 0 {
		byJID[sent[0].JID] = sent
	}
	var jobs sync.WaitGroup
	for jid, targets := range byJID {
		jobs.Go(func() { (&followedJob{master: f.site.Salt, job: job, jid: jid, open: targets}).follow(ctx) })
	}
	jobs.Wait()
	return outcomes
}

// Stop kills the step's job on its minion.
func (f *saltFunction) Stop(ctx context.Context, step *runner.Step) error {
	sent, err := sentJobMemo.Load(step)
	switch {
	case err != nil || sent.Attempt != step.Attempt:
		return err
	case sent.JID == "":
		return errors.New("the Salt job may have been published, but its id is not known. `salt-run jobs.active` on the master shows it")
	case f.site.Salt == nil:
		return errNoSalt
	}
	if err := f.site.Salt.Kill(ctx, sent.JID, sent.Minion); err != nil {
		return err
	}
	step.Note("killed Salt job %s", sent.JID)
	return nil
}

func settle(targets []jobTarget, outcome runner.Outcome) {
	for _, target := range targets {
		*target.outcome = outcome
	}
}

func minionsOf(targets []jobTarget) []string {
	ids := make([]string, len(targets))
	for i, target := range targets {
		ids[i] = target.Minion
	}
	return ids
}

// reachable finds each target's minion, and fails those that Salt would pass over in silence.
func (f *saltFunction) reachable(ctx context.Context, targets []jobTarget) []jobTarget {
	if len(targets) == 0 {
		return nil
	}
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = store.HostID(target.step.Host)
	}
	hosts, err := f.site.Store.Hosts().Find(ctx, names...)
	records, ids := map[string]store.Host{}, []string{}
	for _, host := range hosts {
		host.MinionID = cmp.Or(host.MinionID, host.Hostname)
		records[host.Hostname], ids = host, append(ids, host.MinionID)
	}
	var held map[string]salt.Held
	if err == nil {
		held, err = f.site.Salt.Keys(ctx, ids...)
	}
	if err != nil {
		settle(targets, runner.Failed(err))
		return nil
	}
	var ready []jobTarget
	for _, target := range targets {
		host := records[target.step.Host]
		id := cmp.Or(host.MinionID, target.step.Host)
		known, _ := salt.ParseKey(host.Salt.Key) // zero unless muster has read it
		switch {
		case held[id].State != salt.Accepted:
			*target.outcome = runner.Failedf("the Salt master has no accepted key for the minion %s. Check `salt-key -L` on the master", id)
		case !known.IsZero() && !held[id].Key.Equal(known):
			*target.outcome = runner.Failed(held[id].Admits(id, known))
		default:
			target.sentJob = sentJob{Attempt: target.step.Attempt, Minion: id}
			ready = append(ready, target)
		}
	}
	return ready
}

// publish returns the targets with the id of their job, or nil if it has settled them.
func (f *saltFunction) publish(ctx context.Context, job salt.Job, targets []jobTarget) []jobTarget {
	if len(targets) == 0 {
		return nil
	}
	record := func(jid string) error {
		var saving errgroup.Group
		for i := range targets {
			targets[i].JID = jid
			saving.Go(func() error { return sentJobMemo.Save(ctx, targets[i].step, targets[i].sentJob) })
		}
		return saving.Wait()
	}
	// unsent tells Stop that there is no job.
	unsent := func(err error) []jobTarget {
		for i := range targets {
			targets[i].Attempt = 0
		}
		_ = record("") // fails only if ctx has ended, and is stored even then
		settle(targets, runner.Failed(err))
		return nil
	}
	if err := record(""); err != nil {
		return unsent(err)
	}
	// A cancel must not lose the id of a job that is on its way: it is needed to stop it.
	jid, err := f.site.Salt.Start(context.WithoutCancel(ctx), minionsOf(targets), job)
	if refusal.Is(err, refusal.Unavailable) {
		settle(targets, runner.Unknown(fmt.Sprintf("the Salt job may have been published; `salt-run jobs.list_jobs` on the master shows whether. %v", err)))
		return nil
	} else if err != nil {
		return unsent(err)
	}
	_ = record(jid) // fails only if ctx has ended, which follow deals with
	targets[0].step.Note("published Salt job %s", jid)
	return targets
}

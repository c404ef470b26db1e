package ops

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// MaxRunHosts and MaxRunSteps bound a run's hosts, and its hosts times stages.
const (
	MaxRunHosts = 20000
	MaxRunSteps = 1000000
)

// The reporters that ops itself puts on a run. See [store.Run.Unreported].
const (
	ReporterSlack   = "slack"
	reporterLogFile = "logfile"
)

// order is everything from which a run is planned.
type order struct {
	// name is the task's name, on which rights are checked.
	name   string
	source task.Source
	// text, if set, is the task already rendered, and source is not used.
	text        string
	inputs      map[string]string
	start, stop string
	// hosts, if set, is the target of each stage that names none, and narrows the others.
	hosts []string
	// withoutSalt leaves out a built-in task's Salt stages.
	withoutSalt bool
	// fromRepository makes the run lock its hosts, even if the task calls itself read-only.
	fromRepository bool
	// quiet keeps the run out of Slack.
	quiet bool

	pool, lane string
	startBy    time.Time
	// reporters is added to the run's Unreported.
	reporters []string
	// plan supplies Env, Notes, BuiltIn, AdHoc, Force, Success and NeedsApproval.
	plan store.Plan
}

// prepare renders an order, resolves its targets and checks the caller's right
// to them. It reads the store and nothing else.
func (o *Ops) prepare(ctx context.Context, c Caller, ord order) (store.Run, store.Plan, error) {
	run, plan := store.Run{Task: ord.name, Pool: ord.pool, Lane: ord.lane, StartBy: ord.startBy, Inputs: ord.inputs}, ord.plan
	if err := o.mayRun(ctx, c, ord.name, nil); err != nil {
		return run, plan, err
	}
	if plan.Text = ord.text; plan.Text == "" {
		rendered, err := task.Render(ord.source, ord.inputs)
		if err != nil {
			return run, plan, err
		}
		plan.Text, run.Inputs = rendered.Text, rendered.Inputs
	}
	parsed, err := task.Parse(plan.Text, o.kinds)
	if err != nil {
		return run, plan, err
	}
	if plan.Stages, err = o.planStages(ctx, ord, parsed); err != nil {
		return run, plan, err
	}
	run.ReadOnly = parsed.ReadOnly && !ord.fromRepository
	plan.NeedsApproval = plan.NeedsApproval || parsed.Approval
	plan.Reporters = slices.Clone(ord.reporters)
	if o.config.Slack.Enabled() && !ord.quiet {
		plan.Reporters = append(plan.Reporters, ReporterSlack)
	}
	if plan.LogFile = parsed.LogFile; plan.LogFile != "" {
		plan.Reporters = append(plan.Reporters, reporterLogFile)
	}
	return run, plan, o.complete(ctx, c, &run, &plan, parsed)
}

// complete fills in what follows from a plan's stages and from who asks.
func (o *Ops) complete(ctx context.Context, c Caller, run *store.Run, plan *store.Plan, parsed *task.Task) error {
	// Most stages repeat one host list, so each is expanded once.
	every, mainLists, locked := hostLists{}, hostLists{}, hostLists{}
	steps, mainSteps, passedApproval := 0, 0, false
	for i, stage := range plan.Stages {
		if every[stage.Hosts] == nil {
			every[stage.Hosts] = store.Names(stage.Hosts)
		}
		hosts := every[stage.Hosts]
		if stage.Hosts != runner.NoHost || !runner.TraitsOf(parsed.Stages[i].Action).Hostless {
			locked[stage.Hosts] = hosts
		}
		if !stage.OnFailure {
			mainLists[stage.Hosts], mainSteps = hosts, mainSteps+len(hosts)
			// Starting beyond a stage does not get round its approval.
			plan.NeedsApproval = plan.NeedsApproval || passedApproval && len(hosts) > 0
			passedApproval = passedApproval || parsed.Stages[i].Approval && len(hosts) == 0
		}
		if steps += len(hosts); steps > MaxRunSteps {
			return refusal.TooLarge.Errorf("The run has more than %d steps (hosts times stages). Split it.", MaxRunSteps)
		}
	}
	run.Counts.Steps = mainSteps
	all, main := every.names(), mainLists.names()
	if len(main) == 0 {
		return refusal.Invalid.Errorf("No stage of %s is for these hosts, so nothing would run. Choose hosts that its stages name.", run.Task)
	}
	if len(all) > MaxRunHosts {
		return refusal.TooLarge.Errorf("The run has %d hosts and the limit is %d. Split it.", len(all), MaxRunHosts)
	}
	run.Hosts, run.Counts.Hosts = hostlist.Fold(all), len(main)
	if err := o.mayActOn(ctx, c, *run, *plan); err != nil {
		return err
	}
	if !run.ReadOnly {
		run.Locks = hostlist.Fold(locked.names())
	}
	run.Requester, run.Channel, plan.UnixUser = c.Actor, c.Channel, c.UnixUser
	run.Unreported = slices.DeleteFunc(slices.Clone(plan.Reporters), func(reporter string) bool {
		return reporter == ReporterSlack && (!o.config.Slack.Enabled() || c.Channel == "" && o.config.Slack.Channel == "")
	})
	if plan.NeedsApproval {
		run.Approvals = []store.Approval{{Expires: time.Now().Add(o.config.Approvals.ExpireAfter)}}
		run.Summary, run.StartBy = "The run needs an approval", time.Time{} // the approver chooses the time
	}
	return nil
}

// hostLists holds host lists with their names.
type hostLists map[string][]string

// names returns those of all the lists, each once.
func (l hostLists) names() []string {
	return distinct(slices.Concat(slices.Collect(maps.Values(l))...))
}

// mayActOn checks the caller's right to start, approve, cancel, retry or resolve a run.
func (o *Ops) mayActOn(ctx context.Context, c Caller, run store.Run, plan store.Plan) error {
	if plan.AdHoc || plan.Force {
		return c.need(store.Admin)
	}
	return o.mayRun(ctx, c, run.Task, store.Names(run.Hosts))
}

func (o *Ops) planStages(ctx context.Context, ord order, parsed *task.Task) ([]store.PlanStage, error) {
	from, to, err := parsed.Span(ord.start, ord.stop)
	if err != nil {
		return nil, err
	}
	planned := make([]store.PlanStage, len(parsed.Stages))
	resolved := map[string]string{} // most stages repeat one target
	var main []string
	for i, stage := range parsed.Stages {
		planned[i] = store.PlanStage{Name: stage.Name, Describe: describeStage(stage), Capture: stage.Capture, OnFailure: stage.OnFailure, Checks: runner.TraitsOf(stage.Action).Checks}
		if err := o.checkStage(ctx, ord, stage); err != nil {
			return nil, err
		}
		target := strings.Join(stage.Hosts, ",") + "\n" + strings.Join(stage.Groups, ",")
		switch hosts, known := resolved[target]; {
		case !stage.OnFailure && (i < from || i >= to), ord.plan.Check && (stage.OnFailure || !planned[i].Checks):
		case ord.withoutSalt && stage.Mode == "Salt" && runner.TraitsOf(stage.Action).BuiltIn:
		case known:
			planned[i].Hosts = hosts
		case target != "\n":
			if planned[i].Hosts, err = o.stageHosts(ctx, ord, stage); err != nil {
				return nil, err
			}
			resolved[target] = planned[i].Hosts
		case runner.TraitsOf(stage.Action).Hostless && !ord.plan.BuiltIn:
			planned[i].Hosts = runner.NoHost
		case stage.OnFailure:
			planned[i].Hosts, planned[i].FailedOnly = hostlist.Fold(store.Names(strings.Join(distinct(main), ","))), true
		case len(ord.hosts) > 0:
			planned[i].Hosts = hostlist.Fold(ord.hosts)
		default:
			return nil, refusal.Invalid.Errorf("Stage %q names no hosts. Give it hosts or a group, or pass hosts with the request.", stage.Name)
		}
		if !stage.OnFailure && planned[i].Hosts != "" {
			main = append(main, planned[i].Hosts)
		}
	}
	return planned, checkCaptures(planned, from)
}

// checkCaptures refuses to start beyond a stage whose output a later one reads
// with no fallback: `rm -rf "/opt/$MUSTER_VAR_OLD"` must not run without it.
func checkCaptures(planned []store.PlanStage, from int) error {
	for _, skipped := range planned[:from] {
		if skipped.Capture == "" {
			continue
		}
		variable := task.EnvName("MUSTER_VAR_", skipped.Capture)
		reads := regexp.MustCompile(`\$` + variable + `\b|\$\{` + variable + `[}%#/]`)
		for _, stage := range planned[from:] {
			if stage.Hosts != "" && reads.MatchString(stage.Describe) {
				return refusal.Invalid.Errorf("Stage %q reads $%s, which stage %q captures, and the run would start after that. Start there, or write ${%[2]s:-FALLBACK}.", stage.Name, variable, skipped.Name)
			}
			if stage.Capture == skipped.Capture {
				break
			}
		}
	}
	return nil
}

// describeStage says what a stage does, with the settings that change what its
// commands mean, so that an approver sees all that would run.
func describeStage(stage task.Stage) string {
	lines := []string{stage.Action.Describe()}
	if stage.Sudo {
		lines = append(lines, "# sudo: true")
	}
	for _, setting := range [][2]string{{"when", stage.When}, {"env", shell.Join(stage.Env...)}, {"secrets", strings.Join(stage.Secrets, ", ")}} {
		if setting[1] != "" {
			lines = append(lines, "# "+setting[0]+": "+setting[1])
		}
	}
	return strings.Join(lines, "\n")
}

func (o *Ops) stageHosts(ctx context.Context, ord order, stage task.Stage) (string, error) {
	names, err := o.fleet.ResolveNames(ctx, stage.Hosts, stage.Groups)
	if refusal.Is(err, refusal.Invalid) {
		return "", refusal.Invalid.Errorf("Stage %q: %w", stage.Name, err)
	} else if err != nil {
		return "", err
	}
	if len(ord.hosts) > 0 && !stage.OnFailure {
		wanted := distinct(slices.Clone(ord.hosts))
		names = slices.DeleteFunc(names, func(name string) bool {
			_, found := slices.BinarySearch(wanted, name)
			return !found
		})
	}
	return hostlist.Fold(names), nil
}

func (o *Ops) checkStage(ctx context.Context, ord order, stage task.Stage) error {
	if runner.TraitsOf(stage.Action).BuiltIn && !ord.plan.BuiltIn {
		return refusal.Invalid.Errorf("Stage %q is of the kind %s/%s, which runs only through a pool's verbs. Point a pool at the task and use the verb.", stage.Name, stage.Mode, stage.Type)
	}
	for _, name := range stage.Secrets {
		if _, err := o.store.Secrets().Get(ctx, name); refusal.Is(err, refusal.NotFound) {
			return refusal.Invalid.Errorf("Stage %q needs the secret %q, which is not stored. Store it first.", stage.Name, name)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// distinct sorts names in place and drops repeats.
func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

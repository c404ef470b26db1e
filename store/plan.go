package store

import "context"

// Plan is what a run does. It is frozen when the run is asked for: later
// changes to the task or to host groups do not reach it.
type Plan struct {
	ID string `json:"-"`
	// Text is the rendered task.
	Text string `json:"-"`
	// Stages has one item for each of the task's stages, in order.
	Stages []PlanStage `json:"stages"`
	// Env is added to every command's environment, as NAME=value.
	Env []string `json:"env,omitempty"`
	// Notes tell an approver what else is at stake, such as the jobs affected.
	Notes []string `json:"notes,omitempty"`
	// BuiltIn marks a run that a pool verb or muster itself planned.
	BuiltIn bool `json:"builtIn,omitempty"`
	// AdHoc marks a task that came with the request and is not stored.
	AdHoc bool `json:"adHoc,omitempty"`
	// Force is an admin's choice to override the guards of the run's stages.
	Force bool `json:"force,omitempty"`
	// Check marks the part of a dry run that asks the hosts: it has only the
	// stages that can say what they would change, and they do only that.
	Check bool `json:"check,omitempty"`
	// Success is the summary's word for a host that finished, such as "joined".
	Success string `json:"success,omitempty"`
	// NeedsApproval holds for retries of the run as well.
	NeedsApproval bool `json:"needsApproval,omitempty"`
	// Reporters is what the run's Unreported starts as, and its retries' too.
	Reporters []string `json:"-"`
	// LogFile is the base name of the file that gets a copy of the log.
	LogFile string `json:"-"`
	// UnixUser is the requester's account on the clusters, if one is configured.
	UnixUser string `json:"-"`
	// Provision and Release are the pool's tasks that make and destroy a host's machine.
	Provision *Errand `json:"provision,omitempty"`
	Release   *Errand `json:"release,omitempty"`
	// Seed is the variables and memos that a retry inherits.
	Seed []Event `json:"-"`
}

// Errand is a run that a stage starts on its own run's behalf, frozen with that run's plan.
type Errand struct {
	Run  Run  `json:"-"`
	Plan Plan `json:"plan"`
}

// PlanStage is one stage and the hosts it runs on.
type PlanStage struct {
	Name string `json:"name"`
	// Hosts is a host list. It is empty for a stage that this run leaves out.
	Hosts string `json:"hosts"`
	// Describe is what the stage does, such as its rendered command.
	Describe string `json:"describe,omitempty"`
	// Capture names the variable that gets the stage's output.
	Capture string `json:"capture,omitempty"`
	// Checks marks a stage that has a check mode.
	Checks bool `json:"checks,omitempty"`
	// OnFailure marks a stage that runs only after the run has failed, and
	// FailedOnly one that then runs only on those of its hosts that failed.
	OnFailure  bool `json:"onFailure,omitempty"`
	FailedOnly bool `json:"failedOnly,omitempty"`
}

// Plans is the plans, by [Run.PlanID].
func (s *Store) Plans() Collection[Plan] {
	return s.collection("plans", "plan", func(p *Plan) index { return index{ID: p.ID} })
}

// PlanOf returns a run's plan.
func (s *Store) PlanOf(ctx context.Context, run Run) (Plan, error) {
	return s.Plans().Get(ctx, run.PlanID)
}

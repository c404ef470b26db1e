package stages

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/runner"
)

// slurmSubmit submits a batch job as the run's requester, and waits for its end.
type slurmSubmit struct {
	site *Site
	// Cluster may be left out if the config has only one.
	Cluster          string `yaml:"cluster"`
	slurm.Submission `yaml:",inline"`
}

// submission is one attempt's job. Mark is stored before the job is sent, and ID after.
type submission struct{ Mark, ID string }

const submissionMemo = runner.Memo[submission]("")

func (s *slurmSubmit) Describe() string { return "submit a Slurm job and wait for it: " + s.Script }

func (s *slurmSubmit) Traits() runner.Traits {
	return runner.Traits{Hostless: true, Timeout: runner.NoTimeout}
}

func (s *slurmSubmit) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	on, err := s.site.Clusters().ClusterOrOnly(s.Cluster)
	if err != nil {
		return runner.Failed(err)
	}
	job, err := submissionMemo.Load(step)
	if err != nil {
		return runner.Failed(err)
	}
	switch mark := s.mark(step); {
	case job.Mark != mark:
		return s.submit(ctx, step, on, mark)
	case job.ID == "":
		return s.find(ctx, step, on, mark)
	}
	switch status, err := on.JobStatus(ctx, job.ID); {
	case errors.Is(err, slurm.ErrJobForgotten):
		return runner.Unknown(fmt.Sprintf("job %s has ended, and Slurm no longer knows how. Look at its output", job.ID))
	case err != nil:
		return runner.CheckAgainIn(slurmPause(step.Started), "waiting for the controller: "+err.Error())
	case status.Succeeded():
		return runner.Done("job " + job.ID + " completed")
	case status.Ended():
		return runner.Failedf("job %s ended as %s with exit code %d. Look at its output, slurm-%[1]s.out", job.ID, status.State, status.ExitCode)
	default:
		return runner.CheckAgainIn(slurmPause(step.Started), fmt.Sprintf("job %s is %s %s", job.ID, status.State, status.Reason))
	}
}

// mark names the plan too, since a restored store gives run numbers out again.
func (s *slurmSubmit) mark(step *runner.Step) string {
	return fmt.Sprintf("muster:%s:%d:%s:%d:%s:%d", s.site.Store.ID(), step.Run.ID, step.Run.PlanID, step.Stage.Line, step.Host, step.Attempt)
}

func (s *slurmSubmit) submit(ctx context.Context, step *runner.Step, on *cluster.Cluster, mark string) runner.Outcome {
	person, err := on.Person(ctx, step.Plan.UnixUser)
	if err == nil {
		err = submissionMemo.Save(ctx, step, submission{Mark: mark})
	}
	if err != nil {
		return runner.Failed(err)
	}
	job := s.Submission
	job.Comment = mark
	id, _, err := person.Submit(ctx, job)
	if _, rejected := errors.AsType[*slurm.RejectedError](err); rejected {
		return runner.Failed(err)
	} else if err != nil {
		return runner.CheckAgainIn(slurmPause(step.Started), "the submission got no answer: "+err.Error())
	}
	return s.submitted(ctx, step, submission{Mark: mark, ID: id})
}

// find settles a submission whose answer was lost. It never submits again.
func (s *slurmSubmit) find(ctx context.Context, step *runner.Step, on *cluster.Cluster, mark string) runner.Outcome {
	switch id, err := on.FindJob(ctx, step.Plan.UnixUser, mark); {
	case err != nil:
		return runner.CheckAgainIn(slurmPause(step.Started), "waiting for the controller: "+err.Error())
	case id == "":
		return runner.Unknown("the submission got no answer, and the controller remembers no such job: it was never queued, or has ended")
	default:
		return s.submitted(ctx, step, submission{Mark: mark, ID: id})
	}
}

func (s *slurmSubmit) submitted(ctx context.Context, step *runner.Step, job submission) runner.Outcome {
	if err := submissionMemo.Save(ctx, step, job); err != nil {
		return runner.Failed(err)
	}
	step.SetVar("job_id", job.ID)
	return runner.CheckAgainIn(0, "job "+job.ID+" is queued")
}

// Stop cancels the stage's own job.
func (s *slurmSubmit) Stop(ctx context.Context, step *runner.Step) error {
	job, err := submissionMemo.Load(step)
	if err != nil || job.Mark == "" {
		return err
	}
	on, err := s.site.Clusters().ClusterOrOnly(s.Cluster)
	if err == nil && job.ID == "" {
		job.ID, err = on.FindJob(ctx, step.Plan.UnixUser, job.Mark)
	}
	if err != nil || job.ID == "" {
		return err
	}
	return on.Cancel(ctx, job.ID)
}

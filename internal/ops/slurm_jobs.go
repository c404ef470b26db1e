package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

const (
	// submitWithin is longer than a submission and the look for an earlier one can take.
	submitWithin = 5 * time.Minute
	// rememberedFor is well within the five minutes for which a controller keeps an ended job by default.
	rememberedFor = 2 * time.Minute
)

// JobInfo is one row of a cluster's queue. The pending tasks of an array share a row.
type JobInfo struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	User      string `json:"user"`
	Partition string `json:"partition"`
	State     string `json:"state"`
	// Nodes is the host list that the job holds, and Reason why it holds none yet.
	Nodes  string `json:"nodes,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Ends is when its time limit runs out.
	Ends time.Time `json:"ends,omitzero"`
}

func jobInfo(job slurm.Job) JobInfo {
	return JobInfo{ID: job.ID, Name: job.Name, User: job.User, Partition: job.Partition, State: job.State, Nodes: job.Nodes, Reason: job.Reason, Ends: job.End}
}

// QueueRequest asks for a cluster's jobs. The filters may be empty.
type QueueRequest struct {
	OnCluster
	User      string `json:"-" query:"user"`
	Partition string `json:"-" query:"partition"`
}

// JobList is jobs in the order of their ids.
type JobList struct {
	Items []JobInfo `json:"items"`
}

// Queue lists the jobs that are pending or hold nodes.
func (o *Ops) Queue(ctx context.Context, c Caller, r QueueRequest) (JobList, error) {
	on, err := o.cluster(ctx, c, store.Viewer, "slurm.queue", r.OnCluster)
	if err != nil {
		return JobList{}, err
	}
	jobs, err := on.Jobs(ctx)
	if err == nil {
		jobs, err = visibleJobs(ctx, c, on, jobs)
	}
	list := JobList{Items: []JobInfo{}}
	for _, job := range jobs {
		if cmp.Or(r.User, job.User) == job.User && (r.Partition == "" || job.In(r.Partition)) {
			list.Items = append(list.Items, jobInfo(job))
		}
	}
	slices.SortFunc(list.Items, func(a, b JobInfo) int { return hostlist.Compare(a.ID, b.ID) })
	return list, noAnswer(on, err)
}

// visibleJobs keeps to the cluster's PrivateData, which does not bind muster as
// root: with jobs private, all but an admin see only those of their own unixUser.
func visibleJobs(ctx context.Context, c Caller, on *cluster.Cluster, jobs []slurm.Job) ([]slurm.Job, error) {
	anothers := func(job slurm.Job) bool { return job.User != c.UnixUser }
	if c.Is(store.Admin) || !slices.ContainsFunc(jobs, anothers) {
		return jobs, nil
	}
	conf, err := on.Config(ctx)
	if err != nil {
		return nil, err
	}
	if conf.PrivateJobs() {
		jobs = slices.DeleteFunc(jobs, anothers)
	}
	return jobs, nil
}

// SubmitRequest is a batch job for the caller's own Unix account.
type SubmitRequest struct {
	OnCluster
	slurm.Submission
	Once
}

// Submitted is a job that Slurm has queued.
type Submitted struct {
	ID      string `json:"id"`
	Cluster string `json:"cluster"`
	User    string `json:"user"`
	// Via is "sbatch" or "slurmrestd". It is empty if the request had been made before.
	Via string `json:"via,omitempty"`
}

// Submit queues a job as the caller's unixUser.
func (o *Ops) Submit(ctx context.Context, c Caller, r SubmitRequest) (Submitted, error) {
	const verb = "slurm.submit"
	on, err := o.cluster(ctx, c, store.Operator, verb, r.OnCluster)
	if err != nil {
		return Submitted{}, err
	}
	job := Submitted{Cluster: on.Name, User: c.UnixUser}
	done := func(err error) (Submitted, error) {
		return job, o.audited(ctx, c, act{verb: verb, object: on.Name + " " + job.ID}, noAnswer(on, err))
	}
	if err := r.Validate(); err != nil {
		return done(err)
	}
	person, err := on.Person(ctx, c.UnixUser)
	if err != nil {
		return done(err)
	}
	var record store.Submission
	if key := onceFor(c, r.IdempotencyKey, r.Submission); key != (once{}) {
		r.Comment = "muster:" + store.HashToken(key.key+key.digest)
		release, err := o.store.Claim(ctx, r.Comment, submitWithin)
		if release == nil {
			return job, cmp.Or(err, refusal.Conflict.Errorf("A request with that idempotency key is being submitted now. Send this one again in a moment, and it returns that job."))
		}
		defer release()
		if record, err = o.noteSubmission(ctx, on, person.Name, r.Comment); err != nil || record.Job != "" {
			job.ID = record.Job
			return job, noAnswer(on, err)
		}
	}
	job.ID, job.Via, err = person.Submit(ctx, r.Submission)
	_, rejected := errors.AsType[*slurm.RejectedError](err)
	o.settleSubmission(context.WithoutCancel(ctx), record, job.ID, rejected)
	if rejected {
		err = refusal.Invalid.Errorf("%w", err)
	} else if err != nil {
		err = refusal.Unavailable.Errorf("The job may or may not be queued: %w. Look at the queue before you submit it again.", err)
	}
	return done(err)
}

// noteSubmission returns the record of an earlier request that queued the job,
// or else stores one, with no job, for the request that is about to.
func (o *Ops) noteSubmission(ctx context.Context, on *cluster.Cluster, user, comment string) (store.Submission, error) {
	record := store.Submission{Key: on.Name + "/" + comment, ID: store.NewID(), Sent: time.Now()}
	earlier, err := o.store.Submissions().List(ctx, store.SubmissionsWithKey(record.Key))
	if err != nil {
		return record, err
	}
	if len(earlier) > 0 && earlier[0].Job != "" {
		return earlier[0], nil
	}
	if record.Job, err = on.FindJob(ctx, user, comment); err != nil {
		return record, err
	}
	if len(earlier) > 0 {
		if record.ID = earlier[0].ID; record.Job == "" && time.Since(earlier[0].Sent) > rememberedFor {
			return record, refusal.Conflict.Errorf("The earlier request with that idempotency key got no answer from Slurm, and its job may have run and been forgotten since. Look for it with sacct, and use a new key if it did not run.")
		}
	}
	return record, o.store.Submissions().Put(ctx, record)
}

// settleSubmission stores Slurm's answer. If that fails, the record only says
// less: a later request asks the controller, and never submits on a guess.
func (o *Ops) settleSubmission(ctx context.Context, record store.Submission, job string, rejected bool) {
	var err error
	switch record.Job = job; {
	case record.ID == "":
	case rejected:
		err = o.store.Submissions().Delete(ctx, record.ID, nil)
	case job != "":
		err = o.store.Submissions().Put(ctx, record)
	}
	if err != nil {
		o.log.Warn("submission not recorded", "job", job, "error", err)
	}
}

// SlurmToken lets its holder act on a cluster as one Unix account. muster keeps no copy.
type SlurmToken struct {
	Cluster string    `json:"cluster"`
	User    string    `json:"user"`
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// SlurmToken mints a short-lived JWT for the caller's own unixUser. It can
// submit jobs, so it takes the role that submitting does.
func (o *Ops) SlurmToken(ctx context.Context, c Caller, r OnCluster) (SlurmToken, error) {
	const verb = "slurm.token"
	on, err := o.cluster(ctx, c, store.Operator, verb, r)
	if err != nil {
		return SlurmToken{}, err
	}
	token := SlurmToken{Cluster: on.Name, User: c.UnixUser}
	person, err := on.Person(ctx, c.UnixUser)
	if err == nil {
		token.Token, token.Expires, err = person.Token(ctx)
	}
	return token, o.audited(ctx, c, act{verb: verb, object: on.Name + " " + c.UnixUser}, noAnswer(on, err))
}

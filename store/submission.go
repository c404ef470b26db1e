package store

import "time"

// Submission remembers a batch job that was asked for with an idempotency key,
// for longer than Slurm's controller does.
type Submission struct {
	// Key stands for the caller, the key, the cluster and the job's content.
	Key string
	// ID puts it in order of time, for clean-up.
	ID   string
	Sent time.Time
	// Job is empty until Slurm is known to have queued it.
	Job string
}

// SubmissionsWithKey selects the submission with that Key.
func SubmissionsWithKey(key string) Query { return Query{Tag: "key/" + key} }

// Submissions is the submissions, oldest first.
func (s *Store) Submissions() Collection[Submission] {
	return s.collection("submissions", "submission", func(j *Submission) index {
		at := index{ID: j.ID, Unique: []string{j.Key}}
		at.tag(SubmissionsWithKey, j.Key)
		return at
	})
}

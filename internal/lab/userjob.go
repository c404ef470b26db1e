package lab

import (
	"strings"
	"testing"
)

// UserJob is a job of alice's that notes which jobs had finished on its node when it started.
type UserJob struct {
	ID         string
	controller *Host
}

// QueueUserJob submits a UserJob at a controller. Slurm 24.11 refuses it while the partition has
// not even a placeholder, so then it makes one, for a machine that never comes.
func (h *Host) QueueUserJob(t testing.TB) UserJob {
	t.Helper()
	const script = `{ hostname; squeue -h -t COMPLETED -w "$(hostname)" -o %j; } >/shared/job.$SLURM_JOB_ID 2>&1; mv /shared/job.$SLURM_JOB_ID /shared/job.$SLURM_JOB_ID.done`
	return UserJob{h.Exec(t, `submit() { runuser -u alice -- sbatch --parsable -J alice -D /tmp -o /dev/null --wrap "$1"; }
		submit "$1" || { scontrol create NodeName=absent NodeAddr="$2" CPUs=1 Feature=pool State=FUTURE >&2; submit "$1"; }`,
		script, h.lab.UnusedAddress()), h}
}

// Started reports whether Slurm has ever given the job a node.
func (j UserJob) Started(t testing.TB) bool {
	t.Helper()
	return j.controller.Exec(t, `squeue -h -t all -j "$1" -o '%T%N'; scontrol show job "$1" | grep -o 'Restarts=[0-9]*'`, j.ID) != "PENDING\nRestarts=0"
}

// AwaitAfterTestJob waits until the job has run, and fails the test unless another job had
// completed on its node before. It returns the node and that job's name.
func (j UserJob) AwaitAfterTestJob(t testing.TB) (node, testJob string) {
	t.Helper()
	node, testJob, _ = strings.Cut(j.controller.WaitFor(t, `cat "/shared/job.$1.done"`, j.ID), "\n")
	if !strings.HasPrefix(testJob, "muster") {
		t.Fatalf("a user's job ran on %s before a test job had completed there: %s", node, testJob)
	}
	return node, testJob
}

package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/shell"
)

// TestJob is a job that proves one node behind its gate.
type TestJob struct {
	Node, Partition string
	// User, Account and QOS may be empty.
	User, Account, QOS string
	GPUs               int
	// Command is a line of shell that must print Want, and so shows that the job
	// ran on the machine that was meant.
	Command, Want string
	// Batch is for a node that cannot connect back to srun, as behind many firewalls.
	Batch bool
	// SrunSeconds is how long srun may take before a batch job is tried; 0 means 30.
	SrunSeconds int
}

// Each srun holds one of the controller's few SSH sessions. So that some that hang
// cannot starve every other call, a test that gets no turn soon is a batch job.
const (
	maxSruns    = 5
	srunTurnFor = 5 * time.Second
)

// wrongMachine is the test job's exit code when Command printed something else.
const wrongMachine = 86

// ErrWrongMachine says that the test job ran, but not on the machine that was meant.
var ErrWrongMachine = errors.New("the test job ran on another machine: two hosts use this node name. Stop slurmd on the other one")

func (t TestJob) options() []string {
	options := []string{
		"--job-name=" + GateName(t.Node), "--reservation=" + GateName(t.Node), "--partition=" + t.Partition,
		"--nodelist=" + t.Node, "--nodes=1", "--ntasks=1", "--time=1", "--chdir=/tmp",
	}
	for _, option := range []string{"--account=" + t.Account, "--qos=" + t.QOS} {
		if !strings.HasSuffix(option, "=") {
			options = append(options, option)
		}
	}
	if t.GPUs > 0 {
		options = append(options, "--gres=gpu:"+strconv.Itoa(t.GPUs))
	}
	return options
}

// Test runs the job and returns its id once Slurm has finished it with exit
// code 0. It gives up only when ctx ends.
//
// It tries srun first, which starts at once where a batch job waits for the
// scheduler. A batch job has the last word whenever srun does not end in time,
// or the node cannot connect back to it.
func (c *Cluster) Test(ctx context.Context, t TestJob) (string, error) {
	if err := CheckName(t.Node); err != nil {
		return "", err
	}
	check := fmt.Sprintf(`[ "$(%s)" = %s ] || exit %d; echo "passed $SLURM_JOB_ID"`, t.Command, shell.Quote(t.Want), wrongMachine)
	if t.Batch {
		return c.testInBatch(ctx, t, check)
	}
	select {
	case c.sruns <- struct{}{}:
	case <-time.After(srunTurnFor):
		return c.testInBatch(ctx, t, check)
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	srun := append([]string{"as", t.User, "timeout", "-s", "KILL", strconv.Itoa(cmp.Or(t.SrunSeconds, 30)), "srun", "--quiet", "--input=none"}, t.options()...)
	out, err := c.runOnce.call(ctx, "run the test job", "status=0\n"+shell.Join(append(srun, "/bin/sh", "-c", check)...)+" </dev/null 2>&1 || status=$?", "echo $status")
	<-c.sruns
	if err != nil {
		return "", err
	}
	_, id, passed := strings.Cut(out[0], "passed ")
	switch status := number(out[1]); {
	case status == 0 && passed:
		return strconv.Itoa(number(id)), nil
	case status == wrongMachine:
		return "", ErrWrongMachine
	case status == 124 || status == 137 || strings.Contains(out[0], "could not connect IO"):
		return c.testInBatch(ctx, t, check)
	default:
		return "", testRefused(out[0])
	}
}

func (c *Cluster) testInBatch(ctx context.Context, t TestJob, check string) (string, error) {
	sbatch := append([]string{"as", t.User, "sbatch", "--parsable", "--no-requeue", "--output=/dev/null", "--wrap=" + check}, t.options()...)
	out, err := c.runOnce.call(ctx, "submit the test job", cancelTestJobs(t.Node), shell.Join(sbatch...)+" 2>&1 || :")
	if err != nil {
		return "", err
	}
	id, err := submittedID(out[1])
	if err != nil {
		return "", testRefused(out[1])
	}
	var last JobStatus
	var node *Node
	err = poll(ctx, func() (bool, error) {
		status, err := c.JobStatus(ctx, id)
		if err != nil || status.Succeeded() {
			last = cmp.Or(status, last)
			return true, err
		}
		// A node that Slurm has given up on, as after a failed prolog, would keep the job waiting for ever.
		last = status
		if node, err = c.Node(ctx, t.Node); err != nil {
			return true, err
		}
		return last.Ended() || last.barred() || outOfService(node), nil
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("test job %s did not finish, and was last %s (%s). Look at slurmd's log on the node: %w", id, last.State, last.Reason, err)
	case last.Succeeded():
		return id, nil
	case last.ExitCode == wrongMachine:
		return "", ErrWrongMachine
	case outOfService(node):
		return "", fmt.Errorf("Slurm took the node out of service during test job %s: %s. Look at slurmd's log on the node", id, node.Reason)
	case !last.Ended():
		return "", fmt.Errorf("test job %s cannot start: %s. Check that the partition %s is up and takes jobs of the pool's testJob, and look at slurmd's log on the node", id, last.Reason, t.Partition)
	}
	return "", fmt.Errorf("test job %s ended as %s (%s) with exit code %d. Look at slurmd's log on the node", id, last.State, last.Reason, last.ExitCode)
}

func outOfService(node *Node) bool { return node != nil && node.State.Has(Drain, Down, Fail) }

// barred reports whether the job waits for a person, and not for its turn.
func (s JobStatus) barred() bool {
	return s.State == "PENDING" && (strings.Contains(strings.ToLower(s.Reason), "held") || s.Reason == "PartitionDown" || s.Reason == "PartitionInactive")
}

func testRefused(complaint string) error {
	fix := "Look at slurmd's log on the node"
	switch lower := strings.ToLower(complaint); {
	case strings.Contains(lower, "account"), strings.Contains(lower, "qos"), strings.Contains(lower, "user"), strings.Contains(lower, "permi"):
		fix = "Set the pool's testJob to a user, account and QOS that may use the partition"
	case strings.Contains(lower, "communication connection failure"):
		fix = "Open slurmd's port on the node to the controller"
	}
	return fmt.Errorf("the test job failed: %s. %s", oneLine(complaint), fix)
}

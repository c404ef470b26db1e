package slurm

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Job is one row of the queue. The pending tasks of an array share a row.
type Job struct {
	// ID is such as "12", "12_3" or "12_[4-9%2]".
	ID string
	// Partition may list several, with commas, while the job is pending.
	Partition string
	// State is such as "PENDING", "RUNNING" or "COMPLETING".
	State       string
	User        string
	NodeCount   int
	CPUs        int
	MemoryMB    int
	Gres        string
	Reservation string
	// RequiredNodes and Nodes are host lists: those asked for by name, and those held.
	RequiredNodes, Nodes string
	// End is when the time limit runs out; zero if that is not known.
	End time.Time
	// Features is the job's constraint expression.
	Features string
	// Reason says why the job waits.
	Reason string
	Name   string
}

// Pending reports whether the job is still waiting for nodes.
func (j Job) Pending() bool { return j.State == "PENDING" }

// In reports whether the job runs in the partition, or waits for it among others.
func (j Job) In(partition string) bool { return slices.Contains(list(j.Partition), partition) }

// Constraints and job names can hold "|", so a control character separates the
// fields. Each row starts with one too, which tells it from a line break in a name.
const jobSeparator = "\x1f"

const jobFields = 15

func showJobs(filters ...string) string {
	format := strings.ReplaceAll(" %i %P %T %u %D %C %m %b %v %n %N %e %f %r %j", " ", jobSeparator)
	return "squeue -a -h -o '" + format + "' " + strings.Join(filters, " ")
}

// Jobs returns the jobs that are pending or hold nodes.
func (c *Cluster) Jobs(ctx context.Context) ([]Job, error) {
	out, err := c.call(ctx, "list Slurm's jobs", showJobs())
	if err != nil {
		return nil, err
	}
	return parseJobs(out[0])
}

func parseJobs(text string) ([]Job, error) {
	var jobs []Job
	rows := strings.Split("\n"+text, "\n"+jobSeparator)
	if strings.TrimSpace(rows[0]) != "" {
		return nil, fmt.Errorf("squeue printed %q, which is not a list of jobs", oneLine(rows[0]))
	}
	for _, row := range rows[1:] {
		f := strings.SplitN(row, jobSeparator, jobFields)
		if len(f) != jobFields {
			// Only a job's name can start a row that is not one. Refusing it would let any user stop muster.
			if len(jobs) == 0 {
				return nil, fmt.Errorf("squeue printed %q, which is not a job", oneLine(row))
			}
			continue
		}
		jobs = append(jobs, Job{
			ID: f[0], Partition: f[1], State: f[2], User: f[3], NodeCount: number(f[4]), CPUs: number(f[5]),
			MemoryMB: megabytes(f[6]), Gres: clean(f[7]), Reservation: clean(f[8]), RequiredNodes: clean(f[9]), Nodes: clean(f[10]),
			End: moment(f[11]), Features: clean(f[12]), Reason: clean(f[13]), Name: f[14],
		})
	}
	return jobs, nil
}

// megabytes reads a size such as "500M" or "1.50G".
func megabytes(size string) int {
	digits := strings.TrimRight(size, "KMGT")
	value, _ := strconv.ParseFloat(digits, 64) // no size is 0
	switch size[len(digits):] {
	case "K":
		value /= 1 << 10
	case "G":
		value *= 1 << 10
	case "T":
		value *= 1 << 20
	}
	return int(value)
}

// Snapshot is the cluster at one moment.
type Snapshot struct {
	Nodes        []Node
	Jobs         []Job
	Reservations []Reservation
}

// Snapshot reads nodes, jobs and reservations in one round trip.
func (c *Cluster) Snapshot(ctx context.Context) (Snapshot, error) {
	out, err := c.call(ctx, "read the cluster", showNodes, showJobs(), showReservations)
	if err != nil {
		return Snapshot{}, err
	}
	jobs, err := parseJobs(out[1])
	return Snapshot{Nodes: parseNodes(out[0]), Jobs: jobs, Reservations: parseReservations(out[2])}, err
}

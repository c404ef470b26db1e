package cluster

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// helpedReasons start the reasons that Slurm gives for a full or an empty pool.
// The last two also cover impossible jobs, which the fit with the hosts rules out.
var helpedReasons = []string{"Resources", "Priority", "Nodes required for job are DOWN", "ReqNodeNotAvail", "PartitionConfig", "PartitionNodeLimit"}

// Queued returns the jobs that wait in the pool's partition.
func (r Roster) Queued(v View) []slurm.Job {
	return slices.DeleteFunc(slices.Clone(v.Pending), func(job slurm.Job) bool {
		return !slices.Contains(strings.Split(job.Partition, ","), r.Pool.Partition)
	})
}

// Helpable returns the queued jobs that the pool's spares could start.
func (r Roster) Helpable(v View) []slurm.Job {
	spares := slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return e.Standing != Spare })
	most := len(spares) + len(r.Names(InService, Busy))
	if r.Pool.Max > 0 {
		most = min(most, r.Pool.Max)
	}
	return slices.DeleteFunc(r.Queued(v), func(job slurm.Job) bool { return !r.Pool.couldStart(job, spares, most) })
}

// Awaited reports whether a queued job may be waiting for the pool's present nodes.
func (r Roster) Awaited(v View) bool {
	nodes := r.Members()
	return slices.ContainsFunc(r.Queued(v), func(job slurm.Job) bool { return r.Pool.couldStart(job, nodes, len(r.Names(InService, Busy))) })
}

// couldStart reports whether a job lacks only nodes, needs no more than most, and fits one of the hosts.
func (p *Pool) couldStart(job slurm.Job, hosts []Entry, most int) bool {
	lacksNodes := slices.ContainsFunc(helpedReasons, func(prefix string) bool { return strings.HasPrefix(job.Reason, prefix) })
	// A job that names nodes or a reservation waits for those, not for whichever node comes.
	return lacksNodes && job.RequiredNodes == "" && job.Reservation == "" && job.NodeCount <= most &&
		satisfies(p.Features, job.Features) && slices.ContainsFunc(hosts, func(e Entry) bool { return p.fits(job, e) })
}

// fits reports whether one node's share of the job fits on a spare, as far as its size is known.
func (p *Pool) fits(job slurm.Job, spare Entry) bool {
	shape := slurm.Shape{CPUs: spare.Host.Facts.CPUs, MemoryMB: int(spare.Host.Facts.MemoryBytes >> 20)}
	if spare.Record != nil {
		shape = spare.Record.Shape
	}
	nodes := max(1, job.NodeCount)
	return (shape.CPUs == 0 || job.CPUs <= shape.CPUs*nodes) && (shape.MemoryMB == 0 || job.MemoryMB <= shape.MemoryMB) &&
		gpusAsked(job.Gres) <= slurm.GPUs(p.Gres)
}

func gpusAsked(gres string) int {
	return slurm.GPUs(strings.NewReplacer("gres/", "", "gres:", "", "=", ":").Replace(gres))
}

var featureCount = regexp.MustCompile(`\*\d+|[\[\]()]`)

// satisfies reports whether features meet one of a constraint's alternatives.
func satisfies(features []string, constraint string) bool {
	return constraint == "" || slices.ContainsFunc(strings.Split(featureCount.ReplaceAllString(constraint, ""), "|"), func(alternative string) bool {
		needed := strings.FieldsFunc(alternative, func(c rune) bool { return c == '&' || c == ',' })
		return !slices.ContainsFunc(needed, func(feature string) bool { return !slices.Contains(features, feature) })
	})
}

// Tasks returns how many jobs a row of the queue stands for: for an array, its
// pending tasks, but no more than may run at once.
func Tasks(job slurm.Job) int {
	_, tasks, isArray := strings.Cut(strings.TrimSuffix(job.ID, "]"), "_[")
	if !isArray {
		return 1
	}
	tasks, throttle, _ := strings.Cut(tasks, "%")
	count := 0
	for part := range strings.SplitSeq(tasks, ",") {
		span, stride, _ := strings.Cut(part, ":")
		first, last, _ := strings.Cut(span, "-")
		count += 1 + max(0, whole(last)-whole(first))/max(1, whole(stride))
	}
	if limit := whole(throttle); limit > 0 {
		return min(count, limit)
	}
	return count
}

// whole reads a number. What is none, as in a list that Slurm has cut short, counts as 0.
func whole(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// Wanted returns how many more nodes the jobs call for: one for each
// pendingJobsPerNode of them, less the idle ones, and enough for the widest job.
func (r Roster) Wanted(v View, jobs []slurm.Job) int {
	tasks, widest, idle, usable := 0, 0, 0, 0
	for _, job := range jobs {
		tasks, widest = tasks+Tasks(job), max(widest, job.NodeCount)
	}
	for _, entry := range r.Entries {
		if entry.Record != nil && entry.Record.State.Usable() && v.Reservation(entry) == "" {
			usable++
			idle += rank(v.Idle(entry))
		}
	}
	perNode := max(1, r.Pool.Autoscale.PendingJobsPerNode)
	return max(0, (tasks+perNode-1)/perNode-idle, widest-usable)
}

// Load sums up the pool.
func (r Roster) Load(v View) store.PoolLoad {
	load := store.PoolLoad{Spares: len(r.Names(Spare))}
	for _, job := range r.Queued(v) {
		load.Pending += Tasks(job)
	}
	for _, entry := range r.Entries {
		if entry.Standing != Excluded && entry.Record != nil && !entry.Record.Vacant() {
			load.Nodes++
			load.Busy += rank(len(v.Jobs(entry)) > 0)
			load.Unavailable += rank(!entry.Record.State.Usable())
		}
	}
	return load
}

package cluster

import (
	"cmp"
	"maps"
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
		return !job.In(r.Pool.Partition)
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
	return lacksNodes && !strings.Contains(job.Reason, "Reserved for maintenance") &&
		job.RequiredNodes == "" && job.Reservation == "" && job.NodeCount <= most && slices.ContainsFunc(hosts, func(e Entry) bool { return p.fits(job, e) })
}

// fits reports whether one node's share of the job fits on a host, as far as its size is known.
func (p *Pool) fits(job slurm.Job, host Entry) bool {
	node := slurm.Node{Shape: slurm.Shape{CPUs: host.Host.Facts.CPUs, MemoryMB: int(host.Host.Facts.MemoryBytes >> 20)}, Features: p.Features, Gres: p.Gres}
	if record := host.Record; record != nil {
		// slurm.conf may give a static node more than the pool sets.
		node = slurm.Node{Shape: record.Shape, Features: slices.Concat(p.Features, record.Features), Gres: cmp.Or(record.Gres, p.Gres)}
	}
	return (node.Shape.CPUs == 0 || job.CPUs <= node.Shape.CPUs*max(1, job.NodeCount)) && (node.Shape.MemoryMB == 0 || job.MemoryMB <= node.Shape.MemoryMB) &&
		(job.Gres == "" || slurm.Spec{Gres: gresAsked.Replace(job.Gres)}.Lacks(node) == "") && satisfies(node.Features, job.Features)
}

// gresAsked turns each release's spelling of a job's GRES into slurm.conf's.
var gresAsked = strings.NewReplacer("gres/", "", "gres:", "", "=", ":")

// suits counts the jobs that fit on a host.
func (p *Pool) suits(host Entry, jobs []slurm.Job) (n int) {
	for _, job := range jobs {
		n += rank(p.fits(job, host))
	}
	return n
}

// sizes returns one job for each set of needs, of which even a long queue has few.
func sizes(jobs []slurm.Job) []slurm.Job {
	seen := map[slurm.Job]bool{}
	for _, job := range jobs {
		seen[slurm.Job{NodeCount: job.NodeCount, CPUs: job.CPUs, MemoryMB: job.MemoryMB, Gres: job.Gres, Features: job.Features}] = true
	}
	return slices.Collect(maps.Keys(seen))
}

// SparesFor returns the spares, best for the jobs first, and how many of them
// any of the jobs fits on. Among equals, hosts whose last join failed come last.
func (r Roster) SparesFor(jobs []slurm.Job) (names []string, useful int) {
	spares := slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return e.Standing != Spare })
	jobs, suited := sizes(jobs), map[string]int{}
	for _, spare := range spares {
		n := r.Pool.suits(spare, jobs)
		suited[spare.Host.Hostname], useful = n, useful+min(1, n)
	}
	slices.SortStableFunc(spares, func(a, b Entry) int {
		return cmp.Or(suited[b.Host.Hostname]-suited[a.Host.Hostname], a.Host.Node.Failures-b.Host.Node.Failures)
	})
	return Roster{Entries: spares}.Names(Spare), useful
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
// A node that none of them fits on does not count.
func (r Roster) Wanted(v View, jobs []slurm.Job) int {
	tasks, widest, idle, usable := 0, 0, 0, 0
	for _, job := range jobs {
		tasks, widest = tasks+Tasks(job), max(widest, job.NodeCount)
	}
	jobs = sizes(jobs)
	for _, entry := range r.Entries {
		if entry.Record != nil && entry.Record.State.Usable() && v.Reservation(entry) == "" && r.Pool.suits(entry, jobs) > 0 {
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

package cluster

import (
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/slurm"
)

func TestOnlyJobsThatSparesWouldStartCallForNodes(t *testing.T) {
	spare := Entry{Standing: Spare, Record: &slurm.Node{State: slurm.ParseState("FUTURE"), Shape: slurm.Shape{CPUs: 8, MemoryMB: 16000}}}
	roster := Roster{
		Pool:    &Pool{Partition: "main", Features: []string{"gpu", "ib"}, Gres: "gpu:a100:2", Max: 3, Autoscale: &config.Autoscale{PendingJobsPerNode: 5}},
		Entries: []Entry{spare, spare, spare, spare},
	}
	for name, c := range map[string]struct {
		change func(*slurm.Job)
		want   int
	}{
		"plain":                     {func(*slurm.Job) {}, 1},
		"empty pool":                {func(j *slurm.Job) { j.Reason = "ReqNodeNotAvail, UnavailableNodes:n[1-4]" }, 1},
		"one of two partitions":     {func(j *slurm.Job) { j.Partition = "debug,main" }, 1},
		"three nodes":               {func(j *slurm.Job) { j.NodeCount, j.CPUs = 3, 24 }, 3},
		"array":                     {func(j *slurm.Job) { j.ID = "7_[1-9,12,20-30:5]" }, 3},
		"throttled array":           {func(j *slurm.Job) { j.ID = "7_[1-900%6]" }, 2},
		"our features":              {func(j *slurm.Job) { j.Features = "[gpu*1&ib]" }, 1},
		"an alternative":            {func(j *slurm.Job) { j.Features = "fat|ib" }, 1},
		"our GPUs":                  {func(j *slurm.Job) { j.Gres = "gres/gpu:2" }, 1},
		"too many GPUs":             {func(j *slurm.Job) { j.Gres = "gres:gpu:a100:4" }, 0},
		"another kind of GPU":       {func(j *slurm.Job) { j.Gres = "gres/gpu:h100=1" }, 0},
		"our kind of GPU":           {func(j *slurm.Job) { j.Gres = "gres:gpu:a100" }, 1},
		"another GRES":              {func(j *slurm.Job) { j.Gres = "gres/gpu:1,gres/fpga:1" }, 0},
		"too long before an outage": {func(j *slurm.Job) { j.Reason = "ReqNodeNotAvail, Reserved for maintenance" }, 0},
		"another feature":           {func(j *slurm.Job) { j.Features = "gpu&fat" }, 0},
		"another partition":         {func(j *slurm.Job) { j.Partition = "main2" }, 0},
		"held":                      {func(j *slurm.Job) { j.Reason = "JobHeldUser" }, 0},
		"a limit of its account":    {func(j *slurm.Job) { j.Reason = "QOSMaxJobsPerUserLimit" }, 0},
		"a named node":              {func(j *slurm.Job) { j.RequiredNodes = "other1" }, 0},
		"too many CPUs":             {func(j *slurm.Job) { j.Reason, j.CPUs = "PartitionConfig", 9 }, 0},
		"too much memory":           {func(j *slurm.Job) { j.MemoryMB = 16001 }, 0},
		"wider than max":            {func(j *slurm.Job) { j.NodeCount = 4 }, 0},
	} {
		job := slurm.Job{ID: "7", State: "PENDING", Partition: "main", Reason: "Resources", NodeCount: 1, CPUs: 1}
		c.change(&job)
		view := ViewOf(slurm.Snapshot{Jobs: []slurm.Job{job}}, time.Now())
		if got := roster.Wanted(view, roster.Helpable(view)); got != c.want {
			t.Errorf("%s: %d nodes wanted, want %d", name, got, c.want)
		}
	}
}

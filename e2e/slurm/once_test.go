package slurm

import (
	"sync"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
)

func TestSimultaneousRequestsWithOneKeySubmitOneJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", 1, lab.Slurm{}, plain)
	once := append([]string{"Idempotency-Key", "k"}, c.as(t, "alice")...)
	var sending sync.WaitGroup
	for range 4 {
		sending.Go(func() { c.Do(t, "POST", jobsPath, `{"script": "true", "dir": "/tmp"}`, once...) })
	}
	sending.Wait()
	c.Do(t, "POST", jobsPath, `{"script": "true", "dir": "/tmp"}`, once...).WantOK(t)
	if jobs := c.ctl.Exec(t, "squeue -h -t all -u alice | wc -l"); jobs != "1" {
		t.Errorf("%s jobs were submitted", jobs)
	}

	c.ctl.StopSlurmctld(t)
	c.ctl.Exec(t, "rm /var/spool/slurmctld/job_state*")
	c.ctl.StartSlurmctld(t)
	again := site.Decode[ops.Submitted](t, c.Do(t, "POST", jobsPath, `{"script": "true", "dir": "/tmp"}`, once...))
	if jobs := c.ctl.Exec(t, "squeue -h -t all"); again.ID != "1" || again.Via != "" || jobs != "" {
		t.Errorf("once the controller had forgotten the job, the request gave %+v and queued %q", again, jobs)
	}
}

package slurm

import (
	"sync"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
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
}

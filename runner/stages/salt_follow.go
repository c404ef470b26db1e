package stages

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/internal/sleep"
	"github.com/muster-ops/muster/runner"
)

const (
	// jobOutage is how long the master may be out of reach before a job's outcome is unknown.
	jobOutage = 2 * time.Minute
	// askEvery is how often minions without a result are asked whether they are
	// still at work. One that twice running does not say so is silent.
	askEvery = 4 * time.Second
)

// followedJob is a published job and the targets that have not answered yet.
type followedJob struct {
	master *salt.Master
	job    salt.Job
	jid    string
	open   []jobTarget

	asked  time.Time
	misses map[string]int
}

func (j *followedJob) follow(ctx context.Context) {
	j.asked, j.misses = time.Now(), map[string]int{}
	heard := time.Now()
	for pause := 100 * time.Millisecond; len(j.open) > 0; pause = min(pause*3/2, 5*time.Second) {
		if err := sleep.For(ctx, pause); err != nil {
			settle(j.open, runner.Failed(err))
			return
		}
		switch err := j.collect(ctx); {
		case err == nil:
			heard = time.Now()
		case ctx.Err() != nil:
		case !refusal.Is(err, refusal.Unavailable) || time.Since(heard) > jobOutage:
			settle(j.open, runner.Unknown(fmt.Sprintf("the result of Salt job %s cannot be read; try `salt-run jobs.lookup_jid %[1]s` on the master. %v", j.jid, err)))
			return
		}
	}
}

// collect settles the targets that have answered or are silent.
func (j *followedJob) collect(ctx context.Context) error {
	// Ask first: a minion that is no longer at work then has its result in the cache.
	if time.Since(j.asked) > askEvery {
		j.asked = time.Now()
		running, err := j.master.Running(ctx, j.jid, minionsOf(j.open))
		if err != nil {
			return err
		}
		for _, target := range j.open {
			j.misses[target.Minion]++
		}
		for _, id := range running {
			j.misses[id] = 0
		}
	}
	results, err := j.master.Results(ctx, j.jid, j.job)
	if err != nil {
		return err
	}
	j.open = slices.DeleteFunc(j.open, func(target jobTarget) bool {
		result, answered := results[target.Minion]
		switch {
		case answered:
			fmt.Fprintln(target.step.Output(), result.Output)
			if *target.outcome = runner.Done(""); result.Failure != "" {
				*target.outcome = runner.Failedf("%s", result.Failure)
			}
		case j.misses[target.Minion] > 1:
			*target.outcome = runner.Failedf("the minion %s is silent: it gave no result for Salt job %s, and does not say that it is running it. Check that salt-minion runs there and reaches the master", target.Minion, j.jid)
		default:
			return false
		}
		return true
	})
	return nil
}

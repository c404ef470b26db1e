package ops

import (
	"bufio"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

// WriteLogFiles appends the log of each finished run whose task has a
// recordLog.file to that file, in the logs folder of the data folder.
func (o *Ops) WriteLogFiles(ctx context.Context) error {
	runs, err := o.store.Runs().List(ctx, store.RunsUnreportedTo(reporterLogFile))
	for _, run := range runs {
		if !run.Status.Final() {
			continue
		}
		if failure := o.writeLogFile(ctx, run); store.IsOutage(failure) {
			return failure
		} else if failure != nil {
			o.log.Error("recordLog.file not written", "run", run.ID, "error", failure)
		}
		err = errors.Join(err, o.store.MarkReported(ctx, run.ID, reporterLogFile))
	}
	return err
}

func (o *Ops) writeLogFile(ctx context.Context, run store.Run) error {
	plan, err := o.store.PlanOf(ctx, run)
	if err != nil {
		return err
	}
	folder := filepath.Join(o.config.DataDir, "logs")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(folder, filepath.Base(plan.LogFile)), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	err = o.follow(ctx, EventsRequest{RunID: RunID{run.ID}}, func(event store.Event) error { return progress.WriteLines(out, run.ID, event) })
	return errors.Join(err, out.Flush(), file.Close())
}

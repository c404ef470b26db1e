package stages

import (
	"context"
	"sync"

	"github.com/muster-ops/muster/runner"
)

// perStage is a value that is made once for all the hosts of a stage.
type perStage[T any] struct {
	mu      sync.Mutex
	made    bool
	value   T
	err     error
	attempt int // of the step that met err
}

// get returns the value, calling build if there is none yet. A failure stands
// for all hosts, until one of them retries the stage.
func (p *perStage[T]) get(ctx context.Context, step *runner.Step, build func() (T, error)) (T, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.made && (p.err == nil || step.Attempt > p.attempt) {
		value, err := build()
		if err != nil && ctx.Err() != nil {
			return value, err // this host's timeout or cancel, not the value's fault
		}
		p.made, p.value, p.err, p.attempt = err == nil, value, err, step.Attempt
	}
	return p.value, p.err
}

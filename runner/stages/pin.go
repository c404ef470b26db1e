package stages

import (
	"context"
	"fmt"
	"sync"

	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/runner"
)

// pin holds a stage to the content that it first read. A stage reads its source
// again after a wait or a restart, and its later hosts must get what the first got.
type pin struct {
	mu  sync.Mutex
	sum string
}

// hold records the first content that it is given in a run, and refuses any other.
func (p *pin) hold(ctx context.Context, step *runner.Step, source string, content *remote.Content) error {
	sum, err := content.Digest()
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	stored := runner.Memo[string](runner.OwnMemoPrefix + step.Stage.Name + "/sum")
	if p.sum == "" {
		if p.sum, err = stored.Earlier(step); err != nil {
			return err
		}
	}
	if p.sum == "" {
		// The sum counts from here on, since it may be stored even if Save is interrupted.
		p.sum = sum
		return stored.Save(ctx, step, sum)
	}
	if p.sum != sum {
		return fmt.Errorf("%s changed during the run, so it was not used here. Start a new run to give all hosts the new content", source)
	}
	return nil
}

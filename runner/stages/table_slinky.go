package stages

import "github.com/muster-ops/muster/internal/task"

func slinkyKinds(*Site) []task.Kind {
	return nil
}

package stages

import "github.com/muster-ops/muster/internal/task"

func lifecycleKinds(*Site) []task.Kind {
	return nil
}

package stages

import "github.com/muster-ops/muster/internal/task"

func ansibleKinds(*Site) []task.Kind {
	return nil
}

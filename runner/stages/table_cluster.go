package stages

import "github.com/muster-ops/muster/internal/task"

func clusterKinds(*Site) []task.Kind {
	return nil
}

package stages

import "github.com/muster-ops/muster/internal/task"

func hostKinds(*Site) []task.Kind {
	return []task.Kind{
		{Mode: "Command", Type: "ExecuteCommand", New: func() task.Action { return &command{} }},
	}
}

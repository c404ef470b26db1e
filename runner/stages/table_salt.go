package stages

import "github.com/muster-ops/muster/internal/task"

func saltKinds(*Site) []task.Kind {
	return nil
}

func (s *Site) connectSalt() error {
	return nil
}

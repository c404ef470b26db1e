package stages

import (
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/task"
)

// Reach says what a stage uses besides its own hosts, as a word of
// [config.Hook.Allow], or "" for nothing. A kind that is not listed here is not
// bounded, so a new one stays closed to tasks from a repository.
func Reach(action task.Action) (uses string, bounded bool) {
	switch kind := action.(type) {
	case *command, *inlineFile, *waitForPort, *waitForURL, *waitForCommand, *rebootHost, *gatherFacts:
		return "", true
	case *scriptStage:
		if kind.File == "" {
			return "", true
		}
		return config.AllowFiles, true
	case *serverFiles:
		return config.AllowFiles, true
	case *urlToFile, *urlToFolder:
		return config.AllowDownloads, true
	case *fetchFiles:
		return config.AllowFetch, true
	case *saltFunction, *saltState:
		return config.AllowSalt, true
	case *slurmDrain, *slurmResume:
		return config.AllowSlurm, true
	}
	return "", false
}

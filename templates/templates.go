// Package templates holds the built-in tasks. A site can store an edited copy
// of one and point a pool at it.
package templates

import (
	"embed"
	"io/fs"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/internal/task"
)

//go:embed *.yaml
var files embed.FS

// Names lists the built-in tasks.
func Names() []string {
	names, _ := fs.Glob(files, "*.yaml") // the pattern is well formed
	for i := range names {
		names[i] = strings.TrimSuffix(names[i], ".yaml")
	}
	return names
}

// Get returns a built-in task.
func Get(name string) (task.Source, error) {
	text, err := files.ReadFile(name + ".yaml")
	if err != nil {
		return task.Source{}, refusal.NotFound.Errorf("There is no built-in task %.80q.%s They are %s.", name, suggest.Hint(name, Names()), strings.Join(Names(), ", "))
	}
	return task.Source{Template: string(text)}, nil
}

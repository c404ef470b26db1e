package strictyaml

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
)

// maxShown keeps the report on a hopeless file readable.
const maxShown = 50

// Problem is one mistake in a file.
type Problem struct {
	// Line counts from 1. It is 0 for a mistake that has no one place.
	Line int
	// Text says what is wrong and how to fix it.
	Text string
}

// Problems is every mistake found in a file. An editor can get it from a
// returned error with errors.AsType.
type Problems []Problem

// Error lists the problems, one a line.
func (p Problems) Error() string {
	var lines []string
	for _, problem := range p[:min(len(p), maxShown)] {
		if problem.Line > 0 {
			problem.Text = fmt.Sprintf("line %d: %s", problem.Line, problem.Text)
		}
		lines = append(lines, problem.Text)
	}
	if len(p) > maxShown {
		lines = append(lines, fmt.Sprintf("and %d more", len(p)-maxShown))
	}
	return strings.Join(lines, "\n")
}

// Err returns nil if there are no problems, and otherwise a refusal that holds
// them in line order, each once.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	sorted := slices.SortedFunc(slices.Values(p), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text, b.Text))
	})
	return refusal.Invalid.Errorf("%w", Problems(slices.Compact(sorted)))
}

// Addf records a problem.
func (p *Problems) Addf(line int, format string, args ...any) {
	*p = append(*p, Problem{Line: line, Text: fmt.Sprintf(format, args...)})
}

// Package task is the task language: a Go template and a values file that
// render to a YAML list of stages. It knows the shape of a stage, and leaves
// what a stage does to the kinds that the caller supplies.
package task

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
)

// Action is a stage's decoded describe block.
type Action interface {
	// Validate may join several errors with errors.Join. One whose text starts
	// with a key of the block is reported at that key's line.
	Validate() error
	// Describe is what a dry run shows.
	Describe() string
}

// Kind is one thing that a stage can do, chosen by its mode and type.
type Kind struct {
	Mode, Type string
	// New returns a pointer to the kind's config struct, with defaults set.
	New func() Action
}

// Source is a task as its author wrote it.
type Source struct{ Template, Values string }

// Strategy says how hosts move through the stages.
type Strategy string

// The strategies.
const (
	// Lockstep finishes a stage on every host before it starts the next.
	Lockstep Strategy = "lockstep"
	// Free lets each host advance alone.
	Free Strategy = "free"
)

// Task is a rendered, checked task.
type Task struct {
	Name, Description string
	// LogFile is a base name with no folder, or "".
	LogFile  string
	Inputs   []Input
	Strategy Strategy
	// Batch is how many hosts go through the task at a time. Zero means all.
	Batch Amount
	// Canary is how many hosts go first, by themselves.
	Canary int
	// FailureBudget is how many hosts may fail before no more are started.
	FailureBudget Amount
	// BudgetSet tells a budget of 0 that is written out from the default.
	BudgetSet bool

	Rollback, ReadOnly, Approval bool
	// Stages holds executionList, then the onFailure list.
	Stages []Stage
}

// Stage is one step of a task.
type Stage struct {
	// Name is unique in the task: a second "init" is "init#2".
	Name string
	// Line is where the stage starts in the text given to Parse or Check.
	Line int
	// Hosts and Groups are as written, with ranges unexpanded. Both may be empty.
	Hosts, Groups []string
	// Mode and Type are spelled as in the stage's Kind.
	Mode, Type string
	Action     Action
	// OnFailure marks a stage of the onFailure list.
	OnFailure bool
	// CarryOn records a failure and goes on; tasks call it encounteredAnError.
	CarryOn bool
	// Window is how many hosts run this stage at once. Zero means all.
	Window Amount
	// Background detaches the command and leaves it running.
	Background bool
	// Timeout and RetryDelay are zero when the task does not set them.
	Timeout, RetryDelay time.Duration
	Retries             int

	Sudo, Idempotent, Approval bool
	// Env holds K=V entries, sorted.
	Env []string
	// Secrets names stored secrets, given as $MUSTER_SECRET_<NAME>.
	Secrets []string
	// When is a shell test on the host. If it fails the stage is skipped there.
	When string
	// Capture keeps the output for later stages, as $MUSTER_VAR_<NAME>.
	Capture string
}

// Span returns the stages to run as Stages[from:to]: from the one named start,
// up to but not including the one named stop. An empty name means that end of
// executionList. The span is never empty and holds no onFailure stage.
func (t *Task) Span(start, stop string) (from, to int, err error) {
	var names []string
	for _, stage := range t.Stages {
		if !stage.OnFailure {
			names = append(names, stage.Name)
		}
	}
	if from, err = position(names, "startPosition", start, 0); err != nil {
		return 0, 0, err
	}
	if to, err = position(names, "stopPosition", stop, len(names)); err != nil {
		return 0, 0, err
	}
	if from >= to {
		return 0, 0, refusal.Invalid.Errorf("Nothing would run: the run stops before stage %q, so it must start at an earlier one. The stages are %s.",
			stop, strings.Join(names, ", "))
	}
	return from, to, nil
}

func position(names []string, field, name string, otherwise int) (int, error) {
	if name = strings.TrimSpace(name); name == "" {
		return otherwise, nil
	}
	if i := slices.Index(names, name); i >= 0 {
		return i, nil
	}
	return 0, refusal.Invalid.Errorf("%s %.80q names no stage.%s The stages are %s.", field, name, suggest.Hint(name, names), strings.Join(names, ", "))
}

// Amount is a number of hosts: a count or a percentage, never both.
type Amount struct{ Count, Percent int }

// Of returns the count, or the percentage of total rounded down, which can be 0.
func (a Amount) Of(total int) int { return a.Count + total*a.Percent/100 }

// IsZero reports whether the amount is unset or zero.
func (a Amount) IsZero() bool { return a == Amount{} }

// String writes the amount as a task does.
func (a Amount) String() string {
	if a.Percent > 0 {
		return strconv.Itoa(a.Percent) + "%"
	}
	return strconv.Itoa(a.Count)
}

// MarshalText is the inverse of UnmarshalText.
func (a Amount) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads "4" or "25%".
func (a *Amount) UnmarshalText(text []byte) error {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	n, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case err != nil || n < 0 || isPercent && n > 100:
		return fmt.Errorf("%.40q is neither a count such as 4 nor a percentage such as 25%%", text)
	case isPercent:
		*a = Amount{Percent: n}
	default:
		*a = Amount{Count: n}
	}
	return nil
}

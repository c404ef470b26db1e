package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// script is a controller with the one node n1, whose answers a test sets.
type script struct {
	node, jobs string
	err        error
	// changes are the commands that would have changed the cluster. onChange follows each.
	changes  []string
	onChange func()
}

func (s *script) run(_ context.Context, text string) (out string, _ error) {
	parts := strings.Split(text, separator)
	for _, part := range parts[1 : len(parts)-1] {
		out += "\n" + separator + "\n"
		switch {
		case strings.Contains(part, "attempt "):
			if s.changes = append(s.changes, part); s.onChange != nil {
				s.onChange()
			}
		case strings.Contains(part, "squeue"):
			out += s.jobs
		case strings.Contains(part, "show node"):
			out += "NodeName=n1 " + s.node
		case strings.Contains(part, "show reservation"):
			out += "ReservationName=muster-n1 Nodes=n1 State=ACTIVE"
		}
	}
	return out + "\n" + separator + "\n", s.err
}

const ourDrain = "State=IDLE+DRAIN+DYNAMIC_NORM Reason=muster run 1: x [root@6]"

var runningJob = strings.ReplaceAll(" 7 main RUNNING alice 1 2 1G N/A (null)  n1 99 (null) None train", " ", jobSeparator)

func TestNothingIsRemovedWithoutAFreshAnswerThatTheNodeIsEmpty(t *testing.T) {
	for want, controller := range map[string]*script{
		"Unable to contact":     {node: ourDrain, err: errors.New("Unable to contact slurm controller")},
		"not a list of jobs":    {node: ourDrain, jobs: "JOBID PARTITION"},
		"still runs job 7":      {node: ourDrain, jobs: runningJob},
		"still finishing a job": {node: strings.Replace(ourDrain, "IDLE", "IDLE+COMPLETING", 1)},
	} {
		c := scripted(controller.run)
		_, err := c.Evict(t.Context(), "n1", "run 1", "x")
		for _, err := range []error{err, c.Delete(t.Context(), "n1"), c.Retire(t.Context(), "n1", "run 1", "x")} {
			if !strings.Contains(fmt.Sprint(err), want) || len(controller.changes) > 0 {
				t.Errorf("got %v and the changes %q, want %q", err, controller.changes, want)
			}
		}
	}
}

func TestJobThatStartsJustBeforeTheDrainIsSeen(t *testing.T) {
	controller := &script{node: "State=IDLE+DYNAMIC_NORM"}
	controller.onChange = func() { controller.node, controller.jobs = ourDrain, runningJob }
	_, err := scripted(controller.run).Evict(t.Context(), "n1", "run 1", "x")
	if !errors.As(err, new(*BusyError)) || len(controller.changes) != 1 {
		t.Errorf("got %v and the changes %q", err, controller.changes)
	}
}

func TestOthersDrainIsNeitherOverwrittenNorLifted(t *testing.T) {
	for _, state := range []string{"IDLE+DRAIN", "DOWN", "IDLE+FAIL"} {
		controller := &script{node: "State=" + state + " Reason=bad fan [root@6]"}
		c, ctx := scripted(controller.run), t.Context()
		for i, err := range []error{c.Drain(ctx, "n1", "run 1", "x"), c.Resume(ctx, "n1", "run 1"), c.Restore(ctx, "n1", "run 1", Prior{}), c.Admit(ctx, "n1")} {
			if !errors.As(err, new(*ForeignDrainError)) || len(controller.changes) > 0 {
				t.Errorf("%s, call %d: got %v and the changes %q", state, i, err, controller.changes)
			}
		}
		controller.onChange = func() { controller.node = "State=DOWN Reason=bad fan [root@7]" }
		err := c.ForceDown(ctx, "n1", "run 1", "x")
		if err != nil || slices.ContainsFunc(controller.changes, func(change string) bool { return !strings.Contains(change, "Reason=bad fan") }) {
			t.Errorf("%s, forced: got %v and the changes %q", state, err, controller.changes)
		}
	}
}

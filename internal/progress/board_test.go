package progress_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

func TestOutlineSumsUpEachStage(t *testing.T) {
	board := progress.New([]store.PlanStage{
		{Name: "fetch", Hosts: "n[1-6]"}, {Name: "left out"}, {Name: "start", Hosts: "n[1-3]"}, {Name: "report", Hosts: "n1", OnFailure: true},
	})
	for _, e := range []store.Event{
		{Host: "n1", Stage: "fetch", Type: store.EventSucceeded},
		{Host: "n2", Stage: "fetch", Type: store.EventSkipped},
		{Host: "n3", Stage: "fetch", Type: store.EventFailed, Text: "exit code 2"},
		{Host: "n3", Type: store.EventHostFailed},
		{Host: "n4", Stage: "fetch", Type: store.EventWaiting, Text: "for the mirror"},
		{Host: "n5", Stage: "fetch", Type: store.EventWaiting, Text: "for something else"},
	} {
		board.Apply(e)
	}
	want := []progress.StageOutline{
		{Name: "fetch", Steps: 6, Done: 2, Over: 3, Note: "for the mirror", Others: []progress.HostsInState{
			{State: progress.Failed, Hosts: "n3"}, {State: progress.Waiting, Hosts: "n[4-5]"},
		}},
		{Name: "start", Steps: 3, Over: 1},
	}
	if diff := cmp.Diff(want, board.Outline()); diff != "" {
		t.Error(diff)
	}
	board.Apply(store.Event{Host: "n1", Stage: "report", Type: store.EventSucceeded})
	if diff := cmp.Diff(append(want, progress.StageOutline{Name: "report", Steps: 1, Done: 1, Over: 1}), board.Outline()); diff != "" {
		t.Error(diff)
	}
}

func TestOutputIsCountedForEachCommand(t *testing.T) {
	board := progress.New([]store.PlanStage{{Name: "s", Hosts: "n1"}})
	for _, e := range []store.Event{
		{Type: store.EventSending, Name: "probe"}, {Type: store.EventOutput, Name: "probe", Output: []byte("ab")},
		{Type: store.EventSending, Name: "quiet"},
		{Type: store.EventSending, Name: "probe"}, {Type: store.EventOutput, Name: "probe", Size: 300},
	} {
		e.Host, e.Stage = "n1", "s"
		board.Apply(e)
	}
	if diff := cmp.Diff(map[string]int{"probe": 302, "quiet": 0}, board.Host("n1").Steps[0].Stored()); diff != "" {
		t.Error(diff)
	}
}

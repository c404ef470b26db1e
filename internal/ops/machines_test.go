package ops

import "testing"

func TestATaskThatLoadsCanBeEdited(t *testing.T) {
	text, err := editTask("args: [-f, -]", func(taskYAML) error { return nil })
	if err != nil || text != "args: [-f, '-']\n" {
		t.Errorf("got %q, %v", text, err)
	}
}

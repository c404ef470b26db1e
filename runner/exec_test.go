package runner

import (
	"errors"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/remote"
)

func TestEachDropOfALongStepGetsItsOwnTimeToReconnect(t *testing.T) {
	firstDrop := time.Now().Add(-time.Hour)
	if since := outOfReachSince(firstDrop, remote.ErrDisconnected); time.Since(since) > reconnectFor {
		t.Error("a second drop was counted from the first")
	}
	if since := outOfReachSince(firstDrop, errors.New("no route to host")); !since.Equal(firstDrop) {
		t.Error("a failed dial put off giving up")
	}
}

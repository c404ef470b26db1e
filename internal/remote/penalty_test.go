package remote

import (
	"testing"
	"time"
)

func TestRefusedLoginsAreSpacedOutAfterTheSecond(t *testing.T) {
	var p penalties
	wrong, other, now := digest{1}, digest{2}, time.Now()
	for i, want := range []time.Duration{0, 0, time.Second, 5 * time.Second, 5 * time.Second} {
		pause := p.pause(wrong, now)
		if pause != want || p.pause(other, now) != 0 {
			t.Fatalf("try %d waits %s, want %s and no wait for another login", i+1, pause, want)
		}
		now = now.Add(pause)
		p.refused(wrong, now)
	}
	if pause := p.pause(wrong, now.Add(penaltyEach)); pause != 0 {
		t.Errorf("a later try still waits %s", pause)
	}
}

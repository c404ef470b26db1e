package runner

import (
	"sync"
	"time"
	"unicode/utf8"

	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/store"
)

// The limits on output.
const (
	// KeptOutput is how much of a command's output a stage gets back, and so
	// the most that can be captured.
	KeptOutput = 64 << 10
	// StepOutputLimit and RunOutputLimit bound what is stored. Past either, a
	// step adds only the last lateOutput bytes that it prints.
	StepOutputLimit = 2 << 20
	RunOutputLimit  = 256 << 20
	lateOutput      = 2 << 10

	outputChunk = 64 << 10
	outputDelay = 200 * time.Millisecond
)

// outputLog masks one command's output and passes it to the run's log in chunks.
type outputLog struct {
	*secret.Stream
	step *Step
	name string

	mu      sync.Mutex // guards the rest, which the flush timer also uses
	skip    int        // bytes still to come that the log has from an earlier attachment
	logged  int
	pending []byte
	kept    []byte
	dropped int
	timer   *time.Timer
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (s *Step) newOutputLog(name string, logged int) *outputLog {
	o := &outputLog{step: s, name: name, skip: logged, logged: logged}
	o.Stream = s.x.masker.Writer(writerFunc(o.take))
	return o
}

var _ remote.Skipper = (*outputLog)(nil)

func (o *outputLog) take(masked []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.kept = append(o.kept, masked...); len(o.kept) > 2*KeptOutput {
		o.kept = append(o.kept[:0], o.kept[len(o.kept)-KeptOutput:]...)
	}
	skipped := min(o.skip, len(masked))
	o.skip -= skipped
	fresh := masked[skipped:]
	if o.dropped > 0 || o.logged > StepOutputLimit || o.step.x.outputSize.Load() > RunOutputLimit {
		o.dropped += len(fresh)
		return len(masked), nil
	}
	o.pending = append(o.pending, fresh...)
	if len(o.pending) >= outputChunk {
		o.flush(wholeRunes(o.pending))
	} else if o.timer == nil {
		o.timer = time.AfterFunc(outputDelay, func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.timer = nil
			o.flush(wholeRunes(o.pending))
		})
	}
	return len(masked), nil
}

// flush passes on the first n pending bytes.
func (o *outputLog) flush(n int) {
	if n == 0 {
		return
	}
	chunk := o.pending[:n:n]
	o.pending = append([]byte(nil), o.pending[n:]...)
	o.logged += n
	o.step.x.outputSize.Add(int64(n))
	o.step.x.send(report{event: o.step.event(store.Event{Type: store.EventOutput, Name: o.name, Output: chunk})})
}

// finish returns the end of the output and how much of it is in the log. Unless
// the output is complete, what the masker holds back is dropped: it may be the
// start of a secret.
func (o *outputLog) finish(complete bool) (kept []byte, logged int) {
	if complete {
		_ = o.Close() // take never fails
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.timer != nil {
		o.timer.Stop()
	}
	if complete && o.dropped > 0 {
		if o.dropped > lateOutput {
			o.pending = append(o.pending, "\n[muster: output past the limit on stored output was left out here]\n"...)
		}
		o.pending = append(o.pending, o.kept[len(o.kept)-min(o.dropped, lateOutput):]...)
	}
	o.flush(len(o.pending))
	return o.kept[max(0, len(o.kept)-KeptOutput):], o.logged
}

// wholeRunes returns the length of p without a character cut off at its end, so
// that each chunk of text is text by itself.
func wholeRunes(p []byte) int {
	for i := len(p) - 1; i >= max(0, len(p)-utf8.UTFMax); i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) {
				return i
			}
			break
		}
	}
	return len(p)
}

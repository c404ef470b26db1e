package store

import (
	"time"

	"github.com/muster-ops/muster/store/docdb"
)

// EventType says what an event records.
type EventType string

// Events about a run. A note may also be about one step.
const (
	EventRunStarted  EventType = "run.started"
	EventRunFinished EventType = "run.finished" // Name is the final status
	EventNote        EventType = "note"
)

// Events about a host, once its stages and any rollback are over.
const (
	EventHostSucceeded EventType = "host.succeeded"
	EventHostFailed    EventType = "host.failed"
	EventHostStopped   EventType = "host.stopped"
)

// Events about a step, which is one stage on one host.
const (
	EventStarted   EventType = "started"
	EventOutput    EventType = "output"
	EventWaiting   EventType = "waiting"  // to be checked again at Until
	EventRetrying  EventType = "retrying" // to be started afresh at Until
	EventUnknown   EventType = "unknown"
	EventSucceeded EventType = "succeeded"
	EventSkipped   EventType = "skipped"
	EventFailed    EventType = "failed"
	EventTolerated EventType = "tolerated" // failed, and the task says to carry on
	EventCancelled EventType = "cancelled"
)

// Events that only the engine reads.
const (
	EventJournal EventType = "journal" // Data is the token of the host's journal
	EventSending EventType = "sending" // Name is the command about to be sent
	EventMemo    EventType = "memo"    // Data is kept under Name
	EventVar     EventType = "var"     // Data is the value of variable Name
)

// Private reports whether events of this type are kept from people.
func (t EventType) Private() bool {
	return t == EventJournal || t == EventSending || t == EventMemo || t == EventVar
}

// Event is one item of a run's log. Text and Output may come from a host.
type Event struct {
	// Seq is the event's place in the log, from 1.
	Seq   int64     `json:"seq" bson:"-"`
	Time  time.Time `json:"time"`
	Type  EventType `json:"type"`
	Host  string    `json:"host,omitempty"`
	Stage string    `json:"stage,omitempty"`
	// Undo marks an event about the rollback of the step.
	Undo   bool      `json:"undo,omitempty"`
	Text   string    `json:"text,omitempty"`
	Exit   *int      `json:"exit,omitempty"`
	Until  time.Time `json:"until,omitzero"`
	Name   string    `json:"name,omitempty"`
	Output Output    `json:"output,omitempty"`
	// Size is the length of Output, also when that was not loaded.
	Size int    `json:"size,omitempty"`
	Data []byte `json:"-"`
	// Apart says where Output is, if it is too long to be kept beside the event.
	Apart Place `json:"-" bson:"-"`
}

// eventList is the events of an entry.
type eventList []Event

// read decodes what the bson package wrote, several times as fast as
// that would, and into the list's own memory. A large run has millions of events.
func (l *eventList) read(array []byte) error {
	*l = (*l)[:0]
	before := &Event{}
	return docdb.EachField(array, func(_ []byte, stored docdb.Value) {
		*l = append(*l, Event{})
		e := &(*l)[len(*l)-1]
		stored.Each(func(field []byte, value docdb.Value) { e.take(field, value, before) })
		before = e
	})
}

// take shares the names that repeat those of the event before.
func (e *Event) take(field []byte, value docdb.Value, before *Event) {
	switch string(field) {
	case "time":
		e.Time = value.Time()
	case "type":
		e.Type = EventType(value.TextLike(string(before.Type)))
	case "host":
		e.Host = value.TextLike(before.Host)
	case "stage":
		e.Stage = value.TextLike(before.Stage)
	case "undo":
		e.Undo = value.Bool()
	case "text":
		e.Text = value.Text()
	case "exit":
		if !value.IsNull() {
			e.Exit = new(int(value.Int()))
		}
	case "until":
		e.Until = value.Time()
	case "name":
		e.Name = value.TextLike(before.Name)
	case "output":
		e.Output = value.Bytes()
	case "size":
		e.Size = int(value.Int())
	case "data":
		e.Data = value.Bytes()
	}
}

// Output is what a step printed. It is stored as bytes and served as text.
type Output []byte

// MarshalText implements [encoding.TextMarshaler].
func (o Output) MarshalText() ([]byte, error) { return o, nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (o *Output) UnmarshalText(text []byte) error {
	*o = append(Output(nil), text...)
	return nil
}

package store

import (
	"sync"
	"time"
)

// Topic names something that can be watched.
type Topic string

const (
	// TopicLine changes when a run may have become able to start or go on.
	TopicLine Topic = "line"
	// TopicRuns changes with any run's record or log.
	TopicRuns Topic = "runs"
	// TopicNotices changes when a notice is posted.
	TopicNotices Topic = "notices"
)

// TopicRun changes with one run's record or log.
func TopicRun(id int64) Topic { return Topic("run/" + RunKey(id)) }

// sharedPoll is how soon a change made by another replica is noticed.
const sharedPoll = 250 * time.Millisecond

// Watch tells when to look at a topic again.
type Watch struct {
	// C receives after this process changes the topic and, on a shared store,
	// a few times a second. Signals that nobody has taken merge into one.
	C <-chan struct{}

	signal chan struct{}
	topic  Topic
	all    *watchers
	poll   *time.Timer
}

type watchers struct {
	mu      sync.Mutex // guards byTopic and each Watch's poll
	byTopic map[Topic]map[*Watch]bool
}

// Watch starts watching. Call it before the first read, and Stop it afterwards.
func (s *Store) Watch(topic Topic) *Watch {
	signal := make(chan struct{}, 1)
	w := &Watch{C: signal, signal: signal, topic: topic, all: &s.watchers}
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.all.byTopic == nil {
		w.all.byTopic = map[Topic]map[*Watch]bool{}
	}
	if w.all.byTopic[topic] == nil {
		w.all.byTopic[topic] = map[*Watch]bool{}
	}
	w.all.byTopic[topic][w] = true
	if s.Shared() {
		w.poll = time.AfterFunc(sharedPoll, w.tick)
	}
	return w
}

// Stop ends the watch.
func (w *Watch) Stop() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	delete(w.all.byTopic[w.topic], w)
	if len(w.all.byTopic[w.topic]) == 0 {
		delete(w.all.byTopic, w.topic)
	}
}

func (w *Watch) tick() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.all.byTopic[w.topic][w] {
		w.wake()
		w.poll.Reset(sharedPoll)
	}
}

func (w *Watch) wake() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// Announce wakes this process's watchers of the topics.
func (s *Store) Announce(topics ...Topic) {
	s.watchers.mu.Lock()
	defer s.watchers.mu.Unlock()
	for _, topic := range topics {
		for w := range s.watchers.byTopic[topic] {
			w.wake()
		}
	}
}

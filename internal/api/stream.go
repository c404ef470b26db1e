package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/sleep"
)

// Heartbeat is the longest that a server leaves a stream silent.
const Heartbeat = 10 * time.Second

const (
	// resumeFor is how long a broken stream is tried again: enough for a restart.
	resumeFor   = 5 * time.Minute
	resumeEvery = 500 * time.Millisecond
	silentFor   = 6 * Heartbeat
	// readAtOnce spares the replay of a long log a system call for every few events.
	readAtOnce = 64 << 10
)

// Follow yields the stream's items, each once and in order, until the server
// ends it. A stream that breaks off is resumed after the last item seen, so it
// outlives a restart of the server. An error is the last thing yielded.
func (s Stream[Req, Item]) Follow(ctx context.Context, c *Client, req Req) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		f := follower[Req, Item]{client: c, route: Route(s), req: req, yield: yield}
		if err := f.follow(ctx); err != nil {
			var none Item
			yield(none, err)
		}
	}
}

type follower[Req, Item any] struct {
	client *Client
	route  Route
	req    Req
	yield  func(Item, error) bool

	lastID string
	// heard is when the server last sent anything but an error.
	heard time.Time
}

func (f *follower[Req, Item]) follow(ctx context.Context) error {
	var reported time.Time
	for {
		tried := time.Now()
		err := f.connect(ctx)
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		passing := refusal.Is(err, refusal.Unavailable) || refusal.Is(err, refusal.TooMany)
		if !passing || time.Since(f.heard) > resumeFor {
			return err
		}
		// Servers close old streams as a matter of course; only a failed return is news.
		if f.client.OnBreak != nil && f.heard.Before(tried) && f.heard.After(reported) {
			reported = time.Now()
			f.client.OnBreak(err)
		}
		if err := sleep.For(ctx, resumeEvery); err != nil {
			return err
		}
	}
}

// connect reads one connection. It returns nil when the stream or its reader is done.
func (f *follower[Req, Item]) connect(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	request, err := f.client.newRequest(ctx, f.route, f.req)
	if err != nil {
		return err
	}
	if f.lastID != "" {
		request.Header.Set("Last-Event-ID", f.lastID)
	}
	body, err := f.client.send(request, "text/event-stream")
	if err != nil {
		return err
	}
	defer body.Close()

	silence := time.AfterFunc(silentFor, hangUp)
	defer silence.Stop()
	for lines := bufio.NewReaderSize(body, readAtOnce); ; {
		silence.Reset(silentFor)
		next, err := readEvent(lines)
		// A slow reader, such as a pager, is not a silent server.
		silence.Stop()
		if err != nil {
			return refusal.Unavailable.Errorf("The connection to %s broke off: %w.", f.client.url, err)
		}
		if more, err := f.take(next); !more {
			return err
		}
	}
}

func (f *follower[Req, Item]) take(next event) (more bool, err error) {
	if next.name == EventError {
		var refused Error
		if err := json.Unmarshal(next.data, &refused, inOnePass); err != nil {
			return false, fmt.Errorf("read the stream's error: %w", err)
		}
		return false, refused.Err()
	}
	if next.name == EventEnd {
		return false, nil
	}
	if len(next.data) > 0 {
		var item Item
		if err := json.Unmarshal(next.data, &item, inOnePass); err != nil {
			return false, fmt.Errorf("read event %s: %w", next.id, err)
		}
		f.lastID = next.id
		if !f.yield(item, nil) {
			return false, nil
		}
	}
	f.heard = time.Now()
	return true, nil
}

// event is one server-sent event. A heartbeat is an empty one.
type event struct {
	id, name string
	data     []byte
}

// readEvent returns only whole events: one that is cut short is an error.
func readEvent(lines *bufio.Reader) (event, error) {
	var next event
	for {
		line, err := lines.ReadBytes('\n')
		if err == io.EOF {
			err = io.ErrUnexpectedEOF
		}
		if line = bytes.TrimRight(line, "\r\n"); err != nil || len(line) == 0 {
			return next, err
		}
		switch field, value, _ := bytes.Cut(line, []byte(": ")); string(field) {
		case "id":
			next.id = string(value)
		case "event":
			next.name = string(value)
		case "data":
			next.data = value
		}
	}
}

package handlers

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"runtime/debug"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
)

const (
	// streamLife bounds one connection. Its client resumes, and so proves its
	// credentials again: a revoked token does not keep a stream for days.
	streamLife = 10 * time.Minute
	// streamBuffer is how many events may wait for a slow client.
	streamBuffer = 64
)

// BindStream serves a stream with a method of ops. The id of an item is what
// a client sends back as Last-Event-ID to resume after it.
func (r *Router) BindStream[Req, Item any](stream api.Stream[Req, Item],
	act func(context.Context, ops.Caller, Req) (iter.Seq2[Item, error], error), id func(Item) int64,
) {
	r.guard(stream.Operation(), func(c fiber.Ctx, caller ops.Caller) error {
		req, err := decode[Req](c)
		if err != nil {
			return err
		}
		return r.SendEvents(c, func(ctx context.Context) (iter.Seq2[Item, error], error) { return act(ctx, caller, req) }, id)
	})
}

// SendEvents answers with the items of open as server-sent events. The context
// that open gets ends when the client goes away or the server shuts down.
func (r *Router) SendEvents[Item any](c fiber.Ctx, open func(context.Context) (iter.Seq2[Item, error], error), id func(Item) int64) error {
	ctx, cancel := context.WithTimeout(r.streams, streamLife)
	items, err := open(ctx)
	if err != nil {
		cancel()
		return err
	}
	c.Set(fiber.HeaderContentType, fiber.MIMETextEventStream)
	c.Set("X-Accel-Buffering", "no") // nginx would hold events back
	// The writer runs after the handler has returned, so it must not touch c.
	return c.SendStreamWriter(func(w *bufio.Writer) {
		events := make(chan string, streamBuffer)
		go func() {
			defer close(events)
			defer func() {
				// Fiber's recovery does not reach this goroutine.
				if cause := recover(); cause != nil {
					r.Log.Error("stream panicked", "cause", cause, "stack", string(debug.Stack()))
					events <- r.errorEvent(fmt.Errorf("panic: %v", cause))
				}
			}()
			r.encodeEvents(ctx, items, id, events)
		}()
		writeEvents(w, events)
		cancel()
		for range events { // unblocks the encoder, and waits for it
		}
	})
}

// encodeEvents closes with an end or error event, unless ctx ended: the
// stream is then unfinished, and the client is left to resume it.
func (r *Router) encodeEvents[Item any](ctx context.Context, items iter.Seq2[Item, error], id func(Item) int64, events chan<- string) {
	last := "event: " + api.EventEnd + "\ndata: {}\n\n"
	for item, err := range items {
		if ctx.Err() != nil {
			return
		}
		var data []byte
		if err == nil {
			data, err = json.Marshal(item)
		}
		if err != nil {
			last = r.errorEvent(err)
			break
		}
		events <- fmt.Sprintf("id: %d\ndata: %s\n\n", id(item), data)
	}
	if ctx.Err() == nil {
		events <- last
	}
}

func (r *Router) errorEvent(err error) string {
	data, _ := json.Marshal(r.Explain(err)) // two strings
	return fmt.Sprintf("event: %s\ndata: %s\n\n", api.EventError, data)
}

// writeEvents returns when events is closed or the client is gone. Only a
// failed write shows the latter, hence the heartbeats. Events that
// wait go out in one write, where Fiber's sse package would flush each.
func writeEvents(w *bufio.Writer, events <-chan string) {
	const heartbeat = ":\n\n"
	ticker := time.NewTicker(api.Heartbeat)
	defer ticker.Stop()
	for next, open := heartbeat, true; open; {
		if _, err := w.WriteString(next); err != nil || len(events) == 0 && w.Flush() != nil {
			return
		}
		select {
		case next, open = <-events:
		case <-ticker.C:
			next = heartbeat
		}
	}
}

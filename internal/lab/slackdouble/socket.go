package slackdouble

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	maxSockets = 10
	maxAckSize = 20 << 10
)

// ErrNoSocket means that a command was lost because the app was not connected.
var ErrNoSocket = errors.New("the app has no Socket Mode connection")

type envelope struct {
	Type       string          `json:"type,omitempty"`
	Reason     string          `json:"reason,omitempty"`
	EnvelopeID string          `json:"envelope_id,omitempty"`
	Payload    json.RawMessage `json:"payload,omitempty"`
}

type socket struct {
	conn    *websocket.Conn
	writing sync.Mutex
}

func (c *socket) send(e envelope) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.conn.WriteJSON(e)
}

func (s *Slack) openConnection(url.Values) answer {
	if len(s.sockets) >= maxSockets {
		s.violate("more than ten Socket Mode connections")
		return refuse("too_many_websockets")
	}
	return answer{URL: "ws" + strings.TrimPrefix(s.url, "http") + "/socket"}
}

func (s *Slack) serveSocket(w http.ResponseWriter, r *http.Request) {
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	c := &socket{conn: conn}
	closed := make(chan struct{})
	defer func() {
		close(closed)
		_ = conn.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sockets = slices.DeleteFunc(s.sockets, func(other *socket) bool { return other == c })
	}()
	if c.send(envelope{Type: "hello"}) != nil {
		return
	}
	s.mu.Lock()
	s.sockets = append(s.sockets, c)
	s.mu.Unlock()
	go c.pingUntil(closed)

	for {
		_, raw, err := conn.ReadMessage()
		if err != nil {
			return
		}
		s.acknowledge(raw)
	}
}

func (c *socket) pingUntil(closed <-chan struct{}) {
	for {
		select {
		case <-closed:
			return
		case <-time.After(5 * time.Second):
			_ = c.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(time.Minute))
		}
	}
}

func (s *Slack) acknowledge(raw []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ack envelope
	if err := json.Unmarshal(raw, &ack); err != nil || len(raw) >= maxAckSize {
		s.violate("an acknowledgement of %d bytes was dropped (%v)", len(raw), err)
	} else if waiting := s.acks[ack.EnvelopeID]; waiting != nil {
		delete(s.acks, ack.EnvelopeID)
		waiting <- ack.Payload
	}
}

// sendEnvelope delivers a request over any one connection.
func (s *Slack) sendEnvelope(r request) ([]byte, error) {
	s.mu.Lock()
	if len(s.sockets) == 0 {
		s.mu.Unlock()
		return nil, ErrNoSocket
	}
	id, ack := s.nextID("E"), make(chan []byte, 1)
	s.acks[id] = ack
	c := s.sockets[time.Now().Nanosecond()/1000%len(s.sockets)]
	s.mu.Unlock()

	if err := c.send(envelope{Type: r.envelopeType, EnvelopeID: id, Payload: r.payload}); err != nil {
		return nil, errors.Join(ErrNoSocket, err)
	}
	select {
	case payload := <-ack:
		return payload, nil
	case <-time.After(answerWithin):
		return nil, ErrTimeout
	}
}

// Sockets counts the open Socket Mode connections.
func (s *Slack) Sockets() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sockets)
}

func (s *Slack) takeSockets() []*socket {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.sockets
	s.sockets = nil
	return taken
}

// RefreshSockets asks the app to replace its connections, as Slack does every
// few hours, and sends nothing more over the old ones.
func (s *Slack) RefreshSockets() {
	for _, c := range s.takeSockets() {
		_ = c.send(envelope{Type: "disconnect", Reason: "refresh_requested"})
	}
}

// DropSockets cuts every connection without warning.
func (s *Slack) DropSockets() {
	for _, c := range s.takeSockets() {
		_ = c.conn.Close()
	}
}

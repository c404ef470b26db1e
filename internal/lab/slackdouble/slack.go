// Package slackdouble stands in for Slack in tests and in the demo.
//
// It is written from Slack's documentation and has never been compared with
// Slack itself. Where the documentation leaves room, it takes the reading that
// is hardest on the app. Whatever Slack would refuse because the app is at
// fault, or would turn into a ping or a disguised link, is also kept as a
// violation, so a test fails even if the app swallows the error.
package slackdouble

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

// The workspace that every double starts with.
const (
	SigningSecret = "double-signing-secret"
	BotToken      = "xoxb-double"
	AppToken      = "xapp-double"
	Team          = "T0DOUBLE"
	BotUser       = "U0MUSTER"
	// Channel is public, and the bot is a member.
	Channel = "C0OPS"
)

// Options adjust a double. The zero value behaves as Slack does.
type Options struct {
	// Speed makes rate limits refill this many times
	// faster. The three-second rules are never scaled. Zero means 1.
	Speed float64
	// Scopes replaces those of the bot token, which default to the manifest's.
	Scopes []string
	// Listener replaces the default of a free port on loopback.
	Listener net.Listener
}

// Conversation describes a channel.
type Conversation struct {
	Private  bool
	Member   bool // the bot has been invited
	Archived bool
}

// Slack is a running double. Its methods are safe for concurrent use.
type Slack struct {
	speed  float64
	url    string
	server *http.Server
	served sync.WaitGroup

	mu         sync.Mutex // guards everything below, and every Exchange
	appURL     string
	scopes     []string
	channels   map[string]Conversation
	groups     map[string][]string
	messages   []*Message
	exchanges  map[string]*Exchange // by trigger ID
	uploads    map[string]*upload
	limits     map[string]*limit
	faults     map[string][]Fault
	calls      map[string]int
	sockets    []*socket
	acks       map[string]chan []byte // by envelope ID
	violations []string
	throttled  int
	down       bool
	serial     int
}

// Start serves a double until Close.
func Start(o Options) (*Slack, error) {
	if o.Listener == nil {
		var err error
		if o.Listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, fmt.Errorf("start the Slack double: %w", err)
		}
	}
	if o.Scopes == nil {
		o.Scopes = []string{"commands", "chat:write", "files:write", "usergroups:read"}
	}
	s := &Slack{
		speed:     cmp.Or(o.Speed, 1),
		url:       "http://" + o.Listener.Addr().String(),
		scopes:    o.Scopes,
		channels:  map[string]Conversation{Channel: {Member: true}},
		groups:    map[string][]string{},
		exchanges: map[string]*Exchange{},
		uploads:   map[string]*upload{},
		limits:    map[string]*limit{},
		faults:    map[string][]Fault{},
		calls:     map[string]int{},
		acks:      map[string]chan []byte{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/{method}", s.serveAPI)
	mux.HandleFunc("POST /respond/{trigger}", s.serveResponseURL)
	mux.HandleFunc("POST /upload/{file}", s.serveUpload)
	mux.HandleFunc("GET /socket", s.serveSocket)
	s.server = &http.Server{Handler: s.unlessDown(mux), ReadHeaderTimeout: time.Minute}
	s.served.Go(func() { _ = s.server.Serve(o.Listener) })
	return s, nil
}

// New starts a double for a test, and fails the test if it ends with violations.
func New(t testing.TB, o Options) *Slack {
	t.Helper()
	s, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Close()
		for _, v := range s.TakeViolations() {
			t.Errorf("Slack double: %s", v)
		}
	})
	return s
}

// Close stops the double and drops its connections.
func (s *Slack) Close() {
	_ = s.server.Close()
	s.DropSockets()
	s.served.Wait()
}

// APIURL is the value for slack.apiURL.
func (s *Slack) APIURL() string { return s.url + "/api/" }

// Config returns the slack section of a muster config that uses this double.
func (s *Slack) Config(socketMode bool) string {
	proof := "signingSecret: " + SigningSecret
	if socketMode {
		proof = "appToken: " + AppToken
	}
	return fmt.Sprintf("slack:\n  %s\n  botToken: %s\n  apiURL: %s\n  channel: %s\n  rateFactor: %g\n",
		proof, BotToken, s.APIURL(), Channel, s.speed)
}

// SetApp gives muster's base URL, to which commands and clicks are posted.
// While none is set they go over Socket Mode. Links to it count as genuine.
func (s *Slack) SetApp(baseURL string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appURL = baseURL
}

// SetChannel adds or changes a channel.
func (s *Slack) SetChannel(id string, c Conversation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channels[id] = c
}

// SetGroup adds or changes a user group.
func (s *Slack) SetGroup(id string, users ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[id] = users
}

// SetDown starts or ends an outage, in which every request gets a 503.
func (s *Slack) SetDown(down bool) {
	s.mu.Lock()
	s.down = down
	s.mu.Unlock()
	if down {
		s.DropSockets()
	}
}

// Fault is an error to give in place of the answer to one call.
type Fault struct {
	// Error is Slack's name for it, such as "internal_error".
	Error string
	// TookEffect makes the call work although it reports the error.
	TookEffect bool
	// RetryAfter, if set, makes it an HTTP 429 that pauses the method.
	RetryAfter time.Duration
}

// Fail queues faults for the next calls of a Web API method.
func (s *Slack) Fail(method string, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[method] = append(s.faults[method], faults...)
}

// Calls counts the calls of a Web API method, refused ones included.
func (s *Slack) Calls(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[method]
}

// Throttled counts the calls that ran into a rate limit.
func (s *Slack) Throttled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.throttled
}

// TakeViolations returns the app's faults so far, and forgets them.
func (s *Slack) TakeViolations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.violations
	s.violations = nil
	return taken
}

func (s *Slack) violate(format string, args ...any) {
	if v := fmt.Sprintf(format, args...); !slices.Contains(s.violations, v) {
		s.violations = append(s.violations, v)
	}
}

func (s *Slack) nextID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s%06d", prefix, s.serial)
}

func (s *Slack) unlessDown(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		down := s.down
		s.mu.Unlock()
		if down {
			http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}

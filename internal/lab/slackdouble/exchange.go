package slackdouble

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// answerWithin is how long Slack waits for the app, and how long a trigger ID lasts.
const answerWithin = 3 * time.Second

// ErrTimeout is what the user sees when the app takes more than three seconds.
var ErrTimeout = errors.New("operation_timeout")

// Exchange is one command, click or form submission, and what the app said to
// that user about it.
type Exchange struct {
	// Took is the time until the app's acknowledgement.
	Took time.Duration

	slack         *Slack
	user, channel string
	trigger       string
	began         time.Time
	request       request

	// Guarded by slack.mu.
	clicked     *Message
	replies     []Message
	posts       int
	triggerUsed bool
	form        *Form
	formErrors  map[string]string
}

// request is what Slack delivers, in the forms of both transports.
type request struct {
	path, body   string
	envelopeType string
	payload      json.RawMessage
}

func (s *Slack) newExchange(user, channel string) *Exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	x := &Exchange{slack: s, user: user, channel: channel, began: time.Now()}
	x.trigger = s.nextID(strconv.FormatInt(x.began.UnixNano(), 10) + ".")
	s.exchanges[x.trigger] = x
	return x
}

func (x *Exchange) responseURL() string { return x.slack.url + "/respond/" + x.trigger }

// Command sends a line such as "/scale-up gpu 4". The text goes as given, so
// write it as Slack would deliver it.
func (s *Slack) Command(user, channel, line string) (*Exchange, error) {
	x := s.newExchange(user, channel)
	command, text, _ := strings.Cut(line, " ")
	fields := map[string]string{
		"command": command, "text": text, "user_id": user, "channel_id": channel, "channel_name": "ops",
		"team_id": Team, "team_domain": "double", "api_app_id": "A0DOUBLE", "is_enterprise_install": "false",
		"response_url": x.responseURL(), "trigger_id": x.trigger,
	}
	form := url.Values{}
	for key, value := range fields {
		form.Set(key, value)
	}
	payload, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	x.request = request{"/slack/commands", form.Encode(), "slash_commands", payload}
	return x, x.Replay()
}

// Replay delivers the same request again, as someone who had copied it would.
func (x *Exchange) Replay() error {
	s := x.slack
	s.mu.Lock()
	appURL := s.appURL
	s.mu.Unlock()

	began := time.Now()
	var ack []byte
	var err error
	if appURL == "" {
		ack, err = s.sendEnvelope(x.request)
	} else {
		ack, err = post(appURL, x.request)
	}
	x.Took = time.Since(began)
	if err != nil || len(ack) == 0 || string(ack) == "null" {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return x.receive(ack)
}

// Sign returns the headers with which Slack would send body at a given time.
func Sign(body string, at time.Time) http.Header {
	stamp := strconv.FormatInt(at.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(SigningSecret))
	mac.Write([]byte("v0:" + stamp + ":" + body))
	return http.Header{
		"Content-Type":              {"application/x-www-form-urlencoded"},
		"X-Slack-Request-Timestamp": {stamp},
		"X-Slack-Signature":         {"v0=" + hex.EncodeToString(mac.Sum(nil))},
	}
}

func post(appURL string, r request) ([]byte, error) {
	req, err := http.NewRequest(http.MethodPost, appURL+r.path, strings.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header = Sign(r.body, time.Now())
	req.Close = true // the app may be restarted between requests
	resp, err := (&http.Client{Timeout: answerWithin}).Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok && urlErr.Timeout() {
		return nil, ErrTimeout
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("dispatch_failed: the app answered %s: %s", resp.Status, body)
	}
	return body, err
}

// receive takes an acknowledgement's payload or a post to the response URL.
func (x *Exchange) receive(raw []byte) error {
	s := x.slack
	var reply struct {
		Text            string            `json:"text"`
		Blocks          json.RawMessage   `json:"blocks"`
		ResponseType    string            `json:"response_type"`
		ReplaceOriginal *bool             `json:"replace_original"`
		ResponseAction  string            `json:"response_action"`
		Errors          map[string]string `json:"errors"`
		View            json.RawMessage   `json:"view"`
	}
	if err := json.Unmarshal(raw, &reply); err != nil {
		s.violate("a reply is not JSON: %.80q", raw)
		return err
	}
	switch reply.ResponseAction {
	case "errors":
		x.formErrors = reply.Errors
		return nil
	case "update":
		return x.show(reply.View)
	}
	blocks, code := s.checkMessage(reply.Text, reply.Blocks)
	if code != "" {
		return errors.New(code)
	}
	if reply.ResponseType == "in_channel" {
		s.violate("an in_channel reply shows everyone what was typed")
	}
	if x.clicked != nil && x.clicked.TS != "" && (reply.ReplaceOriginal == nil || *reply.ReplaceOriginal) {
		s.violate("the reply to a click overwrote the message that was clicked")
	}
	x.replies = append(x.replies, Message{Channel: x.channel, Text: reply.Text, Blocks: blocks})
	return nil
}

func (s *Slack) serveResponseURL(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	x := s.exchanges[r.PathValue("trigger")]
	switch {
	case x == nil || time.Since(x.began) > 30*time.Minute:
		http.Error(w, "expired_url", http.StatusNotFound)
	case x.posts == 5:
		s.violate("a response URL was used more than five times")
		http.Error(w, "used_url", http.StatusNotFound)
	default:
		x.posts++
		if err := cmp.Or(err, x.receive(body)); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, "ok")
	}
}

// Age makes the request older, as when a form is left open.
func (x *Exchange) Age(by time.Duration) {
	x.slack.mu.Lock()
	defer x.slack.mu.Unlock()
	x.began = x.began.Add(-by)
}

// Replies returns the private replies so far.
func (x *Exchange) Replies() []Message {
	x.slack.mu.Lock()
	defer x.slack.mu.Unlock()
	return slices.Clone(x.replies)
}

// Await waits for a private reply that shows all the texts.
func (x *Exchange) Await(t testing.TB, texts ...string) Message {
	t.Helper()
	return Await(t, x.Replies, texts...)
}

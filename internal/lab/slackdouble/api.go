package slackdouble

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// answer is the union of the Web API's reply fields.
type answer struct {
	OK        bool     `json:"ok"`
	Error     string   `json:"error,omitempty"`
	Needed    string   `json:"needed,omitempty"`
	Channel   string   `json:"channel,omitempty"`
	TS        string   `json:"ts,omitempty"`
	URL       string   `json:"url,omitempty"`
	Team      string   `json:"team,omitempty"`
	TeamID    string   `json:"team_id,omitempty"`
	User      string   `json:"user,omitempty"`
	UserID    string   `json:"user_id,omitempty"`
	Users     []string `json:"users,omitempty"`
	UploadURL string   `json:"upload_url,omitempty"`
	FileID    string   `json:"file_id,omitempty"`
	Files     []fileID `json:"files,omitempty"`
}

func refuse(code string) answer { return answer{Error: code} }

type method struct {
	scope     string
	perMinute float64
	call      func(url.Values) answer
}

func (s *Slack) method(name string) (method, bool) {
	m, ok := map[string]method{
		"auth.test":                    {"", 100, s.authTest},
		"apps.connections.open":        {"", 100, s.openConnection},
		"chat.postMessage":             {"chat:write", 300, s.postMessage},
		"chat.postEphemeral":           {"chat:write", 100, s.postEphemeral},
		"chat.delete":                  {"chat:write", 50, s.deleteMessage},
		"chat.update":                  {"chat:write", 50, s.updateMessage},
		"files.getUploadURLExternal":   {"files:write", 100, s.startUpload},
		"files.completeUploadExternal": {"files:write", 100, s.completeUpload},
		"usergroups.users.list":        {"usergroups:read", 20, s.groupMembers},
		"views.open":                   {"", 100, s.openView},
	}[name]
	return m, ok
}

func (s *Slack) serveAPI(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("method")
	args, err := arguments(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	a, wait := s.call(name, args)
	w.Header().Set("X-OAuth-Scopes", strings.Join(s.scopes, ","))
	s.mu.Unlock()

	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	if wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
		w.WriteHeader(http.StatusTooManyRequests)
	}
	a.OK = a.Error == ""
	_ = json.NewEncoder(w).Encode(a)
}

// arguments reads a form or a JSON body into one shape, with the token.
func arguments(r *http.Request) (url.Values, error) {
	if err := r.ParseForm(); err != nil {
		return nil, err
	}
	args := r.Form
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		var fields map[string]json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&fields); err != nil && err != io.EOF {
			return nil, err
		}
		for key, raw := range fields {
			text := string(raw)
			_ = json.Unmarshal(raw, &text) // anything but a string stays JSON
			args.Set(key, text)
		}
	}
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		args.Set("token", token)
	}
	return args, nil
}

// call runs a method. A positive wait means HTTP 429.
func (s *Slack) call(name string, args url.Values) (a answer, wait time.Duration) {
	s.calls[name]++
	m, ok := s.method(name)
	if !ok {
		s.violate("%s is not a method the double knows", name)
		return refuse("unknown_method"), 0
	}
	switch token := args.Get("token"); {
	case token == "":
		return refuse("not_authed"), 0
	case token != BotToken && token != AppToken:
		return refuse("invalid_auth"), 0
	case (token == AppToken) != (name == "apps.connections.open"):
		return refuse("not_allowed_token_type"), 0
	case m.scope != "" && !slices.Contains(s.scopes, m.scope):
		return answer{Error: "missing_scope", Needed: m.scope}, 0
	}
	if wait := s.admit(name, m, args.Get("channel")); wait > 0 {
		s.throttled++
		return refuse("ratelimited"), wait
	}
	if len(s.faults[name]) == 0 {
		return m.call(args), 0
	}
	fault := s.faults[name][0]
	s.faults[name] = s.faults[name][1:]
	if fault.RetryAfter > 0 {
		return refuse("ratelimited"), s.limits[name].pause(fault.RetryAfter)
	}
	if fault.TookEffect {
		m.call(args)
	}
	return refuse(fault.Error), 0
}

// Slack does not publish its burst sizes. These are guesses on the small side.
const (
	channelBurst = 3
	methodBurst  = 10
)

type limit struct {
	*rate.Limiter
	pausedAt, pausedUntil time.Time
}

// pause rounds up to whole seconds, which is all that Retry-After can say.
func (l *limit) pause(d time.Duration) time.Duration {
	d = time.Duration(math.Ceil(d.Seconds())) * time.Second
	l.pausedAt = time.Now()
	l.pausedUntil = l.pausedAt.Add(d)
	return d
}

func (s *Slack) limit(key string, perMinute float64, burst int) *limit {
	if s.limits[key] == nil {
		s.limits[key] = &limit{Limiter: rate.NewLimiter(rate.Limit(perMinute/60*s.speed), burst)}
	}
	return s.limits[key]
}

// admit returns how long the caller must wait, or zero.
func (s *Slack) admit(name string, m method, channel string) time.Duration {
	whole := s.limit(name, m.perMinute, methodBurst)
	if left := time.Until(whole.pausedUntil); left > 0 {
		// A call may have been on its way when the pause began.
		if time.Since(whole.pausedAt) > time.Second {
			s.violate("%s was called again before its Retry-After had passed", name)
		}
		return left.Truncate(time.Second) + time.Second
	}
	limits := []*limit{whole}
	if name == "chat.postMessage" {
		limits = append(limits, s.limit(name+" "+channel, 60, channelBurst))
	}
	for _, l := range limits {
		if !l.Allow() {
			return whole.pause(time.Duration(float64(time.Second) / float64(l.Limit())))
		}
	}
	return 0
}

func (s *Slack) authTest(url.Values) answer {
	return answer{Team: "Double", TeamID: Team, User: "muster", UserID: BotUser}
}

func (s *Slack) groupMembers(args url.Values) answer {
	users, ok := s.groups[args.Get("usergroup")]
	if !ok {
		return refuse("no_such_subteam")
	}
	return answer{Users: users}
}

type fileID struct {
	ID string `json:"id"`
}

type upload struct {
	File
	length    int
	completed bool
}

func (s *Slack) startUpload(args url.Values) answer {
	length, err := strconv.Atoi(args.Get("length"))
	if err != nil || length <= 0 || args.Get("filename") == "" {
		s.violate("an upload needs a file name and a length")
		return refuse("invalid_arguments")
	}
	id := s.nextID("F")
	s.uploads[id] = &upload{Name: args.Get("filename"), length: length}
	return answer{FileID: id, UploadURL: s.url + "/upload/" + id}
}

func (s *Slack) serveUpload(w http.ResponseWriter, r *http.Request) {
	var content bytes.Buffer
	part, _, err := r.FormFile("file")
	if err == nil {
		_, err = content.ReadFrom(part)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	up := s.uploads[r.PathValue("file")]
	if err != nil || up == nil || up.length != content.Len() {
		s.violate("an upload did not match the length it announced")
		http.Error(w, "bad upload", http.StatusBadRequest)
		return
	}
	up.Content = content.String()
	_, _ = io.WriteString(w, "OK")
}

func (s *Slack) completeUpload(args url.Values) answer {
	var files []fileID
	if err := json.Unmarshal([]byte(args.Get("files")), &files); err != nil || len(files) != 1 {
		return refuse("invalid_arguments")
	}
	up := s.uploads[files[0].ID]
	if up == nil || up.Content == "" || up.completed {
		s.violate("an upload was completed twice, or before its bytes were sent")
		return refuse("file_not_found")
	}
	up.completed = true
	channel := args.Get("channel_id")
	if code := s.reach(channel, false); code != "" {
		return refuse(code)
	}
	comment := args.Get("initial_comment")
	s.checkMarkup(comment, true)
	s.add(&Message{Channel: channel, ThreadTS: args.Get("thread_ts"), Text: comment, File: &up.File})
	return answer{Files: files}
}

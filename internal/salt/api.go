package salt

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/share"
)

// API says how to reach salt-api.
type API struct {
	URL, Username, Password string
	// Eauth is the external_auth backend. The default is pam.
	Eauth string
	// Roots are the authorities to trust. Nil means the system's.
	Roots *x509.CertPool
	// Dial opens connections. Nil means the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

const (
	// quickCall bounds a call that the master answers by itself, so that a
	// master that hangs is named as soon as one that refuses connections.
	quickCall = 15 * time.Second
	// slowCall bounds a call that waits for minions or starts a runner.
	slowCall = 2 * time.Minute
	maxReply = 256 << 20
)

// OverAPI returns the master behind a salt-api. It does not connect yet.
func OverAPI(options API) *Master {
	wire := http.DefaultTransport.(*http.Transport).Clone()
	wire.TLSClientConfig = &tls.Config{RootCAs: options.Roots, MinVersion: tls.VersionTLS12}
	// CherryPy closes idle connections, and a POST that meets a closed one cannot be sent again.
	wire.DisableKeepAlives = true
	if wire.DialContext = options.Dial; options.Dial == nil {
		wire.DialContext = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	}
	options.URL = strings.TrimRight(options.URL, "/")
	via := &api{API: options, client: &http.Client{
		Transport: wire,
		// Following one would hand the password or the token to another server.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	via.logins = newSharer(0, via.login)
	return newMaster(via, newPinger(via, 200*time.Millisecond, 12))
}

type api struct {
	API
	client *http.Client
	logins *share.Sharer[string, string]

	mu    sync.Mutex
	token string
}

// lowstate is one call, in salt-api's own terms.
type lowstate struct {
	Client     string                     `json:"client"`
	Function   string                     `json:"fun"`
	Match      string                     `json:"match,omitempty"`
	JID        string                     `json:"jid,omitempty"`
	Target     []string                   `json:"tgt,omitempty"`
	TargetType string                     `json:"tgt_type,omitempty"`
	Args       []json.RawMessage          `json:"arg,omitempty"`
	Kwargs     map[string]json.RawMessage `json:"kwarg,omitempty"`
	Timeout    int                        `json:"timeout,omitempty"`
	Gather     int                        `json:"gather_job_timeout,omitempty"`
}

var errUnauthorized = errors.New("401 from salt-api")

// call logs in again after a 401, which salt-api gives for a stale token and
// for a missing permission alike. Nothing has run when it does.
func (a *api) call(ctx context.Context, limit time.Duration, low lowstate) (json.RawMessage, error) {
	a.mu.Lock()
	token := a.token
	a.mu.Unlock()
	if token != "" {
		if reply, err := a.post(ctx, limit, "/", token, low); !errors.Is(err, errUnauthorized) {
			return reply, err
		}
	}
	token, err := a.logins.Do(ctx, token)
	if err != nil {
		return nil, err
	}
	reply, err := a.post(ctx, limit, "/", token, low)
	if errors.Is(err, errUnauthorized) {
		permission := fmt.Sprintf("{'@%s': [%s]}", low.Client, low.Function)
		if low.Target != nil {
			permission = low.Function
		}
		return nil, refusal.Invalid.Errorf("salt-api does not let %s run %s. Add %s to that user's external_auth list in the master's config.", a.Username, low.Function, permission)
	}
	return reply, err
}

// login returns a token that is none of the stale ones.
func (a *api) login(ctx context.Context, stale []string) (string, error) {
	a.mu.Lock()
	token := a.token
	a.mu.Unlock()
	if token != "" && !slices.Contains(stale, token) {
		return token, nil
	}
	eauth := cmp.Or(a.Eauth, "pam")
	reply, err := a.post(ctx, quickCall, "/login", "", map[string]string{"username": a.Username, "password": a.Password, "eauth": eauth})
	if errors.Is(err, errUnauthorized) {
		return "", refusal.Invalid.Errorf("salt-api refused the login of %s with eauth %s. Check salt.api.username, password and eauth against the master's external_auth.", a.Username, eauth)
	} else if err != nil {
		return "", err
	}
	var session struct{ Token string }
	if json.Unmarshal(reply, &session) != nil || session.Token == "" {
		return "", refusal.Invalid.Errorf("The login at %s gave no token. Check that salt.api.url points at salt-api.", a.URL)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.token = session.Token
	return a.token, nil
}

// errorPage finds the reason in CherryPy's error pages, which are HTML whatever was asked for.
var errorPage = regexp.MustCompile(`(?s)<p>(.*?)</p>`)

// post returns the first element of the reply's "return" list.
func (a *api) post(ctx context.Context, limit time.Duration, path, token string, body any) (json.RawMessage, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, fmt.Errorf("encode a salt-api request: %w", err)
	}
	bounded, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s", limit))
	defer cancel()
	request, err := http.NewRequestWithContext(bounded, http.MethodPost, a.URL+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, fmt.Errorf("build a salt-api request: %w", err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	if token != "" {
		request.Header.Set("X-Auth-Token", token)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return nil, a.unreachable(ctx, err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch status := response.StatusCode; {
	case err != nil:
		return nil, a.unreachable(ctx, err)
	case len(reply) > maxReply:
		return nil, refusal.TooLarge.Errorf("salt-api's answer is larger than %d MiB. Target fewer minions at once.", maxReply>>20)
	case status == http.StatusUnauthorized:
		return nil, errUnauthorized
	case status != http.StatusOK:
		reason := response.Status
		if found := errorPage.FindSubmatch(reply); found != nil {
			reason += ": " + excerpt(html.UnescapeString(string(found[1])))
		}
		if status >= 500 {
			return nil, a.unreachable(ctx, errors.New(reason))
		}
		return nil, refusal.Invalid.Errorf("salt-api at %s answered %s. Check salt.api.url, and that the master has `netapi_enable_clients: [local, local_async, wheel, runner]`.", a.URL, strings.TrimSuffix(reason, "."))
	}
	var envelope struct{ Return []json.RawMessage }
	if json.Unmarshal(reply, &envelope) != nil || len(envelope.Return) == 0 {
		return nil, refusal.Invalid.Errorf("%s did not answer as salt-api does. Check salt.api.url.", a.URL)
	}
	return envelope.Return[0], nil
}

func (a *api) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return refusal.Invalid.Errorf("The certificate of salt-api at %s is not trusted (%w). Put its authority's certificate in salt.api.caFile.", a.URL, err)
	}
	return refusal.Unavailable.Errorf("The Salt master is unreachable from muster at %s (%w). Check salt.api.url, and that salt-api and salt-master are running.", a.URL, err)
}

func (a *api) wheel(ctx context.Context, limit time.Duration, function, match string) (json.RawMessage, error) {
	reply, err := a.call(ctx, limit, lowstate{Client: "wheel", Function: function, Match: match})
	if err != nil {
		return nil, err
	}
	var event struct {
		Data struct {
			Return  json.RawMessage
			Success bool
		}
	}
	if err := decode(function, reply, &event); err != nil {
		return nil, err
	}
	if !event.Data.Success {
		return nil, refusal.Invalid.Errorf("%s failed on the Salt master: %s. Look at the master's log.", function, lastLine(asText(event.Data.Return)))
	}
	return event.Data.Return, nil
}

func (a *api) printKeys(ctx context.Context, match string) (json.RawMessage, error) {
	return a.wheel(ctx, quickCall, "key.print", match)
}

func (a *api) acceptKeys(ctx context.Context, match string) error {
	_, err := a.wheel(ctx, slowCall, "key.accept", match)
	return err
}

func (a *api) deleteKeys(ctx context.Context, match string) error {
	_, err := a.wheel(ctx, slowCall, "key.delete", match)
	return err
}

func (a *api) masterKey(ctx context.Context) (string, error) {
	reply, err := a.wheel(ctx, quickCall, "key.master_key_str", "")
	if err != nil {
		return "", err
	}
	var keys struct{ Local map[string]string }
	err = decode("key.master_key_str", reply, &keys)
	return keys.Local["master.pub"], err
}

// version uses manage.versions because the quicker salt.cmd runner would let
// muster's login run anything on the master.
func (a *api) version(ctx context.Context) (string, error) {
	reply, err := a.call(ctx, slowCall, lowstate{Client: "runner", Function: "manage.versions"})
	if err != nil {
		return "", err
	}
	var versions struct{ Master string }
	err = decode("manage.versions", reply, &versions)
	return versions.Master, err
}

func (a *api) ask(ctx context.Context, ids []string, patience time.Duration, function string, args ...string) (map[string]json.RawMessage, error) {
	seconds := int(patience.Seconds())
	low := lowstate{Client: "local", Function: function, Target: ids, TargetType: "list", Timeout: seconds, Gather: seconds}
	for _, arg := range args {
		low.Args = append(low.Args, JSON(arg))
	}
	reply, err := a.call(ctx, slowCall, low)
	if err != nil {
		return nil, err
	}
	var replies map[string]json.RawMessage
	err = decode(function, reply, &replies)
	return replies, err
}

func (a *api) publish(ctx context.Context, ids []string, job Job) (string, error) {
	reply, err := a.call(ctx, slowCall, lowstate{Client: "local_async", Function: job.Function, Target: ids, TargetType: "list", Args: job.Args, Kwargs: job.Kwargs})
	if err != nil {
		return "", err
	}
	var published struct{ JID string }
	err = decode(job.Function, reply, &published)
	return published.JID, err
}

func (a *api) listJob(ctx context.Context, jid string) (json.RawMessage, error) {
	return a.call(ctx, slowCall, lowstate{Client: "runner", Function: "jobs.list_job", JID: jid})
}

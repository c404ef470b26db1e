package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
)

// answerTimeout bounds the wait for a server that took the request and fell silent.
const answerTimeout = 2 * time.Minute

// inOnePass reads what the server's encoding/json wrote. That package would
// first scan a whole answer, only to word its errors as it always has.
var inOnePass = jsonv2.JoinOptions(json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false))

// Client calls one muster server.
type Client struct {
	url, token string
	http       *http.Client
	// OnBreak, if set, is told once each time a stream breaks off and cannot
	// be resumed at the first try.
	OnBreak func(error)
}

// NewClient returns a client for the server at address. A nil trust means the
// system's certificate authorities.
func NewClient(address, token string, trust *tls.Config) (*Client, error) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, refusal.Invalid.Errorf("The server's address must look like https://muster.example.org:8000.")
	}
	return &Client{
		url:   strings.TrimRight(parsed.String(), "/"),
		token: strings.TrimSpace(token),
		http: &http.Client{
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust,
				TLSHandshakeTimeout: 30 * time.Second, ResponseHeaderTimeout: answerTimeout,
			},
			// A redirect would turn a POST into a GET, whose 200 would pass for success.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// URL returns the server's address.
func (c *Client) URL() string { return c.url }

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Call sends req to the server. What the server refuses comes back as a
// refusal of the same kind; no answer is refusal.Unavailable.
func (e Endpoint[Req, Resp]) Call(ctx context.Context, c *Client, req Req) (Resp, error) {
	var resp Resp
	request, err := c.newRequest(ctx, Route(e), req)
	if err != nil {
		return resp, err
	}
	body, err := c.send(request, "application/json")
	if err != nil {
		return resp, err
	}
	defer body.Close()
	if err := jsonv2.UnmarshalRead(body, &resp, inOnePass); err != nil {
		return resp, refusal.Unavailable.Errorf("The answer from %s broke off: %w.", c.url, err)
	}
	return resp, nil
}

func (c *Client) newRequest[Req any](ctx context.Context, route Route, req Req) (*http.Request, error) {
	path, header, err := route.locate(req)
	if err != nil {
		return nil, err
	}
	var body []byte
	if hasBody(route.Method) {
		if body, err = json.Marshal(req); err != nil {
			return nil, fmt.Errorf("encode the request: %w", err)
		}
		header.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequestWithContext(ctx, route.Method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("build the request: %w", err)
	}
	header.Set("Authorization", "Bearer "+c.token)
	request.Header = header
	return request, nil
}

// send returns the body of a successful answer of the given media type.
func (c *Client) send(request *http.Request, mediaType string) (io.ReadCloser, error) {
	response, err := c.http.Do(request)
	if err != nil {
		if ended := request.Context().Err(); ended != nil {
			return nil, ended
		}
		return nil, refusal.Unavailable.Errorf("The muster server at %s gave no answer: %w.", c.url, errors.Unwrap(err))
	}
	if response.StatusCode/100 == 2 && strings.HasPrefix(response.Header.Get("Content-Type"), mediaType) {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refused Error
	if json.NewDecoder(io.LimitReader(response.Body, DefaultMaxBody)).Decode(&refused) == nil && refused.Kind != "" {
		return nil, refused.Err()
	}
	if to := response.Header.Get("Location"); to != "" {
		return nil, refusal.Invalid.Errorf("%s redirects to %s. Use the server's final address.", c.url, to)
	}
	return nil, refusal.Unavailable.Errorf("%s answered %q, and not as muster does. Check the address and any proxy in between.", c.url, response.Status)
}

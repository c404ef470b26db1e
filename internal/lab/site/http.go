package site

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
)

// Answer is an HTTP response, read whole.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Err is nil for a status of 2xx.
func (a Answer) Err() error {
	if a.Status/100 != 2 {
		return fmt.Errorf("status %d: %.2000s", a.Status, a.Body)
	}
	return nil
}

// WantOK fails the test unless the status is 2xx.
func (a Answer) WantOK(t testing.TB) Answer {
	t.Helper()
	must(t, a.Err())
	return a
}

// Want fails the test unless the answer has the status and its body holds all the texts.
func (a Answer) Want(t testing.TB, status int, texts ...string) Answer {
	t.Helper()
	if a.Status != status {
		t.Fatalf("status %d, want %d: %.2000s", a.Status, status, a.Body)
	}
	WantText(t, a.Body, texts...)
	return a
}

// Decode returns the JSON of a successful answer.
func Decode[T any](t testing.TB, a Answer) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(a.WantOK(t).Body), &value))
	return value
}

// Do sends a request as the admin. A body that is a string goes as it is, and any other but nil
// as JSON. headers are pairs of name and value; an empty value removes a header, such as Authorization.
func (s *Server) Do(t testing.TB, method, path string, body any, headers ...string) Answer {
	t.Helper()
	answer, err := s.Try(method, path, body, headers...)
	must(t, err)
	return answer
}

// Try is Do for a server that may be down.
func (s *Server) Try(method, path string, body any, headers ...string) (Answer, error) {
	return send(method, s.URL+path, body, append([]string{"Authorization", "Bearer " + s.Token}, headers...))
}

// setUp posts a request that is safe to repeat, and rides out a store that a busy machine has stalled.
func (s *Server) setUp(t testing.TB, path string, body any) {
	t.Helper()
	lab.Eventually(t, func() error {
		answer := s.Do(t, http.MethodPost, path, body)
		if answer.Status != http.StatusServiceUnavailable {
			answer.WantOK(t)
		}
		return answer.Err()
	})
}

func send(method, url string, body any, headers []string) (Answer, error) {
	var content []byte
	if text, ok := body.(string); ok {
		content = []byte(text)
	} else if body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return Answer{}, err
		}
	}
	request, err := http.NewRequest(method, url, bytes.NewReader(content))
	if err != nil {
		return Answer{}, err
	}
	request.Close = true // a kept connection would be stale after a restart
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i+1] == "" {
			request.Header.Del(headers[i])
		}
	}
	client := http.Client{Timeout: lab.Patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}

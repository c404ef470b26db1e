package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/refusal"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := NewClient(server.URL+"/", "token\n", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

var numbers = Stream[struct{}, int]{Method: http.MethodGet, Path: "/numbers"}

func TestBrokenStreamResumesWithNothingLostOrRepeated(t *testing.T) {
	outage := true
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		switch last := r.Header.Get("Last-Event-ID"); {
		case last == "":
			fmt.Fprint(w, ":\n\nid: 1\ndata: 10\n\nid: 2\ndata: 2") // cut in the middle of 20
		case last == "1" && outage:
			outage = false
			w.WriteHeader(http.StatusBadGateway)
		case last == "1":
			fmt.Fprint(w, "id: 2\ndata: 20\n\nevent: end\ndata: {}\n\n")
		default:
			t.Errorf("resumed after %q", last)
		}
	})
	breaks := 0
	client.OnBreak = func(error) { breaks++ }
	var got []int
	for n, err := range numbers.Follow(t.Context(), client, struct{}{}) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, n)
	}
	if !slices.Equal(got, []int{10, 20}) || breaks != 1 {
		t.Fatalf("got %v and %d reports of a break", got, breaks)
	}
}

func TestStreamEndsWithTheServersRefusal(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "event: error\ndata: {\"error\":\"Gone.\",\"kind\":\"not_found\"}\n\n")
	})
	var last error
	for _, last = range numbers.Follow(t.Context(), client, struct{}{}) {
		continue
	}
	if !refusal.Is(last, refusal.NotFound) {
		t.Fatalf("got %v", last)
	}
}

func TestOnlyMustersOwnAnswerCountsAsSuccess(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"not as muster does": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") },
		"redirects to":       func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		"broke off": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"a":`)
		},
	} {
		_, err := Endpoint[struct{}, struct{}]{Method: http.MethodPost, Path: "/x"}.Call(t.Context(), clientOf(t, handler), struct{}{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

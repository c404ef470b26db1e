package api

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/refusal"
)

type paging struct {
	Limit int `json:"-" query:"limit"`
}

type sample struct {
	paging
	Name  string    `json:"-" params:"name"`
	Hosts []string  `json:"-" query:"host"`
	Force bool      `json:"-" query:"force"`
	Since time.Time `json:"-" query:"since"`
	After int64     `json:"-" query:"after" header:"Last-Event-ID"`
	Task  string    `json:"task"`
	Login struct {
		Port int `json:"port"`
	} `json:"login"`
}

func incoming(query, body string) Incoming {
	return Incoming{Path: func(string) string { return "n" }, Header: http.Header{}.Get, RawQuery: query, Body: []byte(body)}
}

func TestRequestArrivesAsItWasSent(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := rapid.StringN(1, 20, -1)
		sent := sample{
			paging: paging{rapid.Int().Draw(t, "limit")},
			Name:   text.Draw(t, "name"), Hosts: rapid.SliceOf(text).Draw(t, "hosts"), Force: rapid.Bool().Draw(t, "force"),
			Since: time.UnixMilli(rapid.Int64Range(0, 1<<42).Draw(t, "since")), After: rapid.Int64().Draw(t, "after"),
			Task: rapid.String().Draw(t, "task"),
		}
		target, header, err := Route{Path: "/things/:name"}.locate(sent)
		if err != nil {
			t.Fatal(err)
		}
		path, query, _ := strings.Cut(target, "?")
		segments := strings.Split(path, "/")
		if len(segments) != 3 {
			t.Fatalf("the name escaped its segment: %s", path)
		}
		body, _ := json.Marshal(sent)
		got, err := Incoming{Path: func(string) string { return segments[2] }, Header: header.Get, RawQuery: query, Body: body}.Decode[sample]()
		if diff := cmp.Diff(sent, got, cmpopts.EquateEmpty(), cmp.AllowUnexported(sample{})); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ query, body, want string }{
		{body: `{"taks": "x"}`, want: `unknown field "taks". Did you mean "task"?`},
		{body: `{"port": 22}`, want: `"port" is at the wrong level`},
		{body: "{\n\"login\": {\"port\": \"22\"}}", want: "Line 2: login.port must be a whole number, not a JSON string"},
		{body: `{"login": {"port": 22.5}}`, want: "Line 1: login.port cannot be read as a whole number."},
		{body: `{"task": true}`, want: "task must be a string in quotes, not a JSON bool"},
		{body: `{"t_ask": "x"}`, want: `unknown field "t_ask"`},
		{body: "{\"login\": {\"port\": 22,\n\"port\": 23}}", want: "Line 2: login.port is given twice"},
		{body: `{"task": "a", "Task": "b"}`, want: "Task is given twice"},
		{body: `{"task": "\ud83d is half a character"}`, want: "not JSON: line 1: invalid surrogate pair in string."},
		{body: `{"task": "pass\word"}`, want: "not JSON: line 1: invalid escape sequence in string."},
		{body: `[]`, want: "the body must be an object"},
		{body: "{\n\n\"task\": x}", want: "not JSON: line 3"},
		{body: `{"task": "x`, want: "ends in the middle"},
		{body: `{} {}`, want: "Send one value"},
		{body: "{\"task\": \"caf\xe9\"}", want: "not UTF-8"},
		{body: strings.Repeat("[", 100_000), want: "the body must be an object, not a JSON array"},
		{query: "limt=3", want: `Did you mean "limit"?`},
		{query: "limit=many", want: `limit must be a whole number, not "many"`},
		{query: "limit=1&limit=2", want: "Give it once"},
		{query: "since=yesterday", want: "must be a time"},
		{query: "limit=%zz", want: "query string cannot be read"},
	} {
		_, err := incoming(c.query, c.body).Decode[sample]()
		if !refusal.Is(err, refusal.Invalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q %.40q: got %v, want %q", c.query, c.body, err, c.want)
		}
	}
}

func TestBodyAsWindowsSavesItIsRead(t *testing.T) {
	got, err := incoming("force", "\ufeff{\r\n  \"Task\": \"x\" \r\n}\r\n").Decode[sample]()
	if err != nil || got.Task != "x" || !got.Force {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestLastEventIDWinsOverTheQuery(t *testing.T) {
	in := incoming("after=3", "")
	in.Header = func(string) string { return "9" }
	if got, err := in.Decode[sample](); err != nil || got.After != 9 {
		t.Fatalf("got %d, %v", got.After, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("limit=1&host=a&host=b&force", `{"task":"x","login":{"port":22}}`)
	f.Add("since=2030-01-01T00:00:00Z", "\ufeff[")
	f.Fuzz(func(t *testing.T, query, body string) {
		if _, err := incoming(query, body).Decode[sample](); err != nil && !refusal.Is(err, refusal.Invalid) {
			t.Fatalf("not a refusal: %v", err)
		}
	})
}

package api

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
)

// The struct tags that put a field outside the body.
const (
	inPath   = "params"
	inQuery  = "query"
	inHeader = "header"
)

// parameter is a request field that travels outside the body.
type parameter struct {
	in, name string
	field    reflect.StructField
}

// parameters lists those of a request type. Headers come last, so that a
// resumed stream's Last-Event-ID wins over the query it was opened with.
func parameters(request reflect.Type) []parameter {
	var found []parameter
	for _, in := range []string{inPath, inQuery, inHeader} {
		for _, field := range reflect.VisibleFields(request) {
			if name := field.Tag.Get(in); name != "" {
				found = append(found, parameter{in, name, field})
			}
		}
	}
	return found
}

func hasBody(method string) bool { return method != http.MethodGet && method != http.MethodDelete }

// Incoming is a request as it arrived.
type Incoming struct {
	// Path returns a path parameter, still escaped.
	Path     func(name string) string
	Header   func(name string) string
	RawQuery string
	Body     []byte
}

// Decode builds a Req from an incoming request. An unknown field or query key
// is refused: a misspelt filter or dryRun must not be taken for an absent one.
func (in Incoming) Decode[Req any]() (Req, error) {
	var req Req
	if err := DecodeJSON(in.Body, &req); err != nil {
		return req, err
	}
	query, err := url.ParseQuery(in.RawQuery)
	if err != nil {
		return req, refusal.Invalid.Errorf("The query string cannot be read: %w.", err)
	}
	var known []string
	for _, p := range parameters(reflect.TypeFor[Req]()) {
		var texts []string
		switch p.in {
		case inPath:
			text, err := url.PathUnescape(in.Path(p.name))
			if err != nil {
				return req, refusal.Invalid.Errorf("The path cannot be read: %w.", err)
			}
			texts = []string{text}
		case inQuery:
			texts, known = query[p.name], append(known, p.name)
		case inHeader:
			texts = []string{in.Header(p.name)}
		}
		if err := p.set(reflect.ValueOf(&req).Elem().FieldByIndex(p.field.Index), texts); err != nil {
			return req, err
		}
	}
	for key := range query {
		if !slices.Contains(known, key) {
			return req, refusal.Invalid.Errorf("This route has no query parameter %q.%s", key, suggest.Hint(key, known))
		}
	}
	return req, nil
}

func (p parameter) set(field reflect.Value, texts []string) error {
	if len(texts) > 1 && field.Kind() != reflect.Slice {
		return refusal.Invalid.Errorf("%s is given %d times. Give it once.", p.name, len(texts))
	}
	for _, text := range texts {
		if text == "" && (p.in != inQuery || field.Kind() != reflect.Bool) {
			continue
		}
		into := field
		if field.Kind() == reflect.Slice {
			field.Set(reflect.Append(field, reflect.Zero(field.Type().Elem())))
			into = field.Index(field.Len() - 1)
		}
		if parse(into, text) != nil {
			return refusal.Invalid.Errorf("%s must be %s, not %q.", p.name, describe(into.Type()), text)
		}
	}
	return nil
}

func parse(into reflect.Value, text string) error {
	switch {
	case into.Type() == reflect.TypeFor[time.Time]():
		at, err := time.Parse(time.RFC3339, text)
		into.Set(reflect.ValueOf(at))
		return err
	case into.Kind() == reflect.Bool:
		// A key with no value, as in ?force, means yes.
		if text == "" {
			text = "true"
		}
		yes, err := strconv.ParseBool(text)
		into.SetBool(yes)
		return err
	case into.CanInt():
		number, err := strconv.ParseInt(text, 10, into.Type().Bits())
		into.SetInt(number)
		return err
	default:
		into.SetString(text)
		return nil
	}
}

// format is the inverse of parameter.set. A zero value gives nothing.
func format(field reflect.Value) []string {
	switch {
	case field.IsZero():
		return nil
	case field.Kind() == reflect.Slice:
		var texts []string
		for _, item := range field.Seq2() {
			texts = append(texts, format(item)...)
		}
		return texts
	case field.CanInt():
		return []string{strconv.FormatInt(field.Int(), 10)}
	}
	if at, ok := reflect.TypeAssert[time.Time](field); ok {
		return []string{at.Format(time.RFC3339Nano)}
	}
	return []string{fmt.Sprint(field.Interface())}
}

// locate returns the path with its query, and the headers, that carry req.
func (r Route) locate[Req any](req Req) (string, http.Header, error) {
	segments, query, header := strings.Split(r.Path, "/"), url.Values{}, http.Header{}
	for _, p := range parameters(reflect.TypeFor[Req]()) {
		field := reflect.ValueOf(req).FieldByIndex(p.field.Index)
		switch p.in {
		case inPath:
			at := slices.Index(segments, ":"+p.name)
			if at < 0 {
				continue
			}
			// An empty segment would name the whole collection.
			if segments[at] = url.PathEscape(fmt.Sprint(field.Interface())); segments[at] == "" {
				return "", nil, refusal.Invalid.Errorf("The %s is empty.", p.name)
			}
		case inQuery:
			query[p.name] = format(field)
		case inHeader:
			for _, text := range format(field) {
				header.Add(p.name, text)
			}
		}
	}
	return strings.TrimSuffix(strings.Join(segments, "/")+"?"+query.Encode(), "?"), header, nil
}

package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
)

// DecodeJSON reads one JSON value strictly, and words each mistake for the
// person who sent it. An empty body leaves into as it is. No value is quoted
// back, since it may be a secret.
func DecodeJSON[T any](body []byte, into *T) error {
	body = []byte(plain.Text(string(body)))
	if !utf8.Valid(body) {
		return refusal.Invalid.Errorf("The body is not UTF-8 text. Save it as UTF-8.")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil && len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return refusal.Invalid.Errorf("The body goes on after its JSON value ends on line %d. Send one value.", lineAt(body, decoder.InputOffset()))
	}
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return refusal.Invalid.Errorf("The body ends in the middle of its JSON value. Check for a missing quote or bracket.")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return refusal.Invalid.Errorf("The body is not JSON: line %d: %w.", lineAt(body, syntax.Offset), syntax)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return refusal.Invalid.Errorf("Line %d: %s must be %s, not a JSON %s.",
			lineAt(body, wrong.Offset), cmp.Or(wrong.Field, "the body"), describe(wrong.Type), wrong.Value)
	}
	// encoding/json has no error type for an unknown field.
	if name, unquoteErr := strconv.Unquote(strings.TrimPrefix(err.Error(), "json: unknown field ")); unquoteErr == nil {
		names := fieldNames(reflect.TypeFor[T](), map[reflect.Type]bool{})
		if nearest, _ := suggest.Nearest(name, names); strings.EqualFold(nearest, name) {
			return refusal.Invalid.Errorf("The field %q is at the wrong level of the body. /api/v1/openapi.json shows where it goes.", name)
		}
		return refusal.Invalid.Errorf("The body has an unknown field %q.%s", name, suggest.Hint(name, names))
	}
	return refusal.Invalid.Errorf("The body cannot be read: %w.", err)
}

func lineAt(body []byte, offset int64) int {
	return 1 + bytes.Count(body[:min(offset, int64(len(body)))], []byte("\n"))
}

// describe names a type in the words of JSON.
func describe(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return "a time such as 2030-01-31T08:00:00Z"
	case t.Kind() == reflect.String:
		return "a string in quotes"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case zero.CanInt() || zero.CanUint():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Slice:
		return "a list"
	default:
		return "an object"
	}
}

// fieldNames lists the JSON names at every depth of t.
func fieldNames(t reflect.Type, seen map[reflect.Type]bool) []string {
	if kind := t.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
		return fieldNames(t.Elem(), seen)
	}
	if t.Kind() != reflect.Struct || seen[t] {
		return nil
	}
	seen[t] = true
	var names []string
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "-" {
			continue
		}
		if name != "" {
			names = append(names, name)
		}
		names = append(names, fieldNames(field.Type, seen)...)
	}
	return names
}

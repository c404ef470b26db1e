package api

import (
	"bytes"
	"cmp"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
)

// strictly takes a field's name in any case, but in no other spelling.
var strictly = json.JoinOptions(json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true), jsonv1.MatchCaseSensitiveDelimiter(true))

// DecodeJSON reads one JSON value strictly, and words each mistake for the
// person who sent it. An empty body leaves into as it is. No value is quoted
// back, since it may be a secret.
func DecodeJSON[T any](body []byte, into *T) error {
	body = []byte(plain.Text(string(body)))
	if !utf8.Valid(body) {
		return refusal.Invalid.Errorf("The body is not UTF-8 text. Save it as UTF-8.")
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body), strictly)
	err := json.UnmarshalDecode(decoder, into)
	if end := decoder.InputOffset(); err == nil && len(bytes.TrimSpace(body[end:])) > 0 {
		return refusal.Invalid.Errorf("The body goes on after its JSON value ends on line %d. Send one value.", lineAt(body, end))
	}
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	syntax, malformed := errors.AsType[*jsontext.SyntacticError](err)
	wrong, misfit := errors.AsType[*json.SemanticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return refusal.Invalid.Errorf("The body ends in the middle of its JSON value. Check for a missing quote or bracket.")
	case malformed && errors.Is(err, jsontext.ErrDuplicateName):
		return refusal.Invalid.Errorf("Line %d: %s is given twice. Give it once.", lineAt(body, syntax.ByteOffset), place(syntax.JSONPointer))
	case malformed:
		return refusal.Invalid.Errorf("The body is not JSON: line %d: %s.", lineAt(body, syntax.ByteOffset), quotedEscape.ReplaceAllString(syntax.Err.Error(), ""))
	case misfit && errors.Is(err, json.ErrUnknownName):
		return unknownField(wrong.JSONPointer.LastToken(), fieldNames(reflect.TypeFor[T](), map[reflect.Type]bool{}))
	case misfit && wrong.Err == nil:
		return refusal.Invalid.Errorf("Line %d: %s must be %s, not a JSON %s.",
			lineAt(body, wrong.ByteOffset), place(wrong.JSONPointer), describe(wrong.GoType), kinds[wrong.JSONKind])
	case misfit:
		return refusal.Invalid.Errorf("Line %d: %s cannot be read as %s.", lineAt(body, wrong.ByteOffset), place(wrong.JSONPointer), describe(wrong.GoType))
	}
	return refusal.Invalid.Errorf("The body cannot be read: %w.", err)
}

// quotedEscape is where a syntax error shows a bad escape, with the text after it.
var quotedEscape = regexp.MustCompile(" [`\"]\\\\.*[`\"]")

var kinds = map[jsontext.Kind]string{'"': "string", '0': "number", 't': "bool", 'f': "bool", '{': "object", '[': "array"}

// place names a value as in hosts.2.login.port.
func place(at jsontext.Pointer) string {
	return cmp.Or(strings.Join(slices.Collect(at.Tokens()), "."), "the body")
}

func unknownField(name string, known []string) error {
	if nearest, _ := suggest.Nearest(name, known); strings.EqualFold(nearest, name) {
		return refusal.Invalid.Errorf("The field %q is at the wrong level of the body. /api/v1/openapi.json shows where it goes.", name)
	}
	return refusal.Invalid.Errorf("The body has an unknown field %q.%s", name, suggest.Hint(name, known))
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

// Package refusal holds the errors whose text is meant for the person who asked.
//
// A refusal says what happened and what to do next. Front ends show its text
// as it is; any other error is logged and shown only in outline.
package refusal

import (
	"errors"
	"fmt"
)

// Kind tells a front end which status or exit code a refusal deserves.
type Kind string

// The kinds of refusal.
const (
	Invalid         Kind = "invalid"
	Unauthenticated Kind = "unauthenticated"
	Forbidden       Kind = "forbidden"
	NotFound        Kind = "not_found"
	Conflict        Kind = "conflict"
	TooLarge        Kind = "too_large"
	TooMany         Kind = "too_many"
	// Unavailable means that a system muster depends on gave no answer. A
	// write that ends this way may or may not have happened.
	Unavailable Kind = "unavailable"
)

// Error is a refusal.
type Error struct {
	Kind Kind
	err  error
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// Errorf returns a refusal of this kind. It formats as fmt.Errorf does.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{Kind: k, err: fmt.Errorf(format, args...)}
}

// As returns the outermost refusal in err's chain, or nil.
func As(err error) *Error {
	found, _ := errors.AsType[*Error](err)
	return found
}

// Is reports whether err is a refusal of the given kind.
func Is(err error, kind Kind) bool {
	found := As(err)
	return found != nil && found.Kind == kind
}

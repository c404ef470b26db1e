package ops

import (
	"context"
	"regexp"
	"unicode/utf8"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// Named is the request of an action on one stored thing.
type Named struct {
	Name string `json:"-" params:"name"`
}

// plainName leaves out what has a meaning in a target, a range or a path.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN._-]*$`)

// maxName is not in the pattern, where it would cost every command 10 ms and 10 MB to compile.
const maxName = 253

// checkName refuses a name that could not be typed as one word everywhere.
func checkName(what, name string) error {
	if utf8.RuneCountInString(name) <= maxName && plainName.MatchString(name) {
		return nil
	}
	return refusal.Invalid.Errorf("%.80q cannot be the name of a %s. Use up to 253 letters, digits, dots, dashes and underscores, and do not start with a dot or dash.", name, what)
}

// asAdmin makes a change that only admins may make, and audits it. change may
// fill in the act, such as with the hosts that it turned out to concern.
func (o *Ops) asAdmin[T any](ctx context.Context, c Caller, a act, change func(*act) (T, error)) (T, error) {
	if err := o.authorise(ctx, c, store.Admin, a); err != nil {
		var none T
		return none, err
	}
	result, err := change(&a)
	return result, o.audited(ctx, c, a, err)
}

// list returns a page of a collection to a caller who has the role.
func (o *Ops) list[T any](ctx context.Context, c Caller, role store.Role, verb string, records store.Collection[T], p store.Paging) (store.Page[T], error) {
	if err := o.authorise(ctx, c, role, act{verb: verb}); err != nil {
		return store.Page[T]{}, err
	}
	return records.Page(ctx, store.Query{}, p)
}

// inUse is the refusal to delete something that user depends on.
func inUse(what, name, user, fix string) error {
	return refusal.Conflict.Errorf("The %s %s is in use by %s. %s", what, name, user, fix)
}

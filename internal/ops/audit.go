package ops

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const auditWithin = 2 * time.Second

// act is an action as the audit trail names it.
type act struct {
	// verb reads like "host.add"; object is the name of what it is done to.
	verb, object string
	// hosts is a host list.
	hosts string
	run   int64
}

// authorise checks the caller's role, and audits a refusal.
func (o *Ops) authorise(ctx context.Context, c Caller, role store.Role, a act) error {
	if err := c.need(role); err != nil {
		return o.audited(ctx, c, a, err)
	}
	return nil
}

// audited records that a change was made, or refused with err, and returns err.
// The change stands even if the entry cannot be stored; the log then has it.
func (o *Ops) audited(ctx context.Context, c Caller, a act, err error) error {
	if store.IsOutage(err) {
		return err
	}
	entry := store.AuditEntry{ID: store.NewID(), Time: time.Now(), Actor: c.Actor, Action: a.verb, Object: clip(a.object), Hosts: a.hosts, Run: a.run}
	if err != nil {
		entry.Refused = clip(err.Error())
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditWithin)
	defer cancel()
	if failure := o.store.Audit().Insert(ctx, entry); failure != nil {
		o.log.Error("audit entry not stored", "actor", c.ID, "action", a.verb, "object", entry.Object, "run", a.run, "refused", entry.Refused, "error", failure)
	}
	return err
}

func clip(text string) string { return plain.Clip(text, 1000) }

// AuditRequest searches the audit trail.
type AuditRequest struct {
	Host string `json:"-" query:"host"`
	// User is a Slack user id, or the name of a token, login, schedule or hook.
	User string `json:"-" query:"user"`
	store.Paging
}

// Audit lists who did or was refused what, newest first.
func (o *Ops) Audit(ctx context.Context, c Caller, r AuditRequest) (store.Page[store.AuditEntry], error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "audit.list"}); err != nil {
		return store.Page[store.AuditEntry]{}, err
	}
	q, err := oneFilter(store.Query{Descending: true}, filter{"host", r.Host, store.AuditOfHost}, filter{"user", r.User, store.AuditOfUser})
	if err != nil {
		return store.Page[store.AuditEntry]{}, err
	}
	if r.Host != "" {
		return o.historyOfHost(ctx, o.store.Audit(), store.AuditOfHost, r.Host, r.Paging)
	}
	return o.store.Audit().Page(ctx, q, r.Paging)
}

// historyOfHost lists the records of a host, given by name, even if it has been
// deleted, or by address. Anything else is refused: an empty list would say that
// nothing has happened there.
func (o *Ops) historyOfHost[T any](ctx context.Context, records store.Collection[T], of func(string) store.Query, host string, p store.Paging) (store.Page[T], error) {
	host = strings.TrimSpace(host)
	q := of(host)
	q.Limit = 1
	found, err := records.Count(ctx, q)
	if err == nil && found == 0 {
		var names []string
		if names, err = o.fleet.ResolveNames(ctx, []string{host}, nil); len(names) > 1 {
			err = refusal.Invalid.Errorf("%.80q is %d hosts, and history is listed for one at a time. Name one, such as %s.", host, len(names), names[0])
		} else if err == nil {
			q = of(names[0])
		}
	}
	if err != nil {
		return store.Page[T]{}, err
	}
	return records.Page(ctx, q, p)
}

// filter is one way to narrow a list. It applies if its value is not empty.
type filter struct {
	name, value string
	query       func(string) store.Query
}

// oneFilter returns the query of the filter that applies, or all. Each is one
// index, which keeps a list fast however long the history, so two are refused.
func oneFilter(all store.Query, filters ...filter) (store.Query, error) {
	switch filters = slices.DeleteFunc(filters, func(f filter) bool { return f.value == "" }); len(filters) {
	case 0:
		return all, nil
	case 1:
		return filters[0].query(filters[0].value), nil
	}
	return all, refusal.Invalid.Errorf("Filter by %s or by %s, not by both.", filters[0].name, filters[1].name)
}

package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/gslave"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/store"
)

func gslaveSpec(h gslave.Host) HostSpec {
	login := LoginSpec{Username: h.Login.Username, Port: h.Login.Port}
	login.Password, login.SSHKey = h.Login.Password, h.Login.SSHKey
	// gslave does not look at the key when there is a password.
	if login.Password != "" && login.SSHKey != "" && remote.CheckLogin(remote.Login{PrivateKey: login.SSHKey}) != nil {
		login.SSHKey = ""
	}
	return HostSpec{Hostname: h.Hostname, Address: h.Address, Groups: []string{h.Group}, Login: login}
}

// PutGslaveHosts is PutHosts for hosts in gslave's form, where each must have a
// password or a key. As in gslave, a host also replaces one of another name at
// its address and port; else a group would run twice on that machine.
func (o *Ops) PutGslaveHosts(ctx context.Context, c Caller, hosts []gslave.Host) (HostsStored, error) {
	var r HostsRequest
	for _, h := range hosts {
		if h.Login.Password == "" && h.Login.SSHKey == "" && c.Is(store.Admin) {
			return HostsStored{}, refusal.Invalid.Errorf("The host %.80q has neither login.password nor login.sshKey. Give one, or use a named credential through /api/v1/hosts.", cmp.Or(h.Hostname, h.Address))
		}
		r.Hosts = append(r.Hosts, gslaveSpec(h))
	}
	if !c.Is(store.Admin) {
		return o.PutHosts(ctx, c, r) // which refuses
	}
	renamed, err := o.renamedHosts(ctx, r.Hosts)
	if err != nil {
		return HostsStored{}, o.audited(ctx, c, act{verb: "host.put"}, err)
	}
	stored, err := o.PutHosts(ctx, c, r)
	if err == nil && len(renamed) > 0 {
		_, err = o.DeleteHosts(ctx, c, Named{Name: hostlist.Fold(renamed)})
	}
	return stored, err
}

// renamedHosts returns the stored hosts that specs bring back under other names,
// and passes their pinned keys on. It refuses if one of them cannot be deleted.
func (o *Ops) renamedHosts(ctx context.Context, specs []HostSpec) (names []string, err error) {
	given, at := map[string]bool{}, map[string][]*HostSpec{}
	for i, spec := range specs {
		given[store.HostID(strings.TrimSpace(cmp.Or(spec.Hostname, spec.Address)))] = true
		address := strings.ToLower(strings.TrimSpace(cmp.Or(spec.Address, spec.Hostname)))
		at[address] = append(at[address], &specs[i])
	}
	stored, err := o.store.HostBriefs().List(ctx, store.Query{})
	if err != nil {
		return nil, err
	}
	var renamed []store.HostBrief
	for _, old := range stored {
		rivals := at[strings.ToLower(cmp.Or(old.Address, old.Hostname))]
		if len(rivals) == 0 || given[store.HostID(old.Hostname)] || old.Jump != "" {
			continue
		}
		target, err := o.fleet.Target(ctx, old.Hostname)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(rivals, func(s *HostSpec) bool { return cmp.Or(s.Login.Port, 22) == target.Port }); i >= 0 {
			whole, err := o.store.Hosts().Get(ctx, store.HostID(old.Hostname))
			if err != nil {
				return nil, err
			}
			rivals[i].HostKeys, renamed = whole.HostKeys, append(renamed, old)
		}
	}
	uses, err := o.usesOf(ctx, renamed)
	return fleet.BriefNames(renamed), cmp.Or(err, firstUse(uses))
}

// HostMatch selects the hosts in which one field has a value.
type HostMatch struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (o *Ops) matchingHosts(ctx context.Context, m HostMatch) (names []string, err error) {
	key, value := strings.ToLower(strings.TrimSpace(m.Key)), strings.TrimSpace(m.Value)
	unindexed := map[string]func(store.Host) string{
		"status":         func(h store.Host) string { return string(h.Facts.Status) },
		"login.username": func(h store.Host) string { return h.Login.Username },
		"login.port":     func(h store.Host) string { return strconv.Itoa(h.Login.Port) },
	}
	var hosts []store.Host
	switch {
	case key == "" || value == "":
		err = refusal.Invalid.Errorf(`Give both a key and a value, as in {"key": "hostname", "value": "gpu01"}.`)
	case key == "hostname":
		hosts, err = o.store.Hosts().Find(ctx, store.HostID(value))
	case key == "group":
		hosts, err = o.store.Hosts().List(ctx, store.HostsInGroup(value))
	case key == "address":
		if hosts, err = o.store.Hosts().List(ctx, store.HostsAtAddress(value)); err == nil && len(hosts) == 0 {
			hosts, err = o.store.Hosts().Find(ctx, store.HostID(value))
			hosts = slices.DeleteFunc(hosts, func(h store.Host) bool { return h.Address != "" })
		}
	case unindexed[key] != nil:
		hosts, err = o.store.Hosts().List(ctx, store.Query{})
		hosts = slices.DeleteFunc(hosts, func(h store.Host) bool { return unindexed[key](h) != value })
	default:
		err = refusal.Invalid.Errorf("Hosts cannot be selected by %.80q. Use hostname, address, group, %s.", m.Key, strings.Join(slices.Sorted(maps.Keys(unindexed)), ", "))
	}
	if err == nil && len(hosts) == 0 {
		err = refusal.NotFound.Errorf("No host has the %s %.80q, so nothing was done.", key, value)
	}
	return fleet.Names(hosts), err
}

// RefreshMatchingHosts is RefreshFacts for the hosts that match, or for all if m is empty.
func (o *Ops) RefreshMatchingHosts(ctx context.Context, c Caller, m HostMatch) (store.Run, error) {
	if m == (HostMatch{}) || !c.Is(store.Operator) {
		return o.RefreshFacts(ctx, c, FactsRequest{})
	}
	names, err := o.matchingHosts(ctx, m)
	if err != nil {
		return store.Run{}, err
	}
	return o.gatherFacts(ctx, c, names)
}

// DeleteMatchingHost deletes the one host that matches. gslave deletes the
// first of several; here that is refused, as nobody can tell which it would be.
func (o *Ops) DeleteMatchingHost(ctx context.Context, c Caller, m HostMatch) (HostsChanged, error) {
	a := act{verb: "host.delete", object: m.Key + "=" + m.Value}
	if err := o.authorise(ctx, c, store.Admin, a); err != nil {
		return HostsChanged{}, err
	}
	names, err := o.matchingHosts(ctx, m)
	if len(names) > 1 {
		err = refusal.Invalid.Errorf("That matches %.200s, so nothing was deleted. Delete each by its hostname.", hostlist.Fold(names))
	}
	if err != nil {
		return HostsChanged{}, o.audited(ctx, c, a, err)
	}
	return o.DeleteHosts(ctx, c, Named{Name: names[0]})
}

// StartGslaveRun is StartRun for a stored task only. gslave's README sends the
// template and values again with a run, and gslave ignores them. That is
// harmless while they are the stored ones, and is refused otherwise.
func (o *Ops) StartGslaveRun(ctx context.Context, c Caller, r RunRequest) (store.Run, error) {
	if r.Template+r.Values != "" && c.Is(store.Operator) {
		stored, err := o.storedSource(ctx, strings.TrimSpace(r.Task))
		if err != nil {
			return store.Run{}, err
		}
		if cmp.Or(r.Template, stored.Template) != stored.Template || cmp.Or(r.Values, stored.Values) != stored.Values {
			return store.Run{}, refusal.Invalid.Errorf("A run takes the task's stored template and values, and these differ. Store them with /task/add first, or leave them out.")
		}
	}
	r.Template, r.Values = "", ""
	return o.StartRun(ctx, c, r)
}

// GetGslaveRecord returns a run in gslave's form.
func (o *Ops) GetGslaveRecord(ctx context.Context, c Caller, r RunID) (gslave.Record, error) {
	detail, err := o.GetRun(ctx, c, r)
	if err != nil {
		return gslave.Record{}, err
	}
	view := gslave.NewView(detail.Run, detail.Plan)
	err = o.store.Log(r.ID, 0).Read(ctx, true, func(event store.Event) error {
		view.Apply(event)
		return nil
	})
	if err != nil {
		return gslave.Record{}, err
	}
	hosts, err := o.findHosts(ctx, store.Names(detail.Hosts))
	return view.Record(slices.Collect(maps.Values(hosts))), err
}

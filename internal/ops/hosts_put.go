package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// HostSpec is a host, or a range of like hosts, as an admin gives it.
type HostSpec struct {
	// Hostname may be a host list such as gpu[01-16]. It defaults to Address.
	Hostname string `json:"hostname,omitempty" yaml:"hostname"`
	// Address is dialled in place of the name. A list of names takes a list of as many addresses.
	Address  string            `json:"address,omitempty" yaml:"address"`
	Groups   []string          `json:"groups,omitempty" yaml:"groups"`
	Labels   map[string]string `json:"labels,omitempty" yaml:"labels"`
	Describe string            `json:"describe,omitempty" yaml:"describe"`
	Login    LoginSpec         `json:"login,omitzero" yaml:"login"`
	// Credential names a stored credential, and Jump a stored host.
	Credential string `json:"credential,omitempty" yaml:"credential"`
	Jump       string `json:"jump,omitempty" yaml:"jump"`
	// HostKeys pins the host's public keys in advance of first contact.
	HostKeys []string `json:"hostKeys,omitempty" yaml:"hostKeys"`
}

// HostsRequest adds or replaces hosts.
type HostsRequest struct {
	Hosts []HostSpec `json:"hosts"`
	// SkipFacts leaves the hosts uncontacted.
	SkipFacts bool `json:"skipFacts,omitempty"`
	// Merge lets a host that is stored already keep whatever its entry leaves out.
	Merge bool `json:"merge,omitempty"`
}

// HostsStored says what became of a HostsRequest. Its hosts are host lists.
type HostsStored struct {
	Added    string `json:"added"`
	Replaced string `json:"replaced"`
	// FactsRun is the run that gathers the hosts' facts in the background, if one was started.
	FactsRun int64 `json:"factsRun,omitempty"`
	// Notes is what the admin should know, such as which hosts have no login.
	Notes []string `json:"notes,omitempty"`
}

// PutHosts adds hosts, and replaces those of the same name. Nothing is stored
// unless every host is valid. It does not wait for any host.
//
// A replaced host keeps its facts, pinned key and pool membership, and its
// login if the request gives none. If its address or port changes, it loses its
// login, key and facts: another machine may answer there.
func (o *Ops) PutHosts(ctx context.Context, c Caller, r HostsRequest) (HostsStored, error) {
	var hosts []store.Host
	result, err := o.asAdmin(ctx, c, act{verb: "host.put"}, func(a *act) (result HostsStored, err error) {
		if hosts, err = o.hostsOf(r.Hosts); err != nil {
			return result, err
		}
		a.hosts = hostlist.Fold(fleet.Names(hosts))
		if err := o.checkNewGroups(ctx, hosts); err != nil {
			return result, err
		}
		if r.Merge {
			if err := o.fillFromStored(ctx, hosts); err != nil {
				return result, err
			}
		}
		return o.storeHosts(ctx, hosts)
	})
	if hosts = slices.DeleteFunc(hosts, lacksLogin); err != nil || r.SkipFacts || len(hosts) == 0 {
		return result, err
	}
	run, err := o.gatherFacts(ctx, c, fleet.Names(hosts))
	if result.FactsRun = run.ID; err != nil {
		result.Notes = append(result.Notes, "The hosts are stored, but their facts are not being gathered: "+err.Error())
	}
	return result, nil
}

// fillFromStored completes hosts from their stored namesakes. Their secrets are
// left to storeHosts, which knows whether the address stays.
func (o *Ops) fillFromStored(ctx context.Context, hosts []store.Host) error {
	stored, err := o.findHosts(ctx, fleet.Names(hosts))
	for i := range hosts {
		h, old := &hosts[i], stored[store.HostID(hosts[i].Hostname)]
		h.Address, h.Jump, h.Describe = cmp.Or(h.Address, old.Address), cmp.Or(h.Jump, old.Jump), cmp.Or(h.Describe, old.Describe)
		h.Variables = old.Variables
		if h.Credential == "" {
			h.Login.Username, h.Login.Port = cmp.Or(h.Login.Username, old.Login.Username), cmp.Or(h.Login.Port, old.Login.Port)
		}
		if len(h.Groups) == 0 && len(old.Groups) > 0 {
			h.Groups = old.Groups
		}
		if len(h.Labels) == 0 {
			h.Labels = old.Labels
		}
	}
	return err
}

func lacksLogin(h store.Host) bool {
	return h.Credential == "" && len(h.Login.Sealed) == 0 && !h.Login.Agent
}

// hostsOf checks specs and expands their ranges. It reads nothing from the store.
func (o *Ops) hostsOf(specs []HostSpec) ([]store.Host, error) {
	if len(specs) == 0 {
		return nil, refusal.Invalid.Errorf("The request has no hosts. Give at least one, with a hostname or an address.")
	}
	var hosts []store.Host
	logins, seen := o.newSealer(), map[string]bool{}
	for i, spec := range specs {
		expanded, err := spec.expand(logins)
		if refused := refusal.As(err); refused != nil && len(specs) > 1 {
			err = refused.Kind.Errorf("Host %d of %d (%.80s): %w", i+1, len(specs), cmp.Or(spec.Hostname, spec.Address), err)
		}
		if err != nil {
			return nil, err
		}
		if hosts = append(hosts, expanded...); len(hosts) > MaxRunHosts {
			return nil, refusal.TooLarge.Errorf("The request has more than %d hosts. Add them in parts.", MaxRunHosts)
		}
		for _, host := range expanded {
			id := store.HostID(host.Hostname)
			if seen[id] {
				return nil, refusal.Invalid.Errorf("The host %s is given twice (names ignore letter case). Give it once, with all of its groups.", host.Hostname)
			}
			seen[id] = true
		}
	}
	return hosts, nil
}

func (s HostSpec) expand(logins sealer) ([]store.Host, error) {
	addresses, err := hostlist.Expand(s.Address)
	if err != nil {
		return nil, err
	}
	names, err := hostlist.Expand(cmp.Or(strings.TrimSpace(s.Hostname), s.Address))
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, refusal.Invalid.Errorf("The host has neither a hostname nor an address. Give at least one.")
	case len(addresses) > 0 && len(addresses) != len(names):
		return nil, refusal.Invalid.Errorf("There are %d names and %d addresses. Give one address for each name, as in gpu[1-4] and 192.0.2.[11-14]. A space or comma starts another name.", len(names), len(addresses))
	}
	like := store.Host{Describe: strings.TrimSpace(s.Describe), Credential: strings.TrimSpace(s.Credential), Jump: strings.TrimSpace(s.Jump)}
	if like.Login, err = logins.seal(s.Login); err != nil {
		return nil, err
	}
	if like.HostKeys, err = checkHostKeys(s.HostKeys); err != nil {
		return nil, err
	}
	if err := classify(&like, s.Groups, s.Labels); err != nil {
		return nil, err
	}
	hosts := make([]store.Host, len(names))
	for i, name := range names {
		hosts[i] = like
		if hosts[i].Hostname = name; len(addresses) > 0 {
			hosts[i].Address = addresses[i]
		}
		if err := cmp.Or(checkHostName(name), checkHostName(hosts[i].DialAddress())); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

func checkHostName(name string) error {
	if address, err := netip.ParseAddr(name); err == nil && (address.Zone() == "" || checkName("zone", address.Zone()) == nil) {
		return nil
	}
	if strings.ContainsAny(name, ":@") {
		return refusal.Invalid.Errorf("%.80q is not a host name or address. Give the user and the port separately.", name)
	}
	return checkName("host", name)
}

// Limits on what describes one host.
const (
	maxHostTags  = 256
	maxHostWords = 1024
)

// classify adds groups and labels to a host.
func classify(host *store.Host, groups []string, labels map[string]string) error {
	host.Groups = append([]string{}, host.Groups...)
	for _, group := range groups {
		if group = strings.TrimSpace(group); group == "" {
			continue
		}
		if err := checkName("group", group); err != nil {
			return err
		}
		host.Groups = append(host.Groups, group)
	}
	host.Groups = distinct(host.Groups)
	if len(labels) > 0 && host.Labels == nil {
		host.Labels = map[string]string{}
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if err := checkName("label", strings.TrimSpace(name)); err != nil {
			return err
		}
		if len(labels[name]) > maxHostWords/2 || strings.Contains(labels[name], "\x00") {
			return refusal.Invalid.Errorf("The label %s must be text of at most %d bytes.", name, maxHostWords/2)
		}
		host.Labels[strings.TrimSpace(name)] = strings.TrimSpace(labels[name])
	}
	if len(host.Groups)+len(host.Labels) > maxHostTags || len(host.Describe) > maxHostWords {
		return refusal.TooLarge.Errorf("A host can have %d groups and labels, and a description of %d bytes.", maxHostTags, maxHostWords)
	}
	return nil
}

// storeHosts adds or replaces hosts that hostsOf returned, and leaves each
// element as it was stored.
func (o *Ops) storeHosts(ctx context.Context, hosts []store.Host) (HostsStored, error) {
	ports, err := o.checkReferences(ctx, hosts)
	if err != nil {
		return HostsStored{}, err
	}
	before, err := o.findHosts(ctx, fleet.Names(hosts))
	if err != nil {
		return HostsStored{}, err
	}
	var added []store.Host
	var replaced, moved []string
	for i := range hosts {
		hosts[i].Added = time.Now()
		old, exists := before[store.HostID(hosts[i].Hostname)]
		if !exists {
			added = append(added, hosts[i])
			continue
		}
		if replaced = append(replaced, old.Hostname); ports.moves(old, hosts[i]) {
			if err := outsidePools(&old); err != nil {
				return HostsStored{}, refusal.Conflict.Errorf("The address cannot change. %w", err)
			}
			moved = append(moved, old.Hostname)
		}
	}
	if err := o.hostsIdle(ctx, moved); err != nil {
		return HostsStored{}, err
	}

	if err := o.writeHosts(ctx, hosts, added, ports); err != nil {
		return HostsStored{}, fmt.Errorf("store hosts: %w", err)
	}

	result := HostsStored{Added: hostlist.Fold(fleet.Names(added)), Replaced: hostlist.Fold(replaced)}
	if len(moved) > 0 {
		result.Notes = append(result.Notes, "The address of "+hostlist.Fold(moved)+" changed, so the stored login and pinned key were dropped.")
	}
	if without := slices.DeleteFunc(slices.Clone(hosts), func(h store.Host) bool { return !lacksLogin(h) }); len(without) > 0 {
		result.Notes = append(result.Notes, "There is no login for "+hostlist.Fold(fleet.Names(without))+". Give a credential, key or password before running anything there.")
	}
	return result, nil
}

// writeHosts inserts added, which is some of hosts, and replaces the others.
func (o *Ops) writeHosts(ctx context.Context, hosts, added []store.Host, ports credentialPorts) error {
	given, places := slices.Clone(hosts), make(map[string]int, len(hosts))
	for i := range hosts {
		places[store.HostID(hosts[i].Hostname)] = i
	}
	replace := func(stored *store.Host) error {
		i := places[store.HostID(stored.Hostname)]
		ports.replace(stored, given[i])
		hosts[i] = *stored
		return nil
	}
	isNew := map[string]bool{}
	switch err := o.store.Hosts().Insert(ctx, added...); {
	case err == nil:
		for _, id := range hostIDs(added) {
			isNew[id] = true
		}
	case errors.Is(err, store.ErrDuplicate):
		// Somebody else added one of them meanwhile, so each goes by itself.
		for _, host := range added {
			if err := o.store.Hosts().Insert(ctx, host); err != nil && !errors.Is(err, store.ErrDuplicate) {
				return err
			}
		}
	default:
		return err
	}
	return o.store.Hosts().UpdateEach(ctx, slices.DeleteFunc(hostIDs(hosts), func(id string) bool { return isNew[id] }), replace)
}

// credentialPorts holds each credential's port, by the credential's name.
type credentialPorts map[string]int

// moves reports whether next is dialled somewhere else than old.
func (p credentialPorts) moves(old, next store.Host) bool {
	next = inheritLogin(old, next)
	port := func(h store.Host) int { return cmp.Or(h.Login.Port, p[h.Credential], 22) }
	return !strings.EqualFold(old.DialAddress(), next.DialAddress()) || port(old) != port(next)
}

// inheritLogin returns next with the parts of its login that it leaves to old.
func inheritLogin(old, next store.Host) store.Host {
	if lacksLogin(next) {
		next.Credential, next.Login.Sealed, next.Login.Agent = old.Credential, old.Login.Sealed, old.Login.Agent
		// An inventory that drops a user or port means the default, as in Ansible.
		if next.Source == "" {
			next.Login.Username, next.Login.Port = cmp.Or(next.Login.Username, old.Login.Username), cmp.Or(next.Login.Port, old.Login.Port)
		}
	}
	return next
}

// replace overwrites what an admin says of a host, and keeps what muster has learned.
func (p credentialPorts) replace(h *store.Host, given store.Host) {
	next := given
	if p.moves(*h, given) {
		h.HostKeys, h.Facts = nil, store.Facts{}
	} else {
		next = inheritLogin(*h, given)
	}
	h.Address, h.Groups, h.Labels, h.Describe = next.Address, next.Groups, next.Labels, next.Describe
	h.Login, h.Credential, h.Jump, h.Source = next.Login, next.Credential, next.Jump, next.Source
	h.Variables = next.Variables
	// Timed refreshes leave a host alone once its login is refused, until it gets another.
	h.Facts.LoginRefused = h.Facts.LoginRefused && lacksLogin(given)
	if len(next.HostKeys) > 0 {
		h.HostKeys = next.HostKeys
	}
}

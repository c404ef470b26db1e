package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/templates"
)

const factsTask = "facts"

// HostListRequest lists hosts. At most one filter may be set.
type HostListRequest struct {
	Group string `json:"-" query:"group"`
	Pool  string `json:"-" query:"pool"`
	// Target is a target as runs take it.
	Target string `json:"-" query:"target"`
	store.Paging
}

// ListHosts lists hosts by name, without their secrets.
func (o *Ops) ListHosts(ctx context.Context, c Caller, r HostListRequest) (page store.Page[store.Host], err error) {
	if r.Target == "" {
		page, err = o.pageOfHosts(ctx, c, r, o.store.Hosts().View)
	} else {
		var briefs store.Page[store.HostBrief]
		if briefs, err = o.ListHostBriefs(ctx, c, r); err == nil {
			page.Next = briefs.Next
			page.Items, err = o.store.Hosts().Find(ctx, store.HostIDs(fleet.BriefNames(briefs.Items))...)
		}
	}
	for i := range page.Items {
		page.Items[i] = shown(page.Items[i])
	}
	return page, err
}

// ListHostBriefs is ListHosts with only what a table shows of each.
func (o *Ops) ListHostBriefs(ctx context.Context, c Caller, r HostListRequest) (page store.Page[store.HostBrief], err error) {
	if r.Target == "" {
		return o.pageOfHosts(ctx, c, r, o.store.HostBriefs())
	}
	if _, err := o.hostQuery(ctx, c, r); err != nil {
		return page, err
	}
	size, err := r.Size()
	if err != nil {
		return page, err
	}
	hosts, err := o.fleet.ResolveBriefs(ctx, []string{r.Target}, nil)
	page.Items = slices.DeleteFunc(hosts, func(h store.HostBrief) bool { return hostlist.Compare(h.Hostname, r.Cursor) <= 0 })
	if len(page.Items) > size {
		page.Items, page.Next = page.Items[:size], page.Items[size-1].Hostname
	}
	return page, err
}

func (o *Ops) pageOfHosts[T any](ctx context.Context, c Caller, r HostListRequest, hosts store.View[T]) (store.Page[T], error) {
	q, err := o.hostQuery(ctx, c, r)
	if err != nil {
		return store.Page[T]{}, err
	}
	return hosts.Page(ctx, q, r.Paging)
}

// hostQuery checks a request and its caller. A target has no query of its own.
func (o *Ops) hostQuery(ctx context.Context, c Caller, r HostListRequest) (store.Query, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "host.list"}); err != nil {
		return store.Query{}, err
	}
	return oneFilter(store.Query{}, filter{"group", r.Group, store.HostsInGroup}, filter{"pool", r.Pool, store.HostsInPool},
		filter{"target", r.Target, func(string) store.Query { return store.Query{} }})
}

// shown gives a host with no groups an empty list of them, not a null.
func shown(host store.Host) store.Host {
	host.Groups = append([]string{}, host.Groups...)
	return host
}

// GetHost returns one host, without its secrets.
func (o *Ops) GetHost(ctx context.Context, c Caller, r Named) (store.Host, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "host.get", object: r.Name}); err != nil {
		return store.Host{}, err
	}
	host, err := o.store.Hosts().Get(ctx, store.HostID(r.Name))
	return shown(host), err
}

func hostIDs(hosts []store.Host) []string { return store.HostIDs(fleet.Names(hosts)) }

// findHosts returns those of the named hosts that exist, by [store.HostID].
func (o *Ops) findHosts(ctx context.Context, names []string) (map[string]store.Host, error) {
	hosts, err := o.store.Hosts().Find(ctx, store.HostIDs(names)...)
	found := make(map[string]store.Host, len(hosts))
	for _, host := range hosts {
		found[store.HostID(host.Hostname)] = host
	}
	return found, err
}

// checkReferences checks that the credentials and jump hosts of hosts about to
// be stored exist, and that no host is reached through itself.
func (o *Ops) checkReferences(ctx context.Context, hosts []store.Host) (credentialPorts, error) {
	credentials, err := o.store.Credentials().List(ctx, store.Query{})
	if err != nil {
		return nil, err
	}
	ports := credentialPorts{}
	for _, credential := range credentials {
		ports[credential.Name] = credential.Login.Port
	}
	jumps := map[string]string{}
	for _, host := range hosts {
		jumps[store.HostID(host.Hostname)] = host.Jump
	}
	for _, host := range hosts {
		if _, known := ports[host.Credential]; !known && host.Credential != "" {
			return nil, refusal.Invalid.Errorf("%s refers to the credential %q, which is not stored.%s", host.Hostname, host.Credential,
				cmp.Or(suggest.Hint(host.Credential, slices.Sorted(maps.Keys(ports))), " Add it first."))
		}
		if err := o.checkJumps(ctx, host, jumps); err != nil {
			return nil, err
		}
	}
	return ports, nil
}

// checkJumps walks a host's jump hosts. jumps holds each known host's jump, and
// takes in those read from the store.
func (o *Ops) checkJumps(ctx context.Context, host store.Host, jumps map[string]string) error {
	const maxJumps = 5
	for depth, jump := 1, host.Jump; jump != ""; depth, jump = depth+1, jumps[store.HostID(jump)] {
		if depth > maxJumps {
			return refusal.Invalid.Errorf("The jump hosts of %s form a loop or are more than %d deep. Correct their jump settings.", host.Hostname, maxJumps)
		}
		if _, known := jumps[store.HostID(jump)]; known {
			continue
		}
		stored, err := o.store.Hosts().Get(ctx, store.HostID(jump))
		if refusal.Is(err, refusal.NotFound) {
			return refusal.Invalid.Errorf("%s is reached through %q, which is not a stored host. Add that host first, or in the same request.", host.Hostname, jump)
		} else if err != nil {
			return err
		}
		jumps[store.HostID(jump)] = stored.Jump
	}
	return nil
}

// HostEdit changes some settings of stored hosts and leaves the rest.
type HostEdit struct {
	// Hosts holds targets.
	Hosts        []string          `json:"hosts"`
	AddGroups    []string          `json:"addGroups,omitempty"`
	RemoveGroups []string          `json:"removeGroups,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	RemoveLabels []string          `json:"removeLabels,omitempty"`
	// Credential, if set, takes the place of the hosts' own user and secrets.
	Credential string `json:"credential,omitempty"`
	// Jump, if present, is the new jump host. Empty means none.
	Jump *string `json:"jump,omitempty"`
}

// HostsChanged names, as a host list, the hosts that an action changed.
type HostsChanged struct {
	Hosts string `json:"hosts"`
}

func (e HostEdit) apply(host *store.Host) error {
	host.Groups = slices.DeleteFunc(host.Groups, func(group string) bool { return slices.Contains(e.RemoveGroups, group) })
	maps.DeleteFunc(host.Labels, func(name, _ string) bool { return slices.Contains(e.RemoveLabels, name) })
	if e.Credential != "" {
		host.Credential, host.Login = e.Credential, store.Login{Port: host.Login.Port}
		host.Facts.LoginRefused = false
	}
	if e.Jump != nil {
		host.Jump = strings.TrimSpace(*e.Jump)
	}
	return classify(host, e.AddGroups, e.Labels)
}

// EditHosts changes the groups, labels, credential or jump host of stored hosts.
func (o *Ops) EditHosts(ctx context.Context, c Caller, r HostEdit) (HostsChanged, error) {
	return o.asAdmin(ctx, c, act{verb: "host.edit"}, func(a *act) (HostsChanged, error) {
		hosts, err := o.fleet.Resolve(ctx, r.Hosts, nil)
		if err != nil {
			return HostsChanged{}, err
		}
		a.hosts = hostlist.Fold(fleet.Names(hosts))
		if err := r.checkRemovals(hosts); err != nil {
			return HostsChanged{}, err
		}
		// A trial on copies, so that a mistake changes no host.
		for i := range hosts {
			if err := r.apply(&hosts[i]); err != nil {
				return HostsChanged{}, err
			}
		}
		if _, err := o.checkReferences(ctx, hosts); err != nil {
			return HostsChanged{}, err
		}
		if err := o.checkNewGroups(ctx, hosts); err != nil {
			return HostsChanged{}, err
		}
		return HostsChanged{a.hosts}, o.store.Hosts().UpdateEach(ctx, hostIDs(hosts), r.apply)
	})
}

// FactsRequest asks for fresh facts.
type FactsRequest struct {
	// Hosts holds targets. Empty means every host.
	Hosts []string `json:"hosts,omitempty"`
	// Scheduled is for a refresh on a timer. It leaves out hosts never contacted,
	// whose key it would pin, and hosts that refused their login, which it could lock.
	Scheduled bool `json:"scheduled,omitempty"`
}

// RefreshFacts starts a run that reads the hosts' facts again. It changes nothing on them.
func (o *Ops) RefreshFacts(ctx context.Context, c Caller, r FactsRequest) (store.Run, error) {
	err := o.authorise(ctx, c, store.Operator, act{verb: "run.start", object: factsTask})
	var hosts []store.HostBrief
	switch {
	case err != nil:
	case len(r.Hosts) > 0:
		hosts, err = o.fleet.ResolveBriefs(ctx, r.Hosts, nil)
	default:
		if hosts, err = o.store.HostBriefs().List(ctx, store.Query{}); err == nil && len(hosts) == 0 {
			err = refusal.NotFound.Errorf("There are no hosts. Add some first.")
		}
	}
	if err != nil {
		return store.Run{}, err
	}
	return o.launchFacts(ctx, c, fleet.BriefNames(hosts), r.Scheduled)
}

func (o *Ops) gatherFacts(ctx context.Context, c Caller, hosts []string) (store.Run, error) {
	return o.launchFacts(ctx, c, hosts, false)
}

func (o *Ops) launchFacts(ctx context.Context, c Caller, hosts []string, scheduled bool) (store.Run, error) {
	source, err := templates.Get(factsTask)
	if err != nil {
		return store.Run{}, err
	}
	inputs := map[string]string{"scheduled": strconv.FormatBool(scheduled)}
	return o.launch(ctx, c, once{}, order{name: factsTask, source: source, inputs: inputs, hosts: hosts, quiet: true, plan: store.Plan{BuiltIn: true}})
}

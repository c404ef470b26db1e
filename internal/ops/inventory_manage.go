package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/inventory"
	"github.com/muster-ops/muster/store"
)

// ListInventories lists the inventories by name.
func (o *Ops) ListInventories(ctx context.Context, c Caller, p store.Paging) (store.Page[store.Inventory], error) {
	return o.list(ctx, c, store.Viewer, "inventory.list", o.store.Inventories(), p)
}

// InventoryDeletion deletes an inventory.
type InventoryDeletion struct {
	Named
	// KeepHosts leaves its hosts stored, as if they had been added by hand.
	KeepHosts bool `json:"-" query:"keepHosts"`
}

// DeleteInventory removes an inventory with its hosts, unless one is in use.
// Run history stays, and the name is free again.
func (o *Ops) DeleteInventory(ctx context.Context, c Caller, r InventoryDeletion) (HostsChanged, error) {
	return o.asAdmin(ctx, c, act{verb: "inventory.delete", object: r.Name}, func(a *act) (HostsChanged, error) {
		// The record goes last, so that an interrupted deletion can be repeated.
		err := o.store.Inventories().Delete(ctx, r.Name, func(*store.Inventory) error {
			hosts, err := o.store.HostBriefs().List(ctx, store.HostsFromSource(r.Name))
			if err != nil {
				return err
			}
			names := fleet.BriefNames(hosts)
			if a.hosts = hostlist.Fold(names); !r.KeepHosts {
				return o.deleteAll(ctx, hosts)
			}
			return o.store.Hosts().UpdateEach(ctx, store.HostIDs(names), func(h *store.Host) error {
				h.Source = ""
				return nil
			})
		})
		return HostsChanged{a.hosts}, err
	})
}

// ExportRequest chooses hosts to export. With neither field set, it is all of them.
type ExportRequest struct {
	Inventory string `json:"-" query:"inventory"`
	// Target is a target as runs take it.
	Target string `json:"-" query:"target"`
}

// InventoryText is an Ansible inventory in INI form.
type InventoryText struct {
	Content string `json:"content"`
}

// ExportInventory writes hosts as an Ansible inventory, without secrets or variables.
func (o *Ops) ExportInventory(ctx context.Context, c Caller, r ExportRequest) (InventoryText, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "inventory.export", object: r.Inventory}); err != nil {
		return InventoryText{}, err
	}
	hosts, err := o.exportedHosts(ctx, r)
	if err != nil {
		return InventoryText{}, err
	}
	credentials, err := o.store.Credentials().List(ctx, store.Query{})
	if err != nil {
		return InventoryText{}, err
	}
	logins := map[string]store.Login{}
	for _, credential := range credentials {
		logins[credential.Name] = credential.Login
	}
	exported := make([]inventory.Host, len(hosts))
	for i, h := range hosts {
		shared := logins[h.Credential]
		exported[i] = inventory.Host{
			Name: h.Hostname, Address: h.Address, Groups: h.Groups, Port: cmp.Or(h.Login.Port, shared.Port), User: cmp.Or(h.Login.Username, shared.Username),
		}
	}
	slices.SortFunc(exported, func(a, b inventory.Host) int { return hostlist.Compare(a.Name, b.Name) })
	return InventoryText{Content: inventory.INI(exported)}, nil
}

func (o *Ops) exportedHosts(ctx context.Context, r ExportRequest) ([]store.Host, error) {
	q, err := oneFilter(store.Query{}, filter{"inventory", r.Inventory, store.HostsFromSource}, filter{"target", r.Target, store.HostsInGroup})
	if err == nil && r.Inventory != "" {
		_, err = o.store.Inventories().Get(ctx, r.Inventory)
	}
	switch {
	case err != nil:
		return nil, err
	case r.Target != "":
		return o.fleet.Resolve(ctx, []string{r.Target}, nil)
	}
	return o.store.Hosts().List(ctx, q)
}

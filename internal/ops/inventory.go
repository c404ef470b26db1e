package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/inventory"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// InventoryRequest imports an inventory, or a new version of one.
type InventoryRequest struct {
	Name string `json:"name"`
	// Content is Ansible's INI, YAML or JSON, or a plain list of hosts.
	Content string `json:"content"`
	// Credential, Jump and Group are given to every host. Left out, they stay as
	// in the last version.
	Credential *string `json:"credential,omitempty"`
	Jump       *string `json:"jump,omitempty"`
	Group      *string `json:"group,omitempty"`
}

// InventoryChanges says what applying an inventory did. Its hosts are host lists.
type InventoryChanges struct {
	store.Inventory
	Added   string `json:"added"`
	Changed string `json:"changed"`
	Removed string `json:"removed"`
	// Skipped hosts came from another source, and were not touched.
	Skipped string `json:"skipped"`
	// Ignored lists the variables that will not work as they do under Ansible.
	Ignored []inventory.Note `json:"ignored,omitempty"`
	Notes   []string         `json:"notes,omitempty"`
}

// ImportInventory makes the inventory's hosts those of the text. It contacts none of them.
func (o *Ops) ImportInventory(ctx context.Context, c Caller, r InventoryRequest) (InventoryChanges, error) {
	name := strings.TrimSpace(r.Name)
	return o.asAdmin(ctx, c, act{verb: "inventory.import", object: name}, func(a *act) (InventoryChanges, error) {
		parsed, err := inventory.Parse(r.Content)
		if err != nil {
			return InventoryChanges{}, err
		}
		before, err := o.store.Inventories().Get(ctx, name)
		if err != nil && !refusal.Is(err, refusal.NotFound) {
			return InventoryChanges{}, err
		}
		if before.Generated() {
			return InventoryChanges{}, refusal.Conflict.Errorf("The inventory %s is generated from %s. Refresh it, or import under another name.", name, before.Format)
		}
		or := func(given *string, last string) string { return strings.TrimSpace(*cmp.Or(given, &last)) }
		changes, err := o.applyInventory(ctx, a, parsed.Hosts, store.Inventory{
			Name: name, Format: parsed.Format, Credential: or(r.Credential, before.Credential), Jump: or(r.Jump, before.Jump), Group: or(r.Group, before.Group),
		})
		changes.Ignored = parsed.Notes
		return changes, err
	})
}

// applyInventory stores record and makes its hosts those listed, wherever the
// list came from. It adds the hosts that it changes to a. The caller authorises.
//
// An empty or invalid list changes nothing. Hosts from another source are never
// touched, and one that has left the list stays for as long as it is in use.
func (o *Ops) applyInventory(ctx context.Context, a *act, listed []inventory.Host, record store.Inventory) (changes InventoryChanges, err error) {
	if err := checkName("inventory", record.Name); err != nil {
		return changes, err
	}
	if len(listed) == 0 {
		return changes, refusal.Invalid.Errorf("The inventory %s would have no hosts, so nothing was changed.", record.Name)
	}
	hosts, err := o.inventoryHosts(record, listed)
	if err != nil {
		return changes, err
	}
	if _, err := o.checkReferences(ctx, hosts); err != nil {
		return changes, err
	}
	stored, err := o.findHosts(ctx, fleet.Names(hosts))
	if err != nil {
		return changes, err
	}
	// The record comes first, so that no host ever names an inventory that is not there.
	last, err := o.store.Inventories().Upsert(ctx, record.Name, func(i *store.Inventory, exists bool) error {
		if exists {
			return store.ErrUnchanged
		}
		*i = record
		return nil
	})
	if err != nil {
		return changes, err
	}
	var writes []store.Host
	var skipped []string
	stay := map[string]bool{}
	for _, host := range hosts {
		stay[store.HostID(host.Hostname)] = true
		old, exists := stored[store.HostID(host.Hostname)]
		if exists && old.Source != record.Name {
			skipped = append(skipped, old.Hostname)
		} else if host = keepEdits(old, host, last); !exists || !o.sameHost(old, inheritLogin(old, host)) {
			writes = append(writes, host)
		}
	}
	written, err := o.storeHosts(ctx, writes)
	if err != nil {
		return changes, err
	}
	changes = InventoryChanges{Added: written.Added, Changed: written.Replaced, Skipped: hostlist.Fold(skipped), Notes: written.Notes}
	removed, kept, err := o.pruneInventory(ctx, record.Name, stay)
	a.hosts = hostlist.Fold(append(fleet.Names(writes), removed...))
	if err != nil {
		return changes, err
	}
	record.Hosts, record.Updated = len(hosts)-len(skipped)+len(kept), time.Now()
	changes.Inventory, changes.Removed, changes.Notes = record, hostlist.Fold(removed), append(changes.Notes, kept...)
	return changes, o.store.Inventories().Put(ctx, record)
}

func (o *Ops) inventoryHosts(record store.Inventory, listed []inventory.Host) ([]store.Host, error) {
	specs := make([]HostSpec, len(listed))
	for i, h := range listed {
		specs[i] = HostSpec{
			Hostname: h.Name, Address: h.Address, Groups: append(slices.Clip(h.Groups), record.Group), Labels: h.Labels, Credential: record.Credential,
			Login: LoginSpec{Username: h.User, Port: h.Port, LoginSecrets: store.LoginSecrets{Password: h.Password, SudoPassword: h.SudoPassword}},
		}
		if !strings.EqualFold(h.Name, record.Jump) {
			specs[i].Jump = record.Jump
		}
	}
	hosts, err := o.hostsOf(specs)
	if err != nil {
		return nil, err
	}
	if len(hosts) != len(listed) {
		return nil, refusal.Invalid.Errorf("A host of the inventory %s has a name that is not one word.", record.Name)
	}
	for i := range hosts {
		hosts[i].Source = record.Name
		if hosts[i].Variables, err = o.store.SealVariables(listed[i].Variables); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

// keepEdits keeps what an admin set on a host and its inventory is silent about.
// What the inventory's last version gave is no such edit.
func keepEdits(old, next store.Host, last store.Inventory) store.Host {
	if next.Labels == nil {
		next.Labels = old.Labels
	}
	if next.Describe = old.Describe; next.Jump == "" && old.Jump != last.Jump {
		next.Jump = old.Jump
	}
	if next.Credential == "" && old.Credential != last.Credential && strings.EqualFold(old.DialAddress(), next.DialAddress()) && old.Login.Port == next.Login.Port {
		next.Credential = old.Credential
	}
	return next
}

// sameHost compares what an inventory can say of a host.
func (o *Ops) sameHost(a, b store.Host) bool {
	sameSealed := func(x, y []byte) bool {
		plainX, _ := o.store.Unseal(x) // nothing sealed reads as empty
		plainY, _ := o.store.Unseal(y)
		return plainX == plainY
	}
	return a.Address == b.Address && a.Credential == b.Credential && a.Jump == b.Jump &&
		a.Login.Username == b.Login.Username && a.Login.Port == b.Login.Port &&
		slices.Equal(a.Groups, b.Groups) && maps.Equal(a.Labels, b.Labels) &&
		sameSealed(a.Login.Sealed, b.Login.Sealed) && sameSealed(a.Variables, b.Variables)
}

// pruneInventory deletes the inventory's hosts that are not to stay, and says
// why any of them was kept.
func (o *Ops) pruneInventory(ctx context.Context, name string, stay map[string]bool) (removed, kept []string, err error) {
	hosts, err := o.store.HostBriefs().List(ctx, store.HostsFromSource(name))
	if err != nil {
		return nil, nil, err
	}
	hosts = slices.DeleteFunc(hosts, func(h store.HostBrief) bool { return stay[store.HostID(h.Hostname)] })
	uses, err := o.usesOf(ctx, hosts)
	if err != nil {
		return nil, nil, err
	}
	for _, host := range hosts {
		if use := uses[host.Hostname]; use != nil {
			kept = append(kept, fmt.Sprintf("%s has left the inventory but was kept. %v", host.Hostname, use))
		} else {
			removed = append(removed, host.Hostname)
		}
	}
	return removed, kept, o.store.Hosts().DeleteEach(ctx, store.HostIDs(removed), outsidePools)
}

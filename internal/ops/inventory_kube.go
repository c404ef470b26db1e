package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/inventory"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

const (
	kubernetesFormat = "kubernetes"
	minRefresh       = time.Second
)

// GenerateRequest makes an inventory from a Kubernetes cluster's nodes, or changes how one is made.
type GenerateRequest struct {
	Name string `json:"name"`
	store.Generator
	// Credential supplies each host's SSH user and port. Without one they are root and 22.
	Credential string `json:"credential,omitempty"`
	Jump       string `json:"jump,omitempty"`
	// Group is given to every host. The default is the inventory's name.
	Group string `json:"group,omitempty"`
}

// GenerateInventory stores an inventory of the nodes that match a selector. It contacts none of them.
func (o *Ops) GenerateInventory(ctx context.Context, c Caller, r GenerateRequest) (InventoryChanges, error) {
	record := store.Inventory{Name: strings.TrimSpace(r.Name), Format: kubernetesFormat, Generator: r.Generator, Credential: r.Credential, Jump: r.Jump, Group: r.Group}
	record.Group = cmp.Or(record.Group, record.Name)
	return o.asAdmin(ctx, c, act{verb: "inventory.generate", object: record.Name}, func(a *act) (InventoryChanges, error) {
		if every, err := time.ParseDuration(r.RefreshEvery); r.RefreshEvery != "" && (err != nil || every < minRefresh) {
			return InventoryChanges{}, refusal.Invalid.Errorf("refreshEvery is %.40q. Give a length of time such as 15m or 1h.", r.RefreshEvery)
		}
		before, err := o.store.Inventories().Get(ctx, record.Name)
		if err == nil && !before.Generated() {
			err = refusal.Conflict.Errorf("The inventory %s was imported from a file. Delete it first, or choose another name.", record.Name)
		}
		if err != nil && !refusal.Is(err, refusal.NotFound) {
			return InventoryChanges{}, err
		}
		hosts, err := o.generatedHosts(ctx, record.Generator)
		if err != nil {
			return InventoryChanges{}, err
		}
		return o.applyInventory(ctx, a, hosts, record)
	})
}

// InventoryName names an inventory.
type InventoryName struct {
	Name string `json:"-" params:"name"`
}

// RefreshInventory makes a generated inventory again, with its own selector.
func (o *Ops) RefreshInventory(ctx context.Context, c Caller, r InventoryName) (InventoryChanges, error) {
	return o.asAdmin(ctx, c, act{verb: "inventory.refresh", object: r.Name}, func(a *act) (InventoryChanges, error) {
		record, err := o.store.Inventories().Get(ctx, r.Name)
		if err != nil {
			return InventoryChanges{}, err
		}
		if !record.Generated() {
			return InventoryChanges{}, refusal.Conflict.Errorf("The inventory %s was imported from a file. Import the file again instead.", r.Name)
		}
		return o.regenerate(ctx, a, record)
	})
}

var errInventoryChanged = errors.New("it was changed or deleted meanwhile")

// regenerate refreshes a stored inventory. Kubernetes may be slow to answer, and
// what an admin did to the inventory in that time must stand.
func (o *Ops) regenerate(ctx context.Context, a *act, record store.Inventory) (InventoryChanges, error) {
	hosts, err := o.generatedHosts(ctx, record.Generator)
	if err != nil {
		return InventoryChanges{}, err
	}
	now, err := o.store.Inventories().Get(ctx, record.Name)
	if refusal.Is(err, refusal.NotFound) || err == nil && now.Generator != record.Generator {
		err = refusal.Conflict.Errorf("The inventory %s was not refreshed: %w.", record.Name, errInventoryChanged)
	}
	if err != nil {
		return InventoryChanges{}, err
	}
	return o.applyInventory(ctx, a, hosts, now)
}

func (o *Ops) generatedHosts(ctx context.Context, from store.Generator) ([]inventory.Host, error) {
	cluster, err := o.site.Kubernetes(from.Kubernetes)
	if err != nil {
		return nil, err
	}
	nodes, err := cluster.Nodes(ctx, from.Selector, from.ControlPlane)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, refusal.Conflict.Errorf("No node of %s matches %q, so nothing was changed. Control-plane nodes count only if asked for.", from.Kubernetes, from.Selector)
	}
	hosts := make([]inventory.Host, len(nodes))
	for i, node := range nodes {
		hosts[i] = inventory.Host{Name: node.Name, Address: node.Address}
	}
	return hosts, nil
}

// InventoryRefresher refreshes the generated inventories that ask for it. Chat
// hears of changes, and of a failure when it begins.
type InventoryRefresher struct {
	ops *Ops
	// failed holds when each failing inventory was last tried.
	failed map[string]time.Time
}

// NewInventoryRefresher returns a refresher. One replica at a time should call it.
func (o *Ops) NewInventoryRefresher() *InventoryRefresher {
	return &InventoryRefresher{ops: o, failed: map[string]time.Time{}}
}

// Tick refreshes the inventories that are due.
func (r *InventoryRefresher) Tick(ctx context.Context, now time.Time) error {
	all, err := r.ops.store.Inventories().List(ctx, store.Query{})
	for _, record := range all {
		every, _ := time.ParseDuration(record.Generator.RefreshEvery) // checked when it was stored
		if every > 0 && now.Sub(record.Updated) >= every && now.Sub(r.failed[record.Name]) >= every {
			err = errors.Join(err, r.refresh(ctx, now, record))
		}
	}
	return err
}

func (r *InventoryRefresher) refresh(ctx context.Context, now time.Time, record store.Inventory) error {
	a := act{verb: "inventory.refresh", object: record.Name}
	changes, err := r.ops.regenerate(ctx, &a, record)
	if errors.Is(err, errInventoryChanged) {
		return nil
	} else if err != nil {
		r.failed[record.Name] = now
		return errors.Join(err, r.ops.store.PostNotice(ctx, store.Notice{
			Key:  fmt.Sprintf("inventory/%s/%d", record.Name, record.Updated.UnixMilli()),
			Text: fmt.Sprintf("The inventory %s could not be refreshed, and keeps its hosts: %v", record.Name, err),
		}))
	}
	var parts []string
	for _, part := range [][2]string{{"added", changes.Added}, {"changed", changes.Changed}, {"removed", changes.Removed}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	if len(parts) == 0 {
		return nil
	}
	notice := store.Notice{Text: fmt.Sprintf("The inventory %s has changed: %s.", record.Name, strings.Join(parts, "; "))}
	return errors.Join(r.ops.audited(ctx, Automation("schedule", "inventories"), a, nil), r.ops.store.PostNotice(ctx, notice))
}

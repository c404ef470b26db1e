package ops_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

func (r triggerRig) addHosts(specs ...ops.HostSpec) {
	r.t.Helper()
	_, err := r.PutHosts(r.t.Context(), triggerAdmin, ops.HostsRequest{Hosts: specs, SkipFacts: true})
	r.must(err)
}

func TestHistoryOfSomethingElseIsRefusedAndNotEmpty(t *testing.T) {
	r, ctx := newTriggerRig(t, docdbtest.SQLite(t), ""), t.Context()
	r.addHosts(ops.HostSpec{Hostname: "n[1-3]", Address: "192.0.2.[1-3]", Groups: []string{"nodes"}})
	_, err := r.StartRun(ctx, triggerAdmin, ops.RunRequest{Task: "deploy"})
	r.must(err)
	_, err = r.DeleteHosts(ctx, triggerAdmin, ops.Named{Name: "n3"})
	r.must(err)
	for host, want := range map[string]string{
		"N1": "2 <nil>", "192.0.2.1": "2 <nil>", "n3": "2 <nil>", "ctl": "0 <nil>", "nodes": "is 2 hosts", "n[1-2]": "is 2 hosts", "ctll": `Did you mean "ctl"`,
	} {
		page, err := r.Audit(ctx, triggerAdmin, ops.AuditRequest{Host: host})
		if got := fmt.Sprint(len(page.Items), err); !strings.Contains(got, want) {
			t.Errorf("the audit trail of %s: %s, want %s", host, got, want)
		}
	}
	for request, want := range map[ops.RunsRequest]string{
		{Host: "192.0.2.1"}: "1 <nil>", {Host: "nodes"}: "is 2 hosts", {Task: "Deploy"}: `Did you mean "deploy"`, {Task: "facts"}: "0 <nil>",
	} {
		page, err := r.ListRuns(ctx, triggerAdmin, request)
		if got := fmt.Sprint(len(page.Items), err); !strings.Contains(got, want) {
			t.Errorf("the runs of %+v: %s, want %s", request, got, want)
		}
	}
}

func TestATargetOfManyAddressesIsListedPageByPage(t *testing.T) {
	r := newTriggerRig(t, docdbtest.SQLite(t), "")
	r.addHosts(ops.HostSpec{Hostname: "Gpu[1-250]", Address: "192.0.2.[1-250]"})
	request := ops.HostListRequest{Target: "192.0.2.[1-250],nodes,gpu7,!gpu[2-3]"}
	var names []string
	for pages := 1; ; pages++ {
		page, err := r.ListHosts(t.Context(), triggerAdmin, request)
		r.must(err)
		if names, request.Cursor = append(names, fleet.Names(page.Items)...), page.Next; page.Next == "" {
			if !slices.Equal(names, store.Names("Gpu[1,4-250],n1")) || pages != 3 {
				t.Errorf("%d pages hold %d hosts: %s", pages, len(names), hostlist.Fold(names))
			}
			return
		}
	}
}

func TestAHostThatIsKeptKeepsItsJumpHosts(t *testing.T) {
	r, ctx := newTriggerRig(t, docdbtest.SQLite(t), ""), t.Context()
	importing := func(content string) ops.InventoryChanges {
		changes, err := r.ImportInventory(ctx, triggerAdmin, ops.InventoryRequest{Name: "site", Content: content})
		r.must(err)
		return changes
	}
	importing("a-outer\nb-inner\nbusy\ngate\nidle\nstays")
	for host, jump := range map[string]string{"busy": "b-inner", "b-inner": "a-outer", "idle": "gate"} {
		_, err := r.EditHosts(ctx, triggerAdmin, ops.HostEdit{Hosts: []string{host}, Jump: &jump})
		r.must(err)
	}
	_, err := r.Exec(ctx, triggerAdmin, ops.ExecRequest{Hosts: []string{"busy"}, Command: "id"})
	r.must(err)
	if changes := importing("stays"); changes.Removed != "gate,idle" || changes.Hosts != 4 {
		t.Errorf("got %+v", changes)
	}
}

func TestTaskListShowsAnotherReplicasChange(t *testing.T) {
	r := newTriggerRig(t, docdbtest.SQLite(t), "")
	for _, description := range []string{"first", "second"} {
		r.must(r.store.Tasks().Put(t.Context(), store.Task{Name: "deploy", Template: "description: {{ .text }}\n" + commandTask("n1", ""), Values: "text: " + description}))
		if page, err := r.ListTasks(t.Context(), triggerAdmin, store.Paging{}); err != nil || page.Items[0].Description != description {
			t.Errorf("got %+v, %v; want %s", page.Items, err, description)
		}
	}
}

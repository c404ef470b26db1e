//go:build bench

package bench_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/server"
	"github.com/muster-ops/muster/store"
)

// The hosts of these rows are never contacted.
func nodeName(i int) string      { return fmt.Sprintf("n%05d", i) }
func nodeAddress(i int) string   { return fmt.Sprintf("127.1.%d.%d", i/250, 1+i%250) }
func nodeRange(count int) string { return fmt.Sprintf("n[00000-%05d]", count-1) }
func rackOf(i int) string        { return fmt.Sprint("rack", i/100) }

// inventoryOf returns hosts in racks of a hundred, each with an address and a variable if the format has those.
func inventoryOf(format string, hosts int) string {
	var text strings.Builder
	for i := range hosts {
		switch rack, name, address := i%100 == 0, nodeName(i), nodeAddress(i); format {
		case "ini":
			if rack {
				fmt.Fprintf(&text, "[%s]\n", rackOf(i))
			}
			fmt.Fprintf(&text, "%s ansible_host=%s slot=%d\n", name, address, i%100)
		case "yaml":
			if rack {
				fmt.Fprintf(&text, "%s:\n  hosts:\n", rackOf(i))
			}
			fmt.Fprintf(&text, "    %s:\n      ansible_host: %s\n      slot: %d\n", name, address, i%100)
		case "json":
			fmt.Fprintf(&text, `,%q: {"ansible_host": %q, "slot": %d}`, name, address, i%100)
		default:
			fmt.Fprintln(&text, name)
		}
	}
	if format != "json" {
		return text.String()
	}
	racks := map[string][]string{}
	for i := range hosts {
		racks[rackOf(i)] = append(racks[rackOf(i)], nodeName(i))
	}
	groups, _ := json.Marshal(racks) // strings only
	return fmt.Sprintf(`{"_meta": {"hostvars": {%s}}, %s`, text.String()[1:], groups[1:])
}

func (d desk) write(name, content string) {
	must(d.t, os.WriteFile(filepath.Join(d.Home, name), []byte(content), 0o600))
}

// hostsRow adds, changes and removes hosts in every way there is.
func hostsRow(t *testing.T) {
	tenfold(t, "hosts", 1000, func(d desk, size int) (work []contender) {
		all, last := nodeRange(size), nodeName(size-1)
		empty := func() {
			d.Do(t, http.MethodDelete, "/api/v1/inventories/site", nil) // there may be none
			d.Do(t, http.MethodDelete, "/api/v1/hosts/"+all, nil)
		}
		importing := func(format string, want ...string) contender {
			return d.send(http.MethodPost, "/api/v1/inventories", ops.InventoryRequest{Name: "site", Content: inventoryOf(format, size)}, want...)
		}
		for _, format := range []string{"list", "json", "yaml", "ini"} {
			work = append(work, importing(format, `"added":"`+all, `"format":"`+format).called("import "+format).after(empty))
		}
		d.write("hosts.ini", inventoryOf("ini", size))
		var file strings.Builder
		var addresses []string
		for i := range size {
			fmt.Fprintf(&file, "- {hostname: %s, address: %s, groups: [%s], login: {username: ops, password: lab-only}}\n", nodeName(i), nodeAddress(i), rackOf(i))
			addresses = append(addresses, nodeAddress(i))
		}
		d.write("hosts.yaml", file.String())
		d.AddTask(t, "patch", "taskName: patch\nexecutionList: [stage: {name: patch, mode: Command, type: ExecuteCommand, describe: {command: 'true'}}]", "")
		edits := 0
		edit := ops.HostEdit{Hosts: []string{all}, Labels: map[string]string{}}
		add := d.cli("host add -f hosts.yaml --skip-facts", all)
		return append(work,
			importing("ini", `"added":""`, `"changed":""`).called("import ini, unchanged"),
			d.cli("inventory import site hosts.ini").called("muster inventory import, unchanged"),
			d.cli("inventory export", last),
			d.send(http.MethodPatch, "/api/v1/hosts", edit, all).called("label them all").after(func() { edits++; edit.Labels["round"] = fmt.Sprint(edits) }),
			d.send(http.MethodPost, "/api/v1/dry-run", ops.RunRequest{Task: "patch", Hosts: addresses}, all).called("dry run, hosts given by address"),
			d.cli("host list --json", last),
			d.get("/hosts?q="+all, nodeName(0)).called("console, search that finds all"),
			d.send(http.MethodDelete, "/api/v1/inventories/site", nil).called("delete the inventory").after(importing("ini").run),
			add.after(empty).called("muster host add -f"),
			add.called("muster host add -f, again"),
			d.cli("host delete "+all, all).called("muster host delete").after(add.run),
		)
	})
}

// tasksRow stores and renders a template that makes a stage of each item of its values.
func tasksRow(t *testing.T) {
	const template = `taskName: packages
inputs: {channel: {default: stable}}
executionList:
{{- range .packages }}
  - stage:
      name: install {{ .name }}
      group: [rack0]
      mode: Command
      type: ExecuteCommand
      describe:
        command: {{ printf "install %s=%s --channel %s" .name .version $.inputs.channel | quote }}
{{- end }}
`
	tenfold(t, "stages on 100 hosts", 100, func(d desk, size int) []contender {
		d.Do(t, http.MethodPost, "/api/v1/inventories", ops.InventoryRequest{Name: "site", Content: inventoryOf("ini", 100)}).WantOK(t)
		d.CLI(t, "pause").Want(t, 0) // so that runs only queue
		values, last := "packages:\n", fmt.Sprint("package", size-1)
		for i := range size {
			values += fmt.Sprintf("  - {name: package%d, version: 1.%d.0}\n", i, i)
		}
		d.write("packages.yaml", template)
		// A task that is stored again unchanged would not be checked again.
		revision, body := 0, map[string]string{"taskName": "packages", "template": template}
		revise := func() {
			revision++
			body["values"] = fmt.Sprintf("%srevision: %d\n", values, revision)
			d.write("values.yaml", body["values"])
		}
		revise()
		return []contender{
			d.cli("check packages.yaml -f values.yaml"),
			d.cli("task add packages.yaml -f values.yaml", last).after(revise),
			d.send(http.MethodPost, "/task/add", body).after(revise),
			d.get("/api/v1/tasks", "packages"), d.get("/tasks", "packages"), d.get("/tasks/packages", last), d.chat("tasks", "packages"),
			d.send(http.MethodPost, "/api/v1/dry-run", ops.RunRequest{Task: "packages"}, last),
			d.cli("run packages --dry-run", last), d.chat("plan packages", "package0"),
			d.send(http.MethodPost, "/api/v1/runs", ops.RunRequest{Task: "packages"}, "queued"),
			d.send(http.MethodPost, "/task/run", map[string]string{"taskName": "packages"}, "task id"),
		}
	})
}

// backupRow copies a store with as many hosts as runs, and restores it.
func backupRow(t *testing.T) {
	tenfold(t, "hosts and runs", 1000, func(d desk, size int) []contender {
		d.behindItsBack(func(st *store.Store) {
			addKnownHosts(t, st, size)
			addHistory(t, st, 1, int64(size))
		})
		restores := 0
		return []contender{
			d.cli("backup --config muster.yaml copy", "Wrote").called("muster backup").after(func() { must(t, os.RemoveAll(filepath.Join(d.Home, "copy"))) }),
			d.cli("restore --config restored.yaml copy", "Restored").called("muster restore").after(func() {
				restores++
				d.write("restored.yaml", d.emptyTwin(fmt.Sprint("restored", restores)))
			}),
		}
	})
}

// emptyTwin returns the config of a new store of the same kind, with the same key.
func (d desk) emptyTwin(name string) string {
	settings, err := config.Load(d.ConfigFile)
	must(d.t, err)
	if settings.EncryptionKey != "" {
		return fmt.Sprintf("dataDir: %s\nencryptionKey: %q\ndatabase: {databaseType: mongodb, connPath: %q, basename: %[1]s}\n", name, settings.EncryptionKey, settings.Database.ConnPath)
	}
	key, err := os.ReadFile(filepath.Join(d.DataDir, server.KeyFile))
	must(d.t, err)
	return fmt.Sprintf("dataDir: %s\nencryptionKey: %q\n", name, strings.TrimSpace(string(key)))
}

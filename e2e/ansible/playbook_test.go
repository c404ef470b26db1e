// Package ansible_test runs the real ansible-playbook on lab hosts.
package ansible_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

// fleet is a site whose hosts came from an inventory: web logs in as root with
// a key, and db, reached through web, as a user with a password and no home.
type fleet struct {
	*site.Site
	web, db    *lab.Host
	files, tmp string
}

func newFleet(t *testing.T) fleet {
	lab.Tool(t, "ansible-playbook")
	l := lab.New(t, lab.Options{Nodes: 1})
	f := fleet{web: l.Nodes[0], db: l.Add(t, lab.HostOptions{Name: "node2", SSHD: []string{"PasswordAuthentication yes"}}), files: t.TempDir()}
	f.tmp = filepath.Join(lab.Dir(t), "server-tmp") // short, as it holds a socket
	must(t, os.MkdirAll(f.tmp, 0o700))
	f.db.AddUser(t, lab.User{Name: "bob", Password: "bobs-password", Sudo: lab.SudoWithPassword})
	f.db.Exec(t, "rm -rf ~bob/.ssh; chown root: ~bob; chmod 755 ~bob")
	f.Site = site.New(t, site.Options{Config: "filesDir: " + f.files, Env: []string{"TMPDIR=" + f.tmp, "SERVER_ONLY=private"}})
	f.Do(t, http.MethodPut, "/api/v1/credentials/fleet", map[string]string{"sshKey": l.PrivateKey}).WantOK(t)
	f.Do(t, http.MethodPut, "/api/v1/secrets/licence", map[string]string{"value": "open-sesame"}).WantOK(t)
	importText(t, f.Site, "site", fmt.Sprintf("[webs]\nweb ansible_host=%s\n[dbs]\ndb ansible_host=%s ansible_user=bob ansible_password=bobs-password\n[all:vars]\nslots=[1, 2]\nsly={{ 6 * 7 }}\n",
		f.web.Address, f.db.Address), "--credential", "fleet", "--jump", "web").Want(t, 0)
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f fleet) write(t *testing.T, name, content string) {
	path := filepath.Join(f.files, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

// task returns a task of one playbook stage. describe holds further keys in flow style.
func (f fleet) task(t *testing.T, playbook, describe string) string {
	f.write(t, "site/site.yaml", playbook)
	return "failureBudget: 100%\nexecutionList:\n  - stage: {name: play, hosts: [web, db], secrets: [licence], mode: Ansible, type: Playbook, describe: {playbook: site/site.yaml, " + describe + "}}\n"
}

// wantSteps takes each host's state and a part of its step's text.
func (f fleet) wantSteps(t *testing.T, id int64, want map[string][2]string) {
	t.Helper()
	for _, host := range site.Decode[struct{ Board progress.Board }](t, f.Do(t, http.MethodGet, site.RunPath(id, "/board"), nil)).Board.Hosts {
		if step := host.Steps[0]; string(step.State) != want[host.Name][0] || !strings.Contains(step.Text, want[host.Name][1]) {
			t.Errorf("%s is %s with %q, want %q\n%s", host.Name, step.State, step.Text, want[host.Name], step.Tail)
		}
	}
}

func (f fleet) wantNothingLeftOnServer(t *testing.T) {
	t.Helper()
	lab.Eventually(t, func() error {
		left, _ := filepath.Glob(f.tmp + "/*ansible*")
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, file := range commands {
			if argv, _ := os.ReadFile(file); strings.Contains(string(argv), "ansible-playbook") {
				left = append(left, string(argv))
			}
		}
		if len(left) > 0 {
			return fmt.Errorf("left on the server: %q", left)
		}
		return nil
	})
}

func (f fleet) wantNothingLeft(t *testing.T) {
	t.Helper()
	f.wantNothingLeftOnServer(t)
	for _, host := range []*lab.Host{f.web, f.db} {
		if left := host.Exec(t, "ls -A /tmp | grep muster-ansible || true"); left != "" {
			t.Errorf("left on %s: %s", host.Name, left)
		}
	}
}

func TestPlaybooks(t *testing.T) {
	f := newFleet(t)
	t.Run("run with muster's logins and take variables as data", f.loginsAndVariables)
	t.Run("a check changes nothing", f.checkChangesNothing)
	t.Run("a retry plays only the failed host", f.retryPlaysOnlyFailedHost)
	t.Run("an edited playbook reaches no later batch", f.editedPlaybookReachesNoLaterBatch)
	t.Run("a playbook that ends early is no success", f.earlyEndIsNoSuccess)
	t.Run("cancel stops the commands on the hosts", f.cancelStopsCommands)
	t.Run("cancel does not claim to have stopped an async task", f.cancelLeavesAsyncUnknown)
	t.Run("a crash leaves the outcome unknown", f.crashLeavesUnknown)
}

func (f fleet) loginsAndVariables(t *testing.T) {
	f.write(t, "site/group_vars/dbs.yaml", "role: database\n")
	f.write(t, "site/roles/note/templates/note.j2", "{{ role | default('plain') }} {{ slots | sum }} {{ sly }} {{ given.text }} {{ given.n + 1 }} [{{ lookup('env', 'SERVER_ONLY') }}]\n")
	f.write(t, "site/roles/note/tasks/main.yaml", "- {name: write the note, template: {src: note.j2, dest: /etc/note}, become: true}\n")
	id := f.StartText(t, f.task(t, `
- hosts: all
  gather_facts: false
  tags: [wanted]
  roles: [note]
  tasks:
    - {name: tell, debug: {msg: "{{ lookup('env', 'MUSTER_SECRET_LICENCE') }}"}}
    - {name: who, shell: "echo $(id -un) on $(uname -n)", delegate_to: db}
    - {name: collect, fetch: {src: /etc/note, dest: fetched}}
    - {fail: {}, tags: [unwanted]}
`, `tags: [wanted], skipTags: [unwanted], extraVars: {given: {n: 1, text: "{{ "{{ 7 * 7 }}" }}"}}`))
	f.Await(t, id, store.Succeeded)
	f.wantSteps(t, id, map[string][2]string{"web": {"succeeded", "3 of 4 tasks"}, "db": {"succeeded", "3 of 4 tasks"}})
	site.WantText(t, f.Output(t, id, "web"), "changed: note : write the note", "ok: tell\n***\n", "bob on node2")
	site.WantText(t, f.web.ReadFile(t, "/etc/note"), "plain 3 {{ 6 * 7 }} {{ 7 * 7 }} 2 []")
	fetched, err := os.ReadFile(filepath.Join(f.files, "site/fetched/db/etc/note"))
	must(t, err)
	site.WantText(t, string(fetched), "database 3")
	f.wantNothingLeft(t)
}

func (f fleet) checkChangesNothing(t *testing.T) {
	task := f.task(t, `
- hosts: webs
  gather_facts: false
  tasks:
    - {file: {path: /tmp/made, state: directory}}
    - {command: mkdir -p /tmp/made, check_mode: false}
    - {block: [{command: "touch {{ playbook_dir }}/made", delegate_to: localhost}], check_mode: false}
`, "")
	task = strings.Replace(task, "mode: Ansible", "when: mkdir -p /tmp/made, mode: Ansible", 1)
	f.write(t, "task.yaml", task+site.Stage("real", "web", "mkdir /tmp/made", "when: test -d /tmp"))
	f.CLI(t, "run", filepath.Join(f.files, "task.yaml"), "--dry-run").Want(t, 0, "ansible-playbook site/site.yaml", "mkdir /tmp/made", "test -d /tmp")
	id := site.Decode[store.Page[store.Run]](t, f.Do(t, http.MethodGet, "/api/v1/runs?limit=1", nil)).Items[0].ID
	f.wantSteps(t, id, map[string][2]string{"web": {"succeeded", "1 of 3 tasks would"}, "db": {"skipped", "no task"}})
	site.WantText(t, f.Output(t, id, "web"), "does not run the stage's condition", "in spite of its check_mode")
	if _, err := os.Stat(filepath.Join(f.files, "site/made")); err == nil || f.web.Exists(t, "/tmp/made") {
		t.Error("the check made a change")
	}

	var printed struct {
		Hosts string
		Check store.Run
	}
	must(t, json.Unmarshal([]byte(f.CLI(t, "run", filepath.Join(f.files, "task.yaml"), "--dry-run", "--json").Want(t, 0).Stdout), &printed))
	if printed.Hosts != "db,web" || printed.Check.Status != store.Succeeded {
		t.Errorf("--json printed %+v", printed)
	}
}

func (f fleet) retryPlaysOnlyFailedHost(t *testing.T) {
	f.web.Exec(t, "touch /tmp/ready")
	id := f.StartText(t, f.task(t, `- {hosts: all, gather_facts: false, tasks: [{name: count, raw: "echo {{ groups.all | length }} >>/tmp/played; ls /tmp/ready"}]}`, ""))
	f.Await(t, id, store.Failed)
	f.wantSteps(t, id, map[string][2]string{"web": {"succeeded"}, "db": {"failed", "No such file"}})
	f.db.Exec(t, "touch /tmp/ready")
	f.Await(t, f.Launch(t, site.RunPath(id, "/retry"), nil), store.Succeeded)
	if played := strings.Fields(f.web.ReadFile(t, "/tmp/played") + " / " + f.db.ReadFile(t, "/tmp/played")); strings.Join(played, " ") != "2 / 2 2" {
		t.Errorf("played: %v", played)
	}
}

func (f fleet) editedPlaybookReachesNoLaterBatch(t *testing.T) {
	const edits = `- {hosts: all, gather_facts: false, tasks: [{shell: "cd {{ playbook_dir }}; mkdir -p roles/a/tasks; echo >>%s", delegate_to: localhost}]}`
	for _, file := range []string{"site.yaml", "roles/a/tasks/main.yml"} {
		id := f.StartText(t, "batch: 1\n"+f.task(t, fmt.Sprintf(edits, file), ""))
		f.Await(t, id, store.Failed, "1 succeeded, 1 failed", "changed during the run")
	}
}

func (f fleet) earlyEndIsNoSuccess(t *testing.T) {
	const play = "- {gather_facts: false, hosts: %s, tasks: [%s]}\n"
	for playbook, want := range map[string]map[string][2]string{
		fmt.Sprintf(play+play+play, "all", "{debug: {}}", "dbs", "{raw: id, delegate_to: stranger}", "webs", "{debug: {}}"): {
			"web": {"failed", "did not run to its end"}, "db": {"failed", "stranger is not one of this stage's hosts"}},
		fmt.Sprintf(play, "all", "{no_such_module: {}}"): {"web": {"failed", "no_such_module"}, "db": {"failed", "no_such_module"}},
		"- hosts: all\n\ttasks: []\n":                    {"web": {"failed", "its end: Syntax Error"}, "db": {"failed", "line 2"}},
		fmt.Sprintf(play, "wbes", "{debug: {}}"):         {"web": {"failed", "ran no task"}, "db": {"failed", "ran no task"}},
	} {
		id := f.StartText(t, f.task(t, playbook, ""))
		f.Await(t, id, store.Failed)
		f.wantSteps(t, id, want)
	}
	// Gathering facts is all that a misspelt tag leaves.
	id := f.StartText(t, f.task(t, "- {hosts: webs, gather_subset: ['!all', '!min'], tasks: [{debug: {}, tags: [wanted]}]}", "tags: [wnated]"))
	f.Await(t, id, store.Failed, "ran no task")
}

// startSlow returns once a task is running as root on both hosts.
func (f fleet) startSlow(t *testing.T) int64 {
	id := f.StartText(t, f.task(t, `- {hosts: all, gather_facts: false, become: true, tasks: [{shell: "echo $$ >/tmp/pid; exec sleep 600"}]}`, ""))
	for _, host := range []*lab.Host{f.web, f.db} {
		host.WaitFor(t, "test -s /tmp/pid")
	}
	return id
}

func (f fleet) cancelStopsCommands(t *testing.T) {
	id := f.startSlow(t)
	f.Do(t, http.MethodPost, site.RunPath(id, "/cancel"), nil).WantOK(t)
	f.Await(t, id, store.Cancelled)
	for _, host := range []*lab.Host{f.web, f.db} {
		host.Exec(t, `! grep -s '^State:.[^Z]' "/proc/$(cat /tmp/pid)/status" && rm /tmp/pid`)
	}
	f.wantNothingLeft(t)
}

func (f fleet) cancelLeavesAsyncUnknown(t *testing.T) {
	id := f.StartText(t, f.task(t, `- {hosts: webs, gather_facts: false, tasks: [{name: slow, shell: "echo $$ >/tmp/pid; exec sleep 600", async: 600, poll: 1}]}`, ""))
	f.web.WaitFor(t, "test -s /tmp/pid")
	f.Do(t, http.MethodPost, site.RunPath(id, "/cancel"), nil).WantOK(t)
	f.Await(t, id, store.Waiting, "web unknown", `async task "slow"`)
	f.web.Exec(t, `kill "$(cat /tmp/pid)" && rm /tmp/pid`)
	f.CLI(t, "resolve", fmt.Sprint(id), "web", "failed").Want(t, 0)
	f.Await(t, id, store.Cancelled)
}

func (f fleet) crashLeavesUnknown(t *testing.T) {
	id := f.startSlow(t)
	f.Kill()
	f.wantNothingLeftOnServer(t)
	f.Start(t)
	f.Await(t, id, store.Waiting)
	f.wantSteps(t, id, map[string][2]string{"web": {"unknown", "muster stopped"}, "db": {"unknown", "muster stopped"}})
	f.CLI(t, "cancel", fmt.Sprint(id))
	f.Await(t, id, store.Waiting, "unknown")
	f.web.Exec(t, `kill "$(cat /tmp/pid)"`) // it was left to finish
}

func TestMissingAnsibleIsAClearError(t *testing.T) {
	s := site.New(t, site.Options{Env: []string{"PATH=/nonexistent"}})
	importText(t, s, "site", "web").Want(t, 0)
	s.Await(t, s.StartText(t, "executionList:\n  - stage: {name: play, hosts: [web], mode: Ansible, type: Playbook, describe: {content: '[]'}}"), store.Failed, "apt install ansible-core")
}

// Package gslave_test uses muster as a gslave user's scripts would.
package gslave_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func TestMain(m *testing.M) { lab.Main(m) }

// record is /task/get's answer, declared apart from the product's type.
type record struct {
	ID     int64  `json:"taskID"`
	Status string `json:"status"`
	Stages map[string]struct {
		Name, Status, StageRunStatus, Event, Time string
		Hosts                                     map[string]struct{ Status, Error string } `json:"hostExecuteResult"`
	} `json:"stageInfo"`
}

// curl posts as `curl -u admin:... -d BODY` does, with a form's content type.
func curl(t *testing.T, s *site.Site, path string, body any) site.Answer {
	t.Helper()
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte(site.Username+":"+site.Password))
	return s.Do(t, http.MethodPost, path, body, "Authorization", basic, "Content-Type", "application/x-www-form-urlencoded")
}

func get(t *testing.T, s *site.Site, id int64) record {
	t.Helper()
	return site.Decode[record](t, s.Do(t, http.MethodGet, fmt.Sprint("/task/get?id=", id), nil))
}

// runTask starts a task and polls until it has ended with the status.
func runTask(t *testing.T, s *site.Site, body, status string) (r record) {
	t.Helper()
	id := site.Decode[map[string]int64](t, curl(t, s, "/task/run", body).Want(t, 200, `"status":200`))["task id"]
	lab.Eventually(t, func() error {
		if r = get(t, s, id); r.Status == "running" {
			return fmt.Errorf("still running: %+v", r)
		}
		return nil
	})
	if r.ID != id || r.Status != status {
		t.Fatalf("run %d: %+v, want %s", id, r, status)
	}
	return r
}

const fiveStages = `taskName: "install the beacon"
recordLog:
  file: /var/log/mncet
executionList:
  - stage:
      name: init
      hosts: ["develop"]
      group: ["workers"]
      mode: Command
      type: ExecuteCommand
      encounteredAnError: false
      describe:
        command: "mkdir -p {{ .dir }} && echo first >> {{ .dir }}/trace && echo {{ upper .word }} from $(uname -n)"
        hostConcurrentMode: concurrent
        stepMode: "serial"
  - stage:
      name: put file
      hosts: ["develop"]
      mode: File
      type: Local
      encounteredAnError: false
      describe:
        uploadFile:
          fromNetwork: {{ .network.filepath }}
          fileSystem: {{ .dir }}/beacon
  - stage:
      name: start service
      hosts: ["develop"]
      mode: Command
      type: ExecuteCommand
      encounteredAnError: false
      describe:
        command: "sh {{ .dir }}/beacon {{ .dir }}"
        hostConcurrentMode: concurrent
        stepMode: "serial|background"
  - stage:
      name: probe
      hosts: ["develop"]
      group: ["workers"]
      mode: Command
      type: ExecuteCommand
      encounteredAnError: true
      describe:
        command: "ls {{ .dir }}/beacon"
        hostConcurrentMode: batch
        betchNum: 1
        stepMode: "serial"
  - stage:
      name: init
      hosts: ["develop", "worker"]
      group: ["workers"]
      mode: Command
      type: ExecuteCommand
      describe:
        command: "echo second >> {{ .dir }}/trace; seq 2000"
        hostConcurrentMode: serial
        stepMode: "serial"
`

func TestGslaveScriptsWorkUnchanged(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2})
	develop, worker := l.Nodes[0], l.Nodes[1]
	mirror := l.Listen(t, 8080)
	go func() {
		_ = http.Serve(mirror, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { // ends with the listener
			_, _ = io.WriteString(w, `echo $$ > "$1/pid"; exec sleep 600`)
		}))
	}()
	site.EachStore(t, func(t *testing.T, engine site.Store) {
		s, dir := site.New(t, site.Options{Store: engine}), "/opt/"+string(engine)
		s.Do(t, http.MethodGet, "/status/information", nil, "Authorization", "").Want(t, 200, `{"status":200}`)
		curl(t, s, "/host/add", fmt.Sprintf(`[
			{"hostname": "develop", "address": %q, "group": "host1", "login": {"username": "root", "sshKey": %[3]q, "port": 22}, "hostInfo": {"cpu": ""}},
			{"HostName": "worker", "Address": %[2]q, "Group": "workers", "Login": {"UserName": "root", "SSHKey": %[3]q}}]`,
			develop.Address, worker.Address, l.PrivateKey)).Want(t, 200, `{"status":200}`)
		values := fmt.Sprintf("word: hello\ndir: %s\nnetwork:\n  filepath: http://%s:8080/beacon\n", dir, l.Gateway)
		curl(t, s, "/task/add", map[string]string{"taskName": "install beacon", "template": fiveStages, "values": values}).Want(t, 200, `{"status":200}`)

		r := runTask(t, s, fmt.Sprintf(`{"taskName": "install beacon", "startPosition": "", "stopPosition": "", "template": %q, "values": %q}`, fiveStages, values), "succeed")
		for name, status := range map[string]string{"init": "succeed", "put file": "succeed", "start service": "succeed", "probe": "failed", "init#2": "succeed"} {
			if stage := r.Stages[name]; stage.Name != name || stage.Status != status || stage.StageRunStatus != status || stage.Time == "" {
				t.Errorf("stage %s: %+v", name, stage)
			}
		}
		site.WantText(t, r.Stages["init"].Hosts[worker.Address].Status, "HELLO from node2")
		site.WantText(t, r.Stages["probe"].Hosts[worker.Address].Error, "exit code 2")
		site.WantText(t, r.Stages["probe"].Event, "exit code 2")
		if output := r.Stages["init#2"].Hosts[develop.Address].Status; strings.Count(output, "\n") != 2000 {
			t.Errorf("the output is not whole: %d bytes", len(output))
		}
		develop.WaitFor(t, `kill -0 "$(cat "$1/pid")"`, dir)

		part := runTask(t, s, `{"taskName": "install beacon", "startPosition": "init", "stopPosition": "put file"}`, "succeed")
		for _, host := range l.Nodes {
			if trace := strings.Fields(host.ReadFile(t, dir+"/trace")); strings.Join(trace, " ") != "first second first" || len(part.Stages) != 1 {
				t.Errorf("%s ran %v, and the partial run has %v", host.Name, trace, part.Stages)
			}
		}
		if engine == site.SQLite {
			t.Run("a failed command fails the run", func(t *testing.T) { failedCommandFailsTheRun(t, s) })
			t.Run("mistakes are refused in gslave's words", func(t *testing.T) { mistakesAreRefused(t, s) })
			t.Run("a host replaces the one at its address", func(t *testing.T) {
				for _, name := range []string{"renamed", "worker"} {
					curl(t, s, "/host/add", fmt.Sprintf(`[{"hostname": %q, "address": %q, "group": "workers", "login": {"username": "root", "sshKey": %q}}]`,
						name, worker.Address, l.PrivateKey)).Want(t, 200)
					hosts := site.Decode[store.Page[store.Host]](t, s.Do(t, http.MethodGet, "/api/v1/hosts", nil)).Items
					if len(hosts) != 2 || hosts[1].Hostname != name {
						t.Errorf("after adding %s, the hosts are %+v", name, hosts)
					}
				}
			})
			t.Run("hosts are refreshed and deleted by key", func(t *testing.T) { hostsAreRefreshedAndDeleted(t, s, worker) })
		}
	})
}

func failedCommandFailsTheRun(t *testing.T, s *site.Site) {
	s.AddTask(t, "broken", site.Task("", site.Stage("one", "worker", "echo oops; exit 3"), site.Stage("two", "worker", "true")), "")
	if r := runTask(t, s, `{"taskName": "broken"}`, "failed"); len(r.Stages) != 1 || r.Stages["one"].Status != "failed" {
		t.Errorf("got %+v", r)
	}
}

func mistakesAreRefused(t *testing.T, s *site.Site) {
	for _, c := range []struct{ path, body, text string }{
		{"/host/add", `{`, "JSON"},
		{"/host/add", `[{"hostname": "a", "login": {"password": "x", "port": "22"}}]`, "whole number"},
		{"/host/add", `[{"hostname": "a", "login": {"username": "root"}}]`, "neither login.password"},
		{"/host/add", `[{"login": {"password": "x"}}]`, "neither a hostname"},
		{"/host/update", `{"key": "hostname"}`, "both a key and a value"},
		{"/host/delete", `{}`, "both a key and a value"},
		{"/host/delete", `{"key": "login.password", "value": "x"}`, "cannot be selected"},
		{"/host/delete", `{"key": "hostname", "value": "nobody"}`, "nothing was done"},
		{"/host/delete", `{"key": "login.username", "value": "root"}`, "develop,worker"},
		{"/task/add", `{"taskName": "t", "template": "{{ .missing }}"}`, "missing"},
		{"/task/run", `{"taskName": "install beacon", "values": "dir: /other"}`, "these differ"},
		{"/task/run", `{"taskName": "install bacon"}`, "install beacon"},
		{"/task/run", `{"taskName": "install beacon", "startPosition": "nowhere"}`, "nowhere"},
		{"/task/run", `{"taskName": "install beacon", "stopPositon": "probe"}`, "stopPosition"},
	} {
		curl(t, s, c.path, c.body).Want(t, 400, `"status":"failed"`, `"error info:"`, c.text)
		s.Do(t, http.MethodPost, c.path, c.body, "Authorization", "").Want(t, 401)
	}
	s.Do(t, http.MethodGet, "/task/get?id=x", nil).Want(t, 400, `"status":"failed"`)
	s.Do(t, http.MethodGet, "/task/get?id=999", nil).Want(t, 200, "null")
}

func hostsAreRefreshedAndDeleted(t *testing.T, s *site.Site, worker *lab.Host) {
	for body, hosts := range map[string]string{"": "develop,worker", "{}": "develop,worker", `{"key": "group", "value": "workers"}`: "worker"} {
		curl(t, s, "/host/update", body).Want(t, 200, `{"status":200}`)
		latest := site.Decode[store.Page[store.Run]](t, s.Do(t, http.MethodGet, "/api/v1/runs?limit=1", nil)).Items[0]
		if run := s.Await(t, latest.ID, store.Succeeded); run.Task != "facts" || run.Hosts != hosts {
			t.Errorf("%q started %+v", body, run)
		}
	}
	curl(t, s, "/host/delete", map[string]string{"key": "address", "value": worker.Address}).Want(t, 200, `{"status":200}`)
	s.Do(t, http.MethodGet, "/api/v1/hosts/worker", nil).Want(t, 404)
	s.Do(t, http.MethodGet, "/api/v1/hosts/develop", nil).Want(t, 200, `"status":"success"`)
}

package salt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/saltlab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func saltTask(hosts, kind, describe string) string {
	return fmt.Sprintf("taskName: salt\nfailureBudget: 100%%\nexecutionList:\n  - stage: {name: job, hosts: [%q], mode: Salt, type: %s, describe: %s}\n", hosts, kind, describe)
}

func TestSaltStagesInTasks(t *testing.T) {
	eachTransport(t, 4, saltlab.Options{}, func(t *testing.T, s *saltSite) {
		master := s.master
		one, two, dead, unknown := s.Lab.Nodes[0], s.Lab.Nodes[1], s.Lab.Nodes[2], s.Lab.Nodes[3]
		master.WriteFile(t, "/srv/salt/check.sls", "healthy:\n  cmd.run:\n    - name: test ! -e /broken\n", 0o644)
		master.WriteFile(t, "/srv/salt/empty.sls", "# nothing\n", 0o644)
		master.PlantKey(t, "minions", dead.Name)
		for _, h := range []*lab.Host{one, two} {
			master.Enrol(t, h, h.Name)
			h.BlockIn(t, 22) // jobs go over Salt's bus alone
		}
		two.Exec(t, "touch /broken")

		t.Run("a failed state, a silent minion and an unknown one each fail", func(t *testing.T) {
			jobs := master.Jobs(t, "state.apply")
			hosts := "node[1,2,4]"
			if s.covers("api") { // it takes a while to be sure of silence
				hosts = "node[1-4]"
			}
			id := s.StartText(t, saltTask(hosts, "State", "{sls: [check]}"))
			s.Await(t, id, store.Failed)
			site.WantText(t, s.Output(t, id, one.Name), "changed healthy (cmd.run)")
			site.WantText(t, s.said(t, id, one, store.EventSucceeded), "job:")
			site.WantText(t, s.said(t, id, two, store.EventFailed), "1 of 1 states failed, first healthy")
			if s.covers("api") {
				site.WantText(t, s.said(t, id, dead, store.EventFailed), "is silent")
			}
			site.WantText(t, s.said(t, id, unknown, store.EventFailed), "no accepted key")
			if sent := master.Jobs(t, "state.apply") - jobs; sent != 1 {
				t.Errorf("%d jobs were published, want one for all hosts", sent)
			}
		})
		t.Run("doctor checks the master", func(t *testing.T) {
			site.WantText(t, s.CLI(t, "doctor").Stdout, "salt list keys", "3 accepted, 0 pending", "salt send pings")
		})
		t.Run("answers that are no success", func(t *testing.T) {
			for _, c := range [][3]string{
				{"State", "{sls: [missing]}", "No matching sls"},
				{"State", "{sls: [empty]}", "the SLS is empty"},
				{"Function", "{function: nope.nope}", "is not available"},
				{"Function", "{function: test.false}", "returned false"},
				{"Function", "{function: cmd.run, args: ['exit 3']}", "return code 3"},
			} {
				s.Await(t, s.StartText(t, saltTask(one.Name, c[0], c[1])), store.Failed, c[2])
			}
		})
		t.Run("a test run changes nothing and passes", func(t *testing.T) {
			id := s.StartText(t, saltTask(two.Name, "State", "{sls: check, test: true}"))
			s.Await(t, id, store.Succeeded)
			site.WantText(t, s.Output(t, id, two.Name), "would change healthy")
		})

		const gated = `{function: cmd.run, kwargs: {cmd: "echo ran >>/tmp/marker; until rm /tmp/go 2>/dev/null; do sleep 0.1; done; echo finished"}}`
		begin := func(t *testing.T) int64 {
			one.Exec(t, "rm -f /tmp/marker /tmp/go")
			id := s.StartText(t, saltTask(one.Name, "Function", gated))
			s.waitUntilSaid(t, id, one, store.EventNote, "Salt job")
			one.WaitFor(t, "test -e /tmp/marker")
			return id
		}
		t.Run("a crash neither loses a job nor repeats it", func(t *testing.T) {
			id := begin(t)
			s.Crash(t)
			one.Exec(t, "touch /tmp/go")
			s.Await(t, id, store.Succeeded)
			if ran := one.ReadFile(t, "/tmp/marker"); ran != "ran\n" || strings.Count(s.Output(t, id, one.Name), "finished") != 1 {
				t.Errorf("it ran %q and printed %q", ran, s.Output(t, id, one.Name))
			}
		})
		t.Run("a cancel kills the job", func(t *testing.T) {
			id := begin(t)
			s.Do(t, "POST", site.RunPath(id, "/cancel"), "{}").WantOK(t)
			s.Await(t, id, store.Cancelled)
			site.WantText(t, s.said(t, id, one, store.EventNote), "killed Salt job")
			one.WaitFor(t, `! pgrep -f 'until r[m] /tmp/go'`)
		})
		if s.via != "api" {
			return
		}
		t.Run("a kill that is not confirmed is tried again, also after a crash", func(t *testing.T) {
			id := begin(t)
			master.StopDaemon(t, "salt-api")
			s.Do(t, "POST", site.RunPath(id, "/cancel"), "{}").WantOK(t)
			s.waitUntilSaid(t, id, one, store.EventUnknown, "the stop is unconfirmed")
			s.Crash(t)
			master.StartDaemon(t, "salt-api")
			s.Await(t, id, store.Cancelled)
			site.WantText(t, s.said(t, id, one, store.EventNote), "killed Salt job")
			one.WaitFor(t, `! pgrep -f 'until r[m] /tmp/go'`)
		})
	})
}

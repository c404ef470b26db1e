package gslave_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// gslaveDatabase fills a database with documents of gslave's shape, and
// returns a function that gives a hash of them.
func gslaveDatabase(t *testing.T, l *lab.Lab, runs int) (server lab.MongoDB, hash func() string) {
	server = lab.Mongo(t)
	db, err := docdb.MongoOptions{URI: server.URI, Database: server.Database, Timeout: lab.Patience}.Connect(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, db.Client().Disconnect(context.Background())) })
	address, began := l.Nodes[0].Address, time.Date(2024, 10, 5, 12, 0, 0, 0, time.UTC)
	stage := func(name, status, event string, at time.Time, hosts bson.M) bson.M {
		return bson.M{"name": name, "status": status, "stageRunStatus": "", "event": event, "time": at, "hostExecuteResult": hosts}
	}
	collections := map[string][]bson.M{
		"hosts": {
			{"hostname": "develop", "address": address, "group": "web servers", "status": "success", "describe": "",
				"login":    bson.M{"username": "root", "password": "", "port": int32(22), "sshKey": l.PrivateKey},
				"hostInfo": bson.M{"cpu": "2", "memory": "3.82", "disk": nil, "totalSize": 19.0}},
			{"hostname": "bad key", "address": "", "group": "", "login": bson.M{"username": "root", "sshKey": "nonsense"}},
		},
		"tasks": {
			{"taskName": "greet", "template": []byte(site.Task("", site.Stage("hi", "develop", "echo {{ .word }}"))), "values": "word: hello"},
			{"taskName": "broken", "template": "executionList:\n  - stage: {name: a, mode: Comand}", "values": ""},
		},
		"taskNumber": {{"_id": "taskNumber", "sequence_value": int32(runs + 5)}},
		"stageexecutionresults": {
			{"ID": int32(1), "status": "running", "stageInfo": nil},
			{"ID": int32(2), "status": "succeed", "stageInfo": bson.M{
				"z first":  stage("z first", "succeed", "", began, bson.M{address: bson.M{"status": "it ran\n", "error": ""}}),
				"a.second": stage("a.second", "succeed", "exit status 1", began.Add(time.Second), bson.M{address: bson.M{"status": "", "error": ""}}),
				"put file": stage("put file", "succeed", "", began.Add(time.Minute), nil),
			}},
		},
	}
	for id := 3; id <= runs; id++ {
		collections["stageexecutionresults"] = append(collections["stageexecutionresults"], bson.M{"ID": id, "status": "succeed"})
	}
	for name, docs := range collections {
		_, err := db.Collection(name).InsertMany(t.Context(), docs)
		must(t, err)
	}
	return server, func() string { return hashOf(t, db) }
}

func hashOf(t *testing.T, db *mongo.Database) string {
	var answer struct{ MD5 string }
	command := bson.D{{Key: "dbHash", Value: 1}, {Key: "collections", Value: bson.A{"hosts", "tasks", "taskNumber", "stageexecutionresults"}}}
	must(t, db.RunCommand(t.Context(), command).Decode(&answer))
	return answer.MD5
}

func TestImportBringsEverythingOnceAndChangesNothingOfGslaves(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1})
	site.EachStore(t, func(t *testing.T, engine site.Store) {
		runs := 3
		if engine == site.SQLite {
			runs = 1200 // more than one page
		}
		server, hash := gslaveDatabase(t, l, runs)
		before, options, args := hash(), site.Options{Mongo: server}, []string{"import", "gslave"}
		if engine == site.SQLite {
			theirs := filepath.Join(t.TempDir(), "config.yaml")
			must(t, os.WriteFile(theirs, fmt.Appendf(nil, "port: 8000\ndatabase:\n  databaseType: mongodb\n  connPath: %s\n  authSource: \n  authType: username\n  basename: %s\nlogin:\n  username: admin\n  password: admin\n", server.URI, server.Database), 0o600))
			options, args = site.Options{}, append(args, "--from", theirs)
		}
		s := site.New(t, options)
		s.CLI(t, args...).Want(t, 0, `"bad key" was left out`, "is now web_servers", `"broken" cannot run`)
		s.CLI(t, append(args, "--json")...).Want(t, 0, `"hosts": 0`, `"tasks": 0`, `"runs": 0`, fmt.Sprintf(`"known": %d`, runs+3))
		if after := hash(); after != before || after == "" {
			t.Errorf("gslave's collections went from %q to %q", before, after)
		}

		old := get(t, s, 2)
		if old.Status != "succeed" || len(old.Stages) != 3 || old.Stages["z first"].Hosts[l.Nodes[0].Address].Status != "it ran\n" ||
			old.Stages["a.second"].Event != "exit status 1" || len(old.Stages["put file"].Hosts) != 0 {
			t.Errorf("run 2 came over as %+v", old)
		}
		if first, last := get(t, s, 1), get(t, s, int64(runs)); first.Status != "failed" || last.Status != "succeed" {
			t.Errorf("got %+v and %+v", first, last)
		}
		s.CLI(t, "logs", "2").Want(t, 0, "develop", "it ran")
		s.Do(t, http.MethodGet, "/api/v1/tasks/broken", nil).Want(t, 200, "Comand")
		if next := runTask(t, s, `{"taskName": "greet"}`, "succeed"); next.ID != int64(runs+6) || next.Stages["hi"].Hosts[l.Nodes[0].Address].Status != "hello\n" {
			t.Errorf("the first new run is %+v", next)
		}
	})
}

func TestImportNeverReplacesARunOfMustersOwn(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1})
	server, _ := gslaveDatabase(t, l, 3)
	s := site.New(t, site.Options{Lab: l})
	own := s.Await(t, 1, store.Succeeded)
	s.CLI(t, "import", "gslave").Want(t, 2, "--from")
	s.CLI(t, "import", "gslave", "--from", server.URI, "--database", "empty").Want(t, 4, "none of gslave's collections")
	s.Do(t, http.MethodPost, "/api/v1/import/gslave", ops.GslaveImportRequest{URI: server.URI, Database: server.Database}).Want(t, 200, "The runs 1 were left out", `"runs":2`)
	if run := s.GetRun(t, 1); run.Task != own.Task {
		t.Errorf("run 1 became %+v", run)
	}
}

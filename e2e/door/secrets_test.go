package door

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/store/docdb"
)

func TestPlantedSecretsShowNowhere(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1, Node: lab.HostOptions{SSHD: []string{"PasswordAuthentication yes"}}})
	node := l.Nodes[0]
	const password, value, wrong = "planted-login-7c1e", "planted-value-93ab", "planted-wrong-55d0"
	node.AddUser(t, lab.User{Name: "ops", Password: password, Sudo: lab.SudoWithPassword})

	site.EachStore(t, func(t *testing.T, engine site.Store) {
		slack := slackdouble.New(t, slackdouble.Options{Speed: 20})
		options := site.Options{Config: slack.Config(false) + "log: {level: debug}\n"}
		if engine == site.MongoDB {
			options.Mongo = lab.Mongo(t)
		}
		s := site.New(t, options)
		token := ok(t, s, "token create planted --role admin")
		as(t, s, token, "whoami").Want(t, 0)
		as(t, s, wrong, "whoami").Want(t, 3)
		ok(t, s, "credential add planted --key "+l.KeyFile)
		typing(t, s, password+"\r\n", "host add planted --user ops --password-file - --wait --address "+node.Address)
		typing(t, s, wrong, "host add refused --user ops --password-file - --address "+node.Address)
		typing(t, s, value+"\n", "secret set planted")
		places := map[string]string{
			"a refusal": s.Do(t, http.MethodPut, "/api/v1/credentials/bad", map[string]string{"sshKey": wrong, "password": password}).Want(t, 400).Body,
		}

		// The stage prints the secret whole and in two pieces, then waits to be looked at.
		node.Exec(t, "rm -f /tmp/started /tmp/go")
		addTask(t, s, "planted", site.Task("", site.Stage("leak", "planted",
			`s=$MUSTER_SECRET_PLANTED; echo "whole $s"; printf 'split %.7s' "$s"; touch /tmp/started; until [ -e /tmp/go ]; do sleep 0.1; done; echo "${s#???????}"; echo "length ${#s}"; exit 3`,
			"secrets: [planted]", "sudo: true")))
		id := ok(t, s, "run planted --detach")
		node.WaitFor(t, "test -e /tmp/started")
		exits(t, s, 5, "secret delete planted", "in use by the task planted")
		places["the host's process list"] = node.Exec(t, `cat /proc/[0-9]*/cmdline 2>/dev/null || true`)
		site.WantText(t, places["the host's process list"], "sshd")
		node.Exec(t, "touch /tmp/go")
		places["watch"] = exits(t, s, 1, "watch "+id, "exit code 3", fmt.Sprint("length ", len(value)))
		places["logs"] = ok(t, s, "logs "+id, "whole ", "split ")
		places["doctor"] = s.CLI(t, "doctor").Stdout

		root := slack.AwaitRoot(t, slackdouble.Channel, "planted", "failed")
		slack.AwaitReply(t, root, "length")
		places["Slack"] = fmt.Sprint(slack.Roots(slackdouble.Channel), slack.Thread(root))
		for _, r := range routes(t, s) {
			if r.method == http.MethodGet {
				places[r.path] = s.Do(t, r.method, r.at("planted"), nil).Body + s.Do(t, r.method, r.at(id), nil).Body
			}
			if r.method == http.MethodGet && r.access == api.Viewer && strings.HasSuffix(r.path, "/events") {
				site.WantText(t, places[r.path], "whole ")
			}
		}
		// The console's pages are among those routes. Each must have shown its subject, and not a sign-in form.
		for page, text := range map[string]string{
			"/": "planted", "/hosts": "refused", "/hosts/{name}": node.Address, "/tasks/{name}": "MUSTER_SECRET_PLANTED", "/audit": "secret.",
			"/runs/{id}": "exit code 3", "/runs/{id}/output": "whole ", "/runs/{id}/log": "split ",
		} {
			if !strings.Contains(places[page], text) {
				t.Errorf("the console's %s lacks %q:\n%.2000s", page, text, places[page])
			}
		}
		for _, page := range []string{"/hosts/refused", "/runs/" + id + "/output?host=planted", "/tasks-editor?name=planted"} {
			places[page] = s.Do(t, http.MethodGet, page, nil).WantOK(t).Body
		}
		places["/task/get"] = s.Do(t, http.MethodGet, "/task/get?id="+id, nil).WantOK(t).Body
		s.Stop(t)
		places["the server's log"] = s.Log()
		places["the store"] = storedBytes(t, s.DataDir, options.Mongo)
		site.WantText(t, places["the store"], "whole ", node.Address)

		keyLine := strings.Split(l.PrivateKey, "\n")[3]
		for _, planted := range []string{password, value, wrong, token, keyLine, site.Password, slackdouble.BotToken, slackdouble.SigningSecret} {
			for place, text := range places {
				if strings.Contains(text, planted) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(planted))[:12]) {
					t.Errorf("%s shows %s", place, planted)
				}
			}
		}
	})
}

// storedBytes is every file in the data folder, and every document of the database if there is one.
func storedBytes(t *testing.T, dataDir string, mongo lab.MongoDB) string {
	t.Helper()
	var all strings.Builder
	must(t, filepath.WalkDir(dataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		all.Write(content)
		return err
	}))
	if mongo.URI == "" {
		return all.String()
	}
	db, err := docdb.OpenMongo(t.Context(), docdb.MongoOptions{URI: mongo.URI, Database: mongo.Database})
	must(t, err)
	defer db.Close()
	names, err := db.Collections(t.Context())
	must(t, err)
	for _, name := range names {
		docs, err := db.List(t.Context(), name, docdb.Query{})
		must(t, err)
		for _, doc := range docs {
			fmt.Fprintf(&all, "%s %s %s %s", doc.ID, doc.Tags, doc.Unique, doc.Body)
		}
	}
	return all.String()
}

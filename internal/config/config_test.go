package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/refusal"
)

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "muster.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Load(write(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const gslaveConfig = `port: 8000
database:
  databaseType: mongodb
  connPath: mongodb://db.example.org:27017
  host: other.example.org
  port: 27018
  authSource: 
  authType: username
  description:
    username: myUserAdmin
    password: 1qaz@WSX
  basename: mncet
login:
  username: admin
  password: admin
`

func TestGslavesConfigLoadsAsItIs(t *testing.T) {
	want := Mongo{URI: "mongodb://db.example.org:27017", Database: "mncet", Username: "myUserAdmin", Password: "1qaz@WSX"}
	if got, ok := mustLoad(t, "\ufeff"+strings.ReplaceAll(gslaveConfig, "\n", "\r\n")).Mongo(); !ok || got != want {
		t.Errorf("got %+v", got)
	}
	want.URI = "mongodb://other.example.org:27018"
	if got, _ := mustLoad(t, strings.Replace(gslaveConfig, "mongodb://db.example.org:27017", "", 1)).Mongo(); got != want {
		t.Errorf("without connPath: %+v", got)
	}
	for uri, name := range map[string]string{"mongodb://a,b/site?replicaSet=x": "site", "mongodb://u:p@a/admin": "muster", "mongodb+srv://a": "muster"} {
		if got, _ := mustLoad(t, "database:\n  connPath: "+uri).Mongo(); got.Database != name {
			t.Errorf("%s uses the database %s", uri, got.Database)
		}
	}
}

func TestEmptyFileGivesTheDefaults(t *testing.T) {
	defaults, err := Load("")
	if _, shared := defaults.Mongo(); err != nil || shared || defaults.Listen != "127.0.0.1" || defaults.FilesDir != "data/files" {
		t.Fatalf("got %+v, %v", defaults, err)
	}
	t.Chdir(filepath.Dir(write(t, "# nothing\nslack:\nhooks:\n")))
	empty, err := Load("muster.yaml")
	if diff := cmp.Diff(defaults, empty); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestValuesComeFromTheEnvironmentAsText(t *testing.T) {
	t.Setenv("WORD", "a: #b ${WORD}\n")
	t.Setenv("NUMBER", "9000")
	c := mustLoad(t, `port: ${NUMBER}
dataDir: /srv/${NUMBER}
login: {username: admin, password: "${WORD}"}
clusters: {main: {controller: ctl, commandPrefix: "env A=${UNSET}"}}
`)
	if c.Port != 9000 || c.DataDir != "/srv/9000" || c.Login.Password != "a: #b ${WORD}" || c.Clusters["main"].CommandPrefix != "env A=${UNSET}" {
		t.Errorf("got %+v", c)
	}
	if dir, err := DataDirOf(write(t, "encryptionKey: ${UNSET}\ndataDir: /srv/${NUMBER}")); dir != "/srv/9000" || err != nil {
		t.Errorf("DataDirOf = %q, %v", dir, err)
	}
}

func TestOnlyCommandsKeepTheirVariables(t *testing.T) {
	t.Setenv("WORD", "ours")
	c := mustLoad(t, `login: {username: "two ${WORD} words", password: "$WORD$$ ${} ${1} $"}
clusters: {main: {controller: ctl, commandPrefix: "${WORD}"}}
pools: {gpu: {cluster: main, group: g, partition: p, checks: [{name: a, command: "${WORD}/check"}]}}
`)
	got := []string{c.Login.Username, c.Login.Password, c.Clusters["main"].CommandPrefix, c.Pools["gpu"].Checks[0].Command}
	if diff := cmp.Diff([]string{"two ours words", "$WORD$$ ${} ${1} $", "ours", "${WORD}/check"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestRelativePathsStartFromTheConfigsFolder(t *testing.T) {
	path := write(t, `tls: {cert: cert.pem, key: /etc/key.pem}
ssh: {knownHosts: [known], keysDir: ../keys}
kubernetes: {prod: {kubeconfig: kube}, own: {}}
salt: {master: s, api: {url: "https://s", username: u, password: p, caFile: ca.pem}}
clusters: {main: {controller: ctl, slurmrestd: {url: "http://ctl", jwtKeyFile: jwt}}}
`)
	c, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	beside := func(name string) string { return filepath.Join(filepath.Dir(path), name) }
	want := []string{beside("data"), beside("data/files"), beside("cert.pem"), "/etc/key.pem", beside("known"), beside("../keys"), beside("kube"), "", beside("ca.pem"), beside("jwt")}
	got := []string{c.DataDir, c.FilesDir, c.TLS.Cert, c.TLS.Key, c.SSH.KnownHosts[0], c.SSH.KeysDir,
		c.Kubernetes["prod"].Kubeconfig, c.Kubernetes["own"].Kubeconfig, c.Salt.API.CAFile, c.Clusters["main"].Slurmrestd.JWTKeyFile}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheStoreIsFoundWithoutTheServersOtherSecrets(t *testing.T) {
	c, err := LoadStore(write(t, "slack: {botToken: '${UNSET}'}\ndatabase: {host: db}"))
	if err != nil || c.Database.Host != "db" {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, err := LoadStore(write(t, "databse: {host: db}")); err == nil || !strings.Contains(err.Error(), `"database"`) {
		t.Errorf("a misspelt key gives %v", err)
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	const hook = "gitlab: {secret: s}\nhooks:\n  - {provider: gitlab, project: a/b, task: t}\n  - {provider: gitlab, project: a/b, "
	for text, want := range map[string]string{
		"port: 1\nlisen: 0.0.0.0":                                                     `line 2: Unknown key "lisen"`,
		"port: 70000":                                                                 "line 1: port: 70000",
		"listen: 0.0.0.0:80":                                                          "the port has its own key",
		"\nencryptionKey: ${UNSET}":                                                   "line 2: encryptionKey: the environment variable UNSET",
		"encryptionKey: hunter2":                                                      "at least 16",
		"listen: 0.0.0.0\n" + gslaveConfig:                                            "line 16: login.password: is a default password",
		"listen: '::'\nlogin: {username: ann, password: Ann}":                         "default password",
		"publicURL: https://muster.example.org\n" + gslaveConfig:                      "there is a publicURL",
		"proxy: {trusted: 127.0.0.1, header: X-Real-IP}\n" + gslaveConfig:             "there is a proxy",
		"login: {username: ann, password: 'hunter2${PATH}'}":                          "login.password: has ${…} inside it",
		"gitlab: {secret: 'x${hunter2}'}":                                             "gitlab.secret: has ${…} inside it",
		"login: {username: ann}":                                                      "login.password: give one",
		"database: {databaseType: mysql, host: db}":                                   "must be mongodb",
		"database: {basename: muster}":                                                "database.connPath: give",
		"database: {connPath: 'ann:hunter2@db'}":                                      "must look like",
		"tls: {cert: a.pem}":                                                          "both cert and key",
		"log: {level: loud}":                                                          "debug, info, warn, error",
		"access:\n  - role: boss\n    slackUsers: [U1]":                               "line 2: access[0].role",
		"access: [{role: admin, slackUsers: ['@ann']}]":                               "member ID",
		"access: [{role: admin, slackUsers: U1, groups: []}]":                         "groups: is empty",
		"access: [{role: admin, slackUsers: U1, unixUser: root}]":                     "must not be root",
		"slack:\n  botToken: xoxb-hunter2":                                            "signingSecret",
		"salt:\n  host: s\n  master: 'a:1'":                                           "line 3: salt.master",
		"pools:\n  gpu:\n    group: g\n    cluster: none":                             "line 4: pools.gpu.cluster",
		"kubernetes: {prod: {}}\npools: {p: {slinky: {kubernetes: prd, nodeSet: n}}}": `Did you mean "prod"`,
		"gitlab: {token: hunter2}":                                                    "needs gitlab.url",
		"gitlab: {signingToken: hunter2}":                                             "whsec_",
		hook + "task: t, inputs: {a: b}}":                                             "line 4: hooks[1].name",
		hook + "task: t, branches: [refs/heads/main]}":                                "not a pattern",
		hook + "taskFile: t.yaml}":                                                    "list the host groups",
		hook + "task: t, event: pipeline, paths: [a]}":                                "names no paths",
		"schedules:\n  - name: n\n    task: t\n    cron: 0 0 30 2 *":                  "line 4: schedules[0].cron",
		"schedules: [{name: n, task: t, cron: '@daily', timezone: Berlin}]":           "Europe/Berlin",
	} {
		_, err := Load(write(t, text))
		if !refusal.Is(err, refusal.Invalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no secret", text, err, want)
		}
	}
}

// FuzzLoad checks that any file loads or is refused.
func FuzzLoad(f *testing.F) {
	f.Add(gslaveConfig)
	f.Add("schedules: [{name: n, task: t, cron: 'TZ=UTC'}]\nhooks: [{}]\npools: {a: }\nclusters: {a: {slinky: {}}}")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Load(write(t, text)); err != nil && refusal.As(err) == nil {
			t.Errorf("not a refusal: %v", err)
		}
	})
}

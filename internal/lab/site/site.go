// Package site runs the built muster binary against lab hosts, and drives it as a user would.
// A package that uses it calls lab.Main from its TestMain.
package site

import (
	"cmp"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/secret"
)

// The login that every site's config sets, for HTTP Basic and the console.
const (
	Username = "admin"
	Password = "lab-password-4f1c"
)

// Store is a storage engine.
type Store string

// The engines. The zero value means SQLite.
const (
	SQLite  Store = "sqlite"
	MongoDB Store = "mongodb"
)

// EachStore runs a subtest for each engine.
func EachStore(t *testing.T, test func(t *testing.T, store Store)) {
	t.Helper()
	for _, store := range []Store{SQLite, MongoDB} {
		t.Run(string(store), func(t *testing.T) { test(t, store) })
	}
}

// Options describe a site.
type Options struct {
	// Lab, if set, has its Nodes registered in Group, and its Controller in no group.
	Lab   *lab.Lab
	Group string // "nodes" if empty

	Store    Store
	Mongo    lab.MongoDB // a database of the test's choosing; implies MongoDB
	Replicas int         // servers on one database; more than one implies MongoDB

	// Config is YAML added to the config file, which already sets port, dataDir, login and, on
	// MongoDB, database and encryptionKey.
	Config  string
	Env     []string // added to the servers' environment
	DataDir string   // of the first server; a new folder if empty
}

// Site is one installation of muster. Its own methods are those of its first server.
type Site struct {
	*Server
	Servers []*Server
	Lab     *lab.Lab
}

// New starts a site that lasts until the test ends. A failed test prints the servers' logs.
func New(t testing.TB, o Options) *Site {
	t.Helper()
	if o.Mongo.URI == "" && (o.Store == MongoDB || o.Replicas > 1) {
		o.Mongo = lab.Mongo(t)
	}
	shared := fmt.Sprintf("login: {username: %s, password: %s}\n", Username, Password)
	if o.Mongo.URI != "" {
		shared += fmt.Sprintf("database: {databaseType: mongodb, connPath: %q, basename: %s}\nencryptionKey: %q\n",
			o.Mongo.URI, o.Mongo.Database, secret.GenerateKey())
	}
	s := &Site{Lab: o.Lab}
	for range max(o.Replicas, 1) {
		home := t.TempDir()
		server := newServer(t, home, cmp.Or(o.DataDir, filepath.Join(home, "data")), shared, o.Env)
		server.Configure(t, o.Config)
		server.Start(t)
		s.Servers, o.DataDir = append(s.Servers, server), ""
	}
	s.Server = s.Servers[0]
	if o.Lab != nil {
		s.AddHosts(t, cmp.Or(o.Group, "nodes"), o.Lab.Nodes...)
		if o.Lab.Controller != nil {
			s.AddHosts(t, "", o.Lab.Controller)
		}
	}
	return s
}

// Host is an item of the body of /host/add.
type Host struct {
	Hostname string `json:"hostname"`
	Address  string `json:"address"`
	Group    string `json:"group,omitempty"`
	Login    Login  `json:"login"`
}

// Login is how muster logs in to a Host.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password,omitempty"`
	SSHKey   string `json:"sshKey,omitempty"`
	Port     int    `json:"port"`
}

// Entry describes a lab host with root's login, for a test to alter and pass to Register.
func (s *Site) Entry(group string, h *lab.Host) Host {
	return Host{Hostname: h.Name, Address: h.Address, Group: group, Login: Login{Username: "root", SSHKey: s.Lab.PrivateKey, Port: 22}}
}

// AddHosts registers hosts of the site's lab, with root's login.
func (s *Site) AddHosts(t testing.TB, group string, hosts ...*lab.Host) {
	t.Helper()
	var entries []Host
	for _, h := range hosts {
		entries = append(entries, s.Entry(group, h))
	}
	s.Register(t, entries...)
}

// Register sends hosts to /host/add.
func (s *Site) Register(t testing.TB, hosts ...Host) {
	t.Helper()
	if len(hosts) > 0 {
		s.setUp(t, "/host/add", hosts)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("site: %v", err)
	}
}

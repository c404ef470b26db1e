// Package config reads muster's config file.
package config

import (
	"fmt"
	"os"
	"time"

	"github.com/muster-ops/muster/internal/strictyaml"
)

// Config is the whole file. Every section is optional.
type Config struct {
	Port          int                   `yaml:"port"`
	Listen        string                `yaml:"listen"`
	DataDir       string                `yaml:"dataDir"`
	FilesDir      string                `yaml:"filesDir"`
	EncryptionKey string                `yaml:"encryptionKey"`
	PublicURL     string                `yaml:"publicURL"`
	Database      Database              `yaml:"database"`
	Login         Login                 `yaml:"login"`
	Access        []Access              `yaml:"access"`
	SSH           SSH                   `yaml:"ssh"`
	TLS           TLS                   `yaml:"tls"`
	Log           Log                   `yaml:"log"`
	Retention     Retention             `yaml:"retention"`
	Approvals     Approvals             `yaml:"approvals"`
	Slack         *Slack                `yaml:"slack"`
	Salt          *Salt                 `yaml:"salt"`
	Clusters      map[string]Cluster    `yaml:"clusters"`
	Kubernetes    map[string]Kubernetes `yaml:"kubernetes"`
	Pools         map[string]Pool       `yaml:"pools"`
}

// Database names a MongoDB database. Without one the embedded store is used.
type Database struct {
	DatabaseType string `yaml:"databaseType"`
	ConnPath     string `yaml:"connPath"`
	Basename     string `yaml:"basename"`
}

// Mongo is how to reach the database.
type Mongo struct{ URI, Database, Username, Password, AuthSource string }

// Mongo returns the configured database, if there is one.
func (c *Config) Mongo() (Mongo, bool) {
	return Mongo{URI: c.Database.ConnPath, Database: c.Database.Basename}, c.Database.ConnPath != ""
}

// Login is the admin's username and password.
type Login struct {
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	UnixUser string `yaml:"unixUser"`
}

// Access gives Slack users a role.
type Access struct {
	Role        string   `yaml:"role"`
	SlackUsers  []string `yaml:"slackUsers"`
	SlackGroups []string `yaml:"slackGroups"`
	Groups      []string `yaml:"groups"`
	Tasks       []string `yaml:"tasks"`
	UnixUser    string   `yaml:"unixUser"`
}

// SSH says which host keys are trusted, and where private keys may be read from.
type SSH struct {
	KnownHosts []string `yaml:"knownHosts"`
	HostCAs    []string `yaml:"hostCAs"`
	Strict     bool     `yaml:"strict"`
	KeysDir    string   `yaml:"keysDir"`
}

// TLS names the server's certificate and key files.
type TLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

// Log sets the server's log level and format.
type Log struct {
	Level  string `yaml:"level"`
	Format string `yaml:"format"`
}

// Retention says how long output is kept.
type Retention struct {
	Output time.Duration `yaml:"output"`
}

// Approvals says how long a request waits for its approval.
type Approvals struct {
	ExpireAfter time.Duration `yaml:"expireAfter"`
}

// Load reads a config file. An empty path gives the defaults.
func Load(path string) (*Config, error) {
	c := &Config{
		Port: 8000, Listen: "127.0.0.1", DataDir: "data",
		Retention: Retention{Output: 30 * 24 * time.Hour}, Approvals: Approvals{ExpireAfter: time.Hour},
	}
	if path == "" {
		return c, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	if err := strictyaml.Unmarshal(string(text), c); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

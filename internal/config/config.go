// Package config reads muster's config file, and finds every mistake in it
// that can be found without reaching another system.
package config

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
)

// DefaultDataDir is the data folder of a config that names none.
const DefaultDataDir = "data"

// Config is the whole file. Every section is optional. Load makes relative
// paths start from the file's folder.
type Config struct {
	Port    int    `yaml:"port"`
	Listen  string `yaml:"listen"`
	DataDir string `yaml:"dataDir"`
	// FilesDir is the only folder that tasks read files from. Load sets its default.
	FilesDir      string                `yaml:"filesDir"`
	EncryptionKey string                `yaml:"encryptionKey"`
	PublicURL     string                `yaml:"publicURL"`
	Database      Database              `yaml:"database"`
	Login         Login                 `yaml:"login"`
	Access        []Access              `yaml:"access"`
	SSH           SSH                   `yaml:"ssh"`
	TLS           TLS                   `yaml:"tls"`
	Proxy         Proxy                 `yaml:"proxy"`
	Log           Log                   `yaml:"log"`
	Retention     Retention             `yaml:"retention"`
	Approvals     Approvals             `yaml:"approvals"`
	Slack         *Slack                `yaml:"slack"`
	Salt          *Salt                 `yaml:"salt"`
	Clusters      map[string]Cluster    `yaml:"clusters"`
	Kubernetes    map[string]Kubernetes `yaml:"kubernetes"`
	Pools         map[string]Pool       `yaml:"pools"`
	GitLab        GitLab                `yaml:"gitlab"`
	GitHub        GitHub                `yaml:"github"`
	Hooks         []Hook                `yaml:"hooks"`
	Schedules     []Schedule            `yaml:"schedules"`
	Facts         Facts                 `yaml:"facts"`
}

// Load reads a config file. An empty path gives the defaults. The refusal lists
// every mistake with its line, and quotes no secret.
func Load(path string) (*Config, error) { return load(path, nil) }

// LoadStore reads only the keys that say where the store is, so it works
// without the rest of the server's environment.
func LoadStore(path string) (*Config, error) {
	return load(path, []string{"dataDir", "database", "encryptionKey"})
}

// DataDirOf returns a config file's dataDir, for a command to find the server by.
func DataDirOf(path string) (string, error) {
	c, err := load(path, []string{"dataDir"})
	if err != nil {
		return "", err
	}
	return c.DataDir, nil
}

// load reads the given top-level keys, or with nil all of them.
func load(path string, only []string) (*Config, error) {
	c := &Config{
		Port: 8000, Listen: "127.0.0.1", DataDir: DefaultDataDir,
		Retention: Retention{Output: 30 * 24 * time.Hour}, Approvals: Approvals{ExpireAfter: time.Hour}, Facts: Facts{Refresh: time.Hour},
	}
	err := read(path, func(doc *strictyaml.Document) {
		root := doc.Root
		if only != nil {
			root = &yaml.Node{Kind: yaml.MappingNode}
			for _, pair := range doc.Pairs(doc.Root, "") {
				// A misspelt key stays, to be refused: without it another store would be opened.
				if slices.Contains(only, pair.Key.Value) || !isKey(pair.Key.Value) {
					root.Content = append(root.Content, pair.Key, pair.Value)
				}
			}
		}
		// Values that could not be read would only set off further complaints.
		if doc.Decode(root, "", c); len(doc.Problems) > 0 {
			return
		}
		for _, complaint := range c.settle() {
			doc.Problems.Addf(strictyaml.Line(doc.Root, keyPath(complaint)...), "%s.", strings.TrimSuffix(complaint, "."))
		}
	})
	if err != nil {
		return nil, err
	}
	c.anchor(filepath.Dir(path))
	c.FilesDir = cmp.Or(c.FilesDir, filepath.Join(c.DataDir, "files"))
	return c, nil
}

func isKey(key string) bool {
	return slices.ContainsFunc(reflect.VisibleFields(reflect.TypeFor[Config]()), func(f reflect.StructField) bool { return f.Tag.Get("yaml") == key })
}

// anchor makes each relative path on muster's machine start from folder, so that
// a config names the same store wherever muster is started.
func (c *Config) anchor(folder string) {
	anchor := func(paths ...*string) {
		for _, path := range paths {
			if *path != "" && !filepath.IsAbs(*path) {
				*path = filepath.Join(folder, *path)
			}
		}
	}
	anchor(&c.DataDir, &c.FilesDir, &c.TLS.Cert, &c.TLS.Key, &c.SSH.KeysDir)
	for i := range c.SSH.KnownHosts {
		anchor(&c.SSH.KnownHosts[i])
	}
	if c.Salt != nil && c.Salt.API != nil {
		anchor(&c.Salt.API.CAFile)
	}
	for _, cluster := range c.Clusters {
		if cluster.Slurmrestd != nil {
			anchor(&cluster.Slurmrestd.JWTKeyFile)
		}
	}
	for name, cluster := range c.Kubernetes {
		anchor(&cluster.Kubeconfig)
		c.Kubernetes[name] = cluster
	}
}

func read(path string, decode func(*strictyaml.Document)) error {
	var text []byte
	if path != "" {
		file, err := os.Open(path)
		if err == nil {
			defer file.Close()
			text, err = io.ReadAll(io.LimitReader(file, strictyaml.MaxBytes+1))
		}
		if err != nil {
			return refusal.Invalid.Errorf("The config cannot be read: %w. `muster init` writes one to start from.", err)
		}
	}
	doc, err := strictyaml.Parse(string(text))
	if err == nil {
		doc.Expand = fromEnvironment
		decode(doc)
		err = doc.Problems.Err()
	}
	if refused := refusal.As(err); refused != nil {
		return refused.Kind.Errorf("%s:\n%w", path, err)
	}
	return err
}

var leadingKey = regexp.MustCompile(`^[^\s:]+`)

// keyPath returns the key that a complaint starts with, such as hooks[1].task, as steps.
func keyPath(complaint string) []string {
	return strings.FieldsFunc(leadingKey.FindString(complaint), func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}

// Package config reads muster's config file, and finds every mistake in it
// that can be found without reaching another system.
package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
)

const defaultDataDir = "data"

// Config is the whole file. Every section is optional. Relative paths start
// from the folder that muster runs in.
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
func Load(path string) (*Config, error) {
	c := &Config{
		Port: 8000, Listen: "127.0.0.1", DataDir: defaultDataDir,
		Retention: Retention{Output: 30 * 24 * time.Hour}, Approvals: Approvals{ExpireAfter: time.Hour}, Facts: Facts{Refresh: time.Hour},
	}
	err := read(path, func(doc *strictyaml.Document) {
		// Values that could not be read would only set off further complaints.
		if doc.Decode(doc.Root, "", c); len(doc.Problems) > 0 {
			return
		}
		for _, complaint := range c.settle() {
			doc.Problems.Addf(strictyaml.Line(doc.Root, keyPath(complaint)...), "%s.", strings.TrimSuffix(complaint, "."))
		}
	})
	if err != nil {
		return nil, err
	}
	if c.FilesDir == "" {
		c.FilesDir = filepath.Join(c.DataDir, "files")
	}
	return c, nil
}

// DataDirOf returns a config file's dataDir. Unlike Load it works without the
// server's environment, so that a command can find the server.
func DataDirOf(path string) (string, error) {
	dataDir := defaultDataDir
	err := read(path, func(doc *strictyaml.Document) {
		for _, pair := range doc.Pairs(doc.Root, "") {
			if pair.Key.Value == "dataDir" {
				doc.Decode(pair.Value, "dataDir", &dataDir)
			}
		}
	})
	return dataDir, err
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

var variable = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)

// fromEnvironment replaces ${NAME} in a value of one word. A value with spaces
// is a command, in which ${NAME} is for the shell that runs it.
func fromEnvironment(value string) (expanded string, err error) {
	if strings.ContainsFunc(strings.TrimSpace(value), unicode.IsSpace) {
		return value, nil
	}
	if variable.MatchString(value) {
		value = strings.TrimSpace(value)
	}
	return variable.ReplaceAllStringFunc(value, func(reference string) string {
		name := reference[2 : len(reference)-1]
		// A secret read from a file usually ends in a newline.
		text := strings.TrimRight(os.Getenv(name), "\r\n")
		if text == "" {
			err = fmt.Errorf("the environment variable %s is not set, or is empty. Set it, or remove this setting", name)
		}
		return text
	}), err
}

var leadingKey = regexp.MustCompile(`^[^\s:]+`)

// keyPath returns the key that a complaint starts with, such as hooks[1].task, as steps.
func keyPath(complaint string) []string {
	return strings.FieldsFunc(leadingKey.FindString(complaint), func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}

package config

import (
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/secret"
)

// SSH says which host keys are trusted, and where private keys may be read from.
type SSH struct {
	// KnownHosts holds file names, and HostCAs the text of public keys.
	KnownHosts []string `yaml:"knownHosts"`
	HostCAs    []string `yaml:"hostCAs"`
	// Strict pins no key on first contact.
	Strict  bool   `yaml:"strict"`
	KeysDir string `yaml:"keysDir"`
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

// Retention says how long output is kept. Zero keeps it for ever.
type Retention struct {
	Output time.Duration `yaml:"output"`
}

// Approvals says how long a request waits for its approval.
type Approvals struct {
	ExpireAfter time.Duration `yaml:"expireAfter"`
}

func (c *Config) serverProblems() []string {
	var found complaints
	c.Listen, c.PublicURL = strings.Trim(c.Listen, "[] "), strings.TrimRight(strings.TrimSpace(c.PublicURL), "/")
	_, err := netip.ParseAddr(c.Listen)
	found.unless(err == nil || saltMasterName.MatchString(c.Listen), "listen: %q must be an address alone, such as 127.0.0.1 or 0.0.0.0; the port has its own key", c.Listen)
	found.unless(c.Port >= 0 && c.Port <= 65535, "port: %d must be from 1 to 65535", c.Port)
	found.unless(strings.TrimSpace(c.DataDir) != "", "dataDir: name a folder, or leave the key out for ./data")
	if c.EncryptionKey != "" {
		_, err := secret.NewBox(c.EncryptionKey)
		found.unless(err == nil, "encryptionKey: %v", err)
	}
	found.url("publicURL", c.PublicURL, "http", "https")
	found.unless((c.TLS.Cert == "") == (c.TLS.Key == ""), "tls: give both cert and key")
	found.oneOf("log.level", &c.Log.Level, "", "debug", "info", "warn", "error")
	found.oneOf("log.format", &c.Log.Format, "", "text", "json")
	found.unless(c.Approvals.ExpireAfter > 0, "approvals.expireAfter: give a time such as 1h")
	return found
}

// exposure names the setting by which other machines reach the server, if there is one.
func (c *Config) exposure() string {
	public, err := url.Parse(c.PublicURL)
	switch {
	case !onLoopback(c.Listen):
		return "listen is " + c.Listen
	case len(c.Proxy.Trusted) > 0:
		return "there is a proxy"
	case c.PublicURL != "" && err == nil && !onLoopback(public.Hostname()):
		return "there is a publicURL"
	}
	return ""
}

func onLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

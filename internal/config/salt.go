package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// Salt is the salt section: the master that new nodes join, and how muster reaches it.
type Salt struct {
	// Master is the master's name or address as the nodes reach it.
	Master string `yaml:"master"`
	// Aliases are other names by which existing minions know the same master.
	Aliases []string `yaml:"aliases"`
	// Transport is zeromq (the default) or tcp, and must match the master's.
	Transport string `yaml:"transport"`
	// PublishPort and RequestPort default to 4505 and 4506.
	PublishPort int `yaml:"publishPort"`
	RequestPort int `yaml:"requestPort"`

	// API reaches the master through salt-api. Exactly one of API and Host is set.
	API *SaltAPI `yaml:"api"`
	// Host is a stored host on which salt-key, salt and salt-run are run over SSH.
	Host string `yaml:"host"`
	// CommandPrefix is shell text put before each of those commands.
	CommandPrefix string `yaml:"commandPrefix"`

	// AutoAccept false leaves a new key pending until a person accepts it.
	AutoAccept *bool `yaml:"autoAccept"`
	// AcceptTimeout bounds the wait for a key's acceptance, and then that for the first ping.
	AcceptTimeout time.Duration `yaml:"acceptTimeout"`
	// Version is the salt-minion version to install. Empty means the master's.
	Version string `yaml:"version"`
}

// SaltAPI is the address of salt-api (rest_cherrypy) and the login for it.
type SaltAPI struct {
	URL      string `yaml:"url"`
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	// Eauth names the master's external_auth backend. The default is pam.
	Eauth string `yaml:"eauth"`
	// CAFile holds PEM certificates to trust in place of the system's.
	CAFile string `yaml:"caFile"`
}

var (
	saltMasterName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}$`)
	saltVersion    = regexp.MustCompile(`^[0-9]{4}(\.[0-9]+)?$`)
)

// Validate tidies the words in the section, and reports every mistake.
func (s *Salt) Validate() error {
	var errs []error
	bad := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	s.Master, s.Transport = strings.TrimSpace(s.Master), strings.ToLower(strings.TrimSpace(s.Transport))

	if _, err := netip.ParseAddr(s.Master); s.Master == "" {
		bad("salt.master is missing: give the master's name or address as the nodes reach it")
	} else if err != nil && !saltMasterName.MatchString(s.Master) {
		bad("salt.master %q is not a host name or address: ports go in salt.publishPort and salt.requestPort", s.Master)
	}
	if s.Transport != "" && s.Transport != "zeromq" && s.Transport != "tcp" {
		bad("salt.transport is %q: use zeromq or tcp, whichever the master uses", s.Transport)
	}
	if publish, request := s.Ports(); min(publish, request) < 1 || max(publish, request) > 65535 || publish == request {
		bad("salt.publishPort and salt.requestPort must be two different ports from 1 to 65535")
	}
	if s.AcceptTimeout != 0 && s.AcceptTimeout < time.Second {
		bad("salt.acceptTimeout is %s: give at least a second, such as 3m", s.AcceptTimeout)
	}
	if s.Version != "" && !saltVersion.MatchString(s.Version) {
		bad("salt.version is %q: give a release such as 3006 or 3006.12", s.Version)
	}

	switch {
	case s.API == nil && s.Host == "":
		bad("salt needs a way to reach the master: set salt.api, or salt.host to a stored host that has salt-key")
	case s.API != nil && (s.Host != "" || s.CommandPrefix != ""):
		bad("salt.api cannot be combined with salt.host or salt.commandPrefix: keep one way to reach the master")
	case s.API != nil:
		// The URL is not echoed, since it may hold a password.
		if u, err := url.Parse(s.API.URL); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") || u.User != nil {
			bad("salt.api.url must look like https://salt.example.org:8000, without a login in it")
		}
		if s.API.Username == "" || s.API.Password == "" {
			bad("salt.api needs a username and a password from the master's external_auth")
		}
	}
	return errors.Join(errs...)
}

// Ports returns the master's publish and request ports.
func (s *Salt) Ports() (publish, request int) {
	return cmp.Or(s.PublishPort, 4505), cmp.Or(s.RequestPort, 4506)
}

// MinionTransport returns the transport that minions are set up with.
func (s *Salt) MinionTransport() string { return cmp.Or(s.Transport, "zeromq") }

// AcceptsKeys reports whether muster accepts a matching key by itself.
func (s *Salt) AcceptsKeys() bool { return s.AutoAccept == nil || *s.AutoAccept }

// Patience returns AcceptTimeout or its default: three minutes, or an hour
// when a person has to accept the key.
func (s *Salt) Patience() time.Duration {
	if s.AcceptsKeys() {
		return cmp.Or(s.AcceptTimeout, 3*time.Minute)
	}
	return cmp.Or(s.AcceptTimeout, time.Hour)
}

// PingPatience bounds each wait that no person has a part in.
func (s *Salt) PingPatience() time.Duration {
	if s.AcceptsKeys() {
		return s.Patience()
	}
	return min(s.Patience(), 3*time.Minute)
}

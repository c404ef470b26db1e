package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/server"
)

// What a running server keeps in its data folder for commands on its machine.
const (
	// urlFile is locked for as long as the server lives. Without the lock the
	// address is stale, and whoever listens there now must not get the token.
	urlFile         = "server.url"
	certificateLink = "server.crt"
)

const (
	// defaultConfig is what `muster init` writes.
	defaultConfig = "muster.yaml"
	// systemDataDir is the data folder of the packaged server.
	systemDataDir = "/var/lib/muster"
)

// lastServerLink is a link to the data folder of the server that this user
// started last. It is empty for a user with no home.
func lastServerLink() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(cache, "muster", "last-server")
}

// announce lets commands on this machine find the server at url until withdraw is called.
func announce(ctx context.Context, cfg *config.Config, url string) (withdraw func(), err error) {
	if _, err := serverIn(cfg.DataDir); err == nil {
		return func() {}, nil // another replica with this data folder answers for it
	}
	lock := flock.New(filepath.Join(cfg.DataDir, urlFile), flock.SetFlag(os.O_RDWR))
	if cfg.TLS.Cert != "" {
		if err := relink(cfg.TLS.Cert, filepath.Join(cfg.DataDir, certificateLink)); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(lock.Path(), []byte(url+"\n"), 0o600); err != nil {
		return nil, err
	}
	// A command that is testing the lock holds it for an instant.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	if link := lastServerLink(); link != "" {
		_ = relink(cfg.DataDir, link) // a service's home is often read-only
	}
	return func() { _ = errors.Join(os.Remove(lock.Path()), lock.Unlock()) }, nil
}

func relink(target, link string) error {
	target, err := filepath.Abs(target)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		return err
	}
	if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Symlink(target, link)
}

// localServer is a live server on this machine.
type localServer struct{ dataDir, url string }

var errNoServer = errors.New("no server is running")

// serverIn returns the server that is using dataDir, or errNoServer.
func serverIn(dataDir string) (localServer, error) {
	path := filepath.Join(dataDir, urlFile)
	url, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrPermission) {
		return localServer{}, refusal.Forbidden.Errorf("This user cannot read %s. Run the command as the server's user, or set MUSTER_URL and MUSTER_TOKEN.", dataDir)
	} else if err != nil {
		return localServer{}, errNoServer
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if free, err := lock.TryRLock(); err != nil {
		return localServer{}, fmt.Errorf("test the lock on %s: %w", path, err)
	} else if free {
		return localServer{}, errNoServer
	}
	return localServer{dataDir, strings.TrimSpace(string(url))}, nil
}

// checkOwner refuses a config or data folder that another user could have put in the
// way, as in /tmp, to receive the secrets that a command sends.
func checkOwner(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid != 0 && int(owner.Uid) != os.Geteuid() {
		return refusal.Forbidden.Errorf("./%s belongs to another user. If you trust it, name the config with --config, or set MUSTER_URL and MUSTER_TOKEN.", path)
	}
	return nil
}

// client returns a client for the server. An empty token means the admin's.
func (s localServer) client(token string) (*api.Client, error) {
	if token == "" {
		stored, err := os.ReadFile(filepath.Join(s.dataDir, server.AdminTokenFile))
		if err != nil {
			return nil, refusal.Unauthenticated.Errorf("The admin token cannot be read: %w. Set MUSTER_TOKEN, or restart the server to get a new one.", err)
		}
		token = string(stored)
	}
	if !strings.HasPrefix(s.url, "https:") {
		return api.NewClient(s.url, token, nil)
	}
	trust, err := trustOnly(filepath.Join(s.dataDir, certificateLink))
	if err != nil {
		return nil, err
	}
	return api.NewClient(s.url, token, trust)
}

// trustOnly accepts the server's own certificate, which seldom names the loopback address.
func trustOnly(certFile string) (*tls.Config, error) {
	text, err := os.ReadFile(certFile)
	if err != nil {
		return nil, fmt.Errorf("read the server's certificate: %w", err)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		leaf, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue // a key kept in the same file
		}
		trust := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
		trust.RootCAs.AddCert(leaf)
		if len(leaf.DNSNames) > 0 {
			trust.ServerName = strings.Replace(leaf.DNSNames[0], "*", "muster", 1)
		} else if len(leaf.IPAddresses) > 0 {
			trust.ServerName = leaf.IPAddresses[0].String()
		}
		return trust, nil
	}
	return nil, fmt.Errorf("%s holds no certificate", certFile)
}

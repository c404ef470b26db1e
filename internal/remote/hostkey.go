package remote

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
)

// Fingerprint returns the SHA256 fingerprint of a key in authorized_keys form,
// as ssh-keygen -l prints it.
func Fingerprint(key string) (string, error) {
	public, err := parsePublicKey(key)
	if err != nil {
		return "", refusal.Invalid.Errorf("%.40q is not an SSH public key. Give a line such as the one in /etc/ssh/ssh_host_ed25519_key.pub", key)
	}
	return ssh.FingerprintSHA256(public), nil
}

// trust is what the pool knows of host keys, apart from each target's pins.
type trust struct {
	knownHosts  ssh.HostKeyCallback // nil without files
	authorities []ssh.PublicKey
}

func loadTrust(options Options) (trust, error) {
	var t trust
	for _, text := range options.HostCAs {
		key, err := parsePublicKey(text)
		if err != nil {
			return t, refusal.Invalid.Errorf("the host CA %.40q is not an SSH public key. Give the text of the CA's .pub file", text)
		}
		t.authorities = append(t.authorities, key)
	}
	if len(options.KnownHostsFiles) > 0 {
		var err error
		if t.knownHosts, err = readKnownHosts(options.KnownHostsFiles); err != nil {
			return t, refusal.Invalid.Errorf("read known_hosts: %w", err)
		}
	}
	return t, nil
}

// readKnownHosts reads the files however they were saved. The library takes
// only names, so a file that is not plain text reaches it as a copy.
func readKnownHosts(names []string) (ssh.HostKeyCallback, error) {
	names = slices.Clone(names)
	for i, name := range names {
		saved, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		text := plain.Text(string(saved))
		if text == string(saved) {
			continue
		}
		copied, err := os.CreateTemp("", filepath.Base(name)+".copy")
		if err != nil {
			return nil, fmt.Errorf("%w. Save %s as plain UTF-8 with Unix line ends, which needs no copy", err, name)
		}
		defer os.Remove(copied.Name())
		_, err = copied.WriteString(text)
		if err := errors.Join(err, copied.Close()); err != nil {
			return nil, err
		}
		names[i] = copied.Name()
	}
	return knownhosts.New(names...)
}

// names returns the forms under which a file or a certificate may list a target.
func (t Target) names() []string {
	return slices.Compact([]string{t.endpoint(), t.endpointAt(t.label())})
}

// lookUp asks the known_hosts files about a key. Unless they vouch for it, it
// returns the keys that they hold for the target.
func (t trust) lookUp(target Target, key ssh.PublicKey) (vouched, revoked bool, others []ssh.PublicKey) {
	if t.knownHosts == nil {
		return false, false, nil
	}
	for _, name := range target.names() {
		err := t.knownHosts(name, &net.TCPAddr{}, key)
		if err == nil {
			return true, false, nil
		}
		if _, ok := errors.AsType[*knownhosts.RevokedError](err); ok {
			return false, true, nil
		}
		if mismatch, ok := errors.AsType[*knownhosts.KeyError](err); ok {
			for _, known := range mismatch.Want {
				others = append(others, known.Key)
			}
		}
	}
	return false, false, others
}

func (t trust) certifies(target Target, cert *ssh.Certificate) bool {
	checker := ssh.CertChecker{IsHostAuthority: func(authority ssh.PublicKey, _ string) bool {
		return containsKey(t.authorities, authority)
	}}
	if slices.ContainsFunc(target.names(), func(name string) bool { return checker.CheckHostKey(name, nil, cert) == nil }) {
		return true
	}
	vouched, _, _ := t.lookUp(target, cert)
	return vouched
}

// verify returns nil if key may stand for the target, and ErrHostKeyUnknown if
// nothing is known either way.
func (t trust) verify(target Target, key ssh.PublicKey) error {
	vouched, revoked, expected := t.lookUp(target, bareKey(key))
	shown := ssh.FingerprintSHA256(bareKey(key))
	if revoked {
		return refusal.Conflict.Errorf("%w: %s shows the key %s, which known_hosts revokes. Give the host a new key", ErrHostKeyChanged, target.label(), shown)
	}
	if cert, ok := key.(*ssh.Certificate); ok && t.certifies(target, cert) {
		return nil
	}
	fix := "correct its line in known_hosts"
	if len(target.HostKeys.Pinned) > 0 {
		expected, fix = pinnedKeys(target), "check its new key and run: muster host trust "+target.label()
		vouched = containsKey(expected, bareKey(key))
	} else if !vouched && len(expected) == 0 {
		return refusal.Conflict.Errorf("%w: %s shows the key %s, which nothing vouches for. Check it, then add it to known_hosts or run: muster host trust %[2]s", ErrHostKeyUnknown, target.label(), shown)
	}
	if vouched {
		return nil
	}
	return keyChanged(target, "the key "+shown, expected, fix)
}

func keyChanged(target Target, shown string, expected []ssh.PublicKey, fix string) error {
	prints := make([]string, len(expected))
	for i, key := range expected {
		prints[i] = ssh.FingerprintSHA256(key)
	}
	return refusal.Conflict.Errorf("%w: %s shows %s instead of %s. Another machine may be answering at its address. If the host was rebuilt, %s",
		ErrHostKeyChanged, target.label(), shown, strings.Join(prints, " or "), fix)
}

// admit is verify, with pinning on first contact.
func (t trust) admit(ctx context.Context, target Target, key ssh.PublicKey) error {
	err := t.verify(target, key)
	if !errors.Is(err, ErrHostKeyUnknown) || target.HostKeys.Pin == nil {
		return err
	}
	if err := target.HostKeys.Pin(ctx, keyText(key)); err != nil {
		return fmt.Errorf("pin the host key of %s: %w", target.label(), err)
	}
	return nil
}

// algorithms orders the host key algorithms so that a host with several keys
// shows one that is already known. The others follow, so that a host without
// such a key is reported as changed and not as incompatible.
func (t trust) algorithms(target Target) []string {
	known := pinnedKeys(target)
	if len(known) == 0 {
		nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize)) // fails only on a wrong size
		_, _, known = t.lookUp(target, nobody)
	}
	kinds := []struct{ keyType, plain, certified string }{
		{ssh.KeyAlgoED25519, ssh.KeyAlgoED25519, ssh.CertAlgoED25519v01},
		{ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA256, ssh.CertAlgoECDSA256v01},
		{ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA384, ssh.CertAlgoECDSA384v01},
		{ssh.KeyAlgoECDSA521, ssh.KeyAlgoECDSA521, ssh.CertAlgoECDSA521v01},
		{ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA512, ssh.CertAlgoRSASHA512v01},
		{ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA256, ssh.CertAlgoRSASHA256v01},
	}
	var first, certified, rest []string
	for _, kind := range kinds {
		isKnown := slices.ContainsFunc(known, func(key ssh.PublicKey) bool { return key.Type() == kind.keyType })
		if len(t.authorities) > 0 || t.knownHosts != nil {
			if isKnown {
				first = append(first, kind.certified)
			} else {
				certified = append(certified, kind.certified)
			}
		}
		if isKnown {
			first = append(first, kind.plain)
		} else {
			rest = append(rest, kind.plain)
		}
	}
	return slices.Concat(first, certified, rest)
}

// pinnedKeys leaves out pins that cannot be read, which therefore match nothing.
func pinnedKeys(target Target) []ssh.PublicKey {
	var keys []ssh.PublicKey
	for _, text := range target.HostKeys.Pinned {
		if key, err := parsePublicKey(text); err == nil {
			keys = append(keys, bareKey(key))
		}
	}
	return keys
}

func bareKey(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

func keyText(key ssh.PublicKey) string {
	return string(bytes.TrimSpace(ssh.MarshalAuthorizedKey(bareKey(key))))
}

func containsKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(other ssh.PublicKey) bool { return bytes.Equal(other.Marshal(), key.Marshal()) })
}

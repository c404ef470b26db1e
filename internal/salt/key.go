package salt

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-ops/muster/internal/plain"
)

// Key is the public key of a minion or a master. The zero Key is no key.
//
// Keys are compared in parsed form, because Salt releases differ in how they
// end the file and in how they make fingerprints.
type Key struct{ der string }

// ParseKey reads a PEM public key, as in minion.pub.
func ParseKey(text string) (Key, error) {
	block, _ := pem.Decode([]byte(strings.TrimSpace(plain.Text(text))))
	if block == nil {
		return Key{}, errors.New("not a PEM public key")
	}
	public, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return Key{}, fmt.Errorf("not a public key: %w", err)
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return Key{}, fmt.Errorf("not a usable public key: %w", err)
	}
	return Key{der: string(der)}, nil
}

// IsZero reports whether k is no key.
func (k Key) IsZero() bool { return k.der == "" }

// Equal reports whether both are the same key. No key equals nothing, not even no key.
func (k Key) Equal(other Key) bool { return !k.IsZero() && k == other }

// PEM returns the key as Salt stores it, or "" for no key.
func (k Key) PEM() string {
	if k.IsZero() {
		return ""
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: []byte(k.der)}))
}

// Fingerprint returns what salt-key -f prints on 3006 and 3007. It is for people to read.
func (k Key) Fingerprint() string {
	if k.IsZero() {
		return "unreadable"
	}
	_, body, _ := strings.Cut(k.PEM(), "\n")
	body, _, _ = strings.Cut(body, "-----END")
	return strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256([]byte(body))), " ", ":")
}

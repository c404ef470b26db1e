// Package secret keeps secrets out of sight: encrypted in the store, and
// masked in output.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
)

const (
	minKeyLength = 16
	// sealVersion is the first byte of everything sealed, so that the cipher
	// can change without guessing at old data.
	sealVersion = 1
)

// ErrWrongKey means that the data was sealed with another key, or has been
// altered since. The two cannot be told apart.
var ErrWrongKey = errors.New("sealed with another encryption key, or damaged")

// Box encrypts and authenticates with AES-256-GCM. It is safe for concurrent use.
type Box struct {
	aead cipher.AEAD
}

// GenerateKey returns a new random key for NewBox, as letters and digits.
func GenerateKey() string {
	return rand.Text() + rand.Text()
}

// NewBox returns the box for a key. Space around the key is ignored, since
// key files and environment variables often end in a newline.
func NewBox(key string) (*Box, error) {
	key = strings.TrimSpace(key)
	if len(key) < minKeyLength {
		return nil, refusal.Invalid.Errorf("The encryption key has %d characters and needs at least %d. Make one with: openssl rand -base64 32", len(key), minKeyLength)
	}
	derived, err := hkdf.Key(sha256.New, []byte(key), nil, "muster secret box", 32)
	if err != nil {
		return nil, fmt.Errorf("derive encryption key: %w", err)
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, fmt.Errorf("set up AES: %w", err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, fmt.Errorf("set up GCM: %w", err)
	}
	return &Box{aead: aead}, nil
}

// Seal encrypts plain. Sealing the same text twice gives different results.
func (b *Box) Seal(plain []byte) []byte {
	return b.aead.Seal([]byte{sealVersion}, nil, plain, nil)
}

// Open undoes Seal, or returns ErrWrongKey.
func (b *Box) Open(sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != sealVersion {
		return nil, ErrWrongKey
	}
	plain, err := b.aead.Open(nil, nil, sealed[1:], nil)
	if err != nil {
		return nil, ErrWrongKey
	}
	return plain, nil
}

package store

import (
	"fmt"
	"time"
)

// Secret is a value that stages can ask for and nobody can read back.
type Secret struct {
	Name    string    `json:"name"`
	Updated time.Time `json:"updated"`
	Sealed  []byte    `json:"-"`
}

// Secrets is the secrets, by name.
func (s *Store) Secrets() Collection[Secret] {
	return s.collection("secrets", "secret", func(v *Secret) index { return index{ID: v.Name} })
}

// Seal encrypts a value with the store's key.
func (s *Store) Seal(value string) []byte { return s.box.Seal([]byte(value)) }

// Unseal decrypts what Seal returned.
func (s *Store) Unseal(sealed []byte) (string, error) {
	plain, err := s.box.Open(sealed)
	if err != nil {
		return "", fmt.Errorf("decrypt a stored value: %w", err)
	}
	return string(plain), nil
}

package store

import (
	"encoding/json"
	"fmt"
)

// Login is how to log in to a host.
type Login struct {
	Username string `json:"username,omitempty"`
	Port     int    `json:"port,omitempty"`
	// Agent logs in with the SSH agent of muster's own process.
	Agent bool `json:"agent,omitempty"`
	// Sealed holds the [LoginSecrets]. It is empty when there are none.
	Sealed []byte `json:"-"`
}

// LoginSecrets is the part of a login that is stored encrypted.
type LoginSecrets struct {
	Password     string `json:"password,omitempty" yaml:"password"`
	SSHKey       string `json:"sshKey,omitempty" yaml:"sshKey"`
	Passphrase   string `json:"passphrase,omitempty" yaml:"passphrase"`
	Certificate  string `json:"certificate,omitempty" yaml:"certificate"`
	SudoPassword string `json:"sudoPassword,omitempty" yaml:"sudoPassword"`
}

// Credential is a named login that hosts refer to.
type Credential struct {
	Name  string `json:"name"`
	Login Login  `json:"login"`
}

// Credentials is the credentials, by name.
func (s *Store) Credentials() Collection[Credential] {
	return s.collection("credentials", "credential", func(c *Credential) index { return index{ID: c.Name} })
}

// SealLogin encrypts secrets for [Login.Sealed].
func (s *Store) SealLogin(secrets LoginSecrets) ([]byte, error) {
	if secrets == (LoginSecrets{}) {
		return nil, nil
	}
	plain, err := json.Marshal(secrets)
	if err != nil {
		return nil, fmt.Errorf("encode login: %w", err)
	}
	return s.box.Seal(plain), nil
}

// UnsealLogin decrypts a login's secrets.
func (s *Store) UnsealLogin(login Login) (LoginSecrets, error) {
	var secrets LoginSecrets
	if len(login.Sealed) == 0 {
		return secrets, nil
	}
	plain, err := s.box.Open(login.Sealed)
	if err == nil {
		err = json.Unmarshal(plain, &secrets)
	}
	if err != nil {
		return secrets, fmt.Errorf("decrypt login: %w", err)
	}
	return secrets, nil
}

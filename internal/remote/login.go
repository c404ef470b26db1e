package remote

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
)

// CheckLogin refuses a login whose key, passphrase or certificate cannot work.
// It contacts no host, and accepts a login that leaves fields empty.
func CheckLogin(login Login) error {
	if strings.ContainsAny(login.SudoPassword, "\r\n\x00") {
		return refusal.Invalid.Errorf("the sudo password holds a line break, which sudo cannot read. Remove it")
	}
	_, err := parseSigners(login)
	return err
}

// tidy undoes what editors and terminals do to pasted keys: a byte order mark,
// CRLF, indentation, trailing spaces and a missing final newline.
func tidy(text string) []byte {
	var clean []byte
	for line := range strings.Lines(strings.TrimSpace(plain.Text(text))) {
		clean = append(append(clean, strings.TrimSpace(line)...), '\n')
	}
	return clean
}

// parseSigners returns the login's certificate, if any, and then its bare key.
func parseSigners(login Login) ([]ssh.Signer, error) {
	if login.PrivateKey == "" {
		if login.Certificate != "" {
			return nil, refusal.Invalid.Errorf("the certificate has no private key. Give the key that it was issued for")
		}
		return nil, nil
	}
	key, err := parsePrivateKey(tidy(login.PrivateKey), login.Passphrase)
	if err != nil {
		return nil, err
	}
	if login.Certificate == "" {
		return []ssh.Signer{key}, nil
	}
	public, _ := parsePublicKey(login.Certificate)
	cert, ok := public.(*ssh.Certificate)
	if !ok || cert.CertType != ssh.UserCert {
		return nil, refusal.Invalid.Errorf("the certificate is not an SSH user certificate. Give the text of the -cert.pub file")
	}
	certified, err := ssh.NewCertSigner(cert, key)
	if err != nil {
		return nil, refusal.Invalid.Errorf("the certificate was issued for another key. Give the key and the certificate that belong together")
	}
	return []ssh.Signer{certified, key}, nil
}

func parsePrivateKey(text []byte, passphrase string) (ssh.Signer, error) {
	key, err := ssh.ParsePrivateKey(text)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if passphrase == "" {
			return nil, refusal.Invalid.Errorf("the private key is encrypted. Give its passphrase too")
		}
		key, err = ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase))
	}
	if err == nil {
		return key, nil
	}
	if errors.Is(err, x509.IncorrectPasswordError) {
		return nil, refusal.Invalid.Errorf("the passphrase does not open the private key. Check both")
	}
	if _, notPublic := parsePublicKey(string(text)); notPublic == nil {
		return nil, refusal.Invalid.Errorf("the private key is a public key. Give the file without .pub")
	}
	if strings.HasPrefix(string(text), "PuTTY-User-Key-File") {
		return nil, refusal.Invalid.Errorf("the private key is in PuTTY's format. Convert it with: puttygen KEY.ppk -O private-openssh -o KEY")
	}
	return nil, refusal.Invalid.Errorf("the private key cannot be read (%w). Give the key's whole text, from -----BEGIN to -----END, with its line breaks", err)
}

func parsePublicKey(text string) (ssh.PublicKey, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey(tidy(text))
	return key, err
}

// keyring remembers parsed keys: opening one with a passphrase is slow by
// design, and thousands of hosts may share it.
type keyring struct {
	mu     sync.Mutex
	parsed map[digest]func() ([]ssh.Signer, error)
}

const keyringSize = 256

func (k *keyring) signers(login Login) ([]ssh.Signer, error) {
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", login.PrivateKey, login.Passphrase, login.Certificate))
	k.mu.Lock()
	parse := k.parsed[id]
	if parse == nil {
		if k.parsed == nil || len(k.parsed) >= keyringSize {
			k.parsed = map[digest]func() ([]ssh.Signer, error){}
		}
		parse = sync.OnceValues(func() ([]ssh.Signer, error) { return parseSigners(login) })
		k.parsed[id] = parse
	}
	k.mu.Unlock()
	return parse()
}

// authMethods returns the ways to log in, which work until ctx ends.
func (p *Pool) authMethods(ctx context.Context, login Login) ([]ssh.AuthMethod, error) {
	if login.User == "" {
		return nil, errors.New("no user is set")
	}
	signers, err := p.keys.signers(login)
	if err != nil {
		return nil, err
	}
	if login.Agent {
		held, err := agentSigners(ctx, p.options.AgentSocket)
		if err != nil {
			return nil, fmt.Errorf("the SSH agent that SSH_AUTH_SOCK names gave no keys: %w", err)
		}
		signers = append(slices.Clip(signers), held...)
	}
	var methods []ssh.AuthMethod
	if len(signers) > 0 {
		methods = append(methods, ssh.PublicKeys(signers...))
	}
	if login.Password != "" {
		methods = append(methods, passwordMethods(login.Password)...)
	}
	if len(methods) == 0 {
		return nil, errors.New("there is no key or password to offer")
	}
	return methods, nil
}

func agentSigners(ctx context.Context, socket string) ([]ssh.Signer, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return agent.NewClient(conn).Signers()
}

// passwordMethods offers the password once, by whichever method the host takes,
// so that a wrong one counts as one failure towards a lockout.
func passwordMethods(password string) []ssh.AuthMethod {
	offered := false
	offer := func() (string, error) {
		if offered {
			return "", errors.New("the password was not enough")
		}
		offered = true
		return password, nil
	}
	answer := func(_, _ string, questions []string, echoed []bool) (answers []string, err error) {
		answers = make([]string, len(questions))
		for i := 0; i < len(questions) && err == nil; i++ {
			if !echoed[i] {
				answers[i], err = offer()
			}
		}
		return answers, err
	}
	return []ssh.AuthMethod{ssh.PasswordCallback(offer), ssh.KeyboardInteractive(answer)}
}

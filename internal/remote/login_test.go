package remote_test

import (
	"encoding/pem"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/remote"
)

func TestKeysAreReadAsPeoplePasteThem(t *testing.T) {
	t.Parallel()
	key, public := lab.NewKey(t)
	for _, pasted := range []string{
		key, strings.TrimSpace(key), "\ufeff" + key, "\n\n" + key + "\n\n",
		strings.ReplaceAll(key, "\n", "\r\n"), strings.ReplaceAll(key, "\n", "  \n    "),
	} {
		must(t, remote.CheckLogin(remote.Login{PrivateKey: pasted}))
	}
	raw, err := ssh.ParseRawPrivateKey([]byte(key))
	must(t, err)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(raw, "", []byte("right"))
	must(t, err)
	locked := string(pem.EncodeToMemory(block))
	must(t, remote.CheckLogin(remote.Login{PrivateKey: locked, Passphrase: "right"}))
	for cause, login := range map[string]remote.Login{
		"is a public key":      {PrivateKey: public},
		"with its line breaks": {PrivateKey: strings.ReplaceAll(key, "\n", " ")},
		"puttygen":             {PrivateKey: "PuTTY-User-Key-File-3: ssh-ed25519"},
		"is encrypted":         {PrivateKey: locked},
		"does not open":        {PrivateKey: locked, Passphrase: "wrong"},
		"user certificate":     {PrivateKey: key, Certificate: public},
		"has no private key":   {Certificate: public},
		"line break":           {SudoPassword: "a\nb"},
	} {
		wantError(t, remote.CheckLogin(login), nil, cause)
	}
}

func TestLogins(t *testing.T) {
	t.Parallel()
	s := newSite(t, "PasswordAuthentication yes")
	const password = `p@ss 'w"ord$\`

	t.Run("a password works plainly and by keyboard-interactive", func(t *testing.T) {
		for _, s := range []site{s, s.another(t, "pam", "UsePAM yes", "KbdInteractiveAuthentication yes", "PasswordAuthentication no")} {
			s.host.AddUser(t, lab.User{Name: "pat", Password: password})
			target := s.target("pat")
			target.Login = remote.Login{User: "pat", Password: password}
			must(t, dialError(t, remote.Options{}, target))
			target.Login.Password = "wrong"
			wantError(t, dialError(t, remote.Options{}, target), remote.ErrLoginRefused)
		}
	})

	t.Run("an agent's key works", func(t *testing.T) {
		key, err := ssh.ParseRawPrivateKey([]byte(s.PrivateKey))
		must(t, err)
		keys := agent.NewKeyring()
		must(t, keys.Add(agent.AddedKey{PrivateKey: key}))
		options := remote.Options{AgentSocket: filepath.Join(t.TempDir(), "a")}
		target := s.target("root")
		target.Login = remote.Login{User: "root", Agent: true}
		wantError(t, dialError(t, options, target), remote.ErrLoginRefused, "agent")

		listener, err := net.Listen("unix", options.AgentSocket)
		must(t, err)
		defer listener.Close()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_ = agent.ServeAgent(keys, conn)
			}
		}()
		must(t, dialError(t, options, target))
	})

	t.Run("an account without a shell is named", func(t *testing.T) {
		s.host.AddUser(t, lab.User{Name: "locked"})
		s.host.WriteFile(t, "/usr/local/bin/nologin", "#!/bin/sh\necho This account is not available.; exit 1\n", 0o755)
		s.host.Exec(t, "usermod -s /usr/local/bin/nologin locked")
		conn := s.connect(t, "locked")
		_, err := conn.Run(t.Context(), script("true"), nil)
		wantError(t, err, remote.ErrLoginRefused, "not available")
		_, err = conn.OpenJournal(t.Context(), remote.JournalSpec{Name: "j"})
		wantError(t, err, remote.ErrLoginRefused, "not available")
	})

	t.Run("sudo works with and without a password, and a refusal says why", func(t *testing.T) {
		s.host.AddUser(t, lab.User{Name: "free", Sudo: lab.SudoWithoutPassword})
		s.host.AddUser(t, lab.User{Name: "asked", Password: password, Sudo: lab.SudoWithPassword})
		s.host.AddUser(t, lab.User{Name: "denied", Password: password})
		for _, c := range []struct{ user, password, cause string }{
			{"free", "", ""}, {"free", "unused", ""}, {"asked", password, ""},
			{"asked", "", "asks for a password"}, {"asked", "wrong", "password is wrong"}, {"denied", password, "sudoers"},
		} {
			target := s.target(c.user)
			target.Login.SudoPassword = c.password
			out, err := get(t, newPool(t, remote.Options{}), target).Run(t.Context(), remote.Command{Script: "id -u; cat", Sudo: true}, strings.NewReader("data"))
			if c.cause != "" {
				wantError(t, err, remote.ErrSudoRefused, c.cause)
				continue
			}
			must(t, err)
			equal(t, string(out.Stdout), "0\ndata")
		}
	})
}

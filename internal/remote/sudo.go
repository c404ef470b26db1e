package remote

import (
	"cmp"
	"context"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
)

// sudoMode is how a login becomes root.
type sudoMode = int32

const (
	sudoUnknown sudoMode = iota
	sudoNotNeeded
	sudoWithoutPassword
	sudoWithPassword
)

// probeSudo prints a sudoMode. Its stdin holds the password and nothing else,
// so a wrong one is tried once.
const probeSudo = `[ "$(id -u)" != 0 ] || { echo 1; exit; }
command -v sudo >/dev/null || { echo 'sudo is not installed' >&2; exit 1; }
LC_ALL=C; export LC_ALL
sudo -k -n /bin/sh -c : </dev/null 2>/dev/null && { echo 2; exit; }
sudo -k -S -p '' /bin/sh -c : && echo 3`

// asRoot is inNewShell for root. line is empty if the login is root already.
// The way to root is found once for each connection, so that a refusal is
// ErrSudoRefused and not a script's exit code.
func (c *Conn) asRoot(ctx context.Context, text string) (line, input string, err error) {
	login := c.target.Login
	if login.User == "root" {
		return "", "", nil
	}
	password, _, _ := strings.Cut(cmp.Or(login.SudoPassword, login.Password), "\n")
	if password != "" {
		password += "\n"
	}
	mode := c.held().sudo.Load()
	if mode == sudoUnknown {
		if mode, err = c.findSudoMode(ctx, password); err != nil {
			return "", "", err
		}
		c.held().sudo.Store(mode)
	}
	switch mode {
	case sudoWithoutPassword:
		line, input = inNewShell("sudo -n ", text)
	case sudoWithPassword:
		line, input = inNewShell("sudo -k -S -p '' ", text)
		input = password + input
	}
	return line, input, nil
}

func (c *Conn) findSudoMode(ctx context.Context, password string) (sudoMode, error) {
	out, err := c.Run(ctx, Command{Script: probeSudo, POSIX: true}, strings.NewReader(password))
	if err != nil {
		return sudoUnknown, err
	}
	modes := map[string]sudoMode{"1\n": sudoNotNeeded, "2\n": sudoWithoutPassword, "3\n": sudoWithPassword}
	if mode := modes[string(out.Stdout)]; mode != sudoUnknown {
		return mode, nil
	}
	said := summary(out.Stderr)
	cause, fix := said, "Allow that user to run any command as root in sudoers, or log in as root"
	switch {
	case strings.Contains(said, "tty"):
		fix = "Turn off requiretty for that user in sudoers"
	case strings.Contains(said, "try again"):
		cause, fix = "the password is wrong", "Correct the sudo password in the host's login or credential"
	case password == "" && strings.Contains(said, "password"):
		cause, fix = "it asks for a password", "Add the sudo password to the host's login or credential, or allow NOPASSWD in sudoers"
	}
	return sudoUnknown, refusal.Forbidden.Errorf("%w for %s on %s: %s. %s", ErrSudoRefused, c.target.Login.User, c.target.label(), cause, fix)
}

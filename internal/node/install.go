package node

import (
	"fmt"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

// Packages is one thing to install, under the names it has with each package manager.
type Packages struct {
	// Apt and Dnf list alternatives, each a space-separated set of names. The
	// first set that is on offer in an acceptable version is taken.
	Apt, Dnf []string
	// Versions are the acceptable version prefixes of a set's first package,
	// best first, such as "22.05". Without any, the first set is taken as it comes.
	Versions []string
	// Units are left disabled, whatever the packages' own scripts do.
	Units  []string
	Mirror Mirror
}

// Mirror replaces the machine's own repositories for one install.
type Mirror struct {
	// Apt is a sources.list line.
	Apt string
	// Dnf is a base URL, and DnfKey the URL of the key that signs its packages.
	Dnf, DnfKey string
}

// Install installs packages with apt or dnf, and starts no service. Packages
// stay when changes are reverted.
func Install(p Packages) Action {
	return Action{script: "(\n" +
		assign("apt_sets", strings.Join(p.Apt, "\n")) +
		assign("dnf_sets", strings.Join(p.Dnf, "\n")) +
		assign("versions", strings.Join(p.Versions, " ")) +
		assign("units", strings.Join(p.Units, " ")) +
		assign("apt_mirror", p.Mirror.Apt) +
		assign("dnf_mirror", p.Mirror.Dnf) +
		assign("dnf_key", p.Mirror.DnfKey) +
		installScript + ")\n"}
}

// AddSystemUser makes a user with the given id, unless the name or the id is
// taken. Done before a package would make the user, it keeps ids alike across a cluster.
func AddSystemUser(name string, uid int) Action {
	return Action{script: fmt.Sprintf(`if ! getent passwd %[1]s >/dev/null && ! getent passwd %[2]d >/dev/null; then
	getent group %[1]s >/dev/null || groupadd -r -g %[2]d %[1]s 2>/dev/null || groupadd -r %[1]s
	useradd -r -M -d /nonexistent -s /usr/sbin/nologin -u %[2]d -g %[1]s %[1]s 2>/dev/null
fi
`, shell.Quote(name), uid)}
}

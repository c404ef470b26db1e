package node

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

// File is a file to put on a machine.
type File struct {
	// Path is absolute. Missing folders are made.
	Path    string
	Content string
	Mode    fs.FileMode
	// Owner is a user name; root if empty.
	Owner string
}

// WriteFile replaces a text file atomically and keeps the original.
func WriteFile(f File) Action {
	return Action{
		script:  f.put("printf", "%s", f.Content) + command("mark", f.Path) + reloadAfter(f.Path),
		changes: Changes{Files: []string{f.Path}},
	}
}

// WriteSecret is WriteFile for any bytes that must not be seen: they travel on
// standard input and appear in no script or argument list.
func WriteSecret(f File) Action {
	return Action{
		script:  f.put("decode"),
		stdin:   base64.StdEncoding.EncodeToString([]byte(f.Content)) + "\n",
		changes: Changes{Files: []string{f.Path}},
	}
}

// MakeDirs makes folders that are missing, and gives them all to owner unless
// that is empty. It is not reverted.
func MakeDirs(owner string, paths ...string) Action {
	var script string
	for _, path := range paths {
		script += "[ -d " + shell.Quote(path) + " ] || " + command("mkdir", "-p", path)
	}
	if owner != "" {
		script += command(append([]string{"chown", owner + ":"}, paths...)...)
	}
	return Action{script: script}
}

// put writes what the source command prints.
func (f File) put(source ...string) string {
	return command(append([]string{"put", f.Path, fmt.Sprintf("%o", f.Mode.Perm()), f.Owner}, source...)...)
}

func reloadAfter(path string) string {
	if strings.HasPrefix(path, "/etc/systemd/system/") {
		return "reload_units\n"
	}
	return ""
}

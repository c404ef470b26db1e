package remote

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/shell"
)

// receiveScript returns the lines that write the files into staging, and whether
// they read what [writeContents] writes. One short text is part of the lines.
func receiveScript(sent []change, staging string) (script string, streamed bool) {
	if len(sent) == 0 {
		return "", false
	} else if len(sent) > 1 {
		return "tar -xmof -\n", true
	}
	to := shell.Quote(staged(sent[0].Name, staging))
	if text, short := sent[0].Content.text(); short {
		return "printf %s " + shell.Quote(text) + " >" + to + "\n", false
	}
	return fmt.Sprintf("cat >%s\n[ $(wc -c <%[1]s) = %d ]\n", to, sent[0].Content.size), true
}

// applyScript stops at the first fault. An archive that was cut short between
// two files fails at chmod, before anything is renamed.
func applyScript(folder string, changes []change, receive, staging string, guard Guard) string {
	var newFolders []string
	owners, modes, moves := batches{}, batches{}, batches{}
	stagings := map[string]bool{}
	for _, c := range changes {
		at := "./" + c.Name
		if c.send {
			at = staged(c.Name, staging)
			stagings["./"+path.Dir(at)] = true
			moves.add(shell.Quote("./"+path.Dir(c.Name)+"/"), at)
		} else if c.isNew {
			newFolders = append(newFolders, at)
		}
		if c.owner != "" {
			owners.add(shell.Quote(c.owner), at)
		}
		modes.add(fmt.Sprintf("%04o", c.mode), at)
	}
	private := slices.Sorted(maps.Keys(stagings))
	return guard.Define + "set -e; trap '' PIPE; umask 022\n" +
		fmt.Sprintf("[ -d %s ] || mkdir -p %[1]s\ncd %[1]s\n", hostPath(folder)) +
		"tidy() {\n:\n" + eachBatch("rm -rf", private, "") + "}\ntrap tidy EXIT\n" +
		eachBatch("mkdir -p", newFolders, "") + eachBatch("mkdir -m 700", private, "") + receive + guard.Check +
		// chown clears the set-user-id bit, so chmod comes second.
		owners.lines(func(owner string, names []string) string { return eachBatch("chown "+owner, names, "") }) +
		modes.lines(func(mode string, names []string) string { return eachBatch("chmod "+mode, names, "") }) +
		moves.lines(func(to string, names []string) string { return eachBatch("mv -f", names, to) }) +
		lastly(private)
}

// lastly saves the fork of tidy where one folder is left.
func lastly(private []string) string {
	if len(private) != 1 {
		return ""
	}
	return "exec rmdir " + shell.Quote(private[0]) + "\n"
}

// batches groups the files that one command can serve.
type batches map[string][]string

func (b batches) add(key, name string) { b[key] = append(b[key], name) }

func (b batches) lines(format func(key string, names []string) string) string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(b)) {
		text.WriteString(format(key, b[key]))
	}
	return text.String()
}

// eachBatch returns lines of "before NAME... after" that stay below any
// system's limit on arguments.
func eachBatch(before string, names []string, after string) string {
	var text strings.Builder
	for some := range slices.Chunk(names, 400) {
		fmt.Fprintf(&text, "%s %s %s\n", before, shell.Join(some...), after)
	}
	return text.String()
}

// hostPath quotes a path so that no command takes it for an option. Commands
// start in the login's home, also under sudo, so that is what ~ means.
func hostPath(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	} else if !path.IsAbs(name) {
		name = "./" + name
	}
	return shell.Quote(name)
}

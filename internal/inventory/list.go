package inventory

import (
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
)

// readList reads hosts as [user@]host[:port], separated by commas or white
// space. Ranges may be Slurm's or Ansible's.
func (t *tree) readList(text string) error {
	return eachLine(text, func(number int, line string) error {
		line, _, _ = strings.Cut(line, "#")
		entries := hostlist.Split(line)
		if len(entries) > 1 && isAddress(entries[0]) != isAddress(entries[1]) {
			return mistake(number, "%.60q could be two hosts, or one host and its address. Put each host on its own line, or write: NAME ansible_host=ADDRESS", line)
		}
		for _, entry := range entries {
			if err := t.readEntry(number, entry); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *tree) readEntry(number int, entry string) error {
	vars, in := map[string]value{}, t.group(groupUngrouped)
	if user, host, found := strings.CutLast(entry, "@"); found {
		vars["ansible_user"], entry = textValue(number, user), host
	}
	pattern, port := splitPort(entry)
	if strings.Contains(pattern, ":") {
		return t.addPattern(number, in, entry, vars)
	}
	names, err := hostlist.Expand(pattern)
	if err != nil {
		return mistake(number, "%w", err)
	}
	return t.addHosts(number, in, names, port, vars)
}

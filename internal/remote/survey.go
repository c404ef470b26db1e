package remote

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/shell"
)

// A large file is hashed only if its size is right, and by b2sum if that is
// there, which is three times as fast as many builds of sha256sum.
const largeFile = 1 << 20

// The file type bits of stat's mode.
const (
	typeMask    = 0o170000
	typeFolder  = 0o040000
	typeRegular = 0o100000
)

// survey is what a host already has of an upload.
type survey struct {
	hasTar bool
	// self is "UID:GID" of whoever writes.
	self  string
	stats map[string]fileStat
	sums  map[string]string
}

type fileStat struct {
	mode                  uint32
	uid, gid, user, group string
}

func (c *Conn) survey(ctx context.Context, upload Upload) (survey, error) {
	// The names go on stdin, for a shell is slow to parse thousands of words.
	var names, large strings.Builder
	for _, file := range upload.Files {
		name := "./" + file.Name
		names.WriteString(name + "\n")
		if file.Content != nil && file.Content.size >= largeFile {
			fmt.Fprintf(&large, "find %s -prune -type f -size %dc -exec $sum {} +\n", shell.Quote(name), file.Content.size)
		}
	}
	owners := ":" // looking up their names for each file takes longer than all the rest
	if upload.Owner != "" {
		owners = "%U:%G"
	}
	// sort turns a packet for each line into a few.
	each := fmt.Sprintf(`stat -L -c 'stat %%f:%%u:%%g:%s:%%n' "$@"; find "$@" -prune -type f -size -%dc -exec sha256sum {} + | sort`, owners, largeFile)
	script := `LC_ALL=C; export LC_ALL
stat -L -c 'self %u:%g' /proc/self/ || exit
command -v tar >/dev/null && echo tar
sum=sha256sum; command -v b2sum >/dev/null && sum=b2sum
cd ` + hostPath(upload.Folder) + " 2>/dev/null || exit 0\n" +
		`tr '\n' '\000' | xargs -0 sh -c ` + shell.Quote("exec 2>/dev/null; "+each) + " sh || exit\n" + large.String() + "exit 0"
	out, err := c.Call(ctx, Command{Script: script, Sudo: upload.Sudo, POSIX: true}, names.String())
	if err != nil {
		return survey{}, err
	}
	if out.Exit != 0 {
		return survey{}, refusal.Conflict.Errorf("cannot look at files on %s: %s. Sending files takes Linux with coreutils and findutils, or BusyBox", c.target.label(), summary(out.Stderr))
	}
	return parseSurvey(string(out.Stdout)), nil
}

// parseSurvey passes over what it cannot read, which at worst sends a file again.
func parseSurvey(text string) survey {
	found := survey{stats: map[string]fileStat{}, sums: map[string]string{}}
	for line := range strings.SplitSeq(text, "\n") {
		switch word, rest, _ := strings.Cut(line, " "); {
		case word == "tar":
			found.hasTar = true
		case word == "self":
			found.self = rest
		case word == "stat":
			if f := strings.SplitN(rest, ":", 6); len(f) == 6 {
				mode, _ := strconv.ParseUint(f[0], 16, 32)
				found.stats[f[5]] = fileStat{mode: uint32(mode), uid: f[1], gid: f[2], user: f[3], group: f[4]}
			}
		case rest == "":
		case strings.HasPrefix(word, `\`): // the name has its backslashes doubled
			found.sums[strings.ReplaceAll(rest[1:], `\\`, `\`)] = word[1:]
		default:
			found.sums[rest[1:]] = word
		}
	}
	return found
}

// changes returns what must be done to the files that do not match yet.
func (s survey) changes(upload Upload) ([]change, error) {
	var changes []change
	for _, file := range upload.Files {
		stat, exists := s.stats["./"+file.Name]
		c := change{File: file, isNew: !exists, mode: cmp.Or(file.Mode, file.NewMode, 0o755), owner: upload.Owner}
		wantType, other := uint32(typeFolder), "a folder"
		if file.Content != nil {
			same, err := file.Content.matches(s.sums["./"+file.Name])
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", file.Name, err)
			}
			c.send, c.mode = !exists || !same, cmp.Or(file.Mode, file.NewMode, 0o644)
			wantType, other = typeRegular, "a plain file"
		}
		if exists {
			if stat.mode&typeMask != wantType {
				return nil, refusal.Conflict.Errorf("%s is there and is not %s. Move it away or choose another destination", file.Name, other)
			}
			c.mode, c.owner = cmp.Or(file.Mode, stat.mode&^typeMask), s.ownerFor(stat, upload.Owner, c.send)
		}
		if c.isNew || c.send || c.owner != "" || c.mode != stat.mode&^typeMask {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// ownerFor returns chown's argument for something that exists, or "" if it
// needs none. A replacement keeps whichever of user and group is not asked for,
// as far as the writer can: only root can give a file away.
func (s survey) ownerFor(stat fileStat, asked string, replaced bool) string {
	user, group, _ := strings.Cut(asked, ":")
	if replaced {
		uid, gid, _ := strings.Cut(s.self, ":")
		if user == "" && uid == "0" && stat.uid != uid {
			user = stat.uid
		}
		if group == "" && (uid == "0" || stat.uid == uid) && stat.gid != gid {
			group = stat.gid
		}
		return strings.TrimSuffix(user+":"+group, ":")
	}
	if (user == "" || user == stat.user || user == stat.uid) && (group == "" || group == stat.group || group == stat.gid) {
		return ""
	}
	return asked
}

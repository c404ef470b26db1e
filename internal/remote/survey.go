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
	stats  map[string]fileStat
	sums   map[string]string
}

type fileStat struct {
	mode                  uint32
	uid, gid, user, group string
}

// self is the name under which a survey reports the user and group of whoever writes.
const self = "/proc/self/"

func (c *Conn) survey(ctx context.Context, upload Upload) (survey, error) {
	owners := ":" // looking up their names for each file takes longer than all the rest
	if upload.Owner != "" {
		owners = "%U:%G"
	}
	stat, look := "stat -L -c 'stat %f:%u:%g:"+owners+":%n' ", lookAtMany
	if len(upload.Files) == 1 && upload.Files[0].Content != nil {
		look = lookAtOne
	}
	body, stdin := look(upload, stat)
	script := `LC_ALL=C; export LC_ALL
command -v tar >/dev/null && echo tar
sum=sha256sum; command -v b2sum >/dev/null && sum=b2sum
cd ` + hostPath(upload.Folder) + " 2>/dev/null || exit 0\n" + body + "exit 0"
	out, err := c.Call(ctx, Command{Script: script, Sudo: upload.Sudo, POSIX: true}, stdin)
	if err != nil {
		return survey{}, err
	}
	if out.Exit != 0 {
		return survey{}, refusal.Conflict.Errorf("cannot look at files on %s: %s. Sending files takes Linux with coreutils and findutils, or BusyBox", c.target.label(), summary(out.Stderr))
	}
	return parseSurvey(string(out.Stdout)), nil
}

// lookAtMany gives the names on stdin, for a shell is slow to parse thousands of words.
func lookAtMany(upload Upload, stat string) (script, stdin string) {
	var names, large strings.Builder
	for _, file := range upload.Files {
		names.WriteString("./" + file.Name + "\n")
		if file.Content != nil && file.Content.size >= largeFile {
			large.WriteString(sumIfSizeIsRight(file))
		}
	}
	// sort turns a packet for each line into a few.
	each := fmt.Sprintf(`exec 2>/dev/null; %s"$@"; find "$@" -prune -type f -size -%dc -exec sha256sum {} + | sort`, stat, largeFile)
	return stat + self + " || exit\n" + `tr '\n' '\000' | xargs -0 sh -c ` + shell.Quote(each) + " sh || exit\n" + large.String(), names.String()
}

// lookAtOne starts as few programs as it can, since they are most of what a small
// file costs: none if it is missing, or is short text that bash finds unchanged.
func lookAtOne(upload Upload, stat string) (script, stdin string) {
	file := upload.Files[0]
	name := shell.Quote("./" + file.Name)
	script, stat = "[ -e "+name+" ] || exit 0\n", stat+self+" "+name
	if text, short := file.Content.text(); short {
		sum, _ := file.Content.SHA256() // it has just been read
		same := "printf '%s  %s\\n' " + sum + " " + name
		if file.Mode == 0 && upload.Owner == "" {
			// Nothing else matters then, except that it is a plain file.
			same += fmt.Sprintf("; printf 'stat %x:::::%%s\\n' %s; exit", typeRegular, name)
		}
		// read succeeds if it meets a NUL or one byte too many. A link is replaced, whatever it leads to.
		script += fmt.Sprintf(`if [ -n "$BASH_VERSION" ]; then
if [ -f %[1]s ] && [ ! -L %[1]s ] && [ -r %[1]s ] && ! IFS= read -rd '' -n %[2]d text <%[1]s && [ "$text" = %[3]s ]; then %[4]s; fi
exec %[5]s
fi
`, name, len(text)+1, shell.Quote(text), same, stat)
	}
	return script + stat + " || exit\n" + sumIfSizeIsRight(file), ""
}

func sumIfSizeIsRight(file File) string {
	sum := "sha256sum"
	if file.Content.size >= largeFile {
		sum = "$sum"
	}
	return fmt.Sprintf("find %s -prune -type f -size %dc -exec %s {} +\n", shell.Quote("./"+file.Name), file.Content.size, sum)
}

// parseSurvey passes over what it cannot read, which at worst sends a file again.
func parseSurvey(text string) survey {
	found := survey{stats: map[string]fileStat{}, sums: map[string]string{}}
	for line := range strings.SplitSeq(text, "\n") {
		switch word, rest, _ := strings.Cut(line, " "); {
		case word == "tar":
			found.hasTar = true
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
		uid, gid := s.stats[self].uid, s.stats[self].gid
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

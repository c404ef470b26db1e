package remote_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/remote"
)

func file(name, content string) remote.File {
	return remote.File{Name: name, Content: remote.Bytes([]byte(content))}
}

func wantSent(t *testing.T, conn *remote.Conn, upload remote.Upload, want int) {
	t.Helper()
	changed, err := conn.Send(t.Context(), upload)
	must(t, err)
	equal(t, changed, want)
}

func fetch(t *testing.T, conn *remote.Conn, from string, sudo bool) (map[string]string, error) {
	t.Helper()
	files := map[string]string{}
	return files, conn.Fetch(t.Context(), from, sudo, func(name string, content io.Reader) error {
		data, err := io.ReadAll(content)
		files[name] = string(data)
		return err
	})
}

func TestFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.host.AddUser(t, lab.User{Name: "sue", Shell: "tcsh", Sudo: lab.SudoWithoutPassword})
	root, sue := s.connect(t, "root"), s.connect(t, "sue")
	stat := func(path string) string { return s.host.Exec(t, `stat -c '%a %U:%G' "$1"`, path) }

	t.Run("a file gets its mode and owner, and keeps them when replaced", func(t *testing.T) {
		key := file("key", "\x00secret")
		key.Mode = 0o400
		for _, changed := range []int{1, 0} {
			wantSent(t, sue, remote.Upload{Folder: "/etc/new", Files: []remote.File{key}, Owner: "alice:root", Sudo: true}, changed)
		}
		equal(t, stat("/etc/new/key"), "400 alice:root")
		wantSent(t, sue, remote.Upload{Folder: "/etc/new", Files: []remote.File{file("key", "\x00Secret")}, Sudo: true}, 1)
		equal(t, s.host.ReadFile(t, "/etc/new/key"), "\x00Secret")
		equal(t, stat("/etc/new/key"), "400 alice:root")

		inode := s.host.Exec(t, "stat -c %i /etc/new/key")
		same := file("key", "\x00Secret")
		same.Mode = 0o4750
		wantSent(t, root, remote.Upload{Folder: "/etc/new", Files: []remote.File{same}, Owner: "sue"}, 1)
		equal(t, stat("/etc/new/key"), "4750 sue:root")
		equal(t, s.host.Exec(t, "stat -c %i /etc/new/key"), inode)
		equal(t, s.host.Exec(t, "ls -A /etc/new"), "key")
	})

	s.host.AddUser(t, lab.User{Name: "dan", Shell: "dash", NoBash: true})
	for user, conn := range map[string]*remote.Conn{"sue": sue, "dan": s.connect(t, "dan")} {
		t.Run("one short text is left alone only if it is the very same, as "+user, func(t *testing.T) {
			path := "/home/" + user + "/it's $$ -n"
			send := func(text string, mode uint32, changed int) {
				t.Helper()
				one := file("it's $$ -n", text)
				one.Mode = mode
				wantSent(t, conn, remote.Upload{Folder: "~", Files: []remote.File{one}}, changed)
				equal(t, s.host.ReadFile(t, path), text)
			}
			for _, text := range []string{
				"", "\n", "a", "a\n", "a\n\n", " a", "a\x00", "a", "a\x00b", "\x01a", "a", "a\x7f", "?", "*", "-n", "a\\\n", "'$$' `a` %s \\n \xe4\xff 世\r\n",
				strings.Repeat("x", 16<<10), strings.Repeat("x", 16<<10+1), strings.Repeat("x", 16<<10), "",
			} {
				send(text, 0, 1)
				send(text, 0, 0)
			}
			send("", 0o200, 1)
			send("a", 0o640, 1)
			send("a", 0o640, 0)
			send("a", 0o600, 1)
			send("b", 0, 1)
			equal(t, stat(path), "600 "+user+":"+user)

			s.host.Exec(t, `mv "$1" "$1.real"; ln -s "$1.real" "$1"`, path)
			send("b", 0, 1)
			s.host.Exec(t, `[ ! -L "$1" ]; rm "$1" "$1.real"; mkfifo "$1"; ! ls -A "${1%/*}" | grep muster`, path)
			_, err := conn.Send(t.Context(), remote.Upload{Folder: "~", Files: []remote.File{file("it's $$ -n", "")}})
			wantError(t, err, nil, "not a plain file")
		})
	}

	t.Run("an error does not quote the file, even if the login turns tracing on", func(t *testing.T) {
		s.host.AddUser(t, lab.User{Name: "tracy"})
		s.host.WriteFile(t, "/home/tracy/.bashrc", "set -vx", 0o644)
		_, err := s.connect(t, "tracy").Send(t.Context(), remote.Upload{Folder: "~", Files: []remote.File{file("key", "hunter2")}, Owner: "root"})
		wantError(t, err, nil, "not permitted")
		if strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	})

	roundTrip := func(t *testing.T, conn *remote.Conn) {
		want := map[string]string{"empty": "", "large": strings.Repeat("0123456789", 200_000)}
		upload := remote.Upload{Folder: "~/a tree", Files: []remote.File{{Name: "sub", NewMode: 0o700}, {Name: "sub/void"}}}
		for _, name := range []string{"-rf", "it's $(odd) *", `back\slash`, "sub/世界", "sub/" + strings.Repeat("n", 200), "a:b"} {
			want[name] = name
		}
		for i := range 900 {
			want[fmt.Sprint("sub/f", i)] = fmt.Sprint(i)
		}
		for name, content := range want {
			upload.Files = append(upload.Files, file(name, content))
		}
		wantSent(t, conn, upload, len(upload.Files))
		wantSent(t, conn, upload, 0)
		run(t, conn, `cd "a tree" && echo 9 >sub/f7 && printf x | dd of=large conv=notrunc status=none`)
		wantSent(t, conn, upload, 2)
		equal(t, run(t, conn, `stat -c %a "a tree/sub" "a tree/sub/void" "a tree/empty"`), "700\n755\n644")
		got, err := fetch(t, conn, "a tree", false)
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("%.2000s", diff)
		}
	}
	t.Run("a folder arrives, only its changes are sent again, and it comes back", func(t *testing.T) { roundTrip(t, sue) })
	t.Run("the same with BusyBox's tools", func(t *testing.T) {
		s := s.another(t, "busybox")
		s.host.AddUser(t, lab.User{Name: "ash", Shell: "ash", NoBash: true})
		s.host.Exec(t, `rm /usr/bin/b2sum; for tool in tar stat find sha256sum mv wc chmod tee tail cat; do ln -sf /bin/busybox /usr/bin/$tool; done`)
		conn := s.connect(t, "ash")
		roundTrip(t, conn)
		wantStep(t, open(t, conn, 1, ""), script("seq 170000"), sequence(170000), 0)

		s.host.Exec(t, "rm /usr/bin/tar")
		wantSent(t, conn, remote.Upload{Folder: "notar", Files: []remote.File{file("a", "1"), {Name: "d"}, file("d/b", "2")}}, 3)
		equal(t, run(t, conn, "cat notar/a notar/d/b"), "12")
	})

	t.Run("an upload that fails leaves the old files and no litter", func(t *testing.T) {
		s.host.Exec(t, "mkdir /small; mount -t tmpfs -o size=256k tmpfs /small; echo old >/small/a; mkdir /small/dir")
		shrunk := remote.File{Name: "b", Content: remote.NewContent(9, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(nil)), nil })}
		fenced := func(context.Context) error { return errors.New("not the owner") }
		for cause, upload := range map[string]remote.Upload{
			"No space":         {Files: []remote.File{file("a", strings.Repeat("x", 3<<20))}},
			"tar":              {Files: []remote.File{file("a", "new"), file("b", strings.Repeat("x", 3<<20))}},
			"nobody-here":      {Files: []remote.File{file("a", "new")}, Owner: "nobody-here"},
			"source changed":   {Files: []remote.File{file("a", "new"), shrunk}},
			"not a plain file": {Files: []remote.File{file("a", "new"), file("dir", "new")}},
			"cannot name":      {Files: []remote.File{file("../a", "new")}},
			"not the owner":    {Files: []remote.File{file("a", "new")}, Confirm: fenced},
			"the owner":        {Files: []remote.File{file("a", strings.Repeat("x", 64<<10)), file("b", "new")}, Confirm: fenced},
		} {
			upload.Folder = "/small"
			_, err := root.Send(t.Context(), upload)
			wantError(t, err, nil, cause)
			s.host.WaitFor(t, `[ "$(ls -A /small | xargs)" = 'a dir' ]`)
			equal(t, s.host.ReadFile(t, "/small/a"), "old\n")
		}
		s.host.Exec(t, "head -c 1M /dev/zero >/small/dir/fill || :")
		_, err := root.Send(t.Context(), remote.Upload{Folder: "/small", Files: []remote.File{file("a", "new")}})
		wantError(t, err, nil, "No space")
		equal(t, s.host.Exec(t, "cat /small/a; ls -A /small"), "old\na\ndir")
		_, err = sue.Send(t.Context(), remote.Upload{Folder: "/etc", Files: []remote.File{file("motd", "")}})
		wantError(t, err, nil, "Permission denied", "sudo")
	})

	t.Run("fetching needs the right to read", func(t *testing.T) {
		s.host.WriteFile(t, "/srv/private", "for root\x00", 0o600)
		_, err := fetch(t, sue, "/srv/private", false)
		wantError(t, err, nil, "Permission denied")
		_, err = fetch(t, sue, "/srv", false)
		wantError(t, err, nil, "Permission denied")
		_, err = fetch(t, sue, "/srv/missing", true)
		wantError(t, err, nil, "no such file")
		got, err := fetch(t, sue, "/srv/private", true)
		must(t, err)
		equal(t, got[""], "for root\x00")
	})
}

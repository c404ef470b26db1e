package remote

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/muster-ops/muster/internal/refusal"
)

// Upload is a set of files for one folder of a host.
type Upload struct {
	// Folder is made if it is missing. A relative one starts at the login's home.
	Folder string
	// Files lists a subfolder before what is in it.
	Files []File
	// Owner is USER, USER:GROUP or :GROUP. If empty, a replaced file keeps its owner.
	Owner string
	Sudo  bool
	// Vet, if set, can refuse the files before any is sent or taken as unchanged.
	// Their digests have been worked out meanwhile, as the host did its own.
	Vet func() error
	// Confirm, if set, is called at the last moment at which nothing has been
	// replaced yet, from any goroutine but not after Send returns. An error
	// from it gives up the upload.
	Confirm func(context.Context) error
	// Guard, if set, returns what must still hold on the host once the files
	// have arrived. It is called only if something is to change.
	Guard func(context.Context) (Guard, error)
}

// File is a file or subfolder of an Upload.
type File struct {
	// Name is a slash-separated path inside the upload's folder.
	Name string
	// Content is nil for a subfolder.
	Content *Content
	// Mode holds chmod's bits. If zero, what is already there keeps its mode,
	// and what is new gets NewMode, or else 0644 or 0755.
	Mode, NewMode uint32
}

var ownerForm = regexp.MustCompile(`^([\w][\w.@$-]*)?(:[\w][\w.@$ -]*)?$`)

// CheckOwner refuses what is not USER, USER:GROUP or :GROUP.
func CheckOwner(owner string) error {
	if !ownerForm.MatchString(owner) {
		return refusal.Invalid.Errorf("%q is not an owner. Write USER, USER:GROUP or :GROUP", owner)
	}
	return nil
}

func (u Upload) check() error {
	if u.Folder == "" || strings.ContainsFunc(u.Folder, unicode.IsControl) {
		return refusal.Invalid.Errorf("%q cannot be a folder on a host. Give a path without control characters", u.Folder)
	}
	for _, file := range u.Files {
		if !fs.ValidPath(file.Name) || file.Name == "." || strings.ContainsFunc(file.Name, unicode.IsControl) {
			return refusal.Invalid.Errorf("%q cannot name a file inside %s. Use UTF-8 without control characters", file.Name, u.Folder)
		}
	}
	return CheckOwner(u.Owner)
}

// Send makes the host's files match the upload, and returns how many it had to
// change. A file is replaced by a rename, after all have arrived whole with
// their modes and owners. A symbolic link in a file's place is replaced, not
// followed. Files that the upload does not name are left alone.
func (c *Conn) Send(ctx context.Context, upload Upload) (changed int, err error) {
	if err := upload.check(); err != nil {
		return 0, err
	}
	var hashing sync.WaitGroup
	defer hashing.Wait()
	hashing.Go(func() { // while the host does the same
		for _, file := range upload.Files {
			if file.Content != nil && ctx.Err() == nil {
				_, _ = file.Content.Digest() // an error is reported when the sum is used
			}
		}
	})
	found, err := c.survey(ctx, upload)
	if err == nil && upload.Vet != nil {
		err = upload.Vet()
	}
	if err != nil {
		return 0, err
	}
	changes, err := found.changes(upload)
	if err != nil {
		return 0, fmt.Errorf("write to %s on %s: %w", upload.Folder, c.target.label(), err)
	}
	batch := len(changes)
	if !found.hasTar {
		batch = 1
	}
	for some := range slices.Chunk(changes, max(batch, 1)) {
		if err := c.apply(ctx, upload, some); err != nil {
			return 0, err
		}
	}
	return len(changes), nil
}

// change is what one file or folder needs.
type change struct {
	File
	isNew bool
	// send is false if the content is right already.
	send  bool
	mode  uint32
	owner string // empty for the login's own
}

func (c *Conn) apply(ctx context.Context, upload Upload, changes []change) (err error) {
	var guard Guard
	if upload.Guard != nil {
		if guard, err = upload.Guard(ctx); err != nil {
			return err
		}
	}
	staging := ".muster-upload." + rand.Text()
	sent := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return !c.send })
	confirm := func() error {
		if upload.Confirm == nil {
			return nil
		}
		return upload.Confirm(ctx)
	}
	receive, streamed := receiveScript(sent, staging)
	if !streamed || sent[len(sent)-1].Content.size == 0 {
		// There is no last byte to hold back.
		if err := confirm(); err != nil {
			return err
		}
	}
	command := Command{Script: applyScript(upload.Folder, changes, receive, staging, guard), Sudo: upload.Sudo, POSIX: true}
	var out Output
	if streamed {
		stdin, feeder := io.Pipe()
		var feeding sync.WaitGroup
		feeding.Go(func() { feeder.CloseWithError(writeContents(feeder, sent, staging, confirm)) })
		out, err = c.Run(ctx, command, stdin)
		_ = stdin.Close()
		feeding.Wait()
	} else {
		out, err = c.Call(ctx, command, "")
	}
	if guard.Tripped(out) {
		return ErrFenced
	}
	if err == nil && out.Exit != 0 {
		err = refusal.Conflict.Errorf("cannot write to %s on %s: %s. Check the path, the owner and the free space, and whether it takes sudo",
			upload.Folder, c.target.label(), cmp.Or(summary(out.Stderr), fmt.Sprintf("exit code %d", out.Exit)))
	}
	return err
}

// staged is where a file waits for its rename: in a private folder beside its
// place, which is on the same file system and passes on the same group and label.
func staged(name, staging string) string {
	return "./" + path.Join(path.Dir(name), staging, path.Base(name))
}

// writeContents writes one file as it is, and several as a tar archive.
func writeContents(w io.Writer, sent []change, staging string, confirm func() error) error {
	if len(sent) == 1 {
		return sent[0].Content.copyTo(w, confirm)
	}
	archive := newArchive(w)
	for i, file := range sent {
		header := tar.Header{Name: staged(file.Name, staging), Size: file.Content.size, Mode: 0o600, Format: tar.FormatGNU}
		if err := archive.WriteHeader(&header); err != nil {
			return err
		}
		var beforeEnd func() error
		if i == len(sent)-1 {
			beforeEnd = confirm
		}
		if err := file.Content.copyTo(archive, beforeEnd); err != nil {
			return fmt.Errorf("send %s: %w", file.Name, err)
		}
	}
	return archive.Close()
}

// archive writes tar's many small pieces as few SSH packets.
type archive struct {
	*tar.Writer
	buffer *bufio.Writer
}

func newArchive(w io.Writer) archive {
	buffer := bufio.NewWriterSize(w, 32<<10)
	return archive{tar.NewWriter(buffer), buffer}
}

func (a archive) Close() error { return errors.Join(a.Writer.Close(), a.buffer.Flush()) }

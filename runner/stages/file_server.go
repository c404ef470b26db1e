package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/runner"
)

// maxFiles bounds the files that one stage sends to or fetches from a host.
const maxFiles = 100_000

// serverFiles is File/LocalFiles: a file or folder from the server's files folder.
type serverFiles struct {
	// From is sent itself, or only its contents if it ends in a slash.
	From      string `yaml:"from"`
	To        string `yaml:"to"`
	Name      string `yaml:"name"`
	placement `yaml:",inline"`

	site     *Site
	files    perStage[[]remote.File]
	manifest perStage[*remote.Content]
	first    pin
}

func (f *serverFiles) Validate() error {
	err := errors.Join(checkGiven("from", f.From, "a path in the files folder"), checkGiven("to", f.To, "the folder on the host"),
		checkInFilesFolder(f.site, "from", f.From), f.check())
	switch {
	case f.Name == "":
		return err
	case strings.HasSuffix(f.From, "/"):
		return errors.Join(err, errors.New("name has nothing to rename when from ends in a slash; remove one of the two"))
	}
	return errors.Join(err, checkFileName(f.Name))
}

func (f *serverFiles) Describe() string {
	if f.Name != "" {
		return f.describe(f.From, "at "+path.Join(f.To, f.Name))
	}
	return f.describe(f.From, "into "+f.To)
}

func (f *serverFiles) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	files, err := f.files.get(ctx, step, f.list)
	if err != nil {
		return runner.Failed(err)
	}
	return f.send(ctx, step, f.To, files, func() error {
		listed, err := f.manifest.get(ctx, step, func() (*remote.Content, error) { return manifest(files) })
		if err != nil {
			return err
		}
		return f.first.hold(ctx, step, f.From, listed)
	})
}

// manifest stands for the files' names and contents. It leaves out their times, which differ between replicas.
func manifest(files []remote.File) (_ *remote.Content, err error) {
	var lines []byte
	for _, file := range files {
		sum := "folder"
		if file.Content != nil {
			if sum, err = file.Content.Digest(); err != nil {
				return nil, fmt.Errorf("read %s: %w", file.Name, err)
			}
		}
		lines = fmt.Appendf(lines, "%s %q\n", sum, file.Name)
	}
	return remote.Bytes(lines), nil
}

func (f *serverFiles) list() ([]remote.File, error) {
	folder, from, err := inFilesFolder(f.site, f.From)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, unreadable(folder, err)
	}
	defer root.Close()
	top := cmp.Or(f.Name, path.Base(from))
	var files []remote.File
	err = fs.WalkDir(root.FS(), from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name == from && entry.IsDir() && strings.HasSuffix(f.From, "/") {
			top = "."
		}
		inside, _ := filepath.Rel(from, name) // name is under from
		file, err := f.entry(root, name, entry)
		if file.Name = path.Join(top, inside); err != nil || file.Name == "." {
			return err
		}
		if files = append(files, file); len(files) > maxFiles {
			return fmt.Errorf("%s holds more than %d files; send an archive of it", from, maxFiles)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, unreadable(folder, err)
	case len(files) == 0:
		return nil, fmt.Errorf("%s is empty, so there is nothing to send. Put the files under %s", f.From, folder)
	case len(files) == 1 && files[0].Content != nil:
		return files, f.verify(files[0].Content)
	case f.Checksum != "":
		return nil, fmt.Errorf("%s is a folder, and a checksum is for one file. Remove the checksum", f.From)
	}
	return files, nil
}

// entry describes one thing under root. A link to a file inside root stands for that file.
func (f *serverFiles) entry(root *os.Root, name string, entry fs.DirEntry) (remote.File, error) {
	listed, err := root.Stat(name)
	if err != nil {
		return remote.File{}, err
	}
	file := remote.File{NewMode: uint32(listed.Mode().Perm())}
	if entry.IsDir() {
		return file, nil
	}
	if !listed.Mode().IsRegular() {
		return file, fmt.Errorf("%s is a link to a folder, or a special file, which cannot be sent", name)
	}
	file.Mode = uint32(f.Mode)
	file.Content = remote.NewContent(listed.Size(), func() (io.ReadCloser, error) { return openUnchanged(root.Name(), name, listed) })
	return file, nil
}

// openUnchanged keeps later hosts from getting other content than earlier ones,
// and other content than the checksum was taken of.
func openUnchanged(folder, name string, listed fs.FileInfo) (io.ReadCloser, error) {
	file, err := os.OpenInRoot(folder, name)
	if err != nil {
		return nil, err
	}
	if now, err := file.Stat(); err != nil || !os.SameFile(now, listed) || !now.ModTime().Equal(listed.ModTime()) {
		_ = file.Close()
		return nil, fmt.Errorf("%s changed in the files folder while the stage was running. Run the task again", name)
	}
	return file, nil
}

// inFilesFolder returns the files folder and a task's path relative to it. Open
// the result through an [os.Root], which also keeps links from leading out.
func inFilesFolder(site *Site, given string) (folder, name string, err error) {
	if folder, err = filepath.Abs(site.Config.FilesDir); err != nil {
		return "", "", err
	}
	if name = filepath.Clean(given); filepath.IsAbs(name) {
		name, err = filepath.Rel(folder, name)
	}
	if err != nil || !filepath.IsLocal(name) {
		return "", "", fmt.Errorf("%s is outside the files folder, %s. Move it there, or set filesDir in the config", given, folder)
	}
	return folder, name, nil
}

// readInFilesFolder returns a file's absolute path and its content, of which it reads at most limit bytes.
func readInFilesFolder(site *Site, given string, limit int64) (absolute string, content []byte, err error) {
	folder, name, err := inFilesFolder(site, given)
	if err != nil {
		return "", nil, err
	}
	file, err := os.OpenInRoot(folder, name)
	if err != nil {
		return "", nil, unreadable(folder, err)
	}
	defer file.Close()
	if content, err = io.ReadAll(io.LimitReader(file, limit)); err != nil {
		return "", nil, unreadable(folder, err)
	}
	return filepath.Join(folder, name), content, nil
}

// checkInFilesFolder refuses a path that no run could read, before an earlier
// stage has changed a host. Without a config the folder is not known.
func checkInFilesFolder(site *Site, key, given string) error {
	if site.Config == nil {
		return nil
	}
	if _, _, err := inFilesFolder(site, given); err != nil {
		return fmt.Errorf("%s %w", key, err)
	}
	return nil
}

func unreadable(folder string, err error) error {
	return fmt.Errorf("cannot read from the files folder: %w. Put the file itself under %s on muster's machine", err, folder)
}

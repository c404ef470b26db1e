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
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

const (
	defaultFetchSize = 1 << 30
	fetchedFolder    = "fetched"
	// runsFolder holds, by run, what was fetched to no folder of the task's choice.
	runsFolder = "runs"
)

// fetchFiles copies a file or folder from each host to <dataDir>/fetched/<To>/<host>/.
type fetchFiles struct {
	From string `yaml:"from"`
	// To is runs/<run> if empty.
	To      string   `yaml:"to"`
	MaxSize byteSize `yaml:"maxSize"`

	site *Site
}

func (f *fetchFiles) Validate() error {
	err := checkFilePath("from", path.Clean(f.From))
	if err != nil || path.Clean(f.From) == "/" {
		err = errors.New("from must name a file or folder on the host, such as /var/log/slurm")
	}
	if f.To != "" && !filepath.IsLocal(f.To) {
		return errors.Join(err, errors.New("to must be a relative path without \"..\"; it is a folder under fetched/ in muster's data folder"))
	}
	if top, _, _ := strings.Cut(path.Clean(f.To), "/"); strings.EqualFold(top, runsFolder) {
		return errors.Join(err, errors.New("to cannot lie in runs, where files expire with their run; choose another folder, or leave it out"))
	}
	return err
}

func (f *fetchFiles) Describe() string {
	return fmt.Sprintf("fetch %s into fetched/%s/HOST", f.From, cmp.Or(f.To, runsFolder+"/RUN"))
}

func (*fetchFiles) Traits() runner.Traits { return runner.Traits{Idempotent: true} }

func (f *fetchFiles) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	conn, err := step.Conn(ctx)
	if err != nil {
		return runner.Failed(err)
	}
	folder := filepath.Join(f.site.Config.DataDir, fetchedFolder, cmp.Or(f.To, path.Join(runsFolder, strconv.FormatInt(step.Run.ID, 10))), step.Host)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return runner.Failed(err)
	}
	staging, err := os.MkdirTemp(folder, ".partial-")
	if err != nil {
		return runner.Failed(err)
	}
	defer os.RemoveAll(staging)

	base := path.Base(f.From)
	got := intake{into: filepath.Join(staging, "new"), limit: int64(f.MaxSize)}
	if err := conn.Fetch(ctx, f.From, step.Stage.Sudo, got.receive); err != nil {
		return transferFailed(err)
	}
	if got.files == 0 {
		return runner.Skipped(f.From + " holds no files")
	}
	final := filepath.Join(folder, base)
	if err := os.Rename(final, filepath.Join(staging, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return runner.Failed(err)
	}
	if err := os.Rename(got.into, final); err != nil {
		return runner.Failed(err)
	}
	return runner.Done(fmt.Sprintf("%s in %s", sizeText(got.bytes), final))
}

// DropFetched removes this replica's fetched files of the runs that have been
// deleted or have lost their output. Files in a folder that a task named stay.
func (s *Site) DropFetched(ctx context.Context) error {
	folder := filepath.Join(s.Config.DataDir, fetchedFolder, runsFolder)
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		id, notRun := strconv.ParseInt(entry.Name(), 10, 64)
		if notRun != nil {
			continue
		}
		runs, failure := s.Store.Runs().Find(ctx, store.RunKey(id))
		if failure != nil {
			return failure
		}
		if len(runs) > 0 && (runs[0].Deleted || runs[0].OutputDropped) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(folder, entry.Name())))
		}
	}
	return err
}

// intake stores what one host sends, within limits.
type intake struct {
	into         string
	limit, bytes int64
	files        int
}

func (in *intake) receive(name string, content io.Reader) error {
	if in.files++; in.files > maxFiles {
		return fmt.Errorf("there are more than %d files. Fetch an archive of them", maxFiles)
	}
	name = filepath.Join(in.into, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(content, in.limit-in.bytes+1))
	if in.bytes += size; in.bytes > in.limit {
		err = fmt.Errorf("there is more than %s to fetch. Raise maxSize if that is right", sizeText(in.limit))
	}
	return errors.Join(err, file.Close())
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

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

	"github.com/dustin/go-humanize"

	"github.com/muster-ops/muster/runner"
)

const defaultFetchSize = 1 << 30

// fetchFiles copies a file or folder from each host to <dataDir>/fetched/<To>/<host>/.
type fetchFiles struct {
	From string `yaml:"from"`
	// To is the run's number if empty.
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
	return err
}

func (f *fetchFiles) Describe() string {
	return fmt.Sprintf("fetch %s into fetched/%s/HOST", f.From, cmp.Or(f.To, "RUN"))
}

func (*fetchFiles) Traits() runner.Traits { return runner.Traits{Idempotent: true} }

func (f *fetchFiles) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	conn, err := step.Conn(ctx)
	if err != nil {
		return runner.Failed(err)
	}
	folder := filepath.Join(f.site.Config.DataDir, "fetched", cmp.Or(f.To, strconv.FormatInt(step.Run.ID, 10)), step.Host)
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

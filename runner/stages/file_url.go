package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/download"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/runner"
)

const (
	defaultDownloadSize = 4 << 30
	downloadPatience    = time.Minute
)

// fromURL is the part of a kind that has the server download a file once and
// send it to every host.
type fromURL struct {
	SSLVerify bool     `yaml:"sslVerify"`
	MaxSize   byteSize `yaml:"maxSize"`
	placement `yaml:",inline"`

	site    *Site
	content perStage[*remote.Content]
	first   pin
	spool   *os.File // holds content
}

func newFromURL(site *Site) fromURL {
	return fromURL{site: site, SSLVerify: true, MaxSize: defaultDownloadSize}
}

func (f *fromURL) deliver(ctx context.Context, step *runner.Step, url, to string) runner.Outcome {
	content, err := f.content.get(ctx, step, func() (*remote.Content, error) { return f.download(ctx, step, url) })
	if err != nil {
		return runner.Failed(err)
	}
	return f.sendFile(ctx, step, to, content)
}

func (f *fromURL) download(ctx context.Context, step *runner.Step, url string) (_ *remote.Content, err error) {
	parsed, err := download.ParseURL(url)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(f.site.Config.DataDir, 0o700); err != nil {
		return nil, err
	}
	spool, err := os.CreateTemp(f.site.Config.DataDir, "download-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = spool.Close()
		}
	}()
	// Without a name, the file cannot outlive a crash.
	if err := os.Remove(spool.Name()); err != nil {
		return nil, err
	}
	size, err := download.Request{URL: parsed, Insecure: !f.SSLVerify, MaxBytes: int64(f.MaxSize), Patience: downloadPatience}.To(ctx, spool)
	if err != nil {
		return nil, err
	}
	content := remote.NewContent(size, func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(spool, 0, size)), nil })
	if err := f.verify(content); err != nil {
		return nil, err
	}
	if err := f.first.hold(ctx, step, "the URL's content", content); err != nil {
		return nil, err
	}
	f.spool = spool
	return content, nil
}

// Close frees the download's disk space.
func (f *fromURL) Close() error {
	if f.spool == nil {
		return nil
	}
	return f.spool.Close()
}

func checkURL(key, url string) error {
	if _, err := download.ParseURL(url); err != nil {
		return fmt.Errorf("%s %w", key, err)
	}
	return nil
}

// shownURL is for a URL that has passed checkURL.
func shownURL(url string) string {
	parsed, err := download.ParseURL(url)
	if err != nil {
		return "a URL"
	}
	return download.Shown(parsed)
}

// urlToFile is File/Local, which names the destination file. One version of
// gslave's README gives this type the keys of File/LocalFiles instead.
type urlToFile struct {
	UploadFile struct {
		FromNetwork string `yaml:"fromNetwork"`
		FileSystem  string `yaml:"fileSystem"`
	} `yaml:"uploadFile"`
	From    string `yaml:"from"`
	To      string `yaml:"to"`
	fromURL `yaml:",inline"`

	local *serverFiles // set by Validate if From or To is given
}

func (f *urlToFile) Validate() error {
	if f.From != "" || f.To != "" {
		if f.UploadFile.FromNetwork != "" || f.UploadFile.FileSystem != "" {
			return errors.New("uploadFile sends a URL, and from and to send a file of the server; keep one of the two")
		}
		f.local = &serverFiles{From: f.From, To: f.To, placement: f.placement, site: f.site}
		return f.local.Validate()
	}
	return errors.Join(checkURL("uploadFile.fromNetwork", f.UploadFile.FromNetwork), checkFilePath("uploadFile.fileSystem", f.UploadFile.FileSystem), f.check())
}

func (f *urlToFile) Describe() string {
	if f.local != nil {
		return f.local.Describe()
	}
	return f.describe(shownURL(f.UploadFile.FromNetwork), "at "+f.UploadFile.FileSystem)
}

func (f *urlToFile) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	if f.local != nil {
		return f.local.Run(ctx, step)
	}
	return f.deliver(ctx, step, f.UploadFile.FromNetwork, f.UploadFile.FileSystem)
}

// urlToFolder is File/RemoteFile, which names the destination folder.
type urlToFolder struct {
	FromNetwork string `yaml:"fromNetwork"`
	To          string `yaml:"to"`
	Name        string `yaml:"name"`
	fromURL     `yaml:",inline"`
}

func (f *urlToFolder) Validate() error {
	err := checkURL("fromNetwork", f.FromNetwork)
	if err == nil && checkFileName(f.fileName()) != nil {
		err = errors.New("name is needed, without a folder, where the URL does not end in a file name")
	}
	return errors.Join(err, checkGiven("to", f.To, "the folder on the host"), f.check())
}

func (f *urlToFolder) fileName() string {
	parsed, err := download.ParseURL(f.FromNetwork)
	if err != nil {
		return f.Name
	}
	_, last := path.Split(parsed.Path)
	return cmp.Or(f.Name, last)
}

func (f *urlToFolder) Describe() string {
	return f.describe(shownURL(f.FromNetwork), "at "+path.Join(f.To, f.fileName()))
}

func (f *urlToFolder) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return f.deliver(ctx, step, f.FromNetwork, path.Join(f.To, f.fileName()))
}

func checkFileName(name string) error {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return errors.New("name must be a file name without a folder")
	}
	return nil
}

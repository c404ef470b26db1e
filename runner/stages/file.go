package stages

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/runner"
)

// placement is what all kinds that put files on a host have in common.
type placement struct {
	Mode     fileMode     `yaml:"mode"`
	Owner    string       `yaml:"owner"`
	Checksum fileChecksum `yaml:"checksum"`
}

func (placement) Traits() runner.Traits { return runner.Traits{Idempotent: true} }

func (p placement) check() error {
	if err := remote.CheckOwner(p.Owner); err != nil {
		return fmt.Errorf("owner %w", err)
	}
	return nil
}

func (p placement) describe(what, where string) string {
	text := "put " + what + " " + where
	if p.Mode != 0 {
		text += fmt.Sprintf(", mode %04o", p.Mode)
	}
	if p.Owner != "" {
		text += ", owner " + p.Owner
	}
	return text
}

// verify holds the content to the stage's checksum, if it has one.
func (p placement) verify(content *remote.Content) error {
	if p.Checksum == "" {
		return nil
	}
	sum, err := content.SHA256()
	if err == nil && sum != string(p.Checksum) {
		err = fmt.Errorf("the file's checksum is sha256:%s, not sha256:%s, so it was not sent. Check the source, or correct the stage's checksum", sum, p.Checksum)
	}
	return err
}

// sendFile puts one file at a path.
func (p placement) sendFile(ctx context.Context, step *runner.Step, to string, content *remote.Content) runner.Outcome {
	return p.send(ctx, step, path.Dir(to), []remote.File{{Name: path.Base(to), Content: content, Mode: uint32(p.Mode)}}, nil)
}

func (p placement) send(ctx context.Context, step *runner.Step, folder string, files []remote.File, vet func() error) runner.Outcome {
	conn, err := step.Conn(ctx)
	if err != nil {
		return runner.Failed(err)
	}
	// The memo tells a change of this step's own from none, after a crash.
	const replacing = runner.Memo[bool]("")
	changed, err := conn.Send(ctx, remote.Upload{
		Folder: folder, Files: files, Owner: p.Owner, Sudo: step.Stage.Sudo, Guard: step.Guard, Vet: vet,
		Confirm: func(ctx context.Context) error { return replacing.Save(ctx, step, true) },
	})
	switch earlier, _ := replacing.Load(step); {
	case err != nil:
		return transferFailed(err)
	case changed == 0 && !earlier:
		return runner.Skipped("unchanged")
	case len(files) == 1 || changed == 0:
		return runner.Done("")
	}
	return runner.Done(fmt.Sprintf("%d of %d changed", changed, len(files)))
}

// transferFailed has the engine start an idempotent kind again after a lost connection.
func transferFailed(err error) runner.Outcome {
	if errors.Is(err, remote.ErrDisconnected) {
		return runner.Unknown(err.Error())
	}
	if errors.Is(err, remote.ErrUnreachable) {
		err = runner.Unreached(err)
	}
	return runner.Failed(err)
}

// checkFilePath refuses a value that cannot be the path of a file on a host.
func checkFilePath(key, name string) error {
	if base := path.Base(name); name == "" || strings.HasSuffix(name, "/") || base == "." || base == ".." || name == "~" {
		return fmt.Errorf("%s must be the path of a file, such as /etc/motd", key)
	}
	return nil
}

func checkGiven(key, value, what string) error {
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("%s is empty; give %s", key, what)
	}
	return nil
}

// fileMode is chmod's bits, always read as octal.
type fileMode uint32

func (m *fileMode) UnmarshalText(text []byte) error {
	bits, err := strconv.ParseUint(strings.TrimPrefix(string(text), "0o"), 8, 12)
	if err != nil || bits == 0 {
		return errors.New("write an octal mode such as 0644")
	}
	*m = fileMode(bits)
	return nil
}

// fileChecksum is a SHA-256 sum in lower-case hexadecimal.
type fileChecksum string

var checksumForm = regexp.MustCompile(`^(?:sha256: ?)?([0-9a-f]{64})$`)

func (c *fileChecksum) UnmarshalText(text []byte) error {
	found := checksumForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text))))
	if found == nil {
		return errors.New("write sha256: and the 64 digits that sha256sum prints")
	}
	*c = fileChecksum(found[1])
	return nil
}

// byteSize is a size such as 500MB or 2GiB.
type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size == 0 || size > 1<<50 {
		return errors.New("write a size such as 500MB or 2GiB")
	}
	*s = byteSize(size)
	return nil
}

// inlineFile writes text from the task to a file.
type inlineFile struct {
	Content   *string `yaml:"content"`
	Path      string  `yaml:"path"`
	placement `yaml:",inline"`
}

func (f *inlineFile) Validate() error {
	if f.Content == nil {
		return errors.New(`content is missing; write the file's text, or "" for an empty file`)
	}
	return errors.Join(checkFilePath("path", f.Path), f.check(), f.verify(remote.Bytes([]byte(*f.Content))))
}

func (f *inlineFile) Describe() string { return f.describe("this", "at "+f.Path) + ":\n" + *f.Content }

func (f *inlineFile) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return f.sendFile(ctx, step, f.Path, remote.Bytes([]byte(*f.Content)))
}

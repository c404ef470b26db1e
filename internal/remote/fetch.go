package remote

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/muster-ops/muster/internal/refusal"
)

// Fetch reads a file, or every plain file under a folder, and calls receive for
// each. name is the file's path inside the folder, or empty for a lone file;
// it never leads outside. Links inside a folder are passed over. A file is
// known to be whole only if Fetch returns nil.
func (c *Conn) Fetch(ctx context.Context, from string, sudo bool, receive func(name string, content io.Reader) error) error {
	// tar exits with 1 if a file grew meanwhile, as logs do; BusyBox's means a fault by it.
	script := fmt.Sprintf(`if [ -d %s ]; then
	printf d; cd %[1]s || exit
	tar --version 2>/dev/null | grep -q GNU || exec tar -cf - .
	tar --hard-dereference -cf - . || [ $? = 1 ]
elif [ -f %[1]s ]; then printf f; cat %[1]s
else echo 'there is no such file or folder' >&2; exit 1
fi`, hostPath(from))
	stream, sink := io.Pipe()
	received := make(chan error, 1)
	go func() {
		err := unpack(stream, receive)
		stream.CloseWithError(err)
		received <- err
	}()
	out, err := c.stream(ctx, Command{Script: script, Sudo: sudo, POSIX: true}, nil, sink)
	if err == nil && out.Exit != 0 {
		err = refusal.Conflict.Errorf("cannot read %s on %s: %s. Check the path, and whether it takes sudo", from, c.target.label(), summary(out.Stderr))
	}
	sink.CloseWithError(err)
	if unpacked := <-received; err == nil {
		return unpacked
	}
	return err
}

func unpack(stream io.Reader, receive func(string, io.Reader) error) error {
	var kind [1]byte
	_, err := io.ReadFull(stream, kind[:])
	switch {
	case err != nil:
	case kind[0] == 'f':
		err = receive("", stream)
	default:
		err = unpackFolder(tar.NewReader(stream), receive)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, stream)
	}
	return err
}

func unpackFolder(archive *tar.Reader, receive func(string, io.Reader) error) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		name := path.Clean(header.Name)
		if !fs.ValidPath(name) || name == "." {
			return refusal.Conflict.Errorf("the host sent a file named %q, which is not a UTF-8 path inside the folder. Rename it, or fetch an archive of the folder", header.Name)
		}
		if err := receive(name, archive); err != nil {
			return err
		}
	}
}

package remote

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"strings"
	"sync"

	"golang.org/x/crypto/blake2b"
)

// Content is what a file is to hold. One value may be sent to many hosts at
// once, and is hashed only once.
type Content struct {
	size int64
	open func() (io.ReadCloser, error)

	sha256, blake2b func() (string, error)
	// text returns the content if it can be part of a script: short, readable and with no NUL.
	text func() (string, bool)
}

// maxText is about where a shell takes longer to parse text than to start a program that copies it.
const maxText = 16 << 10

// NewContent describes size bytes that open can read any number of times.
func NewContent(size int64, open func() (io.ReadCloser, error)) *Content {
	c := &Content{size: size, open: open}
	c.sha256 = c.hashOnce(sha256.New)
	c.blake2b = c.hashOnce(func() hash.Hash {
		h, _ := blake2b.New512(nil) // fails only on a key that is too long
		return h
	})
	c.text = sync.OnceValues(func() (string, bool) {
		var text strings.Builder
		// Whoever reads it in another way reports the error.
		ok := size <= maxText && c.copyTo(&text, nil) == nil && !strings.ContainsRune(text.String(), 0)
		return text.String(), ok
	})
	return c
}

func (c *Content) hashOnce(newHash func() hash.Hash) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		h := newHash()
		err := c.copyTo(h, nil)
		return hex.EncodeToString(h.Sum(nil)), err
	})
}

// matches reports whether sum, from a host's b2sum or sha256sum, is the content's.
func (c *Content) matches(sum string) (bool, error) {
	own := c.sha256
	if sum == "" {
		return false, nil
	} else if len(sum) == hex.EncodedLen(blake2b.Size) {
		own = c.blake2b
	}
	want, err := own()
	return sum == want, err
}

// Bytes is content held in memory.
func Bytes(data []byte) *Content {
	return NewContent(int64(len(data)), func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
}

// SHA256 returns the content's checksum in hexadecimal.
func (c *Content) SHA256() (string, error) { return c.sha256() }

// Digest tells contents apart, by the sum that sending this one takes anyway.
func (c *Content) Digest() (string, error) {
	if c.size < largeFile {
		return c.sha256()
	}
	return c.blake2b()
}

// copyTo writes the content, calling beforeEnd, if set, ahead of the last byte.
func (c *Content) copyTo(w io.Writer, beforeEnd func() error) error {
	r, err := c.open()
	if err != nil {
		return err
	}
	defer r.Close()
	if _, err := io.CopyN(w, r, max(c.size-1, 0)); err != nil {
		return changedSize(err)
	}
	last, err := io.ReadAll(io.LimitReader(r, 2))
	if err != nil {
		return err
	}
	if int64(len(last)) != min(c.size, 1) {
		return errSourceChanged
	}
	if beforeEnd != nil {
		if err := beforeEnd(); err != nil {
			return err
		}
	}
	_, err = w.Write(last)
	return err
}

var errSourceChanged = errors.New("the source changed while it was being read. Try again once it is complete")

func changedSize(err error) error {
	if errors.Is(err, io.EOF) {
		return errSourceChanged
	}
	return err
}

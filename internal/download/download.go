// Package download fetches a URL on a task's behalf, within limits, and never
// from a link-local address, where cloud machines keep their credentials.
package download

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

const maxRedirects = 10

// Request is one download.
type Request struct {
	URL *url.URL
	// Insecure accepts any TLS certificate.
	Insecure bool
	MaxBytes int64
	// Patience is how long the server may stay silent.
	Patience time.Duration
}

// ParseURL refuses what is not an http or https URL, and a forbidden address
// that is written out. A name is checked when it is dialled.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("is not a URL; write one that starts with http:// or https://")
	}
	if address, err := netip.ParseAddr(u.Hostname()); err == nil {
		if err := checkAddress(address); err != nil {
			return nil, fmt.Errorf("is refused: %w", err)
		}
	}
	return u, nil
}

// Shown returns a URL without the parts that may hold a credential.
func Shown(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

func checkAddress(address netip.Addr) error {
	address = address.WithZone("").Unmap()
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	// AWS and Alibaba Cloud also serve metadata outside the link-local ranges.
	isMetadata := address.String() == "fd00:ec2::254" || address.String() == "100.100.100.200"
	if isMetadata || address.IsLinkLocalUnicast() || address.IsLinkLocalMulticast() {
		return fmt.Errorf("%s is a link-local or cloud metadata address; serve the file from an ordinary one", address)
	}
	return nil
}

// checkDial sees each address after DNS and before the connection is made.
func checkDial(_, endpoint string, _ syscall.RawConn) error {
	parsed, err := netip.ParseAddrPort(endpoint)
	if err != nil {
		return err
	}
	return checkAddress(parsed.Addr())
}

func checkRedirect(next *http.Request, before []*http.Request) error {
	if len(before) > maxRedirects {
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	}
	if before[len(before)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return errors.New("it redirects from https to plain http; name the http URL itself, with a checksum")
	}
	if _, err := ParseURL(next.URL.String()); err != nil {
		return fmt.Errorf("it redirects to %s, which %w", Shown(next.URL), err)
	}
	return nil
}

// proxy follows the environment. A proxy does the dialling, so what the name
// resolves to here is checked instead, if it resolves here at all.
func proxy(request *http.Request) (*url.URL, error) {
	via, err := http.ProxyFromEnvironment(request)
	if via == nil {
		return nil, err
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(request.Context(), "ip", request.URL.Hostname())
	for _, address := range addresses {
		if err := checkAddress(address); err != nil {
			return nil, err
		}
	}
	return via, nil
}

// To writes the URL's content to w, and returns its size.
func (r Request) To(ctx context.Context, w io.Writer) (int64, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(r.Patience, func() { cancel(fmt.Errorf("the server sent nothing for %s", r.Patience)) })
	defer silence.Stop()
	size, err := r.copy(ctx, progress{w, func() { silence.Reset(r.Patience) }})
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // its text has the whole URL
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = fmt.Errorf("%w; add its CA to the trust store of muster's machine", err)
	}
	if err != nil {
		return 0, fmt.Errorf("download %s: %w", Shown(r.URL), err)
	}
	return size, nil
}

func (r Request) copy(ctx context.Context, w io.Writer) (int64, error) {
	client := http.Client{CheckRedirect: checkRedirect, Transport: &http.Transport{
		Proxy:             proxy,
		DialContext:       (&net.Dialer{Control: checkDial}).DialContext,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: r.Insecure},
		DisableKeepAlives: true,
		// A .tar.gz that is served with Content-Encoding must arrive as it is.
		DisableCompression: true,
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL.String(), nil)
	if err != nil {
		return 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("the server answered %d %s; check the URL", response.StatusCode, http.StatusText(response.StatusCode))
	}
	size := response.ContentLength
	if size <= r.MaxBytes {
		size, err = io.Copy(w, io.LimitReader(response.Body, r.MaxBytes+1))
	}
	if size > r.MaxBytes {
		return 0, fmt.Errorf("it is larger than %s; raise maxSize if that is right", humanize.IBytes(uint64(r.MaxBytes)))
	}
	return size, err
}

type progress struct {
	io.Writer
	made func()
}

func (p progress) Write(data []byte) (int, error) {
	p.made()
	return p.Writer.Write(data)
}

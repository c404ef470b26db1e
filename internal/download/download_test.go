package download

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

// The rule is tested on its functions, so that nothing here can reach such an address.
func TestLinkLocalAddressesAreRefusedInURLsDialsAndRedirects(t *testing.T) {
	from := []*http.Request{{URL: &url.URL{Scheme: "http", Host: "example.org"}}}
	for host, refused := range map[string]bool{
		"169.254.169.254": true, "169.254.0.1": true, "[fe80::1]": true, "[fe80::1%eth0]": true, "[::ffff:169.254.169.254]": true,
		"[64:ff9b::a9fe:a9fe]": true, "[fd00:ec2::254]": true, "100.100.100.200": true,
		"192.0.2.1": false, "10.0.0.1": false, "127.0.0.1": false, "[2001:db8::1]": false,
	} {
		target := &url.URL{Scheme: "http", Host: host}
		_, written := ParseURL(target.String())
		for way, err := range map[string]error{
			"written": written, "dialled": checkDial("tcp", host+":80", nil), "redirected": checkRedirect(&http.Request{URL: target}, from),
		} {
			if (err != nil) != refused {
				t.Errorf("%s %s: %v", way, host, err)
			}
		}
	}
}

func TestADownloadIsWholeOrFailsWithItsCause(t *testing.T) {
	routes := http.NewServeMux()
	plain, secure := httptest.NewServer(routes), httptest.NewUnstartedServer(routes)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer plain.Close()
	defer secure.Close()
	routes.HandleFunc("/file", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = io.WriteString(w, "as it is")
	})
	routes.Handle("/moved", http.RedirectHandler(plain.URL+"/file", http.StatusFound))
	routes.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	routes.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	})
	routes.HandleFunc("/short", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") })
	routes.HandleFunc("/silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })

	for _, c := range []struct {
		url      string
		insecure bool
		cause    string
	}{
		{plain.URL + "/moved", false, ""},
		{secure.URL + "/file", true, ""},
		{secure.URL + "/file", false, "trust store"},
		{secure.URL + "/moved", true, "plain http"},
		{plain.URL + "/missing", false, "404"},
		{plain.URL + "/loop", false, "more than 10"},
		{plain.URL + "/endless", false, "larger than 1.0 KiB"},
		{plain.URL + "/short", false, "unexpected EOF"},
		{plain.URL + "/silent", false, "sent nothing"},
	} {
		u, _ := ParseURL(c.url + "?token=hidden")
		request := Request{URL: u, Insecure: c.insecure, MaxBytes: 1024, Patience: time.Minute}
		if c.cause == "sent nothing" {
			request.Patience = 50 * time.Millisecond
		}
		var got bytes.Buffer
		_, err := request.To(t.Context(), &got)
		if c.cause == "" && (err != nil || got.String() != "as it is") {
			t.Errorf("%s gave %q, %v", c.url, &got, err)
		}
		if c.cause != "" && (err == nil || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "hidden")) {
			t.Errorf("%s gave %v, want %q and no query", c.url, err, c.cause)
		}
	}
}

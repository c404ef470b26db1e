package console

import (
	"cmp"
	"crypto/rand"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

// pages parses each template when it is first shown, so that starting the server does not wait for them.
type pages struct {
	mu     sync.Mutex // guards parsed
	parsed map[string]*template.Template
	funcs  template.FuncMap
}

// symbols show a state without relying on colour.
var symbols = map[string]string{
	"succeeded": "✓", "success": "✓", "idle": "○", "failed": "✕", "down": "✕", "running": "▶", "busy": "●", "waiting": "◷", "draining": "◷",
	"unknown": "?", "skipped": "–", "tolerated": "!", "stopped": "■", "cancelled": "■", "spare": "+",
}

func symbol(state string) string { return cmp.Or(symbols[state], "·") }

// colours matches the codes with which programs colour a terminal.
var colours = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

func newPages() *pages {
	asset := sync.OnceValue(func() string {
		css, _ := files.ReadFile("assets/console.css") // embedded
		js, _ := files.ReadFile("assets/console.js")
		return store.HashToken(string(css) + string(js))[:10]
	})
	return &pages{parsed: map[string]*template.Template{}, funcs: template.FuncMap{
		"asset":  func(name string) string { return "/assets/" + name + "?" + asset() },
		"symbol": symbol,
		"text": func(output store.Output) string {
			return colours.ReplaceAllString(strings.ToValidUTF8(string(output), "\uFFFD"), "")
		},
		"firstLine": func(text string) string { line, _, _ := strings.Cut(text, "\n"); return line },
		"bytes":     func(n int64) string { return humanize.IBytes(uint64(max(0, n))) },
		"iso":       func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"clock":     func(t time.Time) string { return t.UTC().Format("2 Jan 15:04:05 MST") },
		"segment":   url.PathEscape,
		"fold":      hostlist.Fold,
		"join":      strings.Join,
		"tally":     progress.Tally,
		"took":      progress.Took,
		"nonce":     rand.Text,
	}}
}

func (p *pages) get(name string) (page *template.Template, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if page = p.parsed[name]; page == nil {
		if page, err = template.New("layout.html").Funcs(p.funcs).ParseFS(files, "pages/layout.html", "pages/"+name+".html"); err == nil {
			p.parsed[name] = page
		}
	}
	return page, err
}

// frame is what every page's template gets.
type frame[T any] struct {
	Title  string
	Caller ops.Caller
	CSRF   string
	Page   T
	path   string
	query  url.Values
}

// Operator and Admin hide what ops would refuse anyway.
func (f frame[T]) Operator() bool { return f.Caller.Is(store.Operator) }
func (f frame[T]) Admin() bool    { return f.Caller.Is(store.Admin) }

// Query returns one of the URL's parameters.
func (f frame[T]) Query(name string) string { return f.query.Get(name) }

// With returns this page's address with one parameter changed, from its first page unless that is the cursor.
func (f frame[T]) With(name, value string) string {
	query, _ := url.ParseQuery(f.query.Encode())
	query.Del("cursor")
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	return f.path + "?" + query.Encode()
}

type link struct {
	Path, Name string
	Current    bool
}

// Sections is the main navigation.
func (f frame[T]) Sections() (links []link) {
	for _, name := range []string{"Runs", "Pools", "Hosts", "Tasks", "Schedules", "Deliveries", "Audit"} {
		path := "/" + strings.ToLower(name)
		links = append(links, link{Path: path, Name: name, Current: strings.HasPrefix(f.path, path)})
	}
	return links
}

func (s *console) render[T any](v *visit, name, title string, data T) error {
	page, err := s.pages.get(name)
	if err != nil {
		return err
	}
	query, _ := url.ParseQuery(string(v.c.URI().QueryString())) // what is malformed is left out
	v.c.Set(fiber.HeaderContentType, fiber.MIMETextHTMLCharsetUTF8)
	v.c.ResetBody()
	return page.Execute(v.c, frame[T]{Title: title, Caller: v.caller, CSRF: v.csrf, Page: data, path: v.c.Path(), query: query})
}

// show renders what an action returned.
func (s *console) show[T any](v *visit, name, title string) func(T, error) error {
	return func(data T, err error) error {
		if err != nil {
			return err
		}
		return s.render(v, name, title, data)
	}
}

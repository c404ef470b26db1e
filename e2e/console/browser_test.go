// Package console drives the built binary's web console in headless Chromium.
// With MUSTER_SCREENSHOTS set to a folder, it saves a picture of each page there.
package console

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

func TestMain(m *testing.M) { lab.Main(m) }

// browser is one tab on a site. The test fails on any script error or breach of the content security policy.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func newBrowser(t *testing.T, s *site.Site) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(lab.Tool(t, "chromium")), chromedp.WSURLReadTimeout(lab.Patience),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() { closeTab(); stopBrowser(); listening.Wait() })
	err := chromedp.Listen(ctx, func(event any) {
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("script error: %v", event.ExceptionDetails)
		case *log.EventEntryAdded:
			if event.Entry.Source == log.EntrySourceSecurity {
				t.Errorf("the browser objects: %s", event.Entry.Text)
			}
		case *page.EventJavascriptDialogOpening:
			if event.Type != page.DialogTypeConfirm {
				t.Errorf("a script of a host's ran: %s", event.Message)
			}
			listening.Go(func() {
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
			}) // the click that waits for it reports a failure
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	b := &browser{t: t, ctx: ctx, base: s.URL}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) open(path string, texts ...string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
	b.sees(texts...)
}

// holds waits until a script's expression is true.
func (b *browser) holds(expression string) {
	b.t.Helper()
	lab.Eventually(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.readyState === 'complete' && ("+expression+") ? '' : '> ' + document.body.innerText"))
		if err == nil && text != "" {
			err = fmt.Errorf("not true: %s\n%.3000s", expression, text)
		}
		return err
	})
}

// sees waits until the page shows the texts, without reloading it.
func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.holds(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

func (b *browser) fill(name, value string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("void (document.querySelector('[name=%q]').value = %q)", name, value)))
}

func control(label string) string {
	return fmt.Sprintf("[...document.querySelectorAll('button, a')].find((c) => c.textContent.trim() === %q)", label)
}

// press uses a button or link from the keyboard, and waits for the next page.
func (b *browser) press(label string, texts ...string) {
	b.t.Helper()
	b.holds(control(label))
	b.do(chromedp.Evaluate[chromedp.Void]("window.before = true; "+control(label)+".focus()"), chromedp.KeyEvent("\r"))
	b.holds("!window.before")
	b.sees(texts...)
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.open("/sign-in")
	b.fill("token", token)
	b.press("Sign in", "Overview")
}

// look checks that the page fits a desktop and a phone, and that its controls have names.
func (b *browser) look(name string) {
	b.t.Helper()
	b.holds("[...document.querySelectorAll('input:not([type=hidden]), select, textarea')].every((c) => c.labels.length || c.ariaLabel)")
	for _, screen := range []struct {
		width  int64
		scheme string
	}{{390, "dark"}, {1280, "light"}} {
		b.do(chromedp.EmulateViewport(screen.width, 800))
		scheme := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, scheme); err != nil {
			b.t.Fatal(err)
		}
		b.holds(fmt.Sprintf("document.documentElement.scrollWidth <= %d", screen.width))
		if folder := os.Getenv("MUSTER_SCREENSHOTS"); folder != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			if err == nil {
				err = os.WriteFile(filepath.Join(folder, name+"-"+screen.scheme+".png"), picture, 0o600)
			}
			if err != nil {
				b.t.Fatal(err)
			}
		}
	}
}

// Package manual_test checks the README, docs/ and examples/ against the product, with no hosts.
package manual_test

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/cli"
)

// checkout is the project's root, seen from this folder.
const checkout = "../.."

var (
	fence   = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")
	span    = regexp.MustCompile("`([^`]+)`")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug = regexp.MustCompile(`[^\pL\d_ -]`)
)

// page is a Markdown file, with its code blocks apart from its prose.
type page struct {
	path, prose string
	blocks      []block
}

type block struct{ language, text string }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func glob(t *testing.T, patterns ...string) (paths []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := filepath.Glob(filepath.Join(checkout, pattern))
		if len(found) == 0 {
			t.Fatalf("no file matches %s (%v)", pattern, err)
		}
		paths = append(paths, found...)
	}
	return paths
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text := read(t, path)
	p := page{path: path, prose: fence.ReplaceAllString(text, "")}
	for _, found := range fence.FindAllStringSubmatch(text, -1) {
		p.blocks = append(p.blocks, block{found[2], strings.ReplaceAll("\n"+found[3], "\n"+found[1], "\n")[1:]})
	}
	return p
}

func pages(t *testing.T) (all []page) {
	t.Helper()
	for _, path := range glob(t, "*.md", "docs/*.md") {
		all = append(all, readPage(t, path))
	}
	return all
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) (groups []string) {
	for _, found := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, found[1])
	}
	return groups
}

// muster runs a command in this process.
func muster(t *testing.T, args ...string) (output string, ok bool) {
	var out bytes.Buffer
	code := cli.Run(t.Context(), "", args, strings.NewReader(""), &out, &out)
	return out.String(), code == 0
}

func TestEveryLinkResolvesAndEveryPageIsListed(t *testing.T) {
	readme := read(t, checkout+"/README.md")
	for _, p := range pages(t) {
		if name, _ := filepath.Rel(checkout, p.path); name != "README.md" && !strings.Contains(readme, "("+name+")") {
			t.Errorf("the README does not link to %s", name)
		}
		for _, target := range captures(link, span.ReplaceAllString(p.prose, "")) {
			to, err := url.Parse(target)
			if err != nil {
				t.Errorf("%s: %v", p.path, err)
			} else if to.Scheme == "" && !resolves(t, p, to) {
				t.Errorf("%s: the link to %s leads nowhere", p.path, target)
			}
		}
	}
}

func resolves(t *testing.T, from page, to *url.URL) bool {
	path := from.path
	if to.Path != "" {
		path = filepath.Join(filepath.Dir(from.path), to.Path)
	}
	if _, err := os.Stat(path); err != nil || to.Fragment == "" {
		return err == nil
	}
	for _, title := range captures(heading, readPage(t, path).prose) {
		if strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(title), ""), " ", "-") == to.Fragment {
			return true
		}
	}
	return false
}

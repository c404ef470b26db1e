package bot

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheManualListsExactlyTheVerbs(t *testing.T) {
	page, err := os.ReadFile("../docs/slack.md")
	check(t, err)
	b := &Bot{}
	b.verbs = b.allVerbs()
	var listed []string
	for _, cell := range regexp.MustCompile("(?m)^\\| (`/.*?) \\| \\w+ \\|").FindAllStringSubmatch(string(page), -1) {
		for _, code := range regexp.MustCompile("`(?:/muster |/)?([a-z-]+)([^`]*)`").FindAllStringSubmatch(cell[1], -1) {
			v := b.verb(code[1])
			if v == nil {
				t.Errorf("there is no verb %s", code[1])
				continue
			}
			listed = append(listed, v.name)
			for _, option := range regexp.MustCompile(`[a-z]+=`).FindAllString(code[2], -1) {
				if !v.anyOption && !slices.Contains(v.options, strings.TrimSuffix(option, "=")) {
					t.Errorf("%s has no option %s", v.name, option)
				}
			}
		}
	}
	for _, v := range b.verbs {
		if !slices.Contains(listed, v.name) {
			t.Errorf("%s is not in the manual's table", v.name)
		}
	}
}

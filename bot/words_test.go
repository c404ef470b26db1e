package bot

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/refusal"
)

func TestDeliveredTextMeansWhatWasTyped(t *testing.T) {
	for delivered, want := range map[string][]string{
		"":                       nil,
		"  gpu \t 4\n":           {"gpu", "4"},
		"gpu\u00a04":             {"gpu", "4"},
		"\ufeffg\u200bpu\u20094": {"gpu", "4"},
		"gpu <http://n1.example.org|n1.example.org>":                                {"gpu", "n1.example.org"},
		"<http://a.example.org|a.example.org>,<http://b.example.org|b.example.org>": {"a.example.org,b.example.org"},
		"url=<https://example.org/x?a=1&amp;b=2>":                                   {"url=https://example.org/x?a=1&b=2"},
		"<https://evil.example.org|good.example.org>":                               {"https://evil.example.org"},
		"<mailto:ann@example.org|ann@example.org>":                                  {"ann@example.org"},
		"<@U012|ann> <#C034|> <!here>":                                              {"U012", "C034", "@here"},
		"a&amp;lt;b &lt;@U1&gt;":                                                    {"a&lt;b", "<@U1>"},
		"note=“two words” x=‘it’s so’":                                              {"note=two words", "x=it's so"},
		`note="say "hi"" don't`:                                                     {`note=say "hi"`, "don't"},
		`note="" ""`:                                                                {"note=", ""},
		"—force gpu[01–04]":                                                         {"--force", "gpu[01-04]"},
		"`gpu` *4*":                                                                 {"gpu", "4"},
		"`gpu gpu[01-04]`":                                                          {"gpu", "gpu[01-04]"},
		"```run patch\nv=1```":                                                      {"run", "patch", "v=1"},
		"cmd=`ls -l` glob=*.log *":                                                  {"cmd=ls -l", "glob=*.log", "*"},
		`cron="* * * * *"`:                                                          {"cron=* * * * *"},
	} {
		got, err := splitWords(delivered)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("splitWords(%q) = %q, %v; want %q", delivered, got, err, want)
		}
	}
}

func TestUnreadableTextIsRefused(t *testing.T) {
	if _, err := splitWords(`run x note="never closed`); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("an open quote gave %v", err)
	}
	if _, err := splitWords(strings.Repeat("a ", maxCommand)); !refusal.Is(err, refusal.TooLarge) {
		t.Errorf("a huge command gave %v", err)
	}
	if _, err := parseArguments([]string{"v=1", "--v=2"}); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("a repeated option gave %v", err)
	}
}

func TestManglingNeverChangesTheWords(t *testing.T) {
	word := rapid.OneOf(
		rapid.StringMatching(`[a-z]{1,6}(\[0[1-4]-0[5-9]\])?`),
		rapid.StringMatching(`[a-z]{1,4}\.example\.org`),
		rapid.StringMatching(`--[a-z]{1,5}`),
		rapid.StringMatching(`[a-z]{1,4}=[a-z0-9&<>;$]{1,6}( [a-z&<>]{1,6}){0,2}`),
	)
	property.Check(t, func(t *rapid.T) {
		typed := rapid.SliceOfN(word, 1, 6).Draw(t, "typed")
		maybe := func() bool { return rapid.Bool().Draw(t, "mangle") }
		var delivered string
		for _, w := range typed {
			w = escaper.Replace(joinWords([]string{w}))
			if strings.HasSuffix(w, ".org") && maybe() {
				w = "<http://" + w + "|" + w + ">"
			}
			if maybe() {
				w = strings.NewReplacer(`="`, "=“", `"`, "”", "--", "—", "-", "–", " ", "\u00a0").Replace(w)
			}
			mark := rapid.SampledFrom([]string{"", "`", "*", "```", "\u200b"}).Draw(t, "mark")
			delivered += mark + w + mark + rapid.SampledFrom([]string{" ", "  ", "\u00a0", "\n"}).Draw(t, "space")
		}
		if got, err := splitWords(delivered); err != nil || !slices.Equal(got, typed) {
			t.Fatalf("splitWords(%q) = %q, %v; want %q", delivered, got, err, typed)
		}
	})
}

func FuzzSplitWords(f *testing.F) {
	for _, seed := range []string{"gpu 4", "a=“b c”", "`*x*`", "<http://a.b|a.b>", "``` ```", "=\"", "\xff'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		words, err := splitWords(text)
		if err == nil {
			_, err = parseArguments(words)
		}
		if err != nil && refusal.As(err) == nil {
			t.Fatalf("%q gave an error that users cannot be shown: %v", text, err)
		}
		if joined := strings.Join(words, ""); strings.ContainsAny(joined, "\u00a0\u200b“—") {
			t.Fatalf("%q left a keyboard's mark in %q", text, words)
		}
	})
}

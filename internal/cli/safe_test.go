package cli

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/store"
)

func FuzzHostTextHoldsNoControls(f *testing.F) {
	f.Add([]byte("\x1b]0;title\a\x1b[2J\xc2\x9b\x9b\r\b\x7f\u202e"))
	f.Add([]byte("\x1b\x1b[0m[2J"))
	f.Fuzz(func(t *testing.T, output []byte) {
		got := defuse(strings.Join(hostLines(output), "\n"))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' || r == '\u202e' }) {
			t.Fatalf("%q became %q", output, got)
		}
	})
}

func TestDefusedJSONKeepsItsMeaning(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune("\\\"u\x1b\x7f\u009b\u202e\n"), unicode.Letter, unicode.Cc)).Draw(t, "text")
		var printed bytes.Buffer
		var back string
		if err := writeJSON(&safeWriter{raw: &printed}, text); err != nil || json.Unmarshal(printed.Bytes(), &back) != nil || back != text {
			t.Fatalf("%q was printed as %s", text, printed.String())
		}
	})
}

func TestLogLinesDoNotDependOnHowOutputWasCut(t *testing.T) {
	print := func(chunks ...[]byte) string {
		var printed bytes.Buffer
		printer := logPrinter{app: &app{out: &safeWriter{raw: &printed}}, partial: map[string]store.Event{}}
		for _, chunk := range chunks {
			printer.take(store.Event{Type: store.EventOutput, Host: "gpu01", Stage: "build", Output: chunk})
		}
		printer.flushAll()
		return printed.String()
	}
	property.Check(t, func(t *rapid.T) {
		output := []byte(strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"a", "é", "\n", "\r\n", "\r", "\x1b[31m"})).Draw(t, "pieces"), ""))
		cut := rapid.IntRange(0, len(output)).Draw(t, "cut")
		if whole, parts := print(output), print(output[:cut], output[cut:]); whole != parts {
			t.Fatalf("whole:\n%sin two parts:\n%s", whole, parts)
		}
	})
}

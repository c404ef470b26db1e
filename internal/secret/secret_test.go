package secret

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/refusal"
)

func newBox(t *testing.T, key string) *Box {
	t.Helper()
	box, err := NewBox(key)
	if err != nil {
		t.Fatal(err)
	}
	return box
}

func TestOnlyTheSameKeyOpensUnalteredData(t *testing.T) {
	key, plain := GenerateKey(), []byte("hunter2")
	box := newBox(t, key)
	sealed := box.Seal(plain)
	if bytes.Contains(sealed, plain) || bytes.Equal(sealed, box.Seal(plain)) {
		t.Fatalf("sealed form %q shows the text or repeats", sealed)
	}
	if got, err := newBox(t, key+"\r\n").Open(sealed); err != nil || !bytes.Equal(got, plain) {
		t.Fatalf("Open = %q, %v", got, err)
	}
	if _, err := newBox(t, GenerateKey()).Open(sealed); !errors.Is(err, ErrWrongKey) {
		t.Errorf("another key: %v", err)
	}
	for i := range sealed {
		altered := bytes.Clone(sealed)
		altered[i] ^= 1
		for _, bad := range [][]byte{altered, sealed[:i]} {
			if _, err := box.Open(bad); !errors.Is(err, ErrWrongKey) {
				t.Errorf("damage at byte %d: %v", i, err)
			}
		}
	}
}

func TestShortKeyIsRefused(t *testing.T) {
	if _, err := NewBox("password        \n"); !refusal.Is(err, refusal.Invalid) {
		t.Fatalf("got %v", err)
	}
}

func TestSecretsAreMasked(t *testing.T) {
	const document = "{\n  \"key\": \"AAAABBBB\",\n  CCCCDDDD\n}\n"
	for _, c := range []struct {
		name     string
		secrets  []string
		in, want string
	}{
		{"plain", []string{"hunter2"}, "pw=hunter2\n", "pw=***\n"},
		{"twice", []string{"ab"}, "abab", "******"},
		{"wrapped", []string{"hunter2"}, "hun\r\nte\nr2!", "***!"},
		{"stored with a newline", []string{"hunter2\n"}, "hunter2 ", "*** "},
		{"overlapping", []string{"abcd", "cdef"}, "-abcdef-", "-***-"},
		{"one starts another", []string{"abc", "abcdef"}, "abcdef abcde", "*** ***de"},
		{"after a false start", []string{"aab"}, "aaab", "a***"},
		{"cut short", []string{"hunter2"}, "hunter", "hunter"},
		{"whole document", []string{document}, strings.ReplaceAll(document, "\n", "\r\n"), "***\r\n"},
		{"one line of it", []string{document}, "3: CCCCDDDD\n", "3: ***\n"},
		{"not its braces", []string{document}, "{}\n}\n", "{}\n}\n"},
		{"blank secrets", []string{"", " \n"}, "a b\n", "a b\n"},
	} {
		if got := NewMasker(c.secrets).String(c.in); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestOnlyAPossibleSecretIsHeldBack(t *testing.T) {
	var out strings.Builder
	w := NewMasker([]string{"hunter2"}).Writer(&out)
	for _, step := range []struct{ write, added string }{
		{"progress 10%", "progress 10%"},
		{" hun", " "},
		{"gry\n", "hungry\n"},
		{"hunt", ""},
		{"er2", Mask},
		{"h" + strings.Repeat("\n", 100), "h" + strings.Repeat("\n", 100)},
	} {
		out.Reset()
		if _, err := w.Write([]byte(step.write)); err != nil || out.String() != step.added {
			t.Fatalf("writing %q passed on %q (%v), want %q", step.write, out.String(), err, step.added)
		}
	}
}

func TestChunkingChangesNothingAndLeaksNothing(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching(`[abc]{1,5}(\n[abc]{1,5})?`), 1, 4).Draw(t, "secrets")
		pieces := rapid.OneOf(rapid.SampledFrom(secrets), rapid.StringMatching(`[abcx\r\n]{0,4}`))
		input := strings.Join(rapid.SliceOf(pieces).Draw(t, "output"), "")
		masker := NewMasker(secrets)
		var out strings.Builder
		w := masker.Writer(&out)
		for rest := input; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "chunk")
			if _, err := w.Write([]byte(rest[:n])); err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		if err := w.Close(); err != nil || out.String() != masker.String(input) {
			t.Fatalf("streamed %q (%v), at once %q", out.String(), err, masker.String(input))
		}
		for _, secret := range secrets {
			if strings.Contains(out.String(), secret) {
				t.Fatalf("%q shows %q", out.String(), secret)
			}
		}
	})
}

func FuzzMasker(f *testing.F) {
	f.Add("hunter2", "the word is hun\r\nter2.", uint(15))
	f.Add("line one\nline two", "line two, line one", uint(3))
	f.Fuzz(func(t *testing.T, secret, output string, cut uint) {
		masker := NewMasker([]string{secret})
		input := output + secret + output
		at := cut % uint(len(input)+1)
		var out bytes.Buffer
		w := masker.Writer(&out)
		_, first := w.Write([]byte(input[:at]))
		_, second := w.Write([]byte(input[at:]))
		if err := errors.Join(first, second, w.Close()); err != nil || out.String() != masker.String(input) {
			t.Fatalf("streamed %q (%v), at once %q", out.String(), err, masker.String(input))
		}
		// A secret that shares a character with the mask may be spelt by the mask itself.
		if word := strings.TrimSpace(secret); word != "" && !strings.ContainsAny(word, NewMasker([]string{"x"}).String("x")) && strings.Contains(out.String(), word) {
			t.Fatalf("%q shows %q", out.String(), word)
		}
	})
}

func TestSecretCutByAGapLeavesNoPartOnEitherSide(t *testing.T) {
	const value = "0123456789abcdef"
	for cut := 1; cut < len(value); cut++ {
		var out bytes.Buffer
		w := NewMasker([]string{value}).Writer(&out)
		_, err := w.Write([]byte("X " + value[:cut]))
		if err = errors.Join(err, w.Skip("[GAP]", []byte(value[cut:]+" Y "+value)), w.Close()); err != nil {
			t.Fatal(err)
		}
		if want := "X ***[GAP]*** Y ***"; out.String() != want {
			t.Errorf("cut after %d: got %q, want %q", cut, &out, want)
		}
	}
}

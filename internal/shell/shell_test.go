package shell_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/shell"
)

// readBack returns the words that sh makes of a command line.
func readBack(t interface{ Fatalf(string, ...any) }, line string) []string {
	out, err := exec.Command("sh", "-c", `printf '%s\0' first `+line).Output()
	if err != nil {
		t.Fatalf("sh refused %q: %v", line, err)
	}
	words := strings.Split(string(out), "\x00")
	return words[1 : len(words)-1]
}

func TestAShellReadsBackWhatWasJoined(t *testing.T) {
	word := rapid.StringOf(rapid.RuneFrom([]rune("ab-=~#*?[]{},$`\\\"' \t\n;&|<>()!%é世")))
	property.Check(t, func(t *rapid.T) {
		argv := rapid.SliceOf(word).Draw(t, "argv")
		if got := readBack(t, shell.Join(argv...)); !slices.Equal(got, argv) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestAFirstWordIsNeverAnAssignment(t *testing.T) {
	if exec.Command("sh", "-c", shell.Join("A=b", "true")).Run() == nil {
		t.Fatal("A=b was taken for an assignment")
	}
}

func TestNamesAreThoseAShellCanExport(t *testing.T) {
	for name, want := range map[string]bool{"A": true, "_a1": true, "": false, "1a": false, "a-b": false, "é": false, "a b": false} {
		if shell.IsName(name) != want {
			t.Errorf("IsName(%q) = %v", name, !want)
		}
	}
}

func FuzzQuote(f *testing.F) {
	for _, seed := range []string{"", "it's", "$HOME", "\xff\x81", "--a=~"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		word = strings.ReplaceAll(word[:min(len(word), 4096)], "\x00", "")
		if got := readBack(t, shell.Quote(word)); !slices.Equal(got, []string{word}) {
			t.Fatalf("got %q", got)
		}
	})
}

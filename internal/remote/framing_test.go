package remote

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
)

type failer interface{ Fatalf(string, ...any) }

const testMarker marker = "\036NONCE"

func checkReports(t failer, output string, chunked func(io.Reader) io.Reader) {
	if strings.Contains(output, string(testMarker)) {
		return
	}
	reports := newReportReader(chunked(strings.NewReader(strings.Repeat(output+string(testMarker)+"exit 3\n", 2))), testMarker)
	for range 2 {
		var got bytes.Buffer
		if report, err := reports.next(&got); err != nil || report != "exit 3" || got.String() != output {
			t.Fatalf("got output %q, report %q, error %v", &got, report, err)
		}
	}
}

func TestReportsAreFoundHoweverTheStreamIsCut(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"\036", "\036NON", "\036NONC", "CE", "\n", "\x00", strings.Repeat("x", 4093)})).Draw(t, "pieces")
		for _, chunked := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			checkReports(t, strings.Join(pieces, ""), chunked)
		}
	})
}

func FuzzReports(f *testing.F) {
	f.Add("text\036NONC\036")
	f.Fuzz(func(t *testing.T, output string) { checkReports(t, output, iotest.HalfReader) })
}

// loaded returns what the loader prints when given input.
func loaded(sh, input string) string {
	cmd := exec.Command(sh, "-c", loader)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8"}
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.Output()
	return string(out)
}

func checkRequest(t failer, value string) {
	text := Command{Script: `printf %s "$V"; cat`, Env: []string{"V=" + value}, POSIX: true}.text()
	for _, sh := range []string{"sh", "bash"} {
		if got := loaded(sh, "a password\n"+load(text)+value); got != value+value {
			t.Fatalf("%s made %q of %q", sh, got, value)
		}
	}
}

func TestAnyTextReachesTheShellAndLeavesStdinAlone(t *testing.T) {
	piece := rapid.SampledFrom([]string{"'", `"`, `\`, "\n", "\r", "$_m_nl", "`", " ", "\t", "!", "世", "\xe4", "\xff", "\x01", "\x7f", "\x81", "a"})
	property.Check(t, func(t *rapid.T) { checkRequest(t, strings.Join(rapid.SliceOf(piece).Draw(t, "value"), "")) })
}

func FuzzRequest(f *testing.F) {
	f.Add("it's\n\xe4'")
	f.Fuzz(func(t *testing.T, value string) {
		checkRequest(t, strings.ReplaceAll(value[:min(len(value), 4096)], "\x00", ""))
	})
}

func TestARequestCutShortDoesNotRun(t *testing.T) {
	for _, sh := range []string{"sh", "bash"} {
		whole := load("echo ran\necho on")
		for cut := range 12 {
			if got, want := loaded(sh, whole[:len(whole)-cut]) != "", cut == 0; got != want {
				t.Errorf("%s, %d bytes short: ran is %v", sh, cut, got)
			}
		}
	}
}

func FuzzSurvey(f *testing.F) {
	f.Add("stat 416d:0:0:::/proc/self/\ntar\nstat 81a4:0:0:root:root:./a\n\\ab  ./a\\\\b\nab *./c\n \n")
	f.Fuzz(func(t *testing.T, text string) {
		changes, err := parseSurvey(text).changes(Upload{Files: []File{{Name: "a", Content: Bytes([]byte("new"))}}})
		sha, _ := Bytes([]byte("new")).SHA256()
		blake, _ := Bytes([]byte("new")).blake2b()
		if err == nil && !strings.Contains(text, sha) && !strings.Contains(text, blake) && (len(changes) != 1 || !changes[0].send) {
			t.Fatal("a file was taken as unchanged without its checksum")
		}
	})
}

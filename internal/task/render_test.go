package task

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
)

const values = `version: 1.10
mode: 0644
commit: 1234e56
port: 8080
ratio: 0.5
month: 08
enabled: true
restart: no
blank:
hosts: [a, b, a]
users: {bob: 2, ann: 1}
network: {filepath: "https://example.org/app.jar"}
`

func TestTemplatesKeepValuesAsTypedAndStillCompute(t *testing.T) {
	for template, want := range map[string]string{
		`{{ .version }} {{ .mode }} {{ .commit }} [{{ .blank | default "" }}{{ range .blank }}x{{ end }}]`: "1.10 0644 1234e56 []",
		`{{ .network.filepath | upper }}`:                                                                "HTTPS://EXAMPLE.ORG/APP.JAR",
		`{{ add .port 1 }} {{ add .month 2 }} {{ mulf .ratio .version }}`:                                "8081 10 0.55",
		`{{ if and .enabled (gt .port 1024) (lt .version 2) }}y{{ end }}`:                                "y",
		`{{ if .restart }}y{{ else if or .blank .restart }}?{{ else }}n{{ end }}`:                        "n",
		`{{ not .restart }} {{ ternary "y" "n" .restart }}`:                                              "true n",
		`{{ if $p := .port }}{{ $p }}{{ end }} {{ or .blank "fallback" }}`:                               "8080 fallback",
		`{{ eq .version "1.1" }} {{ eq .version "1.10" }} {{ eq .port "8080" }} {{ ne .restart false }}`: "false true true false",
		`{{ range $i, $h := .hosts }}{{ $i }}{{ $h }}{{ end }}`:                                          "0a1b2a",
		`{{ range $k, $v := .users }}{{ $k }}={{ $v }};{{ end }}`:                                        "ann=1;bob=2;",
		`{{ range 3 }}{{ . }}{{ end }} {{ range until .month }}.{{ end }}`:                               "012 ........",
		`{{ .hosts | uniq | join "," }} {{ keys .users }} {{ len .hosts }}`:                              "a,b [ann bob] 3",
		`{{ index .hosts 1 }} {{ index . "users" "ann" }} {{ dig "gone" "x" . }}`:                        "b 1 x",
		`{{ printf "n%02d" 7 }} {{ replace "80" "90" .port }}`:                                           "n07 9090",
		`{{ shellQuote "it's" }} {{ toJson .hosts }} {{ "{{" }}`:                                         `'it'\''s' ["a","b","a"] {{`,
		`{{ define "x" }}<{{ . }}>{{ end }}{{ template "x" .mode }}`:                                     "<0644>",
	} {
		if got, err := Render(Source{template, values}, nil); err != nil || got.Text != want {
			t.Errorf("%s gave %q, %v; want %q", template, got.Text, err, want)
		}
	}
}

func TestATemplateNeverGuesses(t *testing.T) {
	for template, want := range map[string]string{
		"\n{{ .network.filpath }}":     `line 2: .network.filpath has no value. Did you mean "filepath"?`,
		"\nrm -r /opt/{{ .blank }}":    "line 2: a key used here has nothing after it",
		`{{ quote .blank }}`:           "nothing after it",
		`{{ upper .blank }}`:           "nothing after it",
		`{{ printf "%v" .blank }}`:     "nothing after it",
		"inputs:\n\ta: {default: 1}":   "Indent with spaces",
		`{{ .inputs.x }}`:              "Declare it under inputs",
		`docker ps -f '{{.Names}}'`:    "braces that the command itself needs",
		`{{ index .users "eve" }}`:     `no entry "eve"`,
		`{{ index .hosts 3 }}`:         `no entry "3"`,
		`{{ add .commit 1 }}`:          `"1234e56" is not a number`,
		`{{ add .ratio 1 }}`:           `0.5 is not a whole number`,
		`{{ div 1 0 }}`:                "divide by zero",
		`{{ printf "%d" .version }}`:   "does not fit",
		`{{ upper .hosts }}`:           "must be of type string",
		`{{ upper }}`:                  "takes 1",
		`{{ lt .hosts 1 }}`:            "cannot tell the order",
		`{{ version }}`:                "as in {{ .version }}",
		`{{ fail "pick one" }}`:        "pick one",
		"a\n{{ if .enabled }}\n":       "unexpected EOF",
		`{{ env "HOME" }}`:             "no template function",
		`{{ now }}`:                    "no template function",
		`{{ randInt 1 9 }}`:            "no template function",
		`{{ b64dec "OyBpZA==" }}`:      "no template function",
		`{{ set .users "me" .users }}`: "no template function",
	} {
		_, err := Render(Source{template, values}, nil)
		wantRefusal(t, err, want)
	}
	_, err := Render(Source{"x", "a: 1\na: 2"}, nil)
	wantRefusal(t, err, "values: line 2: a is already set")
}

func TestARunawayTemplateIsStopped(t *testing.T) {
	limits := regexp.MustCompile(`too much work|2097152|at most|below 1000`)
	for _, template := range []string{
		`{{ range 9999999999 }}{{ end }}`,
		`{{ range 9999999999 }}0123456789abcdef{{ end }}`,
		`{{ define "t" }}{{ if . }}{{ template "t" slice . 1 }}{{ template "t" slice . 1 }}{{ end }}{{ end }}{{ template "t" repeat 60 "x" }}`,
		`{{ define "t" }}{{ if 1 }}{{ template "t" }}{{ end }}{{ end }}{{ template "t" }}`,
		`{{ $x := "xx" }}{{ range 60 }}{{ $x = print $x $x }}{{ end }}`,
		`{{ $x := list 1 }}{{ range 60 }}{{ $x = list $x $x }}{{ end }}`,
		`{{ repeat 9999999999 "x" }}`,
		`{{ $x := repeat 999999 "x" }}{{ replace "x" $x $x }}`,
		`{{ until 9999999999 }}`,
		`{{ $x := "" }}{{ range 99 }}{{ _pay -9999 }}{{ $x = repeat 999999 "x" }}{{ end }}`,
		`{{ printf "%999999d" 1 }}`,
		strings.Repeat("x", strictyaml.MaxBytes+1),
	} {
		_, err := Render(Source{Template: template}, nil)
		if refusal.As(err) == nil || !limits.MatchString(err.Error()) {
			t.Errorf("%.80s: got %v, want it stopped at a limit", template, err)
		}
	}
}

func TestARenderPastItsTimeIsStopped(t *testing.T) {
	out := newOutput()
	out.deadline = time.Time{}
	wantRefusal(t, out.execute("text", nil), "too much work")
}

const declared = `inputs:
# a comment at the margin
  word: {default: "{{ .version }}"}
  size: {choices: [small, very large], default: Small}

  note: {required: false}
  who:
body: `

func body(t *testing.T, template string, inputs map[string]string) (string, error) {
	t.Helper()
	rendered, err := Render(Source{declared + template, values}, inputs)
	_, text, _ := strings.Cut(rendered.Text, "body: ")
	return text, err
}

func TestInputsGetTheirDefaults(t *testing.T) {
	given := map[string]string{"who": "it's me", "size": "Very Large", "word": ""}
	got, err := Render(Source{declared + "{{ .inputs.word }} {{ .inputs.size }} [{{ .inputs.note }}]", values}, given)
	if err != nil || !strings.HasSuffix(got.Text, "body: 1.10 very large []") {
		t.Fatalf("got %q, %v", got.Text, err)
	}
	want := []string{"MUSTER_INPUT_NOTE=", "MUSTER_INPUT_SIZE=very large", "MUSTER_INPUT_WHO=it's me", "MUSTER_INPUT_WORD=1.10"}
	if env := InputEnv(got.Inputs); !slices.Equal(env, want) {
		t.Errorf("got %q, want %q", env, want)
	}
}

func TestBadInputsAreAllNamed(t *testing.T) {
	_, err := body(t, "", map[string]string{"size": "smal", "wrod": "x", "note": "a\x00", "word": strings.Repeat("x", MaxInputBytes+1)})
	for _, want := range []string{"who is required", `Did you mean "small"?`, `Did you mean "word"?`, "note is not text", "the limit is 32768"} {
		wantRefusal(t, err, want)
	}
	_, err = Render(Source{Template: "x"}, map[string]string{"a": "b"})
	wantRefusal(t, err, "takes no inputs")
}

func TestGslaveValuesMayHaveAKeyNamedInputs(t *testing.T) {
	if got, err := Render(Source{"{{ .inputs }}", "inputs: a b"}, nil); err != nil || got.Text != "a b" {
		t.Errorf("got %q, %v", got.Text, err)
	}
	_, err := Render(Source{declared, "inputs: a b"}, nil)
	wantRefusal(t, err, "Rename it")
}

func TestFreeTextHasNoWayIntoTheTask(t *testing.T) {
	inputs := map[string]string{"who": "x; echo hello"}
	for _, template := range []string{
		`{{ .inputs.who }}`, `{{ .inputs }}`, `{{ . }}`, `{{ range .inputs }}{{ . }}{{ end }}`, `{{ index .inputs "who" }}`,
		`{{ get .inputs "who" }}`, `{{ with .inputs.who }}{{ . }}{{ end }}`, `{{ $w := .inputs.who }}{{ $w.String }}`,
		`{{ .inputs.who | quote }}`, `{{ shellQuote .inputs.who }}`, `{{ toJson . }}`, `{{ printf "%#v" $ }}`,
		`{{ or .inputs.who "x" }}`, `{{ default "x" .inputs.who }}`, `{{ int .inputs.who }}`, `{{ ternary .inputs.who 1 true }}`,
	} {
		_, err := body(t, template, inputs)
		wantRefusal(t, err, `read "$MUSTER_INPUT_WHO"`)
	}
	if got, err := body(t, `{{ if .inputs.who }}given{{ end }}`, inputs); err != nil || got != "given" {
		t.Errorf("as a condition: %q, %v", got, err)
	}
}

func TestOnlyPlainWordsAreRendered(t *testing.T) {
	for word, plain := range map[string]bool{
		"1.8.2": true, "a-b_c/d:e@f+g=h,i": true, "节点": true, "false": true,
		"-rf": false, "a b": false, "a\n": false, "$x": false, "`x`": false, "a'": false, "*": false, "~": false, "a#": false, "a\u2028b": false,
	} {
		got, err := body(t, "{{ .inputs.who }}", map[string]string{"who": word})
		if (err == nil) != plain || plain && got != word {
			t.Errorf("%q gave %q, %v", word, got, err)
		}
	}
}

func TestNoInputChangesTheShapeOfATask(t *testing.T) {
	source := Source{Template: `inputs: {x: }
executionList:
  - stage:
      mode: Command
      describe:
        command: echo {{ .inputs.x }}
`}
	property.Check(t, func(t *rapid.T) {
		x := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a:,=@ #'"\n{}-]{1,5}`)).Draw(t, "x")
		rendered, err := Render(source, map[string]string{"x": x})
		if err != nil {
			return
		}
		if strings.ContainsAny(x, " \t\r\n\"'`$\\;&|<>(){}[]*?!#~") {
			t.Fatalf("%q was rendered", x)
		}
		if task, err := Parse(rendered.Text, kinds); err == nil && (len(task.Stages) != 1 || task.Stages[0].Action.Describe() != "echo "+x) {
			t.Fatalf("%q gave %+v", x, task.Stages)
		}
	})
}

func TestInputsAreFoundHoweverTheFileWasSaved(t *testing.T) {
	clean := "taskName: x\ninputs:\n  a: {default: 1}\nexecutionList:\n" + stagesNamed("x")
	for _, template := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n"),
		"---\n# why\n" + clean,
		strings.ReplaceAll(clean, "\n", "\r"),
		"{{- $x := 1 }}\n" + clean,
		"  " + strings.ReplaceAll(clean, "\n", "\n  "),
		strings.Replace(clean, "inputs:", `"inputs" : # what to pass`, 1),
		"executionList:\n" + stagesNamed("x") + "inputs: {a: {default: 1}}",
	} {
		got, err := Render(Source{Template: template}, nil)
		if err != nil || !maps.Equal(got.Inputs, map[string]string{"a": "1"}) {
			t.Errorf("%q gave %v, %v", template, got.Inputs, err)
		}
	}
}

package strictyaml

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/refusal"
)

type login struct {
	User string `yaml:"user"`
	Port uint16 `yaml:"port"`
}

type settings struct {
	Name    string            `yaml:"name"`
	Count   int               `yaml:"count"`
	Ratio   float64           `yaml:"ratio"`
	On      *bool             `yaml:"on"`
	Wait    time.Duration     `yaml:"wait"`
	Tags    []string          `yaml:"tags"`
	Address netip.Addr        `yaml:"address"`
	Logins  map[string]*login `yaml:"logins"`
	Extra   any               `yaml:"extra"`
	Own     login             `yaml:",inline"`
}

func wantSettings(t *testing.T, text string, want settings) {
	t.Helper()
	var got settings
	if err := Unmarshal(text, &got); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Errorf("%q (-want +got):\n%s", text, diff)
	}
}

func TestValuesMeanWhatWasTyped(t *testing.T) {
	for text, want := range map[string]settings{
		"":                          {},
		"# nothing\n---\n":          {},
		"---\nname: a\n---\n":       {Name: "a"},
		"name:\ncount: # later":     {},
		"name: 1.10":                {Name: "1.10"},
		"name: '! test' #why":       {Name: "! test"},
		"name: !!str 7":             {Name: "7"},
		"tags: [0644, 1234e56, no]": {Tags: []string{"0644", "1234e56", "no"}},
		"name: &none\nuser: *none":  {},
		"tags: alone":               {Tags: []string{"alone"}},
		`port: " 22"`:               {Own: login{Port: 22}},
		`ratio: "1.5"`:              {Ratio: 1.5},
		"on: No":                    {On: new(false)},
		"wait: 1d12h":               {Wait: 36 * time.Hour},
		"address: 192.0.2.1":        {Address: netip.MustParseAddr("192.0.2.1")},
		"logins: {bare: }":          {Logins: map[string]*login{"bare": {}}},
		"tags: #the list\n  - a":    {Tags: []string{"a"}},
		"extra: [7, 1.5, true, 1.10, 0644, 1e3, -0, '7', 2027-01-02, {k: }]": {
			Extra: []any{7, 1.5, true, "1.10", "0644", "1e3", "-0", "7", "2027-01-02", map[string]any{"k": nil}},
		},
		"logins:\n  a: &base {user: root, port: 22}\n  b: {port: 2222, <<: *base}": {
			Logins: map[string]*login{"a": {"root", 22}, "b": {"root", 2222}},
		},
	} {
		wantSettings(t, text, want)
	}
}

func TestWhatOnlyYAML11AllowsIsRead(t *testing.T) {
	for text, want := range map[string]settings{
		"# 节点\ntags: [é, -, '-]', a-,-]":                          {Tags: []string{"é", "-", "-]", "a-", "-"}},
		"extra: {file: -}":                                        {Extra: map[string]any{"file": "-"}},
		"name: 'a'#old\ntags: [b]#new":                            {Name: "a", Tags: []string{"b"}},
		"name: |-#why\n  '#a'#b":                                  {Name: "'#a'#b"},
		"logins:\n     a: {\n\"user\": b,\n port: 22\n}\nname: c": {Logins: map[string]*login{"a": {"b", 22}}, Name: "c"},
	} {
		wantSettings(t, text, want)
	}
	if err := Unmarshal("tags: [-, ! a]", &settings{}); err == nil || !strings.Contains(err.Error(), "leading !") {
		t.Errorf("a mistake after a lone dash: %v", err)
	}
}

func TestFilesSavedOnWindowsReadTheSame(t *testing.T) {
	windows := "name: |\r\n  grüß\r\n  节点\r\ncount: 2  \r\n\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{windows, "\ufeff" + windows, utf16} {
		wantSettings(t, text, settings{Name: "grüß\n节点\n", Count: 2})
	}
}

func TestEveryMistakeIsReportedWithItsLine(t *testing.T) {
	// Each line of the file, and what its problem must say.
	lines := [][2]string{
		{"nmae: a", `Did you mean "name"?`},
		{"banana: a", "The valid keys are name, count"},
		{"count: 1.9", "count must be a whole number"},
		{"count: 2", "already set on line 3"},
		{"port: 70000", "within range"},
		{"ratio: .nan", "must be a number"},
		{"on: maybe", "true or false"},
		{"wait: 30", "with a unit"},
		{"address: nowhere", "address: ParseAddr"},
		{"user: #ops", "unquoted # starts a comment"},
		{"name: ! test -f x", "leading !"},
		{"tags:", ""},
		{"  -", "empty item"},
		{"  - echo a: b", "tags[1] must be a single value"},
		{"logins:", ""},
		{"  a: text", "logins.a must be a set of key: value lines"},
		{"  b: {port: 022}", "no leading zero"},
		{"  c: {{ x }}", "not plain text"},
		{"  d: {user: &hunter2 }", "leading & as an anchor"},
		{"extra:", ""},
		{"  nets: [{a: }, 2001:db8::]", "ends in a colon"},
		{"  : x", "no key before it"},
		{"---", "second YAML document"},
		{"name: b", ""},
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line[0] + "\n")
	}
	err := Unmarshal(text.String(), &settings{})
	problems, _ := errors.AsType[Problems](err)
	for i, line := range lines {
		if line[1] == "" {
			continue
		}
		if len(problems) == 0 || problems[0].Line != i+1 || !strings.Contains(problems[0].Text, line[1]) {
			t.Fatalf("want line %d: %s\ngot:\n%v", i+1, line[1], err)
		}
		problems = problems[1:]
	}
	if len(problems) > 0 || !refusal.Is(err, refusal.Invalid) {
		t.Errorf("want a refusal with nothing more, got also %v", problems)
	}
}

func TestAKeyIndentedTooFarIsToldWhereItBelongs(t *testing.T) {
	var into struct {
		Port  int   `yaml:"listen"`
		Login login `yaml:"login"`
	}
	if err := Unmarshal("login:\n  listen: 1", &into); err == nil || !strings.Contains(err.Error(), "one level up") {
		t.Errorf("got %v", err)
	}
}

func TestSyntaxErrorsGiveAFixAndQuoteNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\nname: hunter2":                     "Remove the ``` lines",
		"name:\u00a0hunter2\ncount: 1":               "non-breaking space",
		"logins:\n\ta: hunter2":                      "line 2: This is not valid YAML (found character that cannot start any token). Indent with spaces",
		"name: hunter2: x":                           `line 1: This is not valid YAML (mapping values are not allowed in this context). Check the indentation, and quote`,
		"count: 1\nname: \"hunter2\\q\"":             "single quotes",
		"count: 1\nname: *hunter2":                   "line 2: This is not valid YAML (a value starts with * but names no anchor). Put it in quotes",
		"count: 1\nname: hunter2\xfc":                "line 2: This is not valid YAML (invalid leading UTF-8 octet). Save the file as UTF-8",
		"count: 1\nname: a\ntags: [a":                "line 3: ",
		"count: 1\nname: &hunter2!":                  "line 2: This is not valid YAML (a value starts with & but no anchor name",
		"name: &>hunter2 make":                       "Put it in quotes",
		"name: !hunter2[":                            "line 1: This is not valid YAML (a leading ! starts a tag). Put the value in quotes",
		"count: 1\nlogins\n\n  # b: c\n  a: hunter2": "line 2: This is not valid YAML (could not find expected ':')",
		"name: |\n  hunter2\nuser: a: b":             "line 3: ",
		"name: hunter2\n  user: a":                   "line 2: ",
		"count: 1\nlogins\n\n  a: hunter2":           "line 2: This is not valid YAML (could not find expected ':')",
		"tags: [hunter2,#ops\n]":                     "Put a space before the #",
		"own: {user: hunter2::}":                     "ends in a colon",
		"name: |\n  a\nuser: hunter2: b":             "line 3: ",
		"count: 1\nhunter2\n\nport: 1":               "line 2: ",
		"name: 'hunter2\n\nport: 1\n":                "line 1: ",
		"tags: [hunter2\nport: 1":                    "line 1: ",
		"tags: [\n 'a',\n 'b' 'c'\n]":                "line 3: ",
		"tags: [\n hunter2\n\n":                      "line 2: ",
		"count: 1\nname: a\n- b":                     "line 3: ",
	} {
		err := Unmarshal(text, &settings{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestSyntaxErrorsArePlacedInALargeFile(t *testing.T) {
	for _, last := range []string{"name: a", "- \xfc", "- *a"} {
		err := Unmarshal(strings.Repeat("- 节点\n", 50_000)+last+"\n- b\n", new([]string))
		if err == nil || !strings.HasPrefix(err.Error(), "line 50001: ") {
			t.Errorf("%q: got %v", last, err)
		}
	}
}

func TestPastALimitTheFileIsRefused(t *testing.T) {
	bomb := "extra:\n  a0: &a0 [x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	nested := func(depth int) string { return "extra: " + strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for want, text := range map[string]string{
		"Use fewer aliases":   bomb,
		"refers to itself":    "extra: &a [*a]",
		"nested more than 64": nested(MaxDepth + 1),
		"more than 64 deep)":  strings.Repeat("- ", 100_000),
		"more than 64 deep,":  "extra:\n- &a " + nested(MaxDepth / 2)[len("extra: "):] + "\n- " + strings.Repeat("- ", MaxDepth/2) + "*a",
		"lone - in quotes":    "tags: [" + strings.Repeat("-,", 100_000) + "]",
		"the limit is":        "name: " + strings.Repeat("x", MaxBytes),
		"and 50 more":         "tags:\n" + strings.Repeat("-\n", 2*maxShown),
	} {
		if err := Unmarshal(text, &settings{}); refusal.As(err) == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
	if err := Unmarshal(nested(MaxDepth), &settings{}); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func TestExpandedValuesStayValues(t *testing.T) {
	doc, err := Parse("name: $TEXT\nport: $PORT\nuser: $UNSET")
	if err != nil {
		t.Fatal(err)
	}
	doc.Expand = func(_, name string) (string, error) {
		if value, ok := map[string]string{"$TEXT": "a\ncount: 9 #", "$PORT": "22"}[name]; ok {
			return value, nil
		}
		return "", errors.New("not set")
	}
	var got settings
	doc.Decode(doc.Root, "", &got)
	if got.Name != "a\ncount: 9 #" || got.Count != 0 || got.Own.Port != 22 || doc.Problems.Error() != "line 3: user: not set" {
		t.Errorf("got %+v and %v", got, doc.Problems)
	}
}

func TestLineFindsTheNearestThingThatExists(t *testing.T) {
	doc, err := Parse("a:\n  b:\n    - x\n    - c: 1\n      d: 2\n")
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{"a b 1 d": 5, "a b 0": 3, "a b 7": 2, "a gone d": 1} {
		if got := Line(doc.Root, strings.Fields(path)...); got != want {
			t.Errorf("%s: line %d, want %d", path, got, want)
		}
	}
}

func TestAnyTextSurvivesBeingWrittenAndRead(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		want := rapid.MapOfN(rapid.StringMatching(`[a-z0-9.]{1,4}`), rapid.StringMatching(`[ -~é节]{0,12}`), 1, 8).Draw(t, "values")
		text, err := yaml.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		var got map[string]string
		if err := Unmarshal(string(text), &got); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("%s gave %q, %v", text, got, err)
		}
	})
}

func FuzzUnmarshal(f *testing.F) {
	for _, seed := range []string{"name: a\ntags: [b]\nlogins: {a: &x {port: 1}, b: {<<: [*x]}}", "extra: &a {? [k] : *a}", "user: #x\n---\n! y", "wait: 9999d", "\xff\xfea\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if err := Unmarshal(text, &settings{}); err != nil && refusal.As(err) == nil {
			t.Fatalf("not a refusal: %v", err)
		}
	})
}

func TestJSONWithEscapedEmojiIsRead(t *testing.T) {
	var got []string
	if err := Unmarshal(`["\ud83d\ude00", "\\ud83d\\ude00"]`, &got); err != nil || len(got) != 2 || got[0] != "😀" || got[1] != `\ud83d\ude00` {
		t.Errorf("read %q (%v)", got, err)
	}
}
